// usage: big_heap SHAPE BLOCKS [wait]
// Builds a heap of 96-byte blocks, 112 with glibc's overhead, of which one in a thousand is lost.
//   table     a hash table, whose chains lead to random places
//   tree      a binary tree in random places, each node also pointing to its parent
//   shuffled  a single list in random order, where each step of a search misses the cache
#define OWN_MAIN
#include <sys/mman.h>

#include "leaks/case.h"

struct node {
  struct node* links[3];
  char text[72];
};

void* g_root;

static uint64_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return state >> 33;
}

static NOINLINE struct node* make_node(void) {
  struct node* node = calloc(1, sizeof *node);
  memset(node->text, 'a' + next_random() % 26, sizeof node->text);
  return node;
}

static NOINLINE void lose_node(void) { keep(make_node()); }

static NOINLINE void build(const char* shape, size_t blocks) {
  const size_t bytes = blocks * sizeof(void*);
  struct node** nodes =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  size_t count = 0;
  for (size_t i = 0; i < blocks; ++i) {
    if (i % 1000 == 500) {
      lose_node();
      continue;
    }
    const size_t place = next_random() % (count + 1);
    nodes[count++] = nodes[place];
    nodes[place] = make_node();
  }
  g_root = nodes[0];
  if (strcmp(shape, "table") == 0) {
    struct node** buckets = g_root = calloc(count / 2, sizeof *buckets);
    for (size_t i = 0; i < count; ++i) {
      struct node** bucket = &buckets[next_random() % (count / 2)];
      nodes[i]->links[0] = *bucket;
      *bucket = nodes[i];
    }
  } else if (strcmp(shape, "tree") == 0) {
    for (size_t i = 1; i < count; ++i) {
      nodes[(i - 1) / 2]->links[i % 2] = nodes[i];
      nodes[i]->links[2] = nodes[(i - 1) / 2];
    }
  } else {
    for (size_t i = 1; i < count; ++i) nodes[i - 1]->links[0] = nodes[i];
  }
  munmap(nodes, bytes);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  waits = argc > 3;
  if (waits) {
    say("ready\n");
    await_line();
  }
  build(argv[1], atol(argv[2]));
  finish();
}
