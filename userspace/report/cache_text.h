// The slab caches behind the kernel's sites.
#pragma once

#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// "  from kmalloc-64, made by nginx (pid 7)\n". Empty for any other heap's site.
std::string RenderOrigin(const Site& site);

// The `top` caches that hold most, or in a diff that changed most.
std::string RenderCaches(const Process& process, size_t top, bool sign);

}  // namespace mlbpf
