#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "memcheck/output.h"
#include "report/xml_text.h"

namespace mlbpf {
namespace {

// Some readers go by lines, so each element has its own, as in valgrind's documents.
class XmlWriter {
 public:
  void Open(const std::string& name) {
    Line("<" + name + ">");
    open_.push_back(name);
  }
  void Close() {
    const std::string name = std::move(open_.back());
    open_.pop_back();
    Line("</" + name + ">");
  }
  void Leaf(const std::string& name, const absl::AlphaNum& text) {
    Line(absl::StrCat("<", name, ">", XmlText(std::string(text.Piece())), "</", name, ">"));
  }
  void Line(const std::string& xml) {
    absl::StrAppend(&text_, std::string(open_.empty() ? 0 : 2 * (open_.size() - 1), ' '), xml,
                    "\n");
  }
  std::string Take() && { return std::move(text_); }

 private:
  std::vector<std::string> open_;
  std::string text_;
};

void WriteStack(const std::vector<ShownFrame>& frames, XmlWriter& xml) {
  xml.Open("stack");
  for (const ShownFrame& frame : frames) {
    const std::filesystem::path file = frame.place.file;
    xml.Open("frame");
    xml.Leaf("ip", absl::StrFormat("0x%X", frame.address));
    if (!frame.object.empty()) xml.Leaf("obj", frame.object);
    if (!frame.place.function.empty()) xml.Leaf("fn", frame.place.function);
    if (file.has_parent_path()) xml.Leaf("dir", file.parent_path().native());
    if (!file.empty()) xml.Leaf("file", file.filename().native());
    if (frame.place.line != 0) xml.Leaf("line", frame.place.line);
    xml.Close();
  }
  xml.Close();
}

void WriteRule(const Record& record, XmlWriter& xml) {
  xml.Open("suppression");
  xml.Leaf("sname", "insert_a_suppression_name_here");
  for (const std::string& line : record.rule) {
    if (line.starts_with("Memcheck:")) {
      xml.Leaf("skind", line);
    } else if (line.starts_with("match-")) {
      xml.Leaf("skaux", line);
    } else {
      // The format has no element for any number of frames, and mostly it is one.
      const std::string frame = line == "..." ? "fun:*" : line;
      xml.Open("sframe");
      xml.Leaf(frame.substr(0, 3), frame.substr(4));
      xml.Close();
    }
  }
  xml.Line("<rawtext>\n" + XmlLines(RuleText(record)) + "</rawtext>");
  xml.Close();
}

void WriteError(const Record& record, int unique, bool with_rule, XmlWriter& xml) {
  xml.Open("error");
  xml.Leaf("unique", absl::StrFormat("0x%x", unique));
  xml.Leaf("tid", 1);
  xml.Leaf("kind", record.kind);
  for (const Record::Part& part : record.parts) {
    const bool is_first = &part == record.parts.data();
    if (is_first && record.leaked) {
      xml.Open("xwhat");
      xml.Leaf("text", part.text);
      xml.Leaf("leakedbytes", record.leaked->bytes);
      xml.Leaf("leakedblocks", record.leaked->blocks);
      xml.Close();
    } else {
      xml.Leaf(is_first ? "what" : "auxwhat", part.text);
    }
    // The first stack must be there, with a frame.
    if (is_first || !part.frames.empty())
      WriteStack(part.frames.empty() ? std::vector<ShownFrame>(1) : part.frames, xml);
  }
  if (with_rule && !record.rule.empty()) WriteRule(record, xml);
  xml.Close();
}

void WriteStatus(const char* state, absl::Duration elapsed, XmlWriter& xml) {
  xml.Open("status");
  xml.Leaf("state", state);
  xml.Leaf("time", absl::StrFormat("%02d:%s ", absl::ToInt64Hours(elapsed) / 24,
                                   absl::FormatTime("%H:%M:%E3S", absl::UnixEpoch() + elapsed,
                                                    absl::UTCTimeZone())));
  xml.Close();
}

void WriteHead(const ProcessRecords& process, const MemcheckOptions& options, XmlWriter& xml) {
  xml.Leaf("pid", process.pid);
  xml.Leaf("ppid", process.facts.parent);
  xml.Leaf("tool", "memcheck");
  if (!options.xml_comment.empty()) xml.Leaf("usercomment", options.xml_comment);
  xml.Open("args");
  xml.Open("vargv");
  xml.Leaf("exe", "mlbpf-memcheck");
  for (const std::string& word : options.words) xml.Leaf("arg", word);
  xml.Close();
  xml.Open("argv");
  const std::vector<std::string>& words =
      process.facts.arguments.empty() ? options.command : process.facts.arguments;
  for (const std::string& word : words) xml.Leaf(&word == words.data() ? "exe" : "arg", word);
  xml.Close();
  xml.Close();
}

}  // namespace

std::string RenderMemcheckXml(std::span<const ProcessRecords* const> processes,
                              const std::vector<std::string>& preamble, absl::Duration elapsed,
                              const MemcheckOptions& options) {
  XmlWriter xml;
  xml.Line("<?xml version=\"1.0\"?>");
  xml.Open("valgrindoutput");
  xml.Leaf("protocolversion", 4);
  xml.Leaf("protocoltool", "memcheck");
  xml.Open("preamble");
  for (const std::string& line : preamble) xml.Leaf("line", line);
  xml.Leaf("line", CommandLine(processes.back()->facts.arguments));
  for (const ProcessRecords* process : processes) {
    for (const std::string& note : process->notes) xml.Leaf("line", note);
  }
  xml.Close();
  WriteHead(*processes.back(), options, xml);

  std::vector<int64_t> counts;
  std::map<std::string, int64_t> used_rules;
  int unique = 0;
  WriteStatus("RUNNING", absl::ZeroDuration(), xml);
  for (const ProcessRecords* process : processes) {
    for (const Record& record : process->errors) {
      counts.push_back(record.count);
      WriteError(record, unique++, options.generates_suppressions, xml);
    }
  }
  WriteStatus("FINISHED", elapsed, xml);
  for (const ProcessRecords* process : processes) {
    for (const Record& record : process->losses)
      WriteError(record, unique++, options.generates_suppressions, xml);
    for (const auto& [rule, count] : process->used_rules) used_rules[rule] += count;
  }

  xml.Open("errorcounts");
  for (size_t i = 0; i < counts.size(); ++i) {
    xml.Open("pair");
    xml.Leaf("count", counts[i]);
    xml.Leaf("unique", absl::StrFormat("0x%x", i));
    xml.Close();
  }
  xml.Close();
  xml.Open("suppcounts");
  for (const auto& [rule, count] : used_rules) {
    xml.Open("pair");
    xml.Leaf("count", count);
    xml.Leaf("name", rule);
    xml.Close();
  }
  xml.Close();
  xml.Close();
  return std::move(xml).Take();
}

}  // namespace mlbpf
