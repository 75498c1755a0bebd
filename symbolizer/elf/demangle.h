// C++ and Rust symbols as people read them. Other names pass through.
#pragma once

#include <string>
#include <string_view>

namespace mlbpf {

// "parse.constprop.0.cold" is a piece that the compiler made of "parse".
std::string_view WithoutCloneSuffix(std::string_view symbol);

// "db::connect(char const*)". A name of thousands of characters is cut, and ends in "...".
std::string Demangle(std::string_view symbol);

// "db::connect": without parameters, ABI tags or anonymous namespaces.
std::string SourceName(std::string_view symbol);

}  // namespace mlbpf
