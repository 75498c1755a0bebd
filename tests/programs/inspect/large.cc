// usage: large BLOCKS
// A hash table of 96-byte blocks, of which one in a thousand is lost, while a thread replaces its
// entries. Each line of input makes it print how many it has replaced since the last, and its
// longest stall in microseconds. The lines "exec" and "exit" end it.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <random>
#include <thread>
#include <vector>

#include "target.h"

struct Node {
  Node* next;
  char text[88];
};

std::vector<Node*> g_buckets;

static std::atomic<int64_t> replaced;
static std::atomic<int64_t> longest_stall;

static FRAME Node* MakeNode(Node* next, size_t size = sizeof(Node)) {
  auto* node = static_cast<Node*>(memset(malloc(size), 'n', size));
  node->next = next;
  return node;
}

// It also maps and touches memory, which must wait for the lock that a reader of its memory takes.
[[noreturn]] static void Replace() {
  std::minstd_rand random(2);
  for (auto last = std::chrono::steady_clock::now();;) {
    for (int i = 0; i < 1000; ++i) {
      Node*& head = g_buckets[random() % g_buckets.size()];
      Node* old = head;
      if (old != nullptr) head = MakeNode(old->next);
      free(old);
    }
    free(memset(malloc(40 << 20), 1, 4096));
    replaced += 1000;
    const auto now = std::chrono::steady_clock::now();
    longest_stall = std::max(longest_stall.load(), (now - last) / std::chrono::microseconds(1));
    last = now;
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const size_t blocks = atol(argv[1]);
  std::minstd_rand random(1);
  g_buckets.resize(blocks / 2);
  for (size_t i = 0; i < blocks; ++i) {
    Node*& head = g_buckets[random() % g_buckets.size()];
    if (i % 1000 == 500) {
      drop(MakeNode(nullptr, 2 * sizeof(Node)));
    } else {
      head = MakeNode(head);
    }
  }
  std::thread(Replace).detach();
  say("ready\n");
  for (char line[16]; fgets(line, sizeof line, stdin) != nullptr; fflush(stdout)) {
    if (strcmp(line, "exec\n") == 0) execl(argv[0], argv[0], "1000", nullptr);
    if (strcmp(line, "exit\n") == 0) break;
    printf("%ld %ld\nstep\n", replaced.exchange(0), longest_stall.exchange(0));
  }
  _exit(0);
}
