// Pointers that C++ itself puts into the middle of a block, and one that only looks like them.
#include <stdexcept>

#include "leaks/case.h"

struct Element {
  ~Element() { keep(this); }
  char bytes[25] = {};
};
struct First {
  virtual ~First() = default;
  char bytes[96] = {};
};
struct Second {
  virtual ~Second() = default;
  char bytes[104] = {};
};
struct Both : First, Second {};
struct Names {
  const char* first = "first";
  char bytes[208] = {};
  const char* second = "second";
};

Element* g_array;
Second* g_base;
std::runtime_error* g_error;
const char** g_member;

static void run() {
  static_assert(sizeof(Both) == 216 && sizeof(Names) == 224);
  g_array = new Element[8];  // 208 bytes with the cookie.
  g_base = new Both;
  g_error = new std::runtime_error("sixteen letters.");  // Its text takes 41 bytes.
  g_member = &(new Names)->second;
}
