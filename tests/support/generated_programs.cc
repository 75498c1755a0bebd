#include "tests/support/generated_programs.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace mlbpf::test {
namespace {

struct Choice {
  const char* name;
  const char* code;
  bool needs_cxx = false;
};

constexpr char kCommonCode[] = R"(
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define FRAME __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
void* volatile g_kept;
struct __attribute__((packed)) { char tag; void* volatile block; } g_packed;
void (*volatile g_exit)(int) = exit;
jmp_buf g_jump;
sem_t g_done;
pthread_t g_thread;
)";

constexpr char kCxxHeaders[] =
    "#include <list>\n#include <map>\n#include <memory>\n#include <vector>\n";

// An expression that gives the block.
constexpr Choice kMakers[] = {{"malloc", "malloc(SIZE)"},
                              {"calloc", "calloc(2, SIZE)"},
                              {"realloc", "realloc(malloc(8), SIZE)"},
                              {"aligned_alloc", "aligned_alloc(64, 64 * SIZE)"},
                              {"strdup", "strdup(\"some text\")"},
                              {"new[]", "new char[SIZE]", true},
                              {"new", "new long", true}};

// Statements that hold `block` for a while.
constexpr Choice kContainers[] = {
    {"nothing", ""},
    {"array",
     "void* volatile slots[DEPTH * 7]; for (int i = 0; i < DEPTH * 7; ++i) slots[i] = block;"},
    {"freed holder",
     "void** holder = (void**)malloc(64); holder[4] = block; USE(holder); free(holder);"},
    {"global", "g_kept = block; g_kept = 0;"},
    {"printf", "char text[40]; snprintf(text, sizeof text, \"%p\", block); USE(text);"},
    {"vector", "std::vector<void*> all(DEPTH, block); USE(all.data());", true},
    {"list", "std::list<void*> all = {block, block}; USE(&all);", true},
    {"map", "std::map<int, void*> all = {{1, block}}; USE(&all);", true},
    {"unique_ptr", "auto owner = std::make_unique<void*>(block); USE(owner.get());", true}};

// What becomes of it where it is not lost.
constexpr Choice kKeepers[] = {
    {"global", "g_kept = block;"},
    {"packed", "g_packed.block = block;"},
    {"in a block", "void** holder2 = (void**)calloc(1, 40); holder2[3] = block; g_kept = holder2;"},
    {"until the end", "USE(block); finish(); USE(block);"},
    {"in a vector", "g_kept = new std::vector<void*>{block};", true}};

// How the innermost function is left, and how `work` calls the outermost.
constexpr Choice kReturns[] = {
    {"return", "|frame0();"},
    {"longjmp", "longjmp(g_jump, 1);|if (setjmp(g_jump) == 0) frame0();"},
    {"throw", "throw 1;|try { frame0(); } catch (int) {}", true}};

constexpr Choice kThreads[] = {
    {"main", "work(0);"},
    {"main", "work(0);"},
    {"joined", "pthread_create(&g_thread, 0, work, 0); pthread_join(g_thread, 0);"},
    {"detached",
     "pthread_create(&g_thread, 0, work, 0); pthread_detach(g_thread); sem_wait(&g_done); "
     "usleep(30000);"},
    {"sleeping",
     "pthread_create(&g_thread, 0, work_and_sleep, 0); sem_wait(&g_done); usleep(30000);"},
    {"handler", "signal(SIGUSR1, (void (*)(int))(void*)work); raise(SIGUSR1);"}};

constexpr Choice kEndings[] = {{"return", "return 0;"},
                               {"return", "return 0;"},
                               {"exit", "exit(0);"},
                               {"exit in a function", "finish();"},
                               {"_exit", "_exit(0);"},
                               {"quick_exit", "quick_exit(0);"},
                               {"abort", "abort();"},
                               {"SIGTERM", "kill(getpid(), SIGTERM); pause();"},
                               {"printf", "printf(\"%d\\n\", 1); return 0;"}};

}  // namespace

GeneratedProgram GenerateProgram(int seed) {
  std::mt19937 random(seed);
  GeneratedProgram program = {.loses = seed % 3 != 0};
  const bool is_cxx = random() % 3 == 0;
  const auto choose = [&](const auto& choices) {
    const Choice* choice = nullptr;
    while (choice == nullptr || (choice->needs_cxx && !is_cxx)) {
      choice = &choices[random() % std::size(choices)];
    }
    absl::StrAppend(&program.summary, choice->name, ", ");
    return std::string(choice->code);
  };
  const std::string maker = choose(kMakers);
  const std::string container = choose(kContainers);
  const std::string keeper = program.loses ? "" : choose(kKeepers);
  const std::string way_out = choose(kReturns);
  const std::string thread = choose(kThreads);
  const std::string ending = choose(kEndings);
  const size_t depth = 1 + random() % 4;

  std::string source = absl::StrCat(
      is_cxx ? kCxxHeaders : "", kCommonCode, "FRAME void finish(void) { g_exit(0); USE(0); }\n",
      "FRAME void frame", depth, "(void) { void* block = ", maker, "; USE(block); { ", container,
      " } ", keeper, " ", way_out.substr(0, way_out.find('|')), " }\n");
  for (size_t level = depth; level-- > 0;) {
    absl::StrAppend(&source, "FRAME void frame", level, "(void) { char room[", 1 + random() % 200,
                    "]; USE(room); frame", level + 1, "(); USE(room); }\n");
  }
  absl::StrAppend(&source, "FRAME void* work(void* unused) { ",
                  way_out.substr(way_out.find('|') + 1), " sem_post(&g_done); return 0; }\n",
                  "void* work_and_sleep(void* unused) { work(0); for (;;) sleep(100); }\n",
                  "int main(void) { sem_init(&g_done, 0, 0); ", thread, " ", ending, " }\n");
  program.source = absl::StrReplaceAll(
      source, {{"SIZE", absl::StrCat(16 + random() % 3000)}, {"DEPTH", absl::StrCat(depth)}});

  const bool is_clang = random() % 2 == 0;
  program.compiler = {is_cxx     ? is_clang ? "clang++" : "g++"
                      : is_clang ? "clang"
                                 : "gcc",
                      absl::StrCat("-O", random() % 3),
                      "-w",
                      "-pthread",
                      "-x",
                      is_cxx ? "c++" : "c"};
  absl::StrAppend(&program.summary, program.compiler[0], " ", program.compiler[1]);
  return program;
}

}  // namespace mlbpf::test
