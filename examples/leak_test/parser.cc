#include "parser.h"

#include <cstdlib>
#include <cstring>

bool IsSetting(const char* line) {
  char* copy = strdup(line);
  char* equals = strchr(copy, '=');
  if (equals == nullptr) {
#ifdef MENDED
    free(copy);
#endif
    return false;
  }
  *equals = '\0';
  const bool has_key = copy[strspn(copy, " ")] != '\0';
  free(copy);
  return has_key;
}
