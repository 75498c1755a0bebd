// usage: shop VOUCHERS BASKETS THREADS
// A server that lost its vouchers long ago, beside a cache of baskets and many holes, while its
// threads go on allocating. Each line of input makes it print what glibc says is free, and a line
// "grow" first adds a tenth to the cache and to the loss.
#include <malloc.h>

#include <atomic>
#include <cstdio>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "target.h"

namespace shop {

struct Record {
  virtual ~Record() = default;
};
struct Voucher : Record {
  Voucher() { memset(terms, 'v', sizeof terms); }
  char terms[1000];
  std::string code = "SECRET-0123456789-abcdefghijklmnop";
};
struct Basket : Record {
  Basket() { memset(items, 'b', sizeof items); }
  char items[3000];
};
struct Request : Record {
  std::vector<std::string> headers;
  std::map<int, std::string> fields;
};

}  // namespace shop

std::unordered_map<int, std::unique_ptr<shop::Basket>> g_baskets;

namespace {

FRAME void IssueVoucher() { drop(new shop::Voucher); }

FRAME void Fill(int vouchers, int baskets) {
  std::vector<void*> holes;
  for (int i = 0; i < std::max(vouchers, baskets); ++i) {
    if (i < vouchers) IssueVoucher();
    holes.push_back(memset(malloc(i % 8 == 0 ? 12000 : 500), 'h', 500));
    if (i % 8 == 0) memset(holes.back(), 'h', 12000);
    if (i < baskets)
      g_baskets[static_cast<int>(g_baskets.size())] = std::make_unique<shop::Basket>();
  }
  for (void* hole : holes) free(hole);
}

[[noreturn]] void Serve(unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<std::unique_ptr<shop::Request>> open(2000);
  while (true) {
    auto request = std::make_unique<shop::Request>();
    for (unsigned i = random() % 6; i > 0; --i) request->headers.emplace_back(random() % 300, 'r');
    for (unsigned i = random() % 4; i > 0; --i)
      request->fields[static_cast<int>(i)].resize(random() % 90, 'f');
    open[random() % open.size()] = std::move(request);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const int vouchers = atoi(argv[1]);
  const int baskets = atoi(argv[2]);
  Fill(vouchers, baskets);
  for (int thread = 1; thread <= atoi(argv[3]); ++thread) std::thread(Serve, thread).detach();
  say("ready\n");
  for (char line[16]; fgets(line, sizeof line, stdin) != nullptr;) {
    if (strcmp(line, "grow\n") == 0) Fill(vouchers / 10, baskets / 10);
    if (strcmp(line, "trim\n") == 0) malloc_trim(0);
#if __GLIBC_PREREQ(2, 33)
    printf("free %zu\nstep\n", mallinfo2().fordblks);
#else
    printf("free %d\nstep\n", mallinfo().fordblks);
#endif
    fflush(stdout);
  }
  _exit(0);
}
