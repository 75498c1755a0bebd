#include "base/short_names.h"

#include <string>

#include "base/printable.h"
#include "gtest/gtest.h"

namespace mlbpf::test::short_names_test {
namespace {

TEST(ShortNames, LoseTheLeastThatMakesThemFit) {
  const std::string name =
      "void shop::fill<std::map<int, std::vector<int> > >(std::map<int, std::vector<int> >&, int)";
  EXPECT_EQ(ShortName(name, 200), name);
  EXPECT_EQ(ShortName(name, 80),
            "void shop::fill<std::map<...> >(std::map<int, std::vector<...> >&, int)");
  EXPECT_EQ(ShortName(name, 50), "void shop::fill<std::map<...> >(...)");
  EXPECT_EQ(ShortName(name, 30), "void shop::fill<...>(...)");
  EXPECT_EQ(ShortName(name, 20), "shop::fill<...>(...)");
  EXPECT_EQ(ShortName("<alloc::vec::Vec<T, A> as core::clone::Clone>::clone", 51),
            "<alloc::vec::Vec<...> as core::clone::Clone>::clone");
}

TEST(ShortNames, OperatorsAreNoBrackets) {
  EXPECT_EQ(BareName("std::ostream& std::operator<< <char>(std::ostream&, char)"),
            "std::operator<< <...>");
  EXPECT_EQ(BareName("std::function<void (int)>::operator()(int) const"),
            "std::function<...>::operator()");
  EXPECT_EQ(BareName("std::string (anonymous namespace)::make<int>()"),
            "(anonymous namespace)::make<...>");
}

TEST(ShortNames, AnyNameFitsAndStaysText) {
  for (const std::string part : {"é", "<", ">", "(", "a::", "€ ", "operator<"}) {
    std::string name;
    while (name.size() < 300) name += part;
    for (size_t width = 3; width < 70; ++width) {
      const std::string fitted = ShortName(name, width);
      EXPECT_LE(fitted.size(), width);
      EXPECT_EQ(Printable(fitted), fitted);
    }
  }
}

}  // namespace
}  // namespace mlbpf::test::short_names_test
