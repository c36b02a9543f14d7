// Adds up each group of rows. A thread takes one column of vectors, of a short group or of a piece.
//
// Say that rows are 128 fp32, which is 32 vectors, and that there are 1,000 keys. Thread 70 adds
// vector 6 of each row of key 2, and writes that vector of the result. Threads from 32,000 on take
// pieces instead: thread 32,070 adds vector 6 of the rows of piece 2.
//
// An output of a short group that is in doubt is redone at once, by its thread. The pieces of a
// long group meet in a *joint*, and the last to arrive writes the outputs that are certain.
// redo_kernel takes the others. Either way an output is written once, so x is still there for a
// redo in place.
#pragma once

#include "cuda/kernels/scatter/grouping.cuh"
#include "cuda/kernels/scatter/sums.cuh"

namespace vsum::scatter {

// A kernel's three parameters.
template <class Type>
struct Gather {
  const vsum_gather &own;
  const Grouping &grouping;
  const Outputs<Type> &outputs;

  __device__ __forceinline__ uint64_t columns() const {
    return outputs.columns.slots;
  }
};

struct Piece {
  uint64_t long_group, key;
  unsigned pieces;  // in the group; 0 if there is no such piece
  Range rows;
};

// groups.group(key) gives a key's rows.
template <class Groups>
__device__ __forceinline__ Piece find_piece(const Grouping &grouping, const Groups &groups,
                                            uint64_t piece) {
  const vsum_count counts = grouping.counters->long_groups_and_pieces;
  if (piece >= static_cast<uint32_t>(counts)) return {};
  uint32_t low = 0;
  for (auto end = static_cast<uint32_t>(counts >> 32); end - low > 1;) {
    const uint32_t middle = low + (end - low) / 2;
    if (grouping.long_groups[middle].first_piece <= piece) {
      low = middle;
    } else {
      end = middle;
    }
  }
  const vsum_long_group found = grouping.long_groups[low];
  const Range group = groups.group(found.key);
  const uint64_t length = uint64_t{1} << grouping.piece_bits(group),
                 begin = group.begin + (piece - found.first_piece) * length;
  return {low, found.key, grouping.pieces(group), {begin, min(begin + length, group.end)}};
}

// What the pieces of one column of a long group share. Its first word counts arrivals and has a bit
// for each element in doubt. Each element's AtomicBounds follow. The words are a row's length
// apart, so that neighbouring threads add to neighbouring addresses.
template <class Type>
class JointBounds {
 public:
  __device__ __forceinline__ JointBounds(uint64_t *words, uint64_t columns)
      : words_(words), columns_(columns) {}

  __device__ __forceinline__ AtomicBounds<Type> bounds(int e) const {
    constexpr int kWords = AtomicBounds<Type>::kLevels + 1;
    return {reinterpret_cast<double *>(words_) + (1 + e * kWords) * columns_, columns_};
  }

  __device__ __forceinline__ unsigned &doubts() const {
    return reinterpret_cast<unsigned *>(words_)[1];
  }

  // The last thread to arrive sees what the others added, and leaves the count zero.
  __device__ __forceinline__ bool arrives_last(unsigned pieces) const {
    return count_in_order(reinterpret_cast<unsigned *>(words_), pieces - 1) == pieces - 1;
  }

 private:
  uint64_t *const words_;
  const uint64_t columns_;
};

// With a total for each element, for redo_kernel.
template <class Type>
class Joint : public JointBounds<Type> {
 public:
  __device__ __forceinline__ Joint(Gather<Type> gather, uint64_t long_group, uint64_t column)
      : JointBounds<Type>(
            gather.grouping.joints + long_group * gather.grouping.joint_words + column,
            gather.columns()),
        gather_(gather),
        number_(long_group * gather.columns() + column) {}

  __device__ __forceinline__ vsum_count *total(int e) const {
    const Outputs<Type> &outputs = gather_.outputs;
    return gather_.own.totals + (number_ * outputs.per_vector + e) * vsum_words_in(kTotalFor<Type>);
  }

