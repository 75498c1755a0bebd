// Open functions that do not simply return. Each way leaks three handles and closes two.
#include <ucontext.h>

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#include "heaps/visible.h"

static char handles[256];
static int made;
static jmp_buf escape;
static ucontext_t scheduler, fibers[5];

extern "C" {

void* ticket_issue();
API void* next_handle() { return &handles[made++]; }
API void* other_handle() { return &handles[100 + made++]; }
void* (*volatile maker)() = other_handle;

API void* open_or_throw(bool leave) {
  if (leave) throw std::runtime_error("no");
  return &handles[made++];
}
API void* resize_or_throw(void* handle) { throw std::runtime_error("no"); }
API void* open_or_jump(bool leave) {
  if (leave) longjmp(escape, 1);
  return &handles[made++];
}
API void* open_by_tail_call(bool direct) { return direct ? next_handle() : ticket_issue(); }
API void* open_by_malloc(bool) { return std::malloc(8); }
API void* open_by_pointer(bool) { return maker(); }
API void* open_after_yield(int fiber) {
  swapcontext(&fibers[fiber], &scheduler);
  return &handles[made++];
}
API void close_handle(void* handle) {}

API void throwing() {
  for (int i = 0; i < 10; ++i) {
    try {
      void* handle = open_or_throw(i % 2 == 1);
      if (i < 4) close_handle(handle);
    } catch (const std::runtime_error&) {
    }
  }
}

API void resizing() {
  for (int i = 0; i < 5; ++i) {
    void* handle = open_or_throw(false);
    try {
      resize_or_throw(handle);
    } catch (const std::runtime_error&) {
      if (i < 2) close_handle(handle);
    }
  }
}

API void jumping() {
  for (static int i = 0; i < 10; ++i) {
    if (setjmp(escape) != 0) continue;
    void* handle = open_or_jump(i % 2 == 1);
    if (i < 4) close_handle(handle);
  }
}

static inline void five_times(void* (*open)(bool)) {
  for (int i = 0; i < 5; ++i) {
    void* handle = open(i % 2 == 1);
    if (i < 2) close_handle(handle);
  }
}
API void tail_calling() { five_times(open_by_tail_call); }
API void malloc_calling() { five_times(open_by_malloc); }
API void pointer_calling() { five_times(open_by_pointer); }

API void on_fiber(int fiber) {
  void* handle = open_after_yield(fiber);
  if (fiber < 2) KEEP(close_handle(handle));
}

// All five are inside the open function at once. They go on in another order, one on another
// thread.
API void yielding() {
  static char stacks[5][64 << 10];
  for (int fiber = 0; fiber < 5; ++fiber) {
    getcontext(&fibers[fiber]);
    fibers[fiber].uc_stack = {stacks[fiber], 0, sizeof stacks[fiber]};
    fibers[fiber].uc_link = &scheduler;
    makecontext(&fibers[fiber], reinterpret_cast<void (*)()>(on_fiber), 1, fiber);
    swapcontext(&scheduler, &fibers[fiber]);
  }
  for (const int fiber : {2, 0, 4, 1}) swapcontext(&scheduler, &fibers[fiber]);
  std::thread([] { swapcontext(&scheduler, &fibers[3]); }).join();
}

}  // extern "C"

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> ways = {{"throwing", throwing},
                                                  {"resizing", resizing},
                                                  {"jumping", jumping},
                                                  {"tail_calling", tail_calling},
                                                  {"on_fiber", yielding},
                                                  {"malloc_calling", malloc_calling},
                                                  {"pointer_calling", pointer_calling}};
  ways.at(argv[1])();
  std::puts("survived");
}
