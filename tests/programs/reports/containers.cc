// Loses containers from one line by three callers, of which one comes through std::function. It
// also loses a line of text in main, and with an argument a block in a function that main calls.
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace shop {

using Index = std::map<std::string, std::vector<std::shared_ptr<std::string>>>;

void* volatile g_last;

template <typename Container>
__attribute__((noinline)) void fill_index(Container& index, const std::string& key,
                                          const std::function<std::string()>& name) {
  index[key].push_back(std::make_shared<std::string>(name()));  // @fill
}

__attribute__((noinline)) void lose_index(int count) {
  for (int i = 0; i < count; ++i) {
    auto* index = std::make_unique<Index>().release();  // @index
    fill_index(*index, std::string(40, 'k'), [] { return std::string(50, 'n'); });
    g_last = index;
  }
  g_last = nullptr;
}

__attribute__((noinline)) void open_day() {
  lose_index(30);
  g_last = nullptr;
}

__attribute__((noinline)) void close_day() {
  lose_index(20);
  g_last = nullptr;
}

__attribute__((noinline)) void brand_new() {
  for (int i = 0; i < 10; ++i) g_last = new char[333];
  g_last = nullptr;
}

}  // namespace shop

int main(int argc, char**) {
  shop::open_day();
  shop::close_day();
  const std::function<void(int)> task = shop::lose_index;
  task(10);
  for (int i = 0; i < 5; ++i) {
    char* text = nullptr;
    if (asprintf(&text, "%200d", i) < 0) return 1;  // @text
  }
  if (argc > 1) shop::brand_new();
}
