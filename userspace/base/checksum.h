// Tells damaged bytes from whole ones. It is no defence against forgery.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <string_view>

namespace mlbpf {

inline uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace mlbpf
