// Adds up each group of a weighted scatter sum. Threads share the work as in gather.cuh.
//
// A group may be long without its rows taking any memory, so there is no room for totals. A whole
// block redoes each output of a long group that is in doubt.
#pragma once

#include "cuda/kernels/scatter/gather.cuh"
#include "cuda/kernels/scatter/samples.cuh"
#include "cuda/kernels/sums/block_dot.cuh"

namespace vsum::scatter {

// A kernel's three parameters.
template <class Terms>
struct Weighted {
  using Type = typename Terms::Type;
  const vsum_weighted_gather &own;
  const Grouping &grouping;
  const Outputs<Type> &outputs;

  __device__ __forceinline__ Range group(uint64_t key) const {
    return Terms(own, grouping, key).group();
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
                                              unsigned step, vsum_exact_dot *sum) const {
    Terms terms(own, grouping, key);
    const Range group = terms.group();
    const vsum_offsets at = outputs.locate(key, column);
#pragma unroll 1
    for (uint64_t place = group.begin + first; place < group.end; place += step) {
      const auto term = terms.fetch(terms.entry(static_cast<typename Terms::Number>(place)));
      const char *element =
          own.source + terms.offset(term) + outputs.bytes_to(kInSource, at.of[kInSource], e);
      terms.each_factor(terms.weight(term), [&](double factor) {
        vsum_dot_add(sum, vsum_double_at(element, 0, Type::kDtype), factor);
      });
    }
  }

  __device__ __forceinline__ void finish_exactly(uint64_t key, uint64_t column, int e,
                                                 vsum_exact_dot *sum) const {
    const Output output = outputs.element(outputs.locate(key, column), e);
    vsum_dot_add(sum, start_of(output), 1);
    vsum_round_dot(sum, result(group(key), own.weighting.averages), output.out);
    if (outputs.redone) atomicAdd(outputs.redone, 1);
  }
};

// Writes an output from the sum of its terms and x. If that is in doubt, a short group is redone,
// and a long one returns false.
template <class Terms>
__device__ __noinline__ bool finish_weighted(Weighted<Terms> task, uint64_t key, uint64_t column,
                                             int e, SumFor<typename Terms::Type> sum) {
  const Range group = task.group(key);
  const Output output = task.outputs.element(task.outputs.locate(key, column), e);
  if (task.grouping.is_long(group)) sum.add(task.start_of(output));
  uint64_t bits = 0;
  if (sum.certify(vsum_test_for(task.result(group, task.own.weighting.averages), 1), &bits)) {
    vsum_store_bits(bits, output.out, Outputs<typename Terms::Type>::kSize);
    return true;
  }
  if (task.grouping.is_long(group)) return false;
  vsum_exact_dot exact = {};
  task.add_exactly(key, column, e, 0, 1, &exact);
  task.finish_exactly(key, column, e, &exact);
  return true;
}

// While some terms' rows are in flight, so is what finds the next ones'.
template <int kAtOnce, class Terms, class Load>
__device__ __forceinline__ void add_terms(Terms &terms, Range places,
                                          ColumnSums<typename Terms::Type> &sums, Load load) {
  using Number = typename Terms::Number;
  auto place = static_cast<Number>(places.begin);
  auto left = static_cast<int>(places.end - places.begin);
  typename Terms::Term next[kAtOnce] = {};
  const auto fetch = [&](int count) {
    Number entries[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) entries[i] = i < count ? terms.entry(place + i) : place + i;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < count) next[i] = terms.fetch(entries[i]);
    }
    place += kAtOnce;
  };
  fetch(left);
#pragma unroll 1
  for (; left > 0; left -= kAtOnce) {
    uint4 vectors[kAtOnce];
    typename Terms::Weight weights[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      vectors[i] = i < left ? load(terms.offset(next[i])) : uint4{};
      if (i < left) weights[i] = terms.weight(next[i]);
    }
    fetch(left - kAtOnce);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (i < left)
        terms.each_factor(weights[i], [&](double factor) { sums.add(vectors[i], factor); });
    }
  }
}

// Joins a piece's sums for one column. The last piece to arrive writes the outputs that are
// certain.
template <class Terms>
__device__ __forceinline__ void join_piece(Weighted<Terms> task, Piece piece, uint64_t column,
                                           int elements, ColumnSums<typename Terms::Type> &sums) {
  const JointBounds<typename Terms::Type> joint = task.joint(piece.long_group, column);
  sums.hand_out(elements, [&](int e, auto sum) { joint.bounds(e).join(sum); });
  if (!joint.arrives_last(piece.pieces)) return;
#pragma unroll 1
  for (int e = 0; e < elements; ++e) {
    if (finish_weighted(task, piece.key, column, e, joint.bounds(e).joined())) continue;
    joint.doubts() |= 1U << e;
    task.grouping.counters->long_doubts = 1;
  }
}

