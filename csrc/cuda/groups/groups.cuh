// How the group kernels share out many outputs.
//
// A block takes a *group* of neighbouring outputs. Its threads form teams, and each team has a
// *place* in the group: one output, or a few. The team's members share the slots of their terms. If
// there are too few groups to fill the card, the slots are also *split* over blocks.
#pragma once

#include "core/moments.h"
#include "cuda/join/blocks.cuh"
#include "cuda/sources/walk.cuh"

namespace vsum {

constexpr int kThreadBits = 8, kLaneBits = 5;
static_assert(kThreads == 1 << kThreadBits && kWarp == 1 << kLaneBits);

// For a kernel's launch bounds. An SM of sm_75 has only 1,024 threads.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr int kMostThreadsPerSm = 1024;
#else
constexpr int kMostThreadsPerSm = 1536;
#endif
template <int kBlocks>
constexpr int kBlocksThatFit =
    kBlocks * kThreads < kMostThreadsPerSm ? kBlocks : kMostThreadsPerSm / kThreads;

// Some bits of a thread's index say which member of its team it is. The other bits say which place
// the team has. Neighbouring threads should read neighbouring memory, so for rows the member's bits
// are the lowest, and for columns a *strip* of places comes below them.
//
//   rows,    first_bit 0, bits 5:   thread 77 = 0b010'01101   is member 13 at place 2
//   columns, first_bit 4, bits 2:   thread 77 = 0b01'00'1101  is member 0 at place 0b01'1101 = 29
struct Teams {
  int first_bit, bits;
  // How many of the member's bits tell the lanes of one warp apart. The host works it out, because
  // ptxas 13.0 miscompiles a comparison with max(min(...), 0) for sm_90.
  int lane_bits;

  __host__ __device__ __forceinline__ int size() const {
    return 1 << bits;
  }

  __host__ __device__ __forceinline__ int places() const {
    return kThreads >> bits;
  }

  __device__ __forceinline__ int member() const {
    return static_cast<int>(threadIdx.x >> first_bit) & (size() - 1);
  }

  __device__ __forceinline__ int place() const {
    return static_cast<int>((threadIdx.x & ((1U << first_bit) - 1)) |
                            threadIdx.x >> (first_bit + bits) << first_bit);
  }
};

// Terms in one dimension, as the first pass reads them, with no divisions. The line is cut into
// chunks of `parts` steps, and in each step a team's members make one load each. Splits take the
// chunks in turn. With teams of 32, 8 parts and 3 splits, member 5 of split 1 makes loads 261, 293,
// ... 485 in its first turn, and starts its second at 261 + 3 * 256.
struct Line {
  int count;  // of loads
  int parts;  // or 0 if the terms need a Walk, and then only `step` is set
  int steps_per_turn;
  Offsets stride, step,
      turn;  // from a load to the next, to the member's next, and to its next turn's
};

// The parameters that both passes have.
struct Groups {
  const char *data[2];
  vsum_format formats[2];
  vsum_term term;
  bool faithful;           // a double holds every element
  bool masked, skips_nan;  // as in vsum_layout
  int mask_stride;         // between the elements of one load: 0 or 1
  vsum_variance variance;
  char *out;
  int out_size;
  Teams teams;
  unsigned splits;
  bool splits_first;  // the grid is splits by groups, so that blocks read a long row in order
  Walk kept;
  Line line;  // the first pass reads the terms by one of these two
  Walk reduced;
  LibraryWorkspace *workspace;
  // Scratch memory starts with `joined_bytes` in which the exact pass's splits meet: a total for
  // each output. There are none if it has no splits, or one output, which uses the workspace.
  char *scratch;
  unsigned joined_bytes;
  int words;  // in a total, with any count
  Axes axes;

  __device__ __forceinline__ unsigned long long *joined_total(uint64_t output) const {
    return joined_bytes ? reinterpret_cast<unsigned long long *>(scratch) + output * words
                        : workspace->words;
  }

  __device__ __forceinline__ uint64_t outputs() const {
    return kept.slots;
  }

  __device__ __forceinline__ char *out_at(uint64_t output) const {
    return out + kept.locate<1 << VSUM_OUT>(axes, output).of[VSUM_OUT] * out_size;
  }

  __device__ __forceinline__ unsigned group() const {
    return splits_first ? blockIdx.y : blockIdx.x;
  }

  __device__ __forceinline__ unsigned split() const {
    return splits_first ? blockIdx.x : blockIdx.y;
  }

  // The calling thread takes every slot_stride()-th slot from this one.
  __device__ __forceinline__ uint64_t first_slot() const {
    return (split() << teams.bits) + teams.member();
  }

  __device__ __forceinline__ unsigned slot_stride() const {
    return splits << teams.bits;
  }
};

inline void give_scratch(Groups &groups, char *scratch) {
  groups.scratch = scratch;
}

// The bits of an element of any size, extended with zeros. kReadOnly promises that nothing writes
// it while this kernel runs.
template <bool kReadOnly = true>
__device__ __forceinline__ uint64_t load_any(const char *address, int size) {
  const auto load = [&](auto element) -> uint64_t {
    const auto *typed = reinterpret_cast<const decltype(element) *>(address);
    return kReadOnly ? __ldg(typed) : __ldcg(typed);
  };
  return size == 4   ? load(uint32_t{})
         : size == 8 ? load(0ULL)
         : size == 2 ? load(uint16_t{})
                     : load(uint8_t{});
}

}  // namespace vsum
