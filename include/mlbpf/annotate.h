/* Shows mlbpf the blocks of a custom allocator, even one whose functions are inlined.
 *
 *   static inline void* arena_take(struct arena* arena, size_t size) {
 *     void* block = ...;
 *     MLBPF_MARK_ALLOC(frames, block, size);
 *     return block;
 *   }
 *
 * The first argument is the heap's name, written as an identifier. mlbpf finds the marks by itself
 * and reports each heap apart. A mark is one nop and a note in the ELF file; it needs no library.
 *
 * Mark an allocation once the block is yours, and a release while it still is. A null block means
 * that the call failed. Each argument is evaluated once.
 *
 * It works in C and C++ with GCC and Clang. The marks are empty on targets other than x86 Linux,
 * and where MLBPF_NO_MARKS is defined. */
#ifndef MLBPF_ANNOTATE_H_
#define MLBPF_ANNOTATE_H_

#if defined(__GNUC__) && defined(__linux__) && !defined(MLBPF_NO_MARKS) && \
    (defined(__i386__) || (defined(__x86_64__) && defined(__LP64__)))

#define MLBPF_MARK_ALLOC(heap, block, size)                                         \
  __asm__ __volatile__(MLBPF_NOTE_(#heap, "alloc", MLBPF_ARG_(0) " " MLBPF_ARG_(1)) \
                       : /* No outputs. */                                          \
                       : MLBPF_IN_(block), MLBPF_IN_(size))

#define MLBPF_MARK_RESIZE(heap, old_block, new_block, size)                           \
  __asm__ __volatile__(                                                               \
      MLBPF_NOTE_(#heap, "resize", MLBPF_ARG_(0) " " MLBPF_ARG_(1) " " MLBPF_ARG_(2)) \
      : /* No outputs. */                                                             \
      : MLBPF_IN_(old_block), MLBPF_IN_(new_block), MLBPF_IN_(size))

#define MLBPF_MARK_FREE(heap, block)                             \
  __asm__ __volatile__(MLBPF_NOTE_(#heap, "free", MLBPF_ARG_(0)) \
                       : /* No outputs. */                       \
                       : MLBPF_IN_(block))

#ifdef __x86_64__
#define MLBPF_ARG_(index) "8@%" #index
#define MLBPF_WORD_ ".quad "
#else
#define MLBPF_ARG_(index) "4@%" #index
#define MLBPF_WORD_ ".long "
#endif

/* A functional cast takes pointers and integers alike, and draws no warning in C++. */
#ifdef __cplusplus
typedef unsigned long mlbpf_word_;
#define MLBPF_IN_(value) "r"(mlbpf_word_(value))
#else
#define MLBPF_IN_(value) "r"((unsigned long)(value))
#endif

/* A version 3 SystemTap note, so that other tracers see the marks too. It holds the addresses of
 * the nop and of the file's one base symbol, no semaphore, then the provider, the name and the
 * arguments. The "?" puts it in its function's section group, so the linker drops both together. */
/* clang-format off */
#define MLBPF_NOTE_(heap, name, arguments)                                  \
  "7301: nop\n"                                                             \
  ".pushsection .note.stapsdt, \"?\", @note\n"                              \
  ".balign 4\n"                                                             \
  ".long 8, 7303f - 7302f, 3\n"                                             \
  ".asciz \"stapsdt\"\n"                                                    \
  "7302: " MLBPF_WORD_ "7301b, _.stapsdt.base, 0\n"                         \
  ".asciz \"mlbpf_" heap "\", \"" name "\", \"" arguments "\"\n"            \
  "7303: .balign 4\n"                                                       \
  ".popsection\n"                                                           \
  ".ifndef _.stapsdt.base\n"                                                \
  ".pushsection .stapsdt.base, \"aG\", @progbits, .stapsdt.base, comdat\n"  \
  ".weak _.stapsdt.base\n"                                                  \
  ".hidden _.stapsdt.base\n"                                                \
  "_.stapsdt.base: .byte 0\n"                                               \
  ".popsection\n"                                                           \
  ".endif"
/* clang-format on */

#else

#define MLBPF_MARK_ALLOC(heap, block, size) ((void)(block), (void)(size))
#define MLBPF_MARK_RESIZE(heap, old_block, new_block, size) \
  ((void)(old_block), (void)(new_block), (void)(size))
#define MLBPF_MARK_FREE(heap, block) ((void)(block))

#endif

#endif /* MLBPF_ANNOTATE_H_ */
