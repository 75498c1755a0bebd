// operators WHAT: uses operator new and delete rightly, or wrongly.
#include <new>
#include <string>

#include "target.h"

struct Shape {
  int id;
};
struct Circle : Shape {
  double radius[6];
};
struct alignas(64) Line {
  std::string text;
};
struct alignas(16) Pair {
  std::string text;
};
struct Base {
  virtual ~Base() = default;
};
struct Derived : Base {
  char payload[100];
};

template <typename T>
T* Hidden(T* pointer) {
  asm volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

FRAME static void LoseOne() { drop(new char[77]); }

// These are zero, as an empty array is, but nothing points to their ends.
FRAME static void LoseZeroes() {
  for (int i = 0; i < 10; ++i) drop(new long[2]());
}

FRAME static void KeepEmptyArrays(int count) {
  keep(new std::string[count]);
  keep(new Pair[count]);
  keep(new Line[count]);
}

FRAME static void DeleteRightly(int count) {
  delete Hidden<Base>(new Derived);
  delete Hidden(new Circle);
  delete Hidden(new Line);
  delete Hidden(new (std::nothrow) Line);
  delete[] Hidden(new std::string[count + 3]);
  delete[] Hidden(new Line[count]);
  delete[] Hidden(new int[count]);
  operator delete (Hidden(operator new(0)), size_t{0});
  operator delete (Hidden(operator new (100, std::align_val_t{128})), 100, std::align_val_t{128});
}

FRAME static void DeleteWrongly() {
  delete Hidden<Shape>(new Circle);
  operator delete[](Hidden(operator new[](30)), 20);
  operator delete(Hidden(operator new (256, std::align_val_t{128})));
  operator delete (Hidden(operator new(256)), std::align_val_t{32});
  operator delete (Hidden(operator new (256, std::align_val_t{4096})), 256, std::align_val_t{64});
  drop(nullptr);
}

int main(int argc, char** argv) {
  if (MODE("one")) LoseOne();
  if (MODE("zeroes")) LoseZeroes();
  if (MODE("empty")) KeepEmptyArrays(argc / 100);
  if (MODE("right")) DeleteRightly(argc / 100);
  if (MODE("wrong")) DeleteWrongly();
}
