// A small server that loses an invoice at each request, fills a cache, and frees one job twice.
// It serves until its input ends. With an argument, it takes that name and also loses blocks in a
// function and a file whose names are markup.
#define OWN_MAIN
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "leaks/case.h"

#define STEP __attribute__((noipa))

namespace billing {

constexpr int kSlots = 4096;
void* volatile cache[kSlots];
void* volatile sessions[64];
sigjmp_buf after_abort;

STEP void draft_invoice() {
  keep(memset(malloc(1200), 0, 1200));  // @invoice
  keep(nullptr);
}

STEP void close_month() {
  draft_invoice();
  keep(nullptr);
}

STEP void remember_rate(int request) {
  if (request < kSlots) cache[request] = calloc(1, 400);
}

STEP void* parse_order() {
  void* order = malloc(3000);
  keep(order);
  return order;
}

STEP void open_session(int request) {
  free(sessions[request % 64]);
  sessions[request % 64] = calloc(1, 1000 + request * 997 % 3000);
}

STEP void handle_request(int request) {
  void* order = parse_order();
  open_session(request);
  remember_rate(request);
  close_month();
  free(order);
  keep(nullptr);
}

STEP void* open_job() {
  void* job = malloc(72);
  keep(job);
  return job;
}

STEP void finish_job(void* job) {
  free(job);
  keep(nullptr);
}

STEP void cancel_job(void* job) {
  free(job);
  keep(nullptr);
}

// glibc notices, and holds no lock when it aborts.
STEP void run_job() {
  signal(SIGABRT, [](int) { siglongjmp(after_abort, 1); });
  void* volatile job = open_job();
  finish_job(job);
  if (sigsetjmp(after_abort, 1) == 0) cancel_job(job);
}

}  // namespace billing

void lose_in_markup() __asm__("\"</script><img src=x onerror=alert(2)>'\x1b[31m\xff\"");

int main(int argc, char** argv) {
  if (argc > 1) prctl(PR_SET_NAME, argv[1]);
  pollfd input = {STDIN_FILENO, POLLIN, 0};
  for (int request = 0; poll(&input, 1, 50) == 0; ++request) {
    billing::handle_request(request);
    if (request % 100 == 2) billing::run_job();
    if (argc > 1) lose_in_markup();
    scrub();
  }
  return 0;
}

#line 1 "<b onclick=\"alert(3)\">\n\033[2J\376.cc"
STEP void lose_in_markup() {
  keep(calloc(1, 5000));
  keep(nullptr);
}
