// Running sums of columns. A thread goes down one segment of one column, a batch at a time.
//
// If a column has several segments, this kernel first runs without outputs, for their exact totals.
#pragma once

#include "cuda/kernels/cumsum/types.cuh"
#include "cuda/kernels/sources/walk.cuh"

namespace vsum::cumsum {

template <class Types, bool kWrites>
class Segment {
 public:
  using Word = typename Types::Word;
  using Sum = typename Types::Sum;
  static constexpr int kBatch = kColumnBatch * 4 / sizeof(Word);

  __device__ __forceinline__ Segment(const vsum_cumsum_columns &columns, vsum_digits digits,
                                     uint64_t column, int64_t first)
      : columns_(columns), digits_(digits) {
    const vsum_cumsum_arrays &arrays = columns.arrays;
    const vsum_offsets at = locate<1 << VSUM_X | 1 << VSUM_OUT>(arrays.walk, arrays.axes, column);
    x_ = static_cast<const typename Types::In *>(arrays.x) + at.of[VSUM_X] + first * columns.x_step;
    out_ =
        static_cast<typename Types::Out *>(arrays.out) + at.of[VSUM_OUT] + first * columns.out_step;
  }

  // The words of a total are `stride` apart.
  __device__ __forceinline__ void start_from(const int64_t *total, int64_t stride) {
    if constexpr (Types::kWraps) {
      sum_ = Types::sum_of([&](int i) { return total[i * stride]; });
    } else {
      vsum_digits_clear(&digits_);
#pragma unroll 7
      for (int i = 0; i < Types::kWords; ++i) vsum_digits_add_word(&digits_, i, total[i * stride]);
      tighten();
    }
  }

  __device__ __forceinline__ void write_total(int64_t *total, int64_t stride) const {
#pragma unroll 1
    for (int i = 0; i < Types::kWords; ++i)
      total[i * stride] = is_exact(sum_) ? Types::word_of(sum_, i) : vsum_digits_word(&digits_, i);
  }

  __device__ __forceinline__ void add_all(int64_t count) {
    Word batch[kBatch], next[kBatch];
    load(next, count);
#pragma unroll 1
    for (; count > 0; count -= kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = next[i];
      if (count > kBatch) load(next, count - kBatch);
      add_batch(batch, count < kBatch ? static_cast<int>(count) : kBatch);
    }
  }

 private:
  // What follows the last of `count` elements gets zero bits.
  __device__ __forceinline__ void load(Word (&batch)[kBatch], int64_t count) {
    const int size = count < kBatch ? static_cast<int>(count) : kBatch;
#pragma unroll
    for (int i = 0; i < kBatch; ++i, x_ += columns_.x_step) batch[i] = i < size ? *x_ : 0;
  }

  __device__ __forceinline__ void add_batch(const Word (&batch)[kBatch], int size) {
    const Sum before = sum_;
    unsigned doubts = 0;
    auto *out = out_;
#pragma unroll
    for (int i = 0; i < kBatch; ++i, out += columns_.out_step) {
      if (i % 4 == 0 && i >= size) break;
      add(&sum_, Types::term(batch[i]));
      if (!kWrites) continue;
      Word bits = 0;
      doubts |= Types::template write<false>(sum_, &bits);
      if (i < size) *out = static_cast<typename Types::Out>(bits);
    }
    if constexpr (!Types::kWraps) {
      if (doubts || !is_exact(sum_)) add_exactly(batch, size, before, doubts);
    }
    out_ = out;
  }

  __device__ __forceinline__ void add_exactly(const Word (&batch)[kBatch], int size, Sum before,
                                              bool rounds) {
    if (is_exact(before)) {
      vsum_digits_clear(&digits_);
      add(&digits_, before);
    }
    Word indexed[kBatch];  // in memory, which the batch itself must not be
#pragma unroll
    for (int i = 0; i < kBatch; ++i) indexed[i] = batch[i];
    // One tiny element leaves the rest of a column inexact, but seldom a later batch on its own.
    if (!rounds) {
      Sum own = {};
#pragma unroll 4
      for (int i = 0; i < kBatch; ++i) add(&own, Types::term(indexed[i]));
      if (is_exact(own)) return add(&digits_, own);
    }
#pragma unroll 1
    for (int i = 0; i < size; ++i) {
      Types::add_exactly(&digits_, indexed[i]);
      if (rounds)
        out_[i * columns_.out_step] = static_cast<typename Types::Out>(Types::round(digits_));
    }
    if (!rounds) return;
    tighten();
    if (columns_.redone) atomicAdd(columns_.redone, size);
  }

  __device__ __forceinline__ void tighten() {
    sum_ = Types::sum_of([&](int i) { return vsum_digits_word(&digits_, i); });
  }

  const vsum_cumsum_columns &columns_;
  const typename Types::In *x_;
  typename Types::Out *out_;
  Sum sum_ = {};
  vsum_digits digits_;  // they hold the sum unless sum_ is exact
};

template <class Types, bool kWrites>
__global__ void __launch_bounds__(kColumnThreads, 6)
    columns_kernel(const __grid_constant__ vsum_cumsum_columns columns) {
  const auto count = static_cast<int64_t>(columns.arrays.walk.slots), totals = columns.segments - 1;
  const int64_t number = int64_t{blockIdx.x} * kColumnThreads + threadIdx.x;
  if (number >= count * (totals + kWrites)) return;
  const int64_t index = totals ? number / count : 0, column = number - index * count;
  const int64_t first = index * columns.segment_length;
  typename Types::template Digits<kColumnThreads> digits;
  Segment<Types, kWrites> segment(columns, digits.mine(), column, first);
  if (kWrites && index)
    segment.start_from(columns.totals + column * totals + index - 1, count * totals);
  segment.add_all(index < totals ? columns.segment_length : columns.length - first);
  if (!kWrites) segment.write_total(columns.totals + column * totals + index, count * totals);
}

}  // namespace vsum::cumsum
