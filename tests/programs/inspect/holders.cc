// Containers of several kinds that variables hold, each of a size of its own.
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "target.h"

template <int kSize>
struct Thing {
  virtual ~Thing() = default;
  char bytes[kSize] = {};
};
struct Registry {
  virtual ~Registry() = default;
  std::map<int, std::unique_ptr<Thing<5000>>> by_id;
};
struct Cycle {
  virtual ~Cycle() = default;
  std::shared_ptr<Cycle> other;
};

namespace app {
std::unique_ptr<Registry> registry;
}
std::vector<std::shared_ptr<Thing<4000>>> g_vector;
std::list<Thing<3000>> g_list;
Thing<2000>* g_array[1000];
std::vector<std::string> g_texts;
std::deque<std::unique_ptr<Thing<500>>> g_deque;
std::vector<Thing<200>> g_values(1000);
std::vector<Thing<9000>*> g_left;
char g_between[256] = {1};
std::vector<Thing<9000>*> g_right;

static FRAME void LoseCycle() {
  const auto one = std::make_shared<Cycle>();
  one->other = std::make_shared<Cycle>();
  one->other->other = one;
}

int main() {
  app::registry = std::make_unique<Registry>();
  for (int i = 0; i < 1000; ++i) {
    app::registry->by_id[i] = std::make_unique<Thing<5000>>();
    g_vector.push_back(std::make_shared<Thing<4000>>());
    g_list.emplace_back();
    g_deque.push_back(std::make_unique<Thing<500>>());
    g_array[i] = new Thing<2000>;
    g_texts.emplace_back(990, '\t');
    g_texts.back().replace(0, 20, "<b>plain text</b>");
    g_left.push_back(new Thing<9000>);
    g_right.push_back(g_left.back());
    LoseCycle();
  }
  // A pointer on the stack takes nothing from the variable that holds the tree.
  const auto* volatile node = &*app::registry->by_id.find(500);
  step();
  _exit(node == nullptr);
}