  // Writes the outputs that are certain, and prepares a total for each of the others.
  __device__ __forceinline__ void finish(const vsum_offsets &at, int elements) const {
    const Outputs<Type> &outputs = gather_.outputs;
#pragma unroll 1
    for (int e = 0; e < elements; ++e) {
      if (this->bounds(e).finish(outputs.element(at, e))) continue;
      this->doubts() |= 1U << e;
      gather_.grouping.counters->long_doubts = 1;
#pragma unroll 1
      for (int w = 0; w < vsum_words_in(kTotalFor<Type>); ++w) total(e)[w] = 0;
    }
  }

 private:
  const Gather<Type> gather_;
  const uint64_t number_;
};

// Adds element e of the vector at `offset` in each of these rows.
template <class Type>
__device__ __forceinline__ void add_exactly(Gather<Type> gather, Range rows, int64_t offset, int e,
                                            LocalTotal<Type> *total) {
  constexpr int kAtOnce = 4;
  const Outputs<Type> &outputs = gather.outputs;
#pragma unroll 1
  for (uint64_t first = rows.begin; first < rows.end; first += kAtOnce) {
    uint64_t bits[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i >= rows.end) continue;
      const auto row = static_cast<int64_t>(gather.grouping.list()[first + i]);
      bits[i] = load_any(gather.own.source + outputs.bytes_to(kInSource, row + offset, e),
                         Outputs<Type>::kSize);
    }
#pragma unroll
    for (const uint64_t term : bits) total->add(term);
  }
}

// For a sum, with x, that has failed the quick test.
template <class Type>
__device__ __forceinline__ bool write_if_certain(Output output, SumFor<Type> sum) {
  uint64_t bits = 0;
  const bool certain = sum.certify(rounding_test<Type>(), &bits);
  if (certain) vsum_store_bits(bits, output.out, Outputs<Type>::kSize);
  return certain;
}

// Writes one output of a short group, whose sum (with x) has failed the quick test.
template <class Type>
__device__ __noinline__ void finish_slowly(Gather<Type> gather, uint64_t key, uint64_t column,
                                           int e, SumFor<Type> sum) {
  const Outputs<Type> &outputs = gather.outputs;
  const vsum_offsets at = outputs.locate(key, column);
  const Output output = outputs.element(at, e);
  if (write_if_certain<Type>(output, sum)) return;
  LocalTotal<Type> total;
  add_exactly(gather, gather.grouping.group(key), at.of[kInSource], e, &total);
  total.finish(output);
  if (outputs.redone) atomicAdd(outputs.redone, 1);
}

// How a thread loads and stores its vectors. Elements that a vector lacks are loaded as zeros.
template <class Type, bool kAligned>
struct Vectors {
  using Unit = std::conditional_t<kAligned, uint4, typename Type::Element>;  // what offsets count
  static constexpr int kUnits = kAligned ? 1 : Type::kPerVector;
  int elements;

  // `step` is in bytes.
  template <class Load>
  __device__ __forceinline__ uint4 load(const char *next, int64_t step, Load load_one) const {
    Unit all[kUnits];
#pragma unroll
    for (int i = 0; i < kUnits; ++i, next += step)
      all[i] = i == 0 || i < elements ? load_one(reinterpret_cast<const Unit *>(next)) : Unit{};
    uint4 vector = {};
    memcpy(&vector, all, sizeof all);
    return vector;
  }

  __device__ __forceinline__ void store(char *next, int64_t step, uint4 vector) const {
    Unit all[kUnits];
    memcpy(all, &vector, sizeof all);
#pragma unroll
    for (int i = 0; i < kUnits; ++i, next += step) {
      if (i == 0 || i < elements) *reinterpret_cast<Unit *>(next) = all[i];
    }
  }
};

// A thread's sums: one for each element of a vector.
template <class Type>
class ColumnSums {
 public:
  __device__ __forceinline__ void add(uint4 vector) {
#pragma unroll
    for (int e = 0; e < Type::kPerVector; ++e) sums_[e].add(Type::unpack(vector, e));
  }

