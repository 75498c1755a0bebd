// Leaks each kind of descriptor from a function of its own, and closes some others.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEAK(kind, call) \
  __attribute__((noipa)) static int leak_##kind(void) { return (call) != 0; }

static int ends[2];
static sigset_t signals;
FILE* stream;
DIR* folder;

LEAK(file, open("/dev/zero", O_RDONLY))  // @file
LEAK(stream, stream = fopen("/dev/full", "r"))
LEAK(folder, folder = opendir("/dev"))
LEAK(socket, socket(AF_INET, SOCK_DGRAM, 0))
LEAK(pipe, pipe2(ends, O_CLOEXEC))
LEAK(event, eventfd(0, 0))
LEAK(poll, epoll_create1(0))
LEAK(timer, timerfd_create(CLOCK_MONOTONIC, 0))
LEAK(watch, inotify_init1(0))
LEAK(signal, signalfd(-1, &signals, 0))
LEAK(memory, memfd_create("two\nlines\033[2J", 0))

// The child runs in this process's memory, but what it opens and closes is its own.
static void spawn(char** environment) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addclose(&actions, fileno(stream));
  posix_spawn_file_actions_addopen(&actions, ends[0], "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, ends[0], ends[1]);
  pid_t child;
  posix_spawn(&child, "/bin/true", &actions, NULL, (char*[]){"true", NULL}, environment);
  waitpid(child, NULL, 0);
  posix_spawn_file_actions_destroy(&actions);
}

int main(int argc, char** argv, char** environment) {
  leak_file(), leak_stream(), leak_folder(), leak_socket(), leak_pipe(), leak_event();
  leak_poll(), leak_timer(), leak_watch(), leak_signal(), leak_memory();
  spawn(environment);
  fclose(fopen("/dev/null", "r"));
  closedir(opendir("/"));
  closefrom(dup2(0, 90));
  syscall(SYS_openat, AT_FDCWD, "/dev/urandom", O_RDONLY);
  syscall(SYS_close, dup(0));
  return 0;
}
