// A sum of products that one block adds up, and redoes if it is in doubt.
#pragma once

#include "core/exact_dot.h"
#include "cuda/kernels/sums/bounds.cuh"

namespace vsum {

// Leaves the sum of the block's digits in those of thread 0.
__device__ __forceinline__ void join_digits(vsum_exact_dot *sum) {
  __shared__ unsigned long long words[VSUM_PRODUCTS_DIGITS];
  __shared__ unsigned flags;
  static_assert(VSUM_PRODUCTS_DIGITS <= int{kThreads});
  if (threadIdx.x < VSUM_PRODUCTS_DIGITS) words[threadIdx.x] = 0;
  if (!threadIdx.x) flags = 0;
  __syncthreads();
  if (sum->flags) atomicOr(&flags, sum->flags);
#pragma unroll 1
  for (int i = 0; i < VSUM_PRODUCTS_DIGITS; ++i) {
    if (threadIdx.x && sum->digits[i])
      atomicAdd(&words[i], static_cast<unsigned long long>(int64_t{sum->digits[i]}));
  }
  __syncthreads();
  if (!threadIdx.x) {
    vsum_i128 carry = 0;
#pragma unroll 1
    for (int i = 0; i < VSUM_PRODUCTS_DIGITS; ++i)
      carry = vsum_add_to_digit(sum, i, carry + static_cast<int64_t>(words[i]));
    sum->flags = flags;
  }
  __syncthreads();
}

// The whole block calls this, with the bounds in thread 0. terms.each(visit) calls visit(x, y) for
// the calling thread's share of the products.
template <class Sum, class Terms>
__device__ __noinline__ void round_in_block(Sum sum, Terms terms, vsum_result result, void *out) {
  const vsum_test test = vsum_test_for(result, 1);
  uint64_t bits = 0;
  const bool certain = !threadIdx.x && sum.certify(test, &bits);
  if (certain) vsum_store_bits(bits, out, test.format.size);
  if (__syncthreads_or(certain)) return;
  vsum_exact_dot exact = {};
  terms.each([&](double x, double y) { vsum_dot_add(&exact, x, y); });
  join_digits(&exact);
  if (!threadIdx.x) vsum_round_dot(&exact, result, out);
}

// Adds a product whose factors may be NaN or infinite.
__device__ __forceinline__ void add_any(DoublesAdder &adder, double x, double y) {
  adder.add(x, y);
  adder.specials.add(x, y);
}

__device__ __forceinline__ void add_any(IntervalSum &adder, double x, double y) {
  adder.add(x, y);
}

}  // namespace vsum