  __device__ __forceinline__ void add(uint4 vector, double weight) {
#pragma unroll
    for (int e = 0; e < Type::kPerVector; ++e) sums_[e].add(Type::unpack(vector, e), weight);
  }

  // Adds load(offset) for each of these rows. While kAtOnce rows are in flight, so are the offsets
  // of the next ones.
  template <class Entry, int kAtOnce, class Load>
  __device__ __forceinline__ void add_rows(const void *list, Range rows, Load load) {
    const Entry *entries = static_cast<const Entry *>(list) + rows.begin;
    auto left = static_cast<int>(rows.end - rows.begin);
    Entry offsets[kAtOnce] = {};
    const auto load_offsets = [&](int ahead) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (ahead + i < left) offsets[i] = entries[ahead + i];
      }
    };
    load_offsets(0);
#pragma unroll 1
    for (; left > 0; left -= kAtOnce, entries += kAtOnce) {
      uint4 vectors[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) vectors[i] = i < left ? load(offsets[i]) : uint4{};
      load_offsets(kAtOnce);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i < left) add(vectors[i]);
      }
    }
  }

  // Sets the results, or returns false if any fails the quick test.
  __device__ __forceinline__ bool certify_quickly(
      uint4 *vector, const vsum_test &test = rounding_test<Type>()) const {
    typename Type::Element results[Type::kPerVector];
    bool certain = true;
#pragma unroll
    for (int e = 0; e < Type::kPerVector; ++e) {
      uint64_t bits = 0;
      certain &= sums_[e].certify_quickly(test, &bits);
      results[e] = static_cast<typename Type::Element>(bits);
    }
    memcpy(vector, results, sizeof results);
    return certain;
  }

  // Calls visit(e, sum) for the first few elements. To keep the sums in registers with a loop that
  // is not unrolled, each round shifts the next one into sums_[0].
  template <class Visit>
  __device__ __forceinline__ void hand_out(int elements, Visit visit) {
#pragma unroll 1
    for (int e = 0; e < elements; ++e) {
      visit(e, sums_[0]);
#pragma unroll
      for (int i = 1; i < Type::kPerVector; ++i) sums_[i - 1] = sums_[i];
    }
  }

 private:
  SumFor<Type> sums_[Type::kPerVector] = {};
};

template <class Type, bool kAligned>
__device__ __forceinline__ void gather_column(Gather<Type> gather, uint64_t unit, uint64_t column) {
  using Unit = typename Vectors<Type, kAligned>::Unit;
  const Grouping &grouping = gather.grouping;
  const Outputs<Type> &outputs = gather.outputs;
  const bool is_key = unit < grouping.keys;
  const Piece piece = is_key ? Piece{0, unit, 0, grouping.group(unit)}
                             : find_piece(grouping, grouping, unit - grouping.keys);
  const bool named = piece.rows.begin != piece.rows.end;
  const bool copies = outputs.copies && !grouping.wanted;  // a redo leaves other keys alone
  if (is_key ? grouping.is_long(piece.rows) || !(named || copies) : !named) return;

  const Vectors<Type, kAligned> vectors = {kAligned ? Type::kPerVector
                                                    : outputs.elements_in(column)};
  const int64_t *steps = outputs.step.of;
  const vsum_offsets at = outputs.locate(piece.key, column);
  constexpr int64_t kBytes = sizeof(Unit);
  const char *x = outputs.x + at.of[kInX] * kBytes;
  const char *source = gather.own.source + at.of[kInSource] * kBytes;
  char *out = outputs.out + at.of[kInOut] * kBytes;
  uint4 vector = {};
  if (is_key) vector = vectors.load(x, steps[kInX], [](const Unit *from) { return *from; });
  if (!named) return vectors.store(out, steps[kInOut], vector);

  ColumnSums<Type> sums;
  const auto load = [&](uint64_t offset) {
    // A whole vector is not read again, but an element's neighbours are.
    return vectors.load(source + offset * kBytes, steps[kInSource],
                        [](const Unit *from) { return kAligned ? __ldcs(from) : __ldg(from); });
  };
  if (grouping.list().wide) {
    sums.template add_rows<uint64_t, 1>(grouping.list().data, piece.rows, load);
  } else {
    constexpr int kAtOnce = kAligned || Type::kPerVector < 8 ? 4 : 2;
    sums.template add_rows<uint32_t, kAtOnce>(grouping.list().data, piece.rows, load);
  }
  if (is_key) {
    sums.add(vector);
    if (sums.certify_quickly(&vector)) return vectors.store(out, steps[kInOut], vector);
    sums.hand_out(vectors.elements,
                  [&](int e, auto sum) { finish_slowly(gather, unit, column, e, sum); });
  } else {
    const Joint<Type> joint(gather, piece.long_group, column);
    sums.hand_out(vectors.elements, [&](int e, auto sum) { joint.bounds(e).join(sum); });
    if (joint.arrives_last(piece.pieces))
      joint.finish(outputs.locate(piece.key, column), vectors.elements);
  }
}

