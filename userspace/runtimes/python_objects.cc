#include "runtimes/python_objects.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "runtimes/python_code.h"
#include "target/raw_reader.h"

namespace mlbpf {
namespace {

constexpr uint64_t kPyPage = 4096;
constexpr size_t kMostPyPages = 1024;
constexpr size_t kMostPyTypes = 1 << 17;
constexpr uint64_t kMostPyItems = 1 << 15;
constexpr size_t kMostPyVariables = 1 << 17;
// The fields of objects, of types, of modules and of dicts.
enum : uint64_t {
  kPyType = 8,
  kPyTypeName = 24,
  kPyTypeFlags = 168,
  kPyTypeDict = 264,
  kPyModuleDict = 16,
  kPyDictKeys = 32
};
enum : uint64_t {
  kPyHasPreheader = 3 << 3,
  kPyIsClass = 1 << 9,
  kPyIsReady = 1 << 12,
  kPyIsCollected = 1 << 14,
  kPyIsText = 1 << 28,
  kPyIsDict = 1 << 29,
  kPyIsType = uint64_t{1} << 31
};
// The collector's links come right before an object, and its preheader before those.
constexpr uint64_t kPyPrefixStep = 16;

// It must not be a pointer, and the lowest of those lie at 4 MiB.
bool MayBeReferenceCount(uint64_t word) {
  const auto count = static_cast<int32_t>(word);
  return count != 0 && count < 4 << 20 && (word >> 32 & 0xffff) == 0;
}

}  // namespace

std::string PythonObjects::Bytes(uint64_t address, uint64_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const uint64_t next = address + bytes.size();
    if (pages_.size() == kMostPyPages) pages_.clear();
    const auto [page, is_new] = pages_.try_emplace(next / kPyPage);
    if (is_new) page->second = read_(next & -kPyPage, kPyPage);
    if (page->second.size() <= next % kPyPage) break;
    bytes.append(page->second, next % kPyPage, size - bytes.size());
  }
  return bytes;
}

uint64_t PythonObjects::Word(uint64_t address) {
  uint64_t word = 0;
  const std::string bytes = Bytes(address, sizeof word);
  std::memcpy(&word, bytes.data(), bytes.size());
  return word;
}

std::string PythonObjects::Text(uint64_t object) {
  if ((Word(Word(object + kPyType) + kPyTypeFlags) & kPyIsText) == 0) return "";
  return DecodePythonText(build_, Bytes(object, PythonTextBytes(build_, Bytes(object, 40))));
}

// The keys start with a header and a table of indices. Where all are text, an entry has no hash.
std::vector<std::pair<std::string, uint64_t>> PythonObjects::Items(uint64_t dict) {
  if ((Word(Word(dict + kPyType) + kPyTypeFlags) & kPyIsDict) == 0) return {};
  const uint64_t keys = Word(dict + kPyDictKeys);
  const uint64_t size = Word(keys + 8);
  const bool is_old = build_.minor == 10;
  const uint64_t indices = is_old ? size * (size <= 0xff     ? 1
                                            : size <= 0xffff ? 2
                                                             : 4)
                                  : uint64_t{1} << (size >> 8 & 63);
  const uint64_t stride = is_old || (size >> 16 & 0xff) == 0 ? 24 : 16;
  const uint64_t header = is_old ? 40 : 32;
  const uint64_t count = std::min(Word(keys + header - 8), kMostPyItems);
  std::vector<std::pair<std::string, uint64_t>> items;
  for (uint64_t i = 1; i <= count; ++i) {
    const uint64_t end = keys + header + indices + i * stride;
    const uint64_t value = Word(end - 8);
    std::string key = value == 0 ? "" : Text(Word(end - 16));
    if (!key.empty()) items.emplace_back(std::move(key), value);
  }
  return items;
}

uint64_t PythonObjects::Item(uint64_t dict, const std::string& key) {
  for (const auto& [name, value] : Items(dict)) {
    if (name == key) return value;
  }
  return 0;
}

std::optional<PythonObjects::Type> PythonObjects::ReadType(uint64_t address) {
  constexpr uint64_t kLongestTypeName = 256;
  const uint64_t metaclass = Word(address + kPyType);
  const bool is_type = metaclass == build_.type_type ||
                       ((Word(metaclass + kPyTypeFlags) & kPyIsType) != 0 &&
                        Word(Word(metaclass + kPyType) + kPyType) == build_.type_type);
  const uint64_t flags = is_type ? Word(address + kPyTypeFlags) : 0;
  if ((flags & kPyIsReady) == 0) return std::nullopt;
  Type type = {ReadText([&](uint64_t at, uint64_t size) { return Bytes(at, size); },
                        Word(address + kPyTypeName), kLongestTypeName),
               (flags & kPyHasPreheader) != 0 ? kPyPrefixStep : 0, (flags & kPyIsCollected) != 0};
  if (type.is_collected) type.prefix += kPyPrefixStep;
  if (type.name.empty()) type.name = "object";
  if ((flags & kPyIsClass) != 0 && type.name.find('.') == type.name.npos) {
    const std::string module = Text(Item(Word(address + kPyTypeDict), "__module__"));
    if (!module.empty() && module != "builtins") type.name.insert(0, module + ".");
  }
  return type;
}