// `at` is where the column lies. A piece of no `pieces` is a whole short group.
template <bool kAligned, bool kAverages, int kAtOnce, class Terms>
__device__ __forceinline__ void add_column(Weighted<Terms> task, Terms &terms, Piece piece,
                                           uint64_t column, const vsum_offsets &at) {
  using Type = typename Terms::Type;
  using Unit = typename Vectors<Type, kAligned>::Unit;
  const Outputs<Type> &outputs = task.outputs;
  const Vectors<Type, kAligned> vectors = {kAligned ? Type::kPerVector
                                                    : outputs.elements_in(column)};
  const int64_t *steps = outputs.step.of;
  constexpr int64_t kBytes = sizeof(Unit);
  const char *source = task.own.source + at.of[kInSource] * kBytes;
  char *out = outputs.out + at.of[kInOut] * kBytes;
  const bool named = piece.rows.begin != piece.rows.end;
  ColumnSums<Type> sums;
  uint4 vector = {};
  if (!piece.pieces && (named ? vsum_adds_x(&task.own.weighting) : task.own.weighting.has_x)) {
    vector = vectors.load(outputs.x + at.of[kInX] * kBytes, steps[kInX],
                          [](const Unit *from) { return *from; });
    sums.add(vector);
  }
  if (!named) return vectors.store(out, steps[kInOut], vector);

  add_terms<kAtOnce>(terms, piece.rows, sums, [&](int64_t offset) {
    return vectors.load(source + offset, steps[kInSource],
                        [](const Unit *from) { return __ldg(from); });
  });
  if (piece.pieces) return join_piece(task, piece, column, vectors.elements, sums);
  if (sums.certify_quickly(&vector, vsum_test_for(task.result(piece.rows, kAverages), 1)))
    return vectors.store(out, steps[kInOut], vector);
  sums.hand_out(vectors.elements,
                [&](int e, auto sum) { finish_weighted(task, piece.key, column, e, sum); });
}

// If columns lie far apart, a thread takes a few of them, which share the work of finding the key.
template <class Terms, bool kAligned, bool kAverages, int kAtOnce>
__device__ __forceinline__ void gather_weighted(Weighted<Terms> task, uint64_t unit,
                                                uint64_t column) {
  const Grouping &grouping = task.grouping;
  const vsum_walk &columns = task.outputs.columns;
  const bool is_key = unit >= task.own.piece_units;
  Piece piece =
      is_key ? Piece{0, unit - task.own.piece_units, 0, {}} : find_piece(grouping, task, unit);
  if (!is_key && !piece.pieces) return;
  Terms terms(task.own, grouping, piece.key);
  if (is_key) {
    piece.rows = terms.group();
    const bool named = piece.rows.begin != piece.rows.end;
    const bool copies = task.outputs.copies && !grouping.wanted;  // as in gather.cuh
    if (grouping.is_long(piece.rows) || !(named || copies)) return;
  }
  vsum_offsets at = task.outputs.locate(piece.key, column);
  constexpr bool kHasOne =
      kAligned || Terms::Type::kPerVector * Outputs<typename Terms::Type>::kSize < kVectorBytes;
#pragma unroll 1
  for (int left = kHasOne ? 1 : task.own.columns_each; left && (kHasOne || column < columns.slots);
       --left, ++column) {
    add_column<kAligned, kAverages, kAtOnce>(task, terms, piece, column, at);
    advance<7>(at, 1, columns.strides);
  }
  terms.check();
}

template <bool kAligned, bool kAverages, int kAtOnce, int kBlock, int kBlocksPerSm, class Terms>
__global__ void __launch_bounds__(kBlock, kBlocksPerSm)
    weighted_kernel(const __grid_constant__ vsum_weighted_gather own,
                    const __grid_constant__ Grouping grouping,
                    const __grid_constant__ Outputs<typename Terms::Type> outputs) {
  wait_for_last_kernel();
  if (grouping.is_idle()) return;
#pragma unroll 1
  for (uint64_t thread = uint64_t{blockIdx.x} * kBlock + threadIdx.x;
       thread - threadIdx.x < own.threads.slots; thread += uint64_t{gridDim.x} * kBlock) {
    const vsum_offsets at = locate<3>(own.threads, outputs.axes, thread);
    if (thread < own.threads.slots)
      gather_weighted<Terms, kAligned, kAverages, kAtOnce>({own, grouping, outputs},
                                                           at.of[kOwnUnit], at.of[kOwnColumn]);
    __syncwarp();
  }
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
      vsum_exact_dot sum = {};
      task.add_exactly(key, column, e, threadIdx.x, kThreads, &sum);
      join_digits(&sum);
      if (!threadIdx.x) task.finish_exactly(key, column, e, &sum);
    }
  }
}

}  // namespace vsum::scatter
