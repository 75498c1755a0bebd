// Leaves a query open on the history in its argument, as `sqlite3 ... | less` does, for one step.
#include <dlfcn.h>
#include <sqlite3.h>

#include "target.h"

int main(int argc, char** argv) {
  void* library = dlopen("libsqlite3.so.0", RTLD_NOW);
  if (argc != 2 || library == NULL) return 1;
  typeof(sqlite3_open)* open_database = dlsym(library, "sqlite3_open");
  typeof(sqlite3_exec)* execute = dlsym(library, "sqlite3_exec");
  sqlite3* database = NULL;
  if (open_database(argv[1], &database) != SQLITE_OK ||
      execute(database, "PRAGMA busy_timeout = 60000; BEGIN; SELECT * FROM snapshots", NULL, NULL,
              NULL) != SQLITE_OK) {
    return 2;
  }
  step();
  return execute(database, "SELECT * FROM snapshots; COMMIT", NULL, NULL, NULL);
}
