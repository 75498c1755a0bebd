// The tests of a project that runs valgrind in its CI. The first argument picks one.
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#include <string>

#include "target.h"

namespace shop {

struct Order {
  virtual ~Order() = default;
  char* note = static_cast<char*>(malloc(200));
};

FRAME void LoseOrder() {
  drop(new Order);  // @order
}

}  // namespace shop

extern "C" {

FRAME void lose_block(size_t size) {
  drop(malloc(size));  // @block
}

FRAME void parse_config() { drop(calloc(1, 77)); }

FRAME void free_twice() {
  void* volatile block = malloc(72);
  free(block);
  free(block);  // @twice
  drop(nullptr);
}

FRAME void free_wrongly() {
  int* volatile numbers = new int[4];
  free(numbers);
  drop(nullptr);
}

FRAME void overrun() {
  char* volatile block = static_cast<char*>(malloc(10));
  block[10] = 'x';
  free(block);
}

FRAME void open_log() { drop(reinterpret_cast<void*>(open("/dev/null", O_RDONLY))); }

// The C library keeps blocks for each of these.
FRAME void use_libc() {
  setlocale(LC_ALL, "C.UTF-8");
  const time_t now = time(nullptr);
  pthread_t thread;
  pthread_create(
      &thread, nullptr, [](void*) { return malloc(5); }, nullptr);
  void* result = nullptr;
  pthread_join(thread, &result);
  free(result);
  setenv("SHOP", "open", 1);
  printf("%s %d %d\n", std::string(100, 'x').c_str(), localtime(&now) != nullptr,
         getpwuid(0) != nullptr);
}

}  // extern "C"

int main(int argc, char** argv) {
  if (MODE("clean")) use_libc();
  if (MODE("leak")) lose_block(100);
  if (MODE("order")) shop::LoseOrder();
  if (MODE("suppressed")) parse_config();
  if (MODE("reachable")) keep(malloc(33));
  if (MODE("possible")) keep(static_cast<char*>(malloc(400)) + 40);
  if (MODE("double-free")) free_twice();
  if (MODE("mismatch")) free_wrongly();
  if (MODE("overrun")) overrun();
  if (MODE("descriptor")) open_log();
  if (MODE("crash")) raise(SIGUSR2);
  if (MODE("wait")) step();
  if (MODE("fork") && fork() == 0) lose_block(55);
  if (MODE("fork")) wait(nullptr);
  if (MODE("thread")) {
    static pthread_barrier_t holding;
    pthread_barrier_init(&holding, nullptr, 2);
    const auto hold = [](void*) -> void* {
      void* block = malloc(300);
      pthread_barrier_wait(&holding);
      for (;;) drop(block);
    };
    pthread_t thread;
    pthread_create(&thread, nullptr, hold, nullptr);
    pthread_barrier_wait(&holding);
    if (fork() == 0) _exit(0);
    wait(nullptr);
  }
  return argc > 2 ? atoi(argv[2]) : 0;
}
