// `brief COUNT` runs that many short processes, by fork and by vfork in turn. The one numbered N
// makes N % 5 + 2 blocks of 1000 + N bytes, and frees the first.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "target.h"

FRAME static void work_briefly(int number) {
  for (int i = 0; i < number % 5 + 2; ++i) {
    void* block = malloc(1000 + number);
    i == 0 ? free(block) : keep(block);
  }
}

int main(int argc, char** argv) {
  if (argc == 3) {
    work_briefly(atoi(argv[2]));
    return 0;
  }
  for (int number = 0; number < atoi(argv[1]); ++number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    char* command[] = {argv[0], "child", text, NULL};
    pid_t child = 0;
    if (number % 2) {
      if (posix_spawn(&child, argv[0], NULL, NULL, command, environ) != 0) return 1;
    } else if ((child = fork()) == 0) {
      _exit(execv(argv[0], command));
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) return 1;
  }
  return 0;
}
