// The exact pass over many outputs, for any types and layout: it redoes those in doubt, or does all
// of them where they are totals.
#pragma once

#include "cuda/groups/doubts.cuh"
#include "cuda/groups/few_terms.cuh"
#include "cuda/join/cells.cuh"

namespace vsum {

// 36 KiB: two copies of the widest total, for each of a warp's lanes.
constexpr int kExactCells = 9216;
static_assert(kExactCells >= 2 * kWarp * VSUM_MOST_WORDS);

// A block's shared memory.
union alignas(16) ExactMemory {
  uint32_t cells[kExactCells];
  int64_t spans[kSpanLimbs * kThreads];
};

struct Exact {
  vsum_result result;
  vsum_test test;
  int64_t times;     // as in Sink
  vsum_dtype dtype;  // of every operand, or 0 if they differ
  int first;         // as in vsum_format
  int copy_bits;     // an output has two copies of its cells or more, so an int64 word fits in them
  bool redo;
  bool alone;         // a team is one thread, which needs no cells; `times` is 1 or -1
  bool in_registers;  // and it can try ExactTerms::sum_in_registers first
};

template <int kOperands>
__device__ __forceinline__ void redo_alone(const Groups &groups, const Exact &exact,
                                           ExactMemory *memory, uint64_t output) {
  const ExactTerms<kOperands> terms(groups, exact.dtype, output);
  char *const out = groups.out_at(output);
  uint64_t bits = 0;
  if (kOperands == 1 && exact.in_registers &&
      vsum_certify_bounds(terms.sum_in_registers(), exact.test, &bits)) {
    vsum_store_bits(bits, out, groups.out_size);
    return;
  }
  int flag = VSUM_NO_FLAG;
  const vsum_head head =
      head_of_few_terms(terms, memory->spans, exact.first, groups.words - VSUM_FLAGS, &flag);
  vsum_round_head(head, flag, exact.times < 0, exact.result, out);
}

template <int kOperands>
class ExactGroup {
 public:
  __device__ __forceinline__ ExactGroup(const Groups &groups, const Exact &exact, uint32_t *cells)
      : groups_(groups),
        exact_(exact),
        cells_(cells),
        row_(groups.teams.places() << exact.copy_bits) {}

  // The whole block calls this. `wanted` says whether to do the calling thread's output.
  __device__ __forceinline__ void reduce(uint64_t group, bool wanted) const {
    __shared__ bool wanted_at[kThreads];
    __shared__ int lowest[kThreads], highest[kThreads];  // of each output's words that are not zero
    const Teams teams = groups_.teams;
    const int thread = static_cast<int>(threadIdx.x), places = teams.places(),
              words = groups_.words;
    if (teams.member() == 0) wanted_at[teams.place()] = wanted;
    lowest[thread] = words;
    highest[thread] = -1;
    for (int i = thread; i < (words * row_ + 3) / 4; i += kThreads) {
      reinterpret_cast<uint4 *>(cells_)[i] =
          make_uint4(kEmptyCell, kEmptyCell, kEmptyCell, kEmptyCell);
    }
    __syncthreads();
    const Cells mine = my_cells();
    if (wanted)
      ExactTerms<kOperands>(groups_, exact_.dtype, group * places + teams.place()).add_to(mine);
    __syncthreads();

    // The threads now go across the outputs. Each totals the copies of some cells, and leaves the
    // word in the first two of them.
    const int place = thread & (places - 1),
              first_word = wanted_at[place] ? thread >> (kThreadBits - teams.bits) : words;
    const uint64_t output = group * places + place;
    uint32_t *const copies = cells_ + (place << exact_.copy_bits);
    unsigned long long *const joined =
        groups_.joined ? groups_.joined + output * words : groups_.workspace->words;
    if (groups_.splits > 1) {
#pragma unroll 1
      for (int w = first_word; w < words; w += teams.size()) {
        const int64_t word = word_of_copies(copies + w * row_, 1U << exact_.copy_bits);
        if (word) atomicAdd(joined + w, word);
      }
      if (!arrives_last(&groups_.workspace->arrivals[group], groups_.splits)) return;
    }
    int low = words, high = -1;
#pragma unroll 2
    for (int w = first_word; w < words; w += teams.size()) {
      const int64_t word = groups_.splits > 1
                               ? static_cast<int64_t>(atomicExch(joined + w, 0))
                               : word_of_copies(copies + w * row_, 1U << exact_.copy_bits);
      *reinterpret_cast<int64_t *>(copies + w * row_) = word;
      if (!word) continue;
      low = min(low, w);
      high = w;
    }
    atomicMin(&lowest[place], low);
    atomicMax(&highest[place], high);
    __syncthreads();
    if (first_word != 0) return;
    vsum_finish_words(
        {reinterpret_cast<int64_t *>(copies), row_ / 2, exact_.first, words - VSUM_FLAGS},
        lowest[place], highest[place] + 1, exact_.times, exact_.result, groups_.out_at(output));
  }

 private:
  // Places that start in the same bank take different copies.
  __device__ __forceinline__ Cells my_cells() const {
    const Teams teams = groups_.teams;
    const int start = teams.place() << exact_.copy_bits;
    const int copy =
        (teams.member() + (start >> kLaneBits << teams.lane_bits)) & ((1 << exact_.copy_bits) - 1);
    return {cells_ + start + copy, row_, exact_.first, groups_.words - VSUM_FLAGS};
  }

  const Groups &groups_;
  const Exact &exact_;
  uint32_t *const cells_;  // word by place by copy
  const int row_;          // cells from one word to the next
};

// The grid is any number of blocks, which share the groups, by the splits. With splits, each group
// has blocks of its own. kAlone is exact.alone.
template <int kOperands, bool kAlone>
__global__ void __launch_bounds__(kThreads,
                                  kBlocksThatFit<kAlone ? kAloneBlocksPerSm : kExactBlocksPerSm>)
    exact_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Exact exact) {
  __shared__ ExactMemory memory;
  wait_for_last_kernel();
  const uint64_t doubts = exact.redo ? __ldcg(&groups.workspace->doubts) : ~uint64_t{0};
  if (!doubts) return;

  const int place_bits = kThreadBits - groups.teams.bits;
  const bool listed = doubts <= kListedDoubts && groups.splits == 1;
  const uint64_t turns = listed ? doubts : ((groups.outputs() - 1) >> place_bits) + 1;
#pragma unroll 1
  for (uint64_t turn = blockIdx.x; turn < turns; turn += gridDim.x) {
    const uint64_t doubtful = listed ? groups.workspace->doubtful[turn] : 0;
    const uint64_t group = listed ? doubtful >> place_bits : turn;
    const uint64_t output = (group << place_bits) + groups.teams.place();
    const bool wanted =
        listed ? output == doubtful
               : output < groups.outputs() && (!exact.redo || is_marked(groups, output));
    if constexpr (kAlone) {
      if (wanted) redo_alone<kOperands>(groups, exact, &memory, output);
    } else if (__syncthreads_or(wanted)) {
      ExactGroup<kOperands>(groups, exact, memory.cells).reduce(group, wanted);
    }
  }
  if (exact.redo) forget_doubts(groups.workspace);
}

}  // namespace vsum
