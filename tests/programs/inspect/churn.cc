// A healthy program whose threads keep moving their pointers, in ways that tear a walk.
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "target.h"

namespace {

struct Item {
  virtual ~Item() = default;
  char bytes[72] = {};
};
using Items = std::vector<std::unique_ptr<Item>>;

std::mutex mutex;
std::deque<std::string> messages;

[[noreturn]] void MixSizes() {
  std::minstd_rand random(1);
  std::vector<void*> blocks(30000);
  while (true) {
    const size_t size =
        random() % 1000 == 0 ? random() % 400000 : random() % (random() % 8 == 0 ? 5000 : 120);
    void*& block = blocks[random() % blocks.size()];
    if (random() % 4 == 0) {
      block = realloc(block, size + 1);
    } else {
      free(block);
      block = calloc(1, size);
    }
  }
}

// The items never change, but the only table that leads to them does.
[[noreturn]] void MoveTables() {
  Items items;
  std::list<std::unique_ptr<Item>> ring;
  for (int i = 0; i < 2000; ++i) {
    items.push_back(std::make_unique<Item>());
    ring.push_back(std::make_unique<Item>());
  }
  for (size_t turn = 0;; ++turn) {
    Items moved;
    moved.reserve(items.size() + turn % 64 * 50);
    for (auto& item : items) moved.push_back(std::move(item));
    items.swap(moved);
    for (int i = 0; i < 100; ++i) {
      ring.push_back(std::move(ring.front()));
      ring.pop_front();
    }
  }
}

// Each batch is the same as the last, and lies at the same addresses.
[[noreturn]] void RepeatBatches() {
  while (true) {
    std::unordered_map<int, std::unique_ptr<Item>> batch;
    for (int i = 0; i < 3000; ++i) batch[i] = std::make_unique<Item>();
    const std::lock_guard lock(mutex);
    while (messages.size() < 5000) messages.emplace_back(40, 'm');
  }
}

[[noreturn]] void ConsumeInShortThreads() {
  while (true) {
    std::thread([] {
      std::map<size_t, std::string> taken;
      const std::lock_guard lock(mutex);
      for (; messages.size() > 1000; messages.pop_front())
        taken[taken.size()] = std::move(messages.front());
    }).join();
    usleep(1000);
  }
}

}  // namespace

int main() {
  for (void (*work)() : {MixSizes, MoveTables, RepeatBatches, ConsumeInShortThreads})
    std::thread(work).detach();
  step();
  _exit(0);
}
