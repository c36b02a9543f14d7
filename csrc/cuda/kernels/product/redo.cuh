// A warp redoes one output of a product: in bounds of 106 bits, and exactly if those leave doubt.
#pragma once

#include "cuda/kernels/order.cuh"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/product.h"

namespace vsum::product {

template <class Type>
__device__ __forceinline__ const typename Type::Element *elements(const char *array) {
  return reinterpret_cast<const typename Type::Element *>(array);
}

template <class OutType>
__device__ __forceinline__ double bias_at(const vsum_product_job &job, int64_t offset) {
  if (!job.bias) return 0;
  const auto bias = unpack_one<OutType>(__ldg(elements<OutType>(job.bias) + offset));
  return job.bias_negated ? -bias : bias;
}

template <class OutType>
__device__ __forceinline__ vsum_test test_of() {
  return vsum_test_for({VSUM_ENDING_NONE, OutType::kDtype, 0}, 1);
}

template <class OutType>
__device__ __forceinline__ void write(char *out, uint64_t bits) {
  using Element = typename OutType::Element;
  *reinterpret_cast<Element *>(out) = static_cast<Element>(bits);
}

template <class OutType>
__device__ __forceinline__ char *out_at(const vsum_product_job &job, vsum_position output) {
  return job.out + output.out * int{sizeof(typename OutType::Element)};
}

// Writes an output from bounds on its terms' sum, and returns whether it is certain.
template <class OutType>
__device__ __forceinline__ bool finish(const vsum_product_job &job, vsum_interval sum, double bias,
                                       char *out) {
  if (job.bias) vsum_interval_add(&sum, bias, bias);
  uint64_t bits = 0;
  const bool certain = vsum_certify_interval_quickly(sum, test_of<OutType>(), &bits);
  write<OutType>(out, bits);
  return certain;
}

// Every lane gets bounds on the sum of them all.
__device__ __forceinline__ vsum_bounds join_lanes(vsum_bounds sum) {
#pragma unroll 1
  for (int gap = 1; gap < kWarp; gap *= 2) {
    vsum_bounds_join(&sum, {__shfl_xor_sync(kAllLanes, sum.center, gap),
                            __shfl_xor_sync(kAllLanes, sum.low, gap),
                            __shfl_xor_sync(kAllLanes, sum.high, gap)});
  }
  return sum;
}

template <int kTeam>
__device__ __forceinline__ vsum_interval join_lanes(vsum_interval sum) {
#pragma unroll
  for (int gap = 1; gap < kTeam; gap *= 2) {
    vsum_interval_add(&sum, __shfl_xor_sync(kAllLanes, sum.low, gap),
                      __shfl_xor_sync(kAllLanes, sum.high, gap));
  }
  return sum;
}

// Quick bounds are an interval. They take a quarter of the fp64 instructions, which must wait for
// the tensor cores. They settle most of a tile's doubts.
template <class Type, bool kIsQuick>
__device__ __forceinline__ auto bound_terms(const vsum_product_job &job, vsum_position output,
                                            int64_t first, int64_t end) {
  constexpr int kInFlight = kIsQuick ? 16 : 8;
  vsum_bounds sum = {};
  vsum_interval quick = {};
  const auto *x = elements<Type>(job.factors[0]) + output.factors[0];
  const auto *y = elements<Type>(job.factors[1]) + output.factors[1];
#pragma unroll 1
  for (int64_t k = first + threadIdx.x % kWarp; k < end; k += kInFlight * kWarp) {
    typename Type::Element xs[kInFlight] = {}, ys[kInFlight] = {};
    const int64_t left = end - k;
    if (job.terms.count == 1) {
      const int64_t x_step = job.terms.strides[0].factors[0],
                    y_step = job.terms.strides[0].factors[1];
      const auto *next_x = x + k * x_step, *next_y = y + k * y_step;
      const int count = static_cast<int>(min(left, int64_t{kInFlight * kWarp}));
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, next_x += kWarp * x_step, next_y += kWarp * y_step) {
        if (i * kWarp < count) xs[i] = __ldg(next_x), ys[i] = __ldg(next_y);
      }
    } else {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (i * kWarp >= left) continue;
        const vsum_position at = vsum_locate(&job.terms, k + i * kWarp, {});
        xs[i] = __ldg(x + at.factors[0]), ys[i] = __ldg(y + at.factors[1]);
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (i % 4 == 0 && k + i * kWarp >= end) break;
      const double a = unpack_one<Type>(xs[i]), b = unpack_one<Type>(ys[i]);
      if constexpr (kIsQuick) {
        vsum_interval_add_product(&quick, a, b);
      } else if constexpr (Type::kDtype == VSUM_F64) {
        vsum_bounds_add_product(&sum, a, b);
      } else {
        vsum_bounds_add(&sum, a * b);
      }
    }
  }
  if constexpr (kIsQuick) {
    return join_lanes<kWarp>(job.negated ? vsum_interval{-quick.high, -quick.low} : quick);
  } else {
    return join_lanes(job.negated ? vsum_bounds{-sum.center, -sum.high, -sum.low} : sum);
  }
}

