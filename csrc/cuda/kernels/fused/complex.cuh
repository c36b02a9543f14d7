// Variances of complex numbers, for outputs so many that to keep their moments would take longer
// than to read their terms. A team of at most a warp bounds each. Its first member redoes it if
// it is in doubt, in moments that the warp's lanes take turns at.
#pragma once

#include "core/moments.h"
#include "core/variance.h"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/kernels/sources/walk.cuh"
#include "cuda/kernels/sums/bounds.cuh"
#include "cuda/kernels/sums/exact.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

struct ComplexSums {
  static constexpr uint64_t kVaried = 1, kSpecial = 2;
  BoundsSum parts[2], squares;  // of both parts
  uint64_t marks;

  __device__ __forceinline__ void join(const ComplexSums &other) {
    parts[0].join(other.parts[0]);
    parts[1].join(other.parts[1]);
    squares.join(other.squares);
    marks |= other.marks;
  }

  __device__ __forceinline__ bool certify(int64_t count, int64_t correction, const vsum_test &test,
                                          uint64_t *bits) const {
    *bits = test.nan;
    if (marks & kSpecial) return true;
    const vsum_bounds less_real =
        vsum_scaled_deviations(parts[0].sum, squares.sum, static_cast<double>(count));
    return vsum_certify_deviations(
        marks & kVaried ? vsum_scaled_deviations(parts[1].sum, less_real, 1) : vsum_bounds{}, count,
        correction, test, bits);
  }
};

template <class Type>
__device__ __forceinline__ ComplexSums add_complex(const vsum_complex_variance &own,
                                                   const typename Type::Element *first,
                                                   unsigned member) {
  ComplexSums sums = {};
  const typename Type::Element firsts[] = {__ldg(first), __ldg(first + 1)};
#pragma unroll 4
  for (unsigned i = member; i < own.terms.slots; i += 1U << own.team_bits) {
    const auto *number = first + locate<1 << VSUM_X>(own.terms, own.axes, i).of[VSUM_X];
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      const auto word = __ldg(number + p);
      const double x = unpack_one<Type>(word);
      if (word != firsts[p]) sums.marks |= ComplexSums::kVaried;
      if (!vsum_is_finite_double(x)) sums.marks |= ComplexSums::kSpecial;
      sums.parts[p].add(x);
      Type::kDtype == VSUM_F64 ? sums.squares.add(x, x) : sums.squares.add(x * x);
    }
  }
  return sums;
}

template <class Type>
__device__ __noinline__ void redo_complex(const vsum_complex_variance &own,
                                          const typename Type::Element *first, char *out) {
  constexpr vsum_dtype kMoments = vsum_total_for(VSUM_TERM_MOMENTS, Type::kDtype == VSUM_F64);
  __shared__ int64_t words[kWarps][2][vsum_words_in(kMoments)];
  vsum_moments parts[2];
#pragma unroll 1
  for (int p = 0; p < 2; ++p) {
    for (int64_t &word : words[threadIdx.x / kWarp][p]) word = 0;
    parts[p] = vsum_moments_at(words[threadIdx.x / kWarp][p], 1, kMoments);
    OwnTotal sum = {parts[p].sum}, squares = {parts[p].squares};
#pragma unroll 1
    for (unsigned i = 0; i < own.terms.slots; ++i) {
      const vsum_value x =
          vsum_decode(first[locate<1 << VSUM_X>(own.terms, own.axes, i).of[VSUM_X] + p],
                      vsum_format_of(Type::kDtype));
      add_value<Type::kPrecision>(sum, x);
      add_product<Type::kPrecision>(squares, x, x);
    }
    *parts[p].count = static_cast<int64_t>(own.terms.slots);
    vsum_scale_moments(parts[p], own.repeats);
  }
  vsum_finish_moments(parts, 2, VSUM_TERM_MOMENTS, own.result, {own.correction, false, 0}, out);
}

template <class Type>
__global__ void __launch_bounds__(kThreads, 3)
    complex_kernel(const __grid_constant__ vsum_complex_variance own) {
  const unsigned team = 1U << own.team_bits, member = threadIdx.x & (team - 1);
  const uint64_t in_block = kThreads >> own.team_bits;
#pragma unroll 1
  for (uint64_t start = blockIdx.x * in_block; start < own.outputs.slots;
       start += gridDim.x * in_block) {
    const uint64_t output = start + (threadIdx.x >> own.team_bits);
    const bool exists = output < own.outputs.slots;
    const vsum_offsets at =
        locate<1 << VSUM_X | 1 << VSUM_OUT>(own.outputs, own.axes, exists ? output : start);
    const auto *first = reinterpret_cast<const typename Type::Element *>(own.data) + at.of[VSUM_X];
    ComplexSums sums = add_complex<Type>(own, first, member);
#pragma unroll 1
    for (unsigned gap = 1; gap < team; gap *= 2)
      sums.join(from_lane_xor(sums, static_cast<int>(gap)));
    const vsum_test test = vsum_test_for(own.result, own.repeats);
    char *out = own.out + at.of[VSUM_OUT] * test.format.size;
    const bool writes = exists && !member;
    uint64_t bits = 0;
    const bool certain =
        writes && sums.certify(static_cast<int64_t>(own.terms.slots), own.correction, test, &bits);
    if (certain) vsum_store_bits(bits, out, test.format.size);
#pragma unroll 1
    for (unsigned doubts = __ballot_sync(kAllLanes, writes && !certain); doubts;
         doubts &= doubts - 1) {
      if (static_cast<int>(threadIdx.x % kWarp) == __ffs(static_cast<int>(doubts)) - 1)
        redo_complex<Type>(own, first, out);
      __syncwarp();
    }
  }
}

}  // namespace vsum::fused
