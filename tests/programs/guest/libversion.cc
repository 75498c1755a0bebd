// A plugin with a C++ runtime of its own. In the second version, a long
// calculation lies where the first has its operators new and delete.
extern "C" void forget(unsigned long sum) { asm volatile("" : : "r"(sum)); }

extern "C" unsigned long calculate() {
  unsigned long value = 7;
  int* volatile block = new int(1);
  delete block;
#ifdef SECOND
#pragma GCC unroll 4000
  for (int i = 0; i < 4000; ++i) {
    value = value * 33 + (value >> 5) + i;
    asm volatile("" : "+r"(value));
  }
#endif
  return value;
}