const PythonObjects::Type* PythonObjects::TypeAt(uint64_t address) {
  if (address % 8 != 0 || address < kPyPage || address >> 48 != 0) return nullptr;
  auto known = types_.find(address);
  if (known == types_.end() && types_.size() == kMostPyTypes) return nullptr;
  if (known == types_.end()) known = types_.emplace(address, ReadType(address)).first;
  return known->second ? &*known->second : nullptr;
}

std::optional<PythonObjects::Object> PythonObjects::ObjectIn(AddressRange block, WordReader word) {
  for (uint64_t prefix = 0; prefix <= 2 * kPyPrefixStep && prefix + 16 <= block.size();
       prefix += kPyPrefixStep) {
    const uint64_t address = block.start + prefix;
    const uint64_t count = word(address);
    const Type* type = MayBeReferenceCount(count) ? TypeAt(word(address + kPyType)) : nullptr;
    if (type == nullptr || type->prefix != prefix) continue;
    if (type->name == "module") modules_.insert(address);
    return Object{address, type, static_cast<int32_t>(count)};
  }
  return std::nullopt;
}

AddressRange PythonObjects::LinksIn(AddressRange block, WordReader word) {
  const std::optional<Object> object = ObjectIn(block, word);
  return object && object->type->is_collected
             ? AddressRange{object->address - kPyPrefixStep, object->address}
             : AddressRange();
}

// A module takes its last place in sys.modules when its import ends. Only __main__ is there from
// the start.
std::vector<std::pair<std::string, uint64_t>> PythonObjects::Variables() {
  pages_.clear();
  std::vector<std::pair<std::string, uint64_t>> modules, variables;
  for (const uint64_t module : modules_) {
    const uint64_t dict = Word(module + kPyModuleDict);
    if (Text(Item(dict, "__name__")) == "sys")
      std::ranges::move(Items(Item(dict, "modules")), std::back_inserter(modules));
  }
  std::stable_partition(modules.begin(), modules.end(),
                        [](const auto& module) { return module.first != "__main__"; });
  std::set<uint64_t> seen = modules_;
  for (const auto& [module_name, module] : modules) {
    if (variables.size() > kMostPyVariables) break;
    for (const auto& [name, value] : Items(Word(module + kPyModuleDict))) {
      if (!(name.starts_with("__") && name.ends_with("__")) && seen.insert(value).second)
        variables.emplace_back(std::string(module_name).append(".").append(name), value);
    }
  }
  return variables;
}

std::vector<bool> PythonObjects::FindGarbage(const std::vector<AddressRange>& blocks) {
  pages_.clear();
  const auto read = [&](uint64_t address) { return Word(address); };
  std::vector<size_t> objects;
  std::vector<int32_t> unexplained(blocks.size());  // References, by block.
  for (size_t i = 0; i < blocks.size(); ++i) {
    const std::optional<Object> object = ObjectIn(blocks[i], read);
    if (!object) continue;
    objects.push_back(i);
    unexplained[i] = std::max(object->references, 0);
  }
  const auto spread_from = [&](std::vector<size_t> queue) {
    std::vector<bool> is_reached(blocks.size());
    for (const size_t block : queue) is_reached[block] = true;
    for (size_t next = 0; next < queue.size(); ++next) {
      const AddressRange block = blocks[queue[next]];
      const AddressRange links = LinksIn(block, read);
      for (uint64_t address = block.start; address + 8 <= block.end; address += 8) {
        const uint64_t word = links.Contains(address) ? 0 : Word(address);
        const auto after = std::ranges::upper_bound(blocks, word, {}, &AddressRange::start);
        if (after == blocks.begin() || !after[-1].Contains(word)) continue;
        const size_t to = after - blocks.begin() - 1;

        unexplained[to] -= unexplained[to] > 0;
        if (!is_reached[to]) queue.push_back(to);
        is_reached[to] = true;
      }
    }
    return is_reached;
  };
  std::vector<bool> is_garbage = spread_from(objects);
  std::erase_if(objects, [&](size_t block) { return unexplained[block] == 0; });
  const std::vector<bool> is_leaked = spread_from(objects);
  for (size_t i = 0; i < blocks.size(); ++i) is_garbage[i] = is_garbage[i] && !is_leaked[i];
  return is_garbage;
}

}  // namespace mlbpf
