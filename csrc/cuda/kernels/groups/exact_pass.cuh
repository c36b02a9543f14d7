// The exact pass over many outputs, for any types and layout. It redoes the outputs that the first
// pass left in doubt. Outputs that are totals have no first pass, and it does them all.
//
// A team adds its output's terms to cells in shared memory (sums/cells.cuh). An output with few
// terms is left to one thread instead, which needs no cells (few_terms.cuh).
#pragma once

#include "cuda/kernels/groups/doubts.cuh"
#include "cuda/kernels/groups/exact_counted.cuh"
#include "cuda/kernels/groups/few_terms.cuh"
#include "cuda/kernels/groups/kept_moments.cuh"

namespace vsum {

// A block's shared memory.
union alignas(16) ExactMemory {
  uint32_t cells[kExactCells];
  int64_t spans[kSpanLimbs * kThreads];
};

template <class Term, class Type>
__device__ __forceinline__ void redo_alone(const Groups &groups, const vsum_exact_pass &exact,
                                           ExactMemory *memory, uint64_t output) {
  const ExactTerms<Term, Type> terms(groups, exact.reduced, output);
  if (exact.redone) atomicAdd(exact.redone, 1);
  if constexpr (Term::kId == VSUM_TERM_VALUE && Type::kPrecision <= F32::kPrecision) {
    uint64_t bits = 0;
    if (terms.close_bounds().certify(exact.test, &bits))
      return vsum_store_bits(bits, groups.out_at(output), groups.out_size);
  }
  int flag = VSUM_NO_FLAG;
  const vsum_prefix prefix =
      prefix_of_few_terms(terms, memory->spans, exact.first, groups.words - VSUM_FLAGS, &flag);
  vsum_round_prefix(prefix, flag, exact.times < 0, exact.result, groups.out_at(output));
}

// A block's work on one group of outputs.
//
// Its cells are laid out by word, then place, then copy. With 8 places and 32 copies a row has 256
// cells, and copy 5 of word 3 of place 2 is cell 3 * 256 + 2 * 32 + 5.
//
// With kKeeps, the outputs are moments of the same type as the block's.
template <class Term, class Type, bool kCounted = false, bool kKeeps = false>
class ExactGroup {
 public:
  __device__ __forceinline__ ExactGroup(const Groups &groups, const vsum_exact_pass &exact,
                                        uint32_t *cells)
      : groups_(groups),
        exact_(exact),
        cells_(cells),
        row_(groups.teams().places() << exact.copy_bits) {}

