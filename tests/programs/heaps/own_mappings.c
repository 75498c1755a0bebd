// One mapping of the program's, among those that the allocator and the C library make.
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

void* volatile large;
void* volatile small;
void* volatile mapped;

static void* on_thread(void* unused) { return small = malloc(40); }

__attribute__((noipa)) static void map_buffer(void) {
  mapped = mmap(NULL, 5000, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);  // @map
}

int main(void) {
  setlocale(LC_ALL, "C.UTF-8");
  large = realloc(malloc(40 << 20), 90 << 20);
  pthread_t thread;
  pthread_create(&thread, NULL, on_thread, NULL);
  pthread_join(thread, NULL);
  map_buffer();
  return 0;
}
