// With "once" it makes each fault and ends at the double free. With "serve" it loses a packet five
// times a second. With "churn" it allocates without a pause, and says so if it lives to the end.
#include <stdint.h>

#include "../../target.h"

void lose_packet(void), keep_route(void), overrun_name(void), free_twice(void);
void use_every_function(void);

// Wipes the copies of pointers that calls leave below the stack pointer.
FRAME static void scrub(void) {
  volatile uintptr_t below[2048];
  for (size_t i = 0; i < sizeof below / sizeof *below; ++i) below[i] = 0;
}

// Its frame's size is known only when it runs.
FRAME static void handle(void (*action)(void), int room) {
  volatile char buffer[room];
  buffer[0] = 0;
  action();  // @handle
  buffer[room - 1] = buffer[0];
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "churn") == 0) {
    for (int i = 0; i < 1000; ++i) {
      use_every_function();
      if (i % 100 == 0) usleep(500000);
    }
    say("survived\n");
    return 0;
  }
  for (int left = strcmp(argv[1], "serve") == 0 ? INT32_MAX : 3; left > 0; --left) {
    handle(lose_packet, 50 * argc);  // @main-lose
    scrub();
    usleep(200000);
  }
  handle(keep_route, 60);
  handle(use_every_function, 70);
  handle(overrun_name, 80);  // @main-overrun
  scrub();
  handle(free_twice, 90);  // @main-twice
  return 0;
}