// The first kAdders lanes each have the words of a total, and take turns at the terms.
template <class Type, int kAdders>
__device__ __forceinline__ void write_exactly(const vsum_product_job &job, vsum_position output,
                                              int64_t *words) {
  constexpr vsum_dtype kTotal = vsum_product_total(Type::kDtype);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const vsum_total total = vsum_total_at(words, kTotal);
  if (lane < kAdders) {
    for (int i = 0; i < vsum_words_in(kTotal); ++i) words[i] = 0;
    vsum_add_terms_exactly(&job, Type::kDtype, output, lane, kAdders, total);
  }
#pragma unroll 1
  for (int i = 0; i < vsum_words_in(kTotal); ++i) {
    const uint64_t sum = warp_sum(lane < kAdders ? static_cast<uint64_t>(words[i]) : 0);
    if (!lane) words[i] = static_cast<int64_t>(sum);
  }
  if (!lane) vsum_write_total(&job, output, total);
}

template <class Type>
__device__ __noinline__ void redo_exactly(const vsum_product_job &job, vsum_position output) {
  constexpr int kWords = vsum_words_in(vsum_product_total(Type::kDtype));
  if constexpr (Type::kDtype == VSUM_F64) {  // whose total is larger than a thread's usual stack
    constexpr int kAdders = 2;
    __shared__ int64_t words[kWarps][kAdders][kWords];
    write_exactly<Type, kAdders>(job, output, words[threadIdx.x / kWarp][threadIdx.x % kAdders]);
  } else {
    int64_t words[kWords];
    write_exactly<Type, kWarp>(job, output, words);
  }
}

// `sum` bounds all of the output's terms.
template <class Type, class OutType>
__device__ __forceinline__ void conclude(const vsum_product_job &job, vsum_position output,
                                         vsum_bounds sum) {
  vsum_bounds_add(&sum, bias_at<OutType>(job, output.bias));
  uint64_t bits = 0;
  if (!__all_sync(kAllLanes, vsum_certify_bounds(sum, test_of<OutType>(), &bits))) {
    redo_exactly<Type>(job, output);
  } else if (threadIdx.x % kWarp == 0) {
    write<OutType>(out_at<OutType>(job, output), bits);
  }
}

template <class Type, class OutType>
__device__ __forceinline__ void redo_whole(const vsum_product_job &job, vsum_position output) {
  if constexpr (Type::kDtype != VSUM_F64) {
    const double bias = bias_at<OutType>(job, output.bias);
    const vsum_interval sum = bound_terms<Type, true>(job, output, 0, job.terms.size);
    const bool certain =
        threadIdx.x % kWarp || finish<OutType>(job, sum, bias, out_at<OutType>(job, output));
    if (__all_sync(kAllLanes, certain)) return;
  }
  conclude<Type, OutType>(job, output, bound_terms<Type, false>(job, output, 0, job.terms.size));
}

// Every step-th of an output's splits, from `first` up to `end`.
__device__ __forceinline__ vsum_interval add_splits(const vsum_product_arguments &arguments,
                                                    unsigned slot, int first, int end, int step) {
  vsum_interval sum = {};
#pragma unroll 4
  for (int split = first; split < end; split += step) {
    const vsum_interval *each = arguments.splits.sums + split * arguments.job.outputs + slot;
    const uint4 ends = __ldcg(reinterpret_cast<const uint4 *>(each));
    vsum_interval_add(&sum, F64::unpack(ends, 0), F64::unpack(ends, 1));
  }
  return sum;
}

