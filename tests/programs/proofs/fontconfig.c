// fontconfig holds parts of its patterns by offsets. With an argument, one pattern is lost.
#include <fontconfig/fontconfig.h>

#include "target.h"

FRAME static FcPattern* make_pattern(void) {
  FcPattern* pattern = FcPatternCreate();
  FcCharSet* letters = FcCharSetCreate();
  FcCharSetAddChar(letters, 'a');
  FcCharSetAddChar(letters, 0x4e00);
  FcPatternAddCharSet(pattern, FC_CHARSET, letters);
  FcCharSetDestroy(letters);
  FcPatternAddString(pattern, FC_FAMILY, (const FcChar8*)"serif");
  return pattern;
}

FRAME static void keep_pattern(void) { keep(make_pattern()); }
FRAME static void lose_pattern(void) { drop(make_pattern()); }

int main(int argc, char** argv) {
  if (!FcInit()) return 1;
  keep_pattern();
  if (argc > 1) lose_pattern();
  return 0;
}
