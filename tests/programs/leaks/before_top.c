// glibc's pointer to the rest of its heap lands on the last word of this lost block.
#include "leaks/case.h"

static void run(void) { keep(calloc(1, 264)); }
