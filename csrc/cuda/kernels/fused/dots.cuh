// Dots of picked rows, as in the gradient of a bag's weights. A few lanes share each.
#pragma once

#include "core/exact_dot.h"
#include "cuda/kernels/scatter/sums.cuh"
#include "cuda/params/fused.h"

namespace vsum::fused {

using scatter::fail_on_bad_index, scatter::Outputs, scatter::rounding_test, scatter::SumFor;

template <class Type>
class PickedRow {
 public:
  __device__ __forceinline__ PickedRow(const vsum_picked_rows &matrix, int64_t dot)
      : stride_(matrix.column_stride) {
    const int64_t pick = vsum_load_index(matrix.picks, dot, matrix.pick_dtype);
    const bool inside = pick >= 0 && pick < matrix.rows;
    if (!inside) fail_on_bad_index();
    first_ = reinterpret_cast<const typename Type::Element *>(matrix.data) +
             (inside ? pick : 0) * matrix.row_stride;
  }

  __device__ __forceinline__ double operator[](int64_t column) const {
    return unpack_one<Type>(__ldg(first_ + column * stride_));
  }

 private:
  const typename Type::Element *first_;
  int64_t stride_;
};

template <class Type>
__device__ __noinline__ void redo_dot(const vsum_row_dots &dots, int64_t dot) {
  const PickedRow<Type> x(dots.x, dot), y(dots.y, dot);
  vsum_exact_dot sum = {};
#pragma unroll 1
  for (int64_t column = 0; column < dots.width; ++column) vsum_dot_add(&sum, x[column], y[column]);
  vsum_round_dot(&sum, {VSUM_ENDING_NONE, Type::kDtype, 0}, dots.out + dot * Outputs<Type>::kSize);
}

template <class Type>
__global__ void __launch_bounds__(kThreads, 4)
    dots_kernel(const __grid_constant__ vsum_row_dots dots) {
  constexpr int64_t kDots = kThreads / kLanesOfDot;
  const unsigned lane = threadIdx.x % kLanesOfDot;
#pragma unroll 1
  for (int64_t first = blockIdx.x * kDots; first < dots.count; first += gridDim.x * kDots) {
    const int64_t dot = first + threadIdx.x / kLanesOfDot;
    SumFor<Type> sum = {};
    if (dot < dots.count) {
      const PickedRow<Type> x(dots.x, dot), y(dots.y, dot);
#pragma unroll 8
      for (int64_t column = lane; column < dots.width; column += kLanesOfDot)
        sum.add(x[column], y[column]);
    }
    sum = join_neighbours<kLanesOfDot>(sum);
    if (lane || dot >= dots.count) continue;
    uint64_t bits = 0;
    if (sum.certify_quickly(rounding_test<Type>(), &bits) ||
        sum.certify(rounding_test<Type>(), &bits)) {
      vsum_store_bits(bits, dots.out + dot * Outputs<Type>::kSize, Outputs<Type>::kSize);
    } else {
      redo_dot<Type>(dots, dot);
    }
  }
}

}  // namespace vsum::fused