// The true sum is nearly always close to the middle of its interval, so the first splits need no
// redo if their errors cannot reach from there to another result. That spares half of the loads.
// Returns how many those are, and sets their sum. A wrong guess costs only time.
template <class OutType>
__device__ __forceinline__ int keep_splits(const vsum_product_arguments &arguments, unsigned slot,
                                           double bias, vsum_interval *kept) {
  const int lane = static_cast<int>(threadIdx.x % kWarp), splits = arguments.tiles.splits;
  vsum_interval sum =
      add_splits(arguments, slot, splits * lane / kWarp, splits * (lane + 1) / kWarp, 1);
#pragma unroll
  for (int gap = 1; gap < kWarp; gap *= 2) {
    const double low = __shfl_up_sync(kAllLanes, sum.low, gap),
                 high = __shfl_up_sync(kAllLanes, sum.high, gap);
    if (gap <= lane) vsum_interval_add(&sum, low, high);
  }
  const double middle = __shfl_sync(kAllLanes, sum.low + sum.high, kWarp - 1) / 2 + bias;
  const double width = sum.high - sum.low;
  const double reach = width / 2 + __shfl_sync(kAllLanes, width, kWarp - 1) / 64;
  const vsum_format format = vsum_format_of(OutType::kDtype);
  const bool fits = vsum_narrow(middle - reach, format) == vsum_narrow(middle + reach, format);
  const int lanes =
      __ffs(static_cast<int>(__ballot_sync(kAllLanes, !fits || lane == kWarp - 1))) - 1;
  if (!lanes) return 0;
  *kept = {__shfl_sync(kAllLanes, sum.low, lanes - 1), __shfl_sync(kAllLanes, sum.high, lanes - 1)};
  return splits * lanes / kWarp;
}

// Redoes the listed outputs. While there are warps to spare, several share an output in
// *pieces*, and the last to finish joins them.
template <class Type, class OutType>
__global__ void __launch_bounds__(kThreads, 3)
    redo_kernel(const __grid_constant__ vsum_product_arguments arguments) {
  constexpr int64_t kLeastPieceTerms = 256;
  const vsum_product_job &job = arguments.job;
  const vsum_product_splits &splits = arguments.splits;
  wait_for_last_kernel();
  const int64_t count = __ldcg(splits.doubt_count);
  const int64_t warps = int64_t{gridDim.x} * kWarps, terms = job.terms.size;
  if (!count) return;
  const int64_t pieces = max(min(warps / count, terms / kLeastPieceTerms), int64_t{1});
  const unsigned lane = threadIdx.x % kWarp;
  // Neighbouring pieces go to different blocks, so that every SM loads.
  for (int64_t item = threadIdx.x / kWarp * gridDim.x + blockIdx.x; item < count * pieces;
       item += warps) {
    const int64_t doubt = item / pieces, piece = item % pieces;
    const unsigned slot = __ldcg(splits.doubts + doubt);
    const vsum_position output = locate_slot(&job, slot);
    vsum_interval kept = {};
    const int64_t first =
        arguments.tiles.split_terms *
        keep_splits<OutType>(arguments, slot, bias_at<OutType>(job, output.bias), &kept);
    vsum_bounds sum =
        bound_terms<Type, false>(job, output, first + (terms - first) * piece / pieces,
                                 first + (terms - first) * (piece + 1) / pieces);
    if (pieces > 1) {
      unsigned before = 0;
      if (!lane) {
        splits.pieces[item] = sum;
        before = count_in_order(splits.arrivals + doubt, UINT32_MAX);
      }
      __syncwarp();
      if (__shfl_sync(kAllLanes, before, 0) != pieces - 1) continue;
      sum = {};
      for (int64_t i = lane; i < pieces; i += kWarp) {
        const vsum_bounds *other = splits.pieces + doubt * pieces + i;
        vsum_bounds_join(&sum, {__ldcg(&other->center), __ldcg(&other->low), __ldcg(&other->high)});
      }
      sum = join_lanes(sum);
    }
    vsum_bounds_join(&sum, vsum_bounds_of(kept));
    conclude<Type, OutType>(job, output, sum);
  }
}

}  // namespace vsum::product
