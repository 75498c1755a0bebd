// A list of ten nodes that nothing points to. Each node holds a name.
#include "leaks/case.h"

struct node {
  struct node* next;
  void* name;
};

static NOINLINE void* make_name(void) {
  void* name = calloc(1, 232);
  keep(name);
  return name;
}

static NOINLINE struct node* push(struct node* next) {
  struct node* node = calloc(1, 231);
  *node = (struct node){next, make_name()};
  return node;
}

static void run(void) {
  struct node* list = NULL;
  for (volatile int i = 0; i < 10; ++i) list = push(list);
  keep(list);
}
