// Values as bytes, between two copies of one program. A reader trusts nothing that it is given.
//
// A struct that holds strings or vectors lists its members in an overload of Fields(); other values
// are copied as they lie in memory.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace mlbpf {

template <typename T>
concept FlatValue = std::is_trivially_copyable_v<T>;

class WireWriter {
 public:
  template <typename T>
  void Put(const T& value) {
    if constexpr (FlatValue<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      std::apply([&](const auto&... field) { (Put(field), ...); }, Fields(const_cast<T&>(value)));
    }
  }

  void Put(const std::string& text) {
    Put(uint64_t{text.size()});
    bytes_ += text;
  }

  template <typename T>
  void Put(const std::vector<T>& items) {
    Put(uint64_t{items.size()});
    for (const T& item : items) Put(item);
  }

  template <typename Key, typename T>
  void Put(const std::map<Key, T>& items) {
    Put(uint64_t{items.size()});
    for (const auto& [key, item] : items) Put(key), Put(item);
  }

  template <typename T>
  void Put(const std::optional<T>& item) {
    Put(item.has_value());
    if (item) Put(*item);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  // Whether every read so far found its bytes.
  bool ok() const { return ok_; }

  template <typename T>
  T Take() {
    T value{};
    Get(value);
    return value;
  }

 private:
  template <typename T>
  void Get(T& value) {
    if constexpr (FlatValue<T>) {
      const std::string_view bytes = Bytes(sizeof value);
      if (ok_) memcpy(&value, bytes.data(), sizeof value);
    } else {
      std::apply([&](auto&... field) { (Get(field), ...); }, Fields(value));
    }
  }

  void Get(bool& flag) { flag = Take<uint8_t>() != 0; }
  void Get(std::string& text) { text = Bytes(Take<uint64_t>()); }

  template <typename T>
  void Get(std::vector<T>& items) {
    for (auto count = Take<uint64_t>(); ok_ && count > 0; --count) Get(items.emplace_back());
  }

  template <typename Key, typename T>
  void Get(std::map<Key, T>& items) {
    for (auto count = Take<uint64_t>(); ok_ && count > 0; --count) Get(items[Take<Key>()]);
  }

  template <typename T>
  void Get(std::optional<T>& item) {
    if (Take<bool>()) Get(item.emplace());
  }

  std::string_view Bytes(uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    const std::string_view bytes = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace mlbpf
