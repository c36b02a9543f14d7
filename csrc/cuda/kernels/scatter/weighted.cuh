// Adds up each group of a weighted scatter sum. Threads share the work as in gather.cuh.
//
// A group may be long without its rows taking any memory, so there is no room for totals. A whole
// block redoes each output of a long group that is in doubt.
#pragma once

#include "core/digits.h"
#include "cuda/kernels/scatter/gather.cuh"
#include "cuda/kernels/scatter/terms.cuh"

namespace vsum::scatter {

// A kernel's three parameters.
template <class Terms>
struct Weighted {
  using Type = typename Terms::Type;
  const vsum_weighted_gather &own;
  const Grouping &grouping;
  const Outputs<Type> &outputs;

  __device__ __forceinline__ Entries entries() const {
    return {grouping, own.weighting};
  }

  __device__ __forceinline__ JointBounds<Type> joint(uint64_t long_group, uint64_t column) const {
    return {grouping.joints + long_group * grouping.joint_words + column, outputs.columns.slots};
  }

  __device__ __forceinline__ vsum_result result(Range group, bool averages) const {
    return vsum_weighted_result(&own.weighting, averages, Type::kDtype,
                                static_cast<int64_t>(group.end - group.begin));
  }

  __device__ __forceinline__ double start_of(Output output) const {
    return vsum_adds_x(&own.weighting) ? unpack_one<Type>(Outputs<Type>::bits_of_x(output)) : 0;
  }

  // Adds element e of every `step`th term of a key's column, from the `first` on.
  __device__ __forceinline__ void add_exactly(uint64_t key, uint64_t column, int e, unsigned first,
                                              unsigned step, vsum_digits *sum) const {
    const Range group = entries().group(key);
    const vsum_offsets at = outputs.locate(key, column);
    Terms terms(own, key);
#pragma unroll 1
    for (uint64_t place = group.begin + first; place < group.end; place += step) {
      const auto term = terms.fetch(entries()[place]);
      const char *element =
          own.source + outputs.bytes_to(kInSource, terms.offset(term) + at.of[kInSource], e);
      vsum_digits_add_product(sum, vsum_double_at(element, 0, Type::kDtype), terms.weight(term));
    }
  }

  __device__ __forceinline__ void finish_exactly(uint64_t key, uint64_t column, int e,
                                                 vsum_digits *sum) const {
    const Output output = outputs.element(outputs.locate(key, column), e);
    vsum_digits_add_product(sum, start_of(output), 1);
    vsum_round_digits(sum, result(entries().group(key), own.weighting.averages), output.out);
    if (outputs.redone) atomicAdd(outputs.redone, 1);
  }
};

// Writes an output from the sum of its terms and x. If that is in doubt, a short group is redone,
// and a long one returns false.
template <class Terms>
__device__ __noinline__ bool finish_weighted(Weighted<Terms> task, uint64_t key, uint64_t column,
                                             int e, SumFor<typename Terms::Type> sum) {
  const Range group = task.entries().group(key);
  const Output output = task.outputs.element(task.outputs.locate(key, column), e);
  if (task.grouping.is_long(group)) sum.add(task.start_of(output));
  uint64_t bits = 0;
  if (sum.certify(vsum_test_for(task.result(group, task.own.weighting.averages), 1), &bits)) {
    vsum_store_bits(bits, output.out, Outputs<typename Terms::Type>::kSize);
    return true;
  }
  if (task.grouping.is_long(group)) return false;
  vsum_digits exact = {};
  task.add_exactly(key, column, e, 0, 1, &exact);
  task.finish_exactly(key, column, e, &exact);
  return true;
}

// While some terms' rows are in flight, so is what finds the next ones'.
template <int kAtOnce, class Terms, class Load>
__device__ __forceinline__ void add_terms(Weighted<Terms> task, Piece piece,
                                          ColumnSums<typename Terms::Type> &sums, Load load) {
  Terms terms(task.own, piece.key);
  uint64_t place = piece.rows.begin;
  auto left = static_cast<int>(piece.rows.end - place);
  typename Terms::Term next[kAtOnce];
  // Past the end, the last term is fetched again, so that no load needs a branch.
  const auto fetch = [&](int ahead) {
    int64_t entries[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) entries[i] = task.entries()[place + min(ahead + i, left - 1)];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) next[i] = terms.fetch(entries[i]);
  };
  fetch(0);
#pragma unroll 1
  for (; left > 0; left -= kAtOnce, place += kAtOnce) {
    uint4 vectors[kAtOnce];
    double weights[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) vectors[i] = load(terms.offset(next[i]));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) weights[i] = terms.weight(next[i]);
    if (left > kAtOnce) fetch(kAtOnce);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < left) sums.add(vectors[i], weights[i]);
    }
  }
  terms.check();
}