template <class Type, bool kAligned, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    gather_kernel(const __grid_constant__ vsum_gather own,
                  const __grid_constant__ Grouping grouping,
                  const __grid_constant__ Outputs<Type> outputs) {
  const Gather<Type> gather = {own, grouping, outputs};
  wait_for_last_kernel();
  if (grouping.is_idle()) return;
#pragma unroll 1
  for (uint64_t thread = thread_in_grid(); thread - threadIdx.x < own.threads.slots;
       thread += threads_in_grid()) {
    const vsum_offsets at = locate<3>(own.threads, outputs.axes, thread);
    if (thread < own.threads.slots)
      gather_column<Type, kAligned>(gather, at.of[kOwnUnit], at.of[kOwnColumn]);
    __syncwarp();  // or lanes that took a slow path would stay apart from the others
  }
}

// Redoes the long groups' outputs that are in doubt, with a thread for each column of each piece.
// A piece has at most 2^27 rows, and adds signed digits, so no limb overflows.
template <class Type, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    redo_kernel(const __grid_constant__ vsum_gather own, const __grid_constant__ Grouping grouping,
                const __grid_constant__ Outputs<Type> outputs) {
  const Gather<Type> gather = {own, grouping, outputs};
  wait_for_last_kernel();
  if (grouping.is_idle() || !grouping.counters->long_doubts) return;
  const int words = vsum_words_in(kTotalFor<Type>), limbs = words - VSUM_FLAGS;
  LocalTotal<Type> mine;  // only one, since a stack of over 1 KiB makes the driver reserve memory
#pragma unroll 1
  for (uint64_t thread = thread_in_grid();; thread += threads_in_grid()) {
    const Piece piece = find_piece(grouping, grouping, thread / gather.columns());
    if (!piece.pieces) return;
    const uint64_t column = thread % gather.columns();
    const Joint<Type> joint(gather, piece.long_group, column);
    const vsum_offsets at = outputs.locate(piece.key, column);
    const unsigned doubts = joint.doubts();
#pragma unroll 1
    for (int e = 0; doubts >> e; ++e) {
      if (!(doubts >> e & 1)) continue;
      mine.clear();
      add_exactly(gather, piece.rows, at.of[kInSource], e, &mine);
#pragma unroll 1
      for (int w = 0; w < words; ++w) {
        const int64_t word = w < limbs ? vsum_digit_at(mine.total(), w) : mine.total().words[w];
        if (word) atomicAdd(joint.total(e) + w, word);
      }
    }
    if (!doubts || !joint.arrives_last(piece.pieces)) continue;
#pragma unroll 1
    for (int e = 0; doubts >> e; ++e) {
      if (!(doubts >> e & 1)) continue;
#pragma unroll 1
      for (int w = 0; w < words; ++w)
        mine.total().words[w] = static_cast<int64_t>(__ldcg(joint.total(e) + w));
      mine.finish(outputs.element(at, e));
      if (outputs.redone) atomicAdd(outputs.redone, 1);
    }
  }
}

}  // namespace vsum::scatter