  // The whole block calls this. `wanted` says whether to do the calling thread's output.
  __device__ __forceinline__ void reduce(uint64_t group, bool wanted) const {
    __shared__ bool wanted_at[kThreads];
    __shared__ int lowest[kThreads], highest[kThreads];  // of each output's words that are not zero
    const Teams teams = groups_.teams();
    const int thread = static_cast<int>(threadIdx.x), places = teams.places(),
              words = groups_.words;
    if (kKeeps && groups_.splits == 1) KeptMoments(groups_, group, exact_.total).start_loading();
    if (teams.member() == 0) wanted_at[teams.place()] = wanted;
    lowest[thread] = words;
    highest[thread] = -1;
    for (int i = thread; i < (words * row_ + 3) / 4; i += kThreads) {
      reinterpret_cast<uint4 *>(cells_)[i] =
          make_uint4(kEmptyCell, kEmptyCell, kEmptyCell, kEmptyCell);
    }
    __syncthreads();
    const Cells mine = my_cells();
    if (wanted) {
      const ExactTerms<Term, Type, kCounted> terms(groups_, exact_.reduced,
                                                   group * places + teams.place());
      if constexpr (kCounted) {
        add_counted(groups_, terms, exact_.total, mine);
      } else {
        terms.add_to(mine);
      }
    }
    __syncthreads();

    // Add up the copies of each cell. For this, neighbouring threads take neighbouring outputs. The
    // sum is an int64 word, which replaces the first two copies.
    const int place = thread & (places - 1),
              first_word = wanted_at[place] ? thread >> (kThreadBits - teams.bits) : words;
    const uint64_t output = group * places + place;
    uint32_t *const copies = cells_ + (place << exact_.copy_bits);
    unsigned long long *const joined = groups_.joined_total(output);
    if (groups_.splits > 1) {  // the last block to arrive goes on, with the words of them all
#pragma unroll 1
      for (int w = first_word; w < words; w += teams.size()) {
        const int64_t word = word_of_copies(copies + w * row_, 1U << exact_.copy_bits);
        if (word) atomicAdd(joined + w, word);
      }
      if (!arrives_last(&groups_.workspace->arrivals[group], groups_.splits)) return;
      if (kKeeps) KeptMoments(groups_, group, exact_.total).start_loading();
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
    const bool finishes = first_word == 0;
    auto *const total = reinterpret_cast<int64_t *>(copies);
    const int64_t count = kCounted && finishes ? prepare_counted<Term>(groups_, total, row_ / 2,
                                                                       exact_.total, exact_.times)
                                               : 0;
    if constexpr (kKeeps) {
      KeptMoments(groups_, group, exact_.total)
          .add(reinterpret_cast<int64_t *>(cells_), 1 << (exact_.copy_bits - 1), row_ / 2,
               finishes ? place : -1);
    } else if (finishes) {
      if (exact_.redo && exact_.redone) atomicAdd(exact_.redone, 1);
      if constexpr (kCounted) {
        finish_counted<Term>(groups_, total, row_ / 2, exact_.total, count, exact_.times,
                             exact_.result, groups_.out_at(output));
      } else {
        vsum_finish_words({total, row_ / 2, exact_.first, words - VSUM_FLAGS}, lowest[place],
                          highest[place] + 1, exact_.times, exact_.result, groups_.out_at(output));
      }
    }
  }

 private:
  // A team's members take different copies. So do places whose cells start in the same bank, which
  // keeps a warp's atomic additions from conflicting.
  __device__ __forceinline__ Cells my_cells() const {
    const Teams teams = groups_.teams();
    const int start = teams.place() << exact_.copy_bits;
    const int copy =
        (teams.member() + (start >> kLaneBits << teams.lane_bits)) & ((1 << exact_.copy_bits) - 1);
    return {cells_ + start + copy, row_, exact_.first, groups_.words - VSUM_FLAGS};
  }

  const Groups &groups_;
  const vsum_exact_pass &exact_;
  uint32_t *const cells_;  // word by place by copy
  const int row_;          // cells from one word to the next
};

// For a block of the first pass that has no splits. The whole block calls this, and `in_doubt` is
// true in the first member of each team whose output needs it.
template <class Term, class Type, bool kCounted = false>
__device__ __forceinline__ void redo_own_group(const Groups &groups, const vsum_exact_pass &exact,
                                               ExactMemory *memory, bool in_doubt) {
  __shared__ bool wanted[kThreads];  // at each place
  if (__builtin_expect(!__syncthreads_or(in_doubt), 1)) return;
  if (groups.teams().member() == 0) wanted[groups.teams().place()] = in_doubt;
  __syncthreads();
  ExactGroup<Term, Type, kCounted>(groups, exact, memory->cells)
      .reduce(blockIdx.x, wanted[groups.teams().place()]);
}

// The grid's x is any number of blocks, which take the groups in turn, and its y is the splits.
// With splits, x has a block for each group. kAlone repeats exact.alone.
template <class Term, class Type, bool kAlone, bool kCounted, bool kKeeps, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    exact_kernel(const __grid_constant__ Groups groups,
                 const __grid_constant__ vsum_exact_pass exact) {
  __shared__ ExactMemory memory;
  wait_for_last_kernel();
  const uint64_t doubts = exact.redo ? __ldcg(&groups.workspace->doubts) : ~uint64_t{0};
  if (!doubts) return;

  const int place_bits = kThreadBits - groups.teams().bits;
  // A few doubts are found in the list. More are found by their marks, among all the outputs.
  const bool listed = doubts <= kListedDoubts && groups.splits == 1;
  const uint64_t turns = listed ? doubts : ((groups.outputs() - 1) >> place_bits) + 1;
#pragma unroll 1
  for (uint64_t turn = blockIdx.x; turn < turns; turn += gridDim.x) {
    const uint64_t doubtful = listed ? groups.workspace->doubtful[turn] : 0;
    const uint64_t group = listed ? doubtful >> place_bits : turn;
    const uint64_t output = (group << place_bits) + groups.teams().place();
    const bool wanted =
        listed ? output == doubtful
               : output < groups.outputs() && (!exact.redo || is_marked(groups, output));
    if constexpr (kAlone) {
      if (wanted) redo_alone<Term, Type>(groups, exact, &memory, output);
    } else if (__syncthreads_or(wanted)) {
      ExactGroup<Term, Type, kCounted, kKeeps>(groups, exact, memory.cells).reduce(group, wanted);
    }
  }
  if (exact.redo) forget_doubts(groups.workspace);
}

}  // namespace vsum