template <class Terms, bool kAligned, bool kAverages>
__device__ __forceinline__ void gather_weighted(Weighted<Terms> task, uint64_t unit,
                                                uint64_t column) {
  using Type = typename Terms::Type;
  using Unit = typename Vectors<Type, kAligned>::Unit;
  const Grouping &grouping = task.grouping;
  const Outputs<Type> &outputs = task.outputs;
  const vsum_weighting &weighting = task.own.weighting;
  const bool is_key = unit < grouping.keys;
  const Piece piece = is_key ? Piece{0, unit, 0, task.entries().group(unit)}
                             : find_piece(grouping, task.entries(), unit - grouping.keys);
  const bool named = piece.rows.begin != piece.rows.end;
  if (is_key ? grouping.is_long(piece.rows) || !(named || outputs.copies) : !named) return;

  const Vectors<Type, kAligned> vectors = {kAligned ? Type::kPerVector
                                                    : outputs.elements_in(column)};
  const int64_t *steps = outputs.step.of;
  const vsum_offsets at = outputs.locate(piece.key, column);
  constexpr int64_t kBytes = sizeof(Unit);
  const char *source = task.own.source + at.of[kInSource] * kBytes;
  char *out = outputs.out + at.of[kInOut] * kBytes;
  ColumnSums<Type> sums;
  uint4 vector = {};
  if (is_key && (named ? vsum_adds_x(&weighting) : weighting.has_x)) {
    vector = vectors.load(outputs.x + at.of[kInX] * kBytes, steps[kInX],
                          [](const Unit *from) { return *from; });
    sums.add(vector);
  }
  if (!named) return vectors.store(out, steps[kInOut], vector);

  constexpr int kAtOnce = kAligned || Type::kPerVector < 8 ? Terms::kAtOnce : 2;
  add_terms<kAtOnce>(task, piece, sums, [&](int64_t offset) {
    return vectors.load(source + offset * kBytes, steps[kInSource],
                        [](const Unit *from) { return __ldg(from); });
  });
  if (is_key) {
    if (sums.certify_quickly(&vector, vsum_test_for(task.result(piece.rows, kAverages), 1)))
      return vectors.store(out, steps[kInOut], vector);
    return sums.hand_out(vectors.elements,
                         [&](int e, auto sum) { finish_weighted(task, unit, column, e, sum); });
  }
  const JointBounds<Type> joint = task.joint(piece.long_group, column);
  sums.hand_out(vectors.elements, [&](int e, auto sum) { joint.bounds(e).join(sum); });
  if (!joint.arrives_last(piece.pieces)) return;
#pragma unroll 1
  for (int e = 0; e < vectors.elements; ++e) {
    if (finish_weighted(task, piece.key, column, e, joint.bounds(e).joined())) continue;
    joint.doubts() |= 1U << e;
    grouping.counters->long_doubts = 1;
  }
}

template <class Terms, bool kAligned, bool kAverages, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    weighted_kernel(const __grid_constant__ vsum_weighted_gather own,
                    const __grid_constant__ Grouping grouping,
                    const __grid_constant__ Outputs<typename Terms::Type> outputs) {
  wait_for_last_kernel();
#pragma unroll 1
  for (uint64_t thread = thread_in_grid(); thread - threadIdx.x < own.threads.slots;
       thread += threads_in_grid()) {
    const vsum_offsets at = locate<3>(own.threads, outputs.axes, thread);
    if (thread < own.threads.slots)
      gather_weighted<Terms, kAligned, kAverages>({own, grouping, outputs}, at.of[kOwnUnit],
                                                  at.of[kOwnColumn]);
    __syncwarp();
  }
}

// Leaves the sum of the block's digits in those of thread 0.
__device__ __forceinline__ void join_digits(vsum_digits *sum) {
  __shared__ vsum_count words[VSUM_PRODUCTS_DIGITS];
  __shared__ unsigned flags;
  static_assert(VSUM_PRODUCTS_DIGITS <= int{kThreads});
  if (threadIdx.x < VSUM_PRODUCTS_DIGITS) words[threadIdx.x] = 0;
  if (!threadIdx.x) flags = 0;
  __syncthreads();
  if (sum->flags) atomicOr(&flags, sum->flags);
#pragma unroll 1
  for (int i = 0; i < VSUM_PRODUCTS_DIGITS; ++i) {
    if (threadIdx.x && sum->digits[i])
      atomicAdd(&words[i], static_cast<vsum_count>(int64_t{sum->digits[i]}));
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

template <class Terms>
__global__ void __launch_bounds__(kThreads, 2)
    weighted_redo_kernel(const __grid_constant__ vsum_weighted_gather own,
                         const __grid_constant__ Grouping grouping,
                         const __grid_constant__ Outputs<typename Terms::Type> outputs) {
  const Weighted<Terms> task = {own, grouping, outputs};
  wait_for_last_kernel();
  if (!grouping.counters->long_doubts) return;
  const uint64_t columns = outputs.columns.slots,
                 joints = (grouping.counters->long_groups_and_pieces >> 32) * columns;
#pragma unroll 1
  for (uint64_t i = blockIdx.x; i < joints; i += gridDim.x) {
    const uint64_t key = grouping.long_groups[i / columns].key, column = i % columns;
    const unsigned doubts = task.joint(i / columns, column).doubts();
#pragma unroll 1
    for (int e = 0; doubts >> e; ++e) {
      if (!(doubts >> e & 1)) continue;
      vsum_digits sum = {};
      task.add_exactly(key, column, e, threadIdx.x, kThreads, &sum);
      join_digits(&sum);
      if (!threadIdx.x) task.finish_exactly(key, column, e, &sum);
    }
  }
}

}  // namespace vsum::scatter
