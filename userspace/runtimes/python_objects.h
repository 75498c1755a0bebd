// Reads CPython's objects from the memory of a process that goes on running, so it trusts nothing.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/address_range.h"
#include "runtimes/python.h"

namespace mlbpf {

class PythonObjects {
 public:
  // Gives the bytes at an address, up to the size or the end of their page, or nothing.
  using Reader = std::function<std::string(uint64_t address, uint64_t size)>;
  using WordReader = absl::FunctionRef<uint64_t(uint64_t address)>;

  struct Type {
    std::string name;     // Such as "dict" or "shop.Order".
    uint64_t prefix = 0;  // What its objects have before them in their blocks.
    bool is_collected = false;
  };
  struct Object {
    uint64_t address = 0;
    const Type* type = nullptr;
    int32_t references = 0;  // Negative if it is immortal.
  };

  PythonObjects(PythonBuild build, Reader read)
      : build_(std::move(build)), read_(std::move(read)) {}

  // `word` reads the block.
  std::optional<Object> ObjectIn(AddressRange block, WordReader word);
  // The links by which the collector lists the block's object, if it has any. They keep nothing
  // alive.
  AddressRange LinksIn(AddressRange block, WordReader word);
  // Each variable as "module.name" with its value, for the modules that ObjectIn has met. The
  // module that has made a value mostly comes before those that import it.
  std::vector<std::pair<std::string, uint64_t>> Variables();
  // Tells which of these blocks, to which no root leads, the collector will free. The others are
  // no objects, or hang from one that counts more references than there are. They are ascending.
  std::vector<bool> FindGarbage(const std::vector<AddressRange>& blocks);

 private:
  uint64_t Word(uint64_t address);
  std::string Bytes(uint64_t address, uint64_t size);
  std::string Text(uint64_t object);
  const Type* TypeAt(uint64_t address);
  std::optional<Type> ReadType(uint64_t address);
  // Those whose keys are text.
  std::vector<std::pair<std::string, uint64_t>> Items(uint64_t dict);
  uint64_t Item(uint64_t dict, const std::string& key);

  const PythonBuild build_;
  const Reader read_;
  absl::flat_hash_map<uint64_t, std::string> pages_;
  absl::node_hash_map<uint64_t, std::optional<Type>> types_;
  std::set<uint64_t> modules_;
};

}  // namespace mlbpf
