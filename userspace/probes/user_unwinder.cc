#include "probes/user_unwinder.h"

#include <algorithm>
#include <cstring>

#include "arch/processor.h"
#include "probes/probe_plan.h"

namespace mlbpf {
namespace {

class Cursor {
 public:
  Cursor(const CopiedStack& copy, int word_size)
      : copy_(copy), word_(word_size), pc_(copy.pc), sp_(copy.sp), fp_(copy.fp) {}

  uint64_t pc() const { return pc_; }

  // False if the caller cannot be found.
  bool Step(const UnwindRow& row) {
    uint64_t cfa = 0;
    if (row.rule == CfaRule::kStackPointer) {
      cfa = sp_ + row.cfa_offset;
    } else if (row.rule == CfaRule::kFramePointer) {
      cfa = fp_ + row.cfa_offset;
    } else if (row.rule == CfaRule::kPlt) {
      cfa = sp_ + (static_cast<int>((pc_ - 1) % 16) >= row.cfa_offset ? 2 * word_ : word_);
    } else if (row.rule == CfaRule::kRealigned) {
      cfa = Read(fp_ + row.cfa_offset);
      fp_ = Read(fp_);
    } else if (row.rule == CfaRule::kChain) {
      if (fp_ < sp_) return false;
      sp_ = fp_ + 2 * word_;
      pc_ = Read(fp_ + word_);
      fp_ = Read(fp_);
      return pc_ != 0;
    } else if (row.rule == CfaRule::kSignal) {
      const uint64_t saved_sp = sp_ + row.cfa_offset;
      fp_ = Read(saved_sp - (word_ == 8 ? 40 : 4));
      pc_ = Read(saved_sp + (word_ == 8 ? 8 : 28)) + 1;
      sp_ = Read(saved_sp);
      return pc_ != 1;
    }
    if (cfa <= sp_) return false;
    if (row.fp_offset != 0 && cfa + row.fp_offset >= sp_) fp_ = Read(cfa + row.fp_offset);
    if (!kOnX86 && row.link_offset == 0) return false;
    pc_ = Read(kOnX86 ? cfa - word_ : cfa + row.link_offset) & CodeAddressBits();
    sp_ = cfa;
    return pc_ != 0;
  }

 private:
  uint64_t Read(uint64_t address) const {
    const uint64_t offset = address - copy_.sp;
    uint64_t word = 0;
    if (offset < copy_.bytes.size() && offset + word_ <= copy_.bytes.size()) {
      std::memcpy(&word, copy_.bytes.data() + offset, word_);
    }
    return word;
  }

  const CopiedStack& copy_;
  const uint64_t word_;
  uint64_t pc_;
  uint64_t sp_;
  uint64_t fp_;
};

}  // namespace

Unwound UnwindCopy(const CopiedStack& copy, const CodeMap& code, int word_size, size_t max_depth,
                   bool has_jit) {
  Unwound result = {{.truncated = true}};
  std::vector<RawFrame>& frames = result.stack.frames;
  for (Cursor cursor(copy, word_size); frames.size() < max_depth;) {
    const LoadedCode* loaded = code.Find(cursor.pc() - 1);
    frames.push_back(code.FrameAt(cursor.pc()));
    if (loaded == nullptr) {
      result.unmapped_pc = cursor.pc();
      break;
    }
    UnwindRow row = loaded->file
                        ? loaded->file->unwind_table().RowAt(cursor.pc() - 1 - loaded->bias)
                        : UnwindRow();
    if (kOnX86 && has_jit && row.rule == CfaRule::kUnknown) row.rule = CfaRule::kChain;
    if (row.rule == CfaRule::kSignal) ++frames.back().offset;
    if (row.rule == CfaRule::kOutermost) result.stack.truncated = false;
    if (!cursor.Step(row)) break;
  }
  return result;
}

Unwound ResolveFramePointers(uint64_t caller, const std::vector<uint64_t>& chain,
                             const CodeMap& code, size_t max_depth) {
  Unwound result = {{{code.FrameAt(caller)}, /*truncated=*/true}};
  if (code.Find(caller - 1) == nullptr) result.unmapped_pc = caller;
  // From Linux 6.12 the kernel adds the caller itself where it recognises a function's entry.
  for (size_t i = !chain.empty() && chain.front() == caller ? 1 : 0; i < chain.size(); ++i) {
    const LoadedCode* loaded = code.Find(chain[i] - 1);
    if (loaded == nullptr) break;
    if (result.stack.frames.size() == max_depth) {
      result.stack.truncated = true;
      break;
    }
    result.stack.frames.push_back(code.FrameAt(chain[i]));
    // The chain has no end mark. It is whole if it gets to the code that starts a program or
    // thread.
    result.stack.truncated =
        !loaded->file || (!loaded->file->Symbol(kLibcStart) && !loaded->file->Symbol(kLoaderHook));
  }
  return result;
}

}  // namespace mlbpf
