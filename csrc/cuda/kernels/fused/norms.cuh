// The norms of many small arrays in one launch, with a block for each.
#pragma once

#include "core/load.h"
#include "cuda/kernels/sources/dense.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/kernels/sums/block_dot.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

template <vsum_dtype kDtype, bool kSquares>
struct Powers {
  const vsum_normed &array;

  template <class Visit>
  static __device__ __forceinline__ void factors_of(double x, Visit visit) {
    visit(kSquares ? x : fabs(x), kSquares ? x : 1);
  }

  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < array.count; i += kThreads)
      factors_of(vsum_double_at(static_cast<const char *>(array.data), i, kDtype), visit);
  }
};

template <class Type, bool kInDoubles, bool kSquares>
__global__ void __launch_bounds__(kThreads, 2)
    norms_kernel(const __grid_constant__ vsum_listed_norms list) {
  using Source = Dense<Type, 8, /*kEvictFirst=*/false>;
  const Powers<Type::kDtype, kSquares> powers = {list.arrays[blockIdx.x]};
  const Source source = Source::of(powers.array.data, powers.array.count);
  Choice<kInDoubles, IntervalSum, DoublesAdder> adder = {};
  const auto add = [&](double x, double y) { add_any(adder, x, y); };
#pragma unroll 1
  for (unsigned tile = 0; tile < vsum_tiles_in(source); ++tile) {
    const auto batch = source.load(tile);
#pragma unroll
    for (int i = 0; i < Source::Loaded::kValues; ++i) powers.factors_of(batch.value(i), add);
    powers.factors_of(batch.loose_value(), add);
  }
  round_in_block(join_block(adder.finished()), powers, list.result, powers.array.out);
}

}  // namespace vsum::fused
