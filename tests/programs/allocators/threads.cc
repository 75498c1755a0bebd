// Threads that free each other's blocks and exit, which makes allocators flush their caches.
#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

std::atomic<char*> parcel;

extern "C" __attribute__((noinline)) void pass_parcels() {
  for (int i = 0; i < 1000; ++i) {
    delete[] parcel.exchange(new char[1 + i * 7]);
    free(realloc(calloc(1, 1 + i), 1 + i * 3));
  }
}

int main() {
  std::vector<std::thread> threads(6);
  for (std::thread& thread : threads) thread = std::thread(pass_parcels);
  for (std::thread& thread : threads) thread.join();
  delete[] parcel.load();
}
