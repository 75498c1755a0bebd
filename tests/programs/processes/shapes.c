// Takes the shape that argv[1] names. It steps wherever a late tracer needs time to catch up.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "target.h"

static char* self;

// Each leaves two of three blocks.
#define ALLOCATING(name, size)                   \
  FRAME void name(void) {                        \
    for (volatile int i = 0; i < 3; i = i + 1) { \
      void* block = malloc(size);                \
      i ? keep(block) : free(block);             \
    }                                            \
  }
ALLOCATING(at_first, 111)
ALLOCATING(later, 222)
ALLOCATING(in_child, 333)

static void* exec_leaf(void* unused) {
  execl(self, self, "leaf", NULL);
  _exit(1);
}

static void fork_twice(void) {
  if (fork() != 0) _exit(0);
  setsid();
  if (fork() != 0) _exit(0);
  step();
  later();
}

static void* outlive(void* main_thread) {
  pthread_join(*(pthread_t*)main_thread, NULL);
  step();
  later();
  return NULL;
}

static void vfork_and_exec(int allocate) {
  if (vfork() == 0) {
    if (allocate) in_child();
    exec_leaf(NULL);
  }
  wait(NULL);
  later();
}

// Only a PID namespace of the test's own may be asked for this.
static void reuse_pid(void) {
  pid_t pid = fork();
  if (pid == 0) {
    step();
    in_child();
    _exit(0);
  }
  wait(NULL);
  struct clone_args again = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
  if (syscall(SYS_clone3, &again, sizeof again) == 0) {
    step();
    later();
    _exit(0);
  }
  if (wait(NULL) != pid) _exit(1);
}

FRAME void in_library(void) {
  void* library = dlopen("libmimalloc.so", RTLD_NOW);
  void* (*allocate)(size_t) = dlsym(library, "mi_malloc");
  void (*release)(void*) = dlsym(library, "mi_free");
  step();
  for (volatile int i = 0; i < 3; i = i + 1) {
    void* block = allocate(444);
    i ? keep(block) : release(block);
  }
}

#define ALLOW(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void confine(void) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)), ALLOW(SYS_exit_group),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) _exit(1);
}

int main(int argc, char** argv) {
  static pthread_t thread;
  const char* shape = argv[1];
  self = argv[0];
  step();
  if (!strcmp(shape, "leaf")) {
    later();
    return 0;
  }
  at_first();
  if (!strcmp(shape, "exec")) {
    exec_leaf(NULL);
  } else if (!strcmp(shape, "exec-from-thread")) {
    pthread_create(&thread, NULL, exec_leaf, NULL);
    pause();
  } else if (!strncmp(shape, "vfork", 5)) {
    vfork_and_exec(!strcmp(shape, "vfork-and-allocate"));
  } else if (!strcmp(shape, "daemon")) {
    fork_twice();
  } else if (!strcmp(shape, "main-exits")) {
    thread = pthread_self();
    pthread_create(&(pthread_t){0}, NULL, outlive, &thread);
    pthread_exit(NULL);
  } else if (!strcmp(shape, "reuse-pid")) {
    reuse_pid();
  } else if (!strcmp(shape, "dlopen")) {
    in_library();
  } else if (!strcmp(shape, "seccomp")) {
    confine();
    later();
  }
  return 0;
}
