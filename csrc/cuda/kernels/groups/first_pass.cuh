// The first pass over many outputs. It bounds each sum, and writes the outputs that their bounds
// decide. The others are in doubt, and the exact pass redoes them.
#pragma once

#include "cuda/kernels/groups/exact_pass.cuh"
#include "cuda/kernels/groups/join.cuh"
#include "cuda/kernels/groups/reader.cuh"

namespace vsum {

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

// Writes output first + v * gap from sums[v], or else calls doubt(that output). With kAcross the
// outputs are neighbours in one dimension.
template <bool kAcross, class Sum, int kOutputs, class Doubt>
__device__ __forceinline__ void finish_outputs(const Groups &groups, const vsum_test &test,
                                               Sum (&sums)[kOutputs], uint64_t first, unsigned gap,
                                               Doubt doubt) {
  if (first >= groups.outputs()) return;
  uint64_t bits[kOutputs];
  unsigned unsure = certify_all_quickly(sums, test, bits);
  char *const out = groups.out_at(first);
  // Short columns write nearly as much as they read, so their stores are vectors if they can be.
  if constexpr (kAcross) {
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

// With kCanRedo the kernel holds the exact pass too. The plan has room for splits' sums of
// kSumBytes, and the compiler must leave registers for kBlocksPerSm.
template <class Read, int kAdder, bool kCanRedo, int kSumBytes, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    first_kernel(const __grid_constant__ Groups groups,
                 const __grid_constant__ vsum_first_pass pass) {
  using Term = typename Read::Term;
  using Adder = Counting<Term, Read::kSelects, AdderOf<kAdder, Read::kPrecision, Term::kOperands>>;
  static_assert(sizeof(typename Adder::Sum) == kSumBytes);
  typename Adder::Sum sums[Read::kOutputs] = {};
  const uint64_t first = Read::first_output(groups);
  if (first < groups.outputs()) Read::template read<Adder>(groups, pass.ends, first, sums);
  bool whole = true, in_doubt = false;
  if constexpr (!Read::kAlone) whole = join_all(groups, sums);
  const bool redoes = kCanRedo && pass.redoes;
  if (whole) {
    finish_outputs<Read::kAcross>(groups, pass.exact.test, sums, first, Read::kOutputGap,
                                  [&](uint64_t output) {
                                    in_doubt = true;
                                    if (!redoes) put_in_doubt(groups, output);
                                  });
  }
  if constexpr (kCanRedo) {
    __shared__ ExactMemory memory;
    if (redoes)
      redo_own_group<Term, typename Read::Common, Read::kSelects>(groups, pass.exact, &memory,
                                                                  in_doubt);
  }
}

}  // namespace vsum
