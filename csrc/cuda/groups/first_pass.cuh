// The first pass over many outputs. It bounds each sum, and writes the outputs that their bounds
// decide. The others are in doubt, and the exact pass redoes them.
#pragma once

#include "cuda/groups/exact_pass.cuh"
#include "cuda/groups/join.cuh"
#include "cuda/groups/reader.cuh"

namespace vsum {

struct Certify {
  RowEnds ends;
  int64_t tiled_terms;  // for tiled_kernel
  int packed_rows;      // for each team of packed_kernel
  bool redoes;          // each block redoes its own outputs, so there is no second launch
  Exact exact;          // for that; its `test` is always set
};

// Stores neighbouring outputs of kSize bytes as vectors.
template <int kSize, int kOutputs>
__device__ __forceinline__ void store_together(const uint64_t (&bits)[kOutputs], char *out) {
  constexpr int kWords = kOutputs * kSize / 4;
  const auto word = [&](int w) {
    return static_cast<uint32_t>(kSize == 2
                                     ? bits[2 * w % kOutputs] | bits[(2 * w + 1) % kOutputs] << 16
                                     : bits[w * 4 / kSize % kOutputs] >> 8 * (w * 4 % kSize));
  };
  if constexpr (kWords == 2) *reinterpret_cast<uint2 *>(out) = {word(0), word(1)};
#pragma unroll
  for (int w = 0; w + 4 <= kWords; w += 4)
    reinterpret_cast<uint4 *>(out)[w / 4] =
        make_uint4(word(w), word(w + 1), word(w + 2), word(w + 3));
}

// The full test. Returns false if the output is in doubt.
template <class Sum>
__device__ __forceinline__ bool write_if_certain(const Groups &groups, const vsum_test &test,
                                                 const Sum &sum, uint64_t output) {
  uint64_t bits = 0;
  if (!sum.certify(test, &bits)) return false;
  vsum_store_bits(bits, groups.out_at(output), groups.out_size);
  return true;
}

template <class Inner>
__device__ __forceinline__ bool write_if_certain(const Groups &groups, const vsum_test &test,
                                                 const MomentsSum<Inner> &sum, uint64_t output) {
  uint64_t bits = 0, mean = 0;
  if (!sum.certify(test, groups.variance, &bits, &mean)) return false;
  char *const out = groups.out_at(output);
  vsum_store_bits(bits, out, groups.out_size);
  if (groups.variance.with_mean)
    vsum_store_bits(mean, out + groups.variance.mean_gap, groups.out_size);
  return true;
}

// Writes output first + v * gap from sums[v], or else calls doubt(that output). With kColumns the
// outputs are neighbours in one dimension.
template <bool kColumns, class Sum, int kOutputs, class Doubt>
__device__ __forceinline__ void finish_outputs(const Groups &groups, const vsum_test &test,
                                               Sum (&sums)[kOutputs], uint64_t first, unsigned gap,
                                               Doubt doubt) {
  if (first >= groups.outputs()) return;
  uint64_t bits[kOutputs];
  unsigned unsure = certify_all_quickly(sums, test, bits);
  char *const out = groups.out_at(first);
  // Short columns write nearly as much as they read, so their stores are vectors if they can be.
  if constexpr (kColumns) {
    const unsigned alignment = min(groups.out_size * kOutputs, static_cast<int>(sizeof(uint4)));
    if (!unsure && groups.kept.strides.of[VSUM_OUT] == 1 &&
        !(reinterpret_cast<uintptr_t>(out) & (alignment - 1))) {
      // The quick test passes only fp64 outputs of a BoundsSum, and only narrow ones of an
      // interval.
      if constexpr (std::is_base_of_v<BoundsSum, Sum>)
        return store_together<8>(bits, out);
      else
        return groups.out_size == 4 ? store_together<4>(bits, out) : store_together<2>(bits, out);
    }
  }
#pragma unroll
  for (int v = 0; v < kOutputs; ++v) {
    if (unsure >> v & 1 || (v && first + v * gap >= groups.outputs())) continue;
    vsum_store_bits(bits[v], v ? groups.out_at(first + v * gap) : out, groups.out_size);
  }
  // Outputs that failed the quick test get the full one. That test is long, so this loop is not
  // unrolled, and each round shifts the next sum into sums[0].
#pragma unroll 1
  for (; __builtin_expect(unsure, 0) && first < groups.outputs(); unsure >>= 1, first += gap) {
    if (unsure & 1 && !write_if_certain(groups, test, sums[0], first)) doubt(first);
#pragma unroll
    for (int v = 1; v < kOutputs; ++v) sums[v - 1] = sums[v];
  }
}

// A second launch costs 2 µs even if it has nothing to do, so the kernels for rows hold the exact
// pass too. Where fp64 is slow, memory is mostly slow as well, and the time to compile that is
// saved. So it is for selections of fp64, which are rare. Moments leave no shared memory for it.
template <class Read, class Adder>
constexpr bool kCanRedo =
    Read::kRows &&
    (Read::kSelects ? !Read::Elements::kDoubles && !kAddsMoments<Adder> : !Read::kLong);

// The compiler must leave registers for this many blocks on an SM.
template <class Read>
constexpr int first_blocks_per_sm() {
  constexpr bool kDoubles = Read::Elements::kDoubles;
  if (Read::kColumns && Read::kRegisters > kLoadRegisters) return 2;
  if (Read::kSelects) return Read::kAlone ? 4 : 3;
  if (Read::kRows) return 4;
  if (kDoubles && Read::kOperands == 2 && Read::kPerLoad == 1) return 3;
  if (kDoubles || Read::kLong || Read::kOutputs > kMostTeamOutputs ||
      (Read::kColumns && !Read::kAlone))
    return 4;
  return 5;
}

template <class Read>
constexpr int kFirstBlocksPerSm = first_blocks_per_sm<Read>();

template <class Read, class Adder>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kFirstBlocksPerSm<Read>>)
    first_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Certify certify) {
  typename Adder::Sum sums[Read::kOutputs] = {};
  const uint64_t first = Read::first_output(groups);
  if (first < groups.outputs()) Read::template read<Adder>(groups, certify.ends, first, sums);
  bool whole = true, in_doubt = false;
  if constexpr (!Read::kAlone) whole = join_all(groups, sums);
  const bool redoes = kCanRedo<Read, Adder> && certify.redoes;
  if (whole) {
    finish_outputs<Read::kColumns>(groups, certify.exact.test, sums, first, Read::kOutputGap,
                                   [&](uint64_t output) {
                                     in_doubt = true;
                                     if (!redoes) put_in_doubt(groups, output);
                                   });
  }
  if constexpr (kCanRedo<Read, Adder>) {
    __shared__ ExactMemory memory;
    using Known = std::conditional_t<Read::kSelects, void, typename Read::Elements::Known>;
    if (redoes)
      redo_own_group<Read::kOperands, Known, Read::kSelects>(groups, certify.exact, &memory,
                                                             in_doubt);
  }
}

}  // namespace vsum
