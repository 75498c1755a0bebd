#include "report/xml_text.h"

#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"

namespace mlbpf {

// The last two are UTF-8, but no characters of XML.
std::string XmlText(std::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"},
                                               {"<", "&lt;"},
                                               {">", "&gt;"},
                                               {"\"", "&quot;"},
                                               {"\xef\xbf\xbe", "\\xef\\xbf\\xbe"},
                                               {"\xef\xbf\xbf", "\\xef\\xbf\\xbf"}});
}

std::string XmlLines(const std::string& text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  for (std::string& line : lines) line = XmlText(line);
  return absl::StrJoin(lines, "\n");
}

}  // namespace mlbpf
