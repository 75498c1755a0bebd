// Much inlined library code, as a sample of addresses to name.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop {

int stock[100];

struct Order {
  std::string customer;
  std::vector<int> items;
};

class Ledger {
 public:
  void Add(const std::string& customer, int item) {
    std::shared_ptr<Order>& order = orders_[customer];
    if (!order) order = std::make_shared<Order>(Order{customer, {}});
    order->items.push_back(item);
    ++sold_[item];
    --stock[item % 100];
  }

  __attribute__((noinline)) void Visit(const std::function<void(const Order&)>& visit) const {
    std::deque<Order> sorted;
    for (const auto& entry : orders_) sorted.push_back(*entry.second);
    std::stable_sort(sorted.begin(), sorted.end(), [](const Order& a, const Order& b) {
      return a.items.size() < b.items.size();
    });
    for (const Order& order : sorted) visit(order);
  }

 private:
  std::map<std::string, std::shared_ptr<Order>> orders_;
  std::unordered_map<int, long> sold_;
};

}  // namespace shop

int main(int argc, char** argv) {
  shop::Ledger ledger;
  for (int i = 0; i < 100 * argc; ++i) ledger.Add(argv[0] + std::to_string(i % 7), i);
  ledger.Visit([](const shop::Order& order) { puts(order.customer.c_str()); });
}
