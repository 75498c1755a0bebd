// Opens three databases and three streams, and closes two of each.
#include <sqlite3.h>
#include <stdio.h>

#include "heaps/visible.h"

API void query(int tidy) {
  sqlite3* database;
  sqlite3_open(":memory:", &database);  // @database
  sqlite3_exec(database, "create table t(x)", NULL, NULL, NULL);
  if (tidy) sqlite3_close(database);
}

API void read_settings(const char* path, int tidy) {
  FILE* stream = fopen(path, "r");
  if (stream && tidy) fclose(stream);
}

int main(int argc, char** argv) {
  for (int i = 0; i < argc + 2; ++i) {
    query(i != 1);
    read_settings("/dev/null", i != 1);
    read_settings("/dev/null/missing", 0);
  }
}
