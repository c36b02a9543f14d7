// The sum or mean of a negative log likelihood. One block finishes it, and reads a small one too.
#pragma once

#include <assert.h>

#include "core/load.h"
#include "core/quotient.h"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/sums/block_dot.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

__device__ __noinline__ inline void fail_on_bad_class() {
  assert(!"vsum: a target is out of range; keep each at least 0 and below the number of classes");
}

// The grid's threads share the places. Each is a loss and its weight, both zero if it is ignored.
template <vsum_dtype kDtype>
struct Losses {
  const vsum_loss &loss;
  bool are_ones;  // so that the sum is the total weight

  template <int kAtOnce = 1, class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    const auto places = static_cast<uint64_t>(loss.sizes[2]), count = loss.sizes[0] * places;
    const uint64_t step = uint64_t{gridDim.x} * kThreads;
    bool strayed = false;
#pragma unroll 1
    for (uint64_t first = uint64_t{blockIdx.x} * kThreads + threadIdx.x; first < count;
         first += kAtOnce * step) {
      int64_t classes[kAtOnce];
      Choice<kDtype == VSUM_F64, float, double> values[kAtOnce], weights[kAtOnce];
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k)
        classes[k] = first + k * step < count ? loss.classes[first + k * step] : loss.ignored;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const bool fits = static_cast<uint64_t>(classes[k]) < static_cast<uint64_t>(loss.sizes[1]),
                   counts = fits && classes[k] != loss.ignored;
        const uint64_t i = first + k * step, sample = i / places;
        const int64_t at = sample * loss.strides[0] + (counts ? classes[k] : 0) * loss.strides[1] +
                           (i - sample * places) * loss.strides[2];
        strayed |= !fits && classes[k] != loss.ignored;
        values[k] = counts ? vsum_double_at(loss.x, at, kDtype) : 0;
        weights[k] = counts && loss.weights ? vsum_double_at(loss.weights, classes[k], kDtype)
                                            : static_cast<double>(counts);
      }
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) visit(are_ones ? 1 : -values[k], weights[k]);
    }
    if (strayed) fail_on_bad_class();
  }
};

struct LossSums {
  SettledSum terms, weights;

  __device__ __forceinline__ void join(const LossSums &other) {
    terms.join(other.terms);
    weights.join(other.weights);
  }
};
static_assert(sizeof(LossSums) == sizeof *vsum_loss_parts{}.sums);

template <vsum_dtype kDtype>
__device__ __forceinline__ LossSums add_losses(const vsum_loss &loss) {
  DoublesAdder terms = {}, weights = {};
  Losses<kDtype>{loss, false}.template each<kLossesAtOnce>([&](double value, double weight) {
    add_any(terms, value, weight);
    add_any(weights, 1, weight);
  });
  return {terms.finished(), weights.finished()};
}

template <vsum_dtype kDtype>
__global__ void __launch_bounds__(kThreads, 4)
    loss_parts_kernel(const __grid_constant__ vsum_loss loss, vsum_loss_parts parts) {
  let_next_kernel_start();
  const LossSums sums = join_block(add_losses<kDtype>(loss));
  if (!threadIdx.x) reinterpret_cast<LossSums *>(parts.sums)[blockIdx.x] = sums;
}

// A weighted mean divides two float64 sums.
template <vsum_dtype kDtype>
__global__ void __launch_bounds__(kThreads, 2)
    loss_kernel(const __grid_constant__ vsum_loss loss, vsum_loss_parts parts) {
  __shared__ double wide[2];
  wait_for_last_kernel();
  LossSums sums = parts.count ? LossSums{} : add_losses<kDtype>(loss);
  for (unsigned i = threadIdx.x; i < parts.count; i += kThreads)
    sums.join(from_other_block(reinterpret_cast<const LossSums *>(parts.sums) + i));
  sums = join_block(sums);
  const Losses<kDtype> terms = {loss, false}, weights = {loss, true};
  const vsum_result sum = {VSUM_ENDING_NONE, kDtype, 0}, wide_sum = {VSUM_ENDING_NONE, VSUM_F64, 0};
  round_in_block(sums.weights, weights, sum, loss.total_weight);
  if (!loss.averages) return round_in_block(sums.terms, terms, sum, loss.out);
  if (!loss.weights) {
    const auto count = static_cast<int64_t>(sums.weights.sum.center);
    return round_in_block(sums.terms, terms, {VSUM_ENDING_DIVIDE, kDtype, count}, loss.out);
  }
  round_in_block(sums.terms, terms, wide_sum, &wide[0]);
  round_in_block(sums.weights, weights, wide_sum, &wide[1]);
  if (!threadIdx.x) vsum_store_quotient(wide[0], wide[1], kDtype, loss.out);
}

}  // namespace vsum::fused
