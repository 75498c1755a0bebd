// Shortens the names of C++ and Rust functions, which templates can make hundreds of columns long.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace mlbpf {

// "std::vector<...>::push_back" for a name with a return type, templates and parameters.
std::string BareName(std::string_view function);

// A name that fits stays as it is. Others lose nested templates first, then parameters, then all
// templates, and at last their middle. The name is UTF-8, and so is the result.
std::string ShortName(std::string_view function, size_t most_bytes);

// Only the last of those steps, which suits any text.
std::string WithoutMiddle(std::string_view name, size_t most_bytes);

}  // namespace mlbpf
