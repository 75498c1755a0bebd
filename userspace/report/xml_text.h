// Names come from a target, so they must stay text in XML.
#pragma once

#include <string>
#include <string_view>

namespace mlbpf {

// One printable line that is safe in an element and in an attribute.
std::string XmlText(std::string_view text);
// The same for each line of a text.
std::string XmlLines(const std::string& text);

}  // namespace mlbpf
