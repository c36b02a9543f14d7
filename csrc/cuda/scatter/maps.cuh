// Where a scatter sum's terms and outputs are. core/scatter.h explains batches, targets and rows.
//
// A *key* is the number of a row of the result: one target of one member of the batch. A thread
// reads a row in *vectors* of up to 16 bytes, and a *column* is the same vector of every row.
// Offsets count whole vectors if all rows are aligned to them, and otherwise elements.
#pragma once

#include "core/bounds.h"
#include "cuda/groups/groups.cuh"
#include "cuda/order.cuh"
#include "cuda/sources/types.cuh"

#undef NDEBUG  // a bad index must fail in a release build too
#include <assert.h>

namespace vsum::scatter {

using Count = unsigned long long;  // as atomicAdd takes it

template <class Key>
constexpr Key kNoKey = ~Key{0};

__device__ __forceinline__ uint64_t thread_in_grid() {
  return uint64_t{blockIdx.x} * kThreads + threadIdx.x;
}

__device__ __forceinline__ uint64_t threads_in_grid() {
  return uint64_t{gridDim.x} * kThreads;
}

__device__ __noinline__ inline void fail_on_bad_index() {
  assert(!"vsum: an index is out of range; keep each at least 0 and below x's size along dim");
}

// Turns each index, which was loaded without its sign, into its target, or into kNoKey if it has
// none. Those below `least_stray` stay as they are.
template <int kAtOnce>
__device__ __forceinline__ void resolve_strays(uint64_t (&named)[kAtOnce], int index_size,
                                               uint64_t least_stray, uint64_t targets,
                                               const vsum_strays &strays) {
  bool any = false, bad = false;
#pragma unroll
  for (const uint64_t each : named) any |= each >= least_stray;
  if (!any) return;
#pragma unroll
  for (uint64_t &each : named) {
    if (each < least_stray) continue;
    const int64_t index = index_size == 8 ? static_cast<int64_t>(each) : static_cast<int32_t>(each);
    const bool wraps = strays.wrap && index < 0 && targets + index < targets;
    bad |= !wraps && !(strays.skip && index == strays.skipped);
    each = wraps ? targets + index : kNoKey<uint64_t>;
  }
  if (bad) fail_on_bad_index();
}

// The rows of the source, numbered in the order of their addresses.
//
// A block reads a tile of kAtOnce * 256 of them. With kAtOnce = 4, thread 7 of tile 2 has rows
// 2,055, 2,311, 2,567 and 2,823. If a [B, 1000] source goes into [B, 50] along its last dimension,
// row 2,055 is in member 2 of the batch. If its index is 9, its key is 2 * 50 + 9.
struct Sources {
  enum { kIndex, kSource, kKey };  // the walk's arrays
  const char *index, *data;
  int index_size;
  uint64_t targets, least_stray;  // the second is less only if an index cannot name them all
  uint64_t target_stride;         // keys from one target to the next
  vsum_strays strays;
  int64_t first_offset, last_offset;  // from `data`, the lowest row, to row 0 and to the highest
  Walk walk;
  Axes axes;

  // Sets the keys of the thread's rows, and found[i] = find(the row's offset). Past the end, the
  // key is kNoKey.
  template <int kAtOnce, class Key, class Found, class Find>
  __device__ __forceinline__ void read(uint64_t tile, Key (&keys)[kAtOnce], Found (&found)[kAtOnce],
                                       Find find) const {
    const uint64_t first = tile * kAtOnce * kThreads + threadIdx.x;
    uint64_t named[kAtOnce];
    // A whole tile of one dimension needs no division, and has no test among its loads.
    const auto read_straight = [&](const auto *typed) {
      const Offsets at = walk.locate<7>(axes, first);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t ahead = int64_t{kThreads} * i;
        named[i] = __ldcs(typed + at.of[kIndex] + ahead * walk.strides.of[kIndex]);
        found[i] = find(first_offset + at.of[kSource] + ahead * walk.strides.of[kSource]);
        keys[i] = static_cast<Key>(at.of[kKey] + ahead * walk.strides.of[kKey]);
      }
    };
    if (walk.first_axis == walk.end_axis && (tile + 1) * kAtOnce * kThreads <= walk.slots) {
      index_size == 8 ? read_straight(reinterpret_cast<const Count *>(index))
                      : read_straight(reinterpret_cast<const unsigned *>(index));
    } else {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint64_t row = first + uint64_t{kThreads} * i;
        const Offsets at = walk.locate<7>(axes, row < walk.slots ? row : 0);
        named[i] = load_any(index + at.of[kIndex] * index_size, index_size);
        found[i] = find(first_offset + at.of[kSource]);
        keys[i] = row < walk.slots ? static_cast<Key>(at.of[kKey]) : kNoKey<Key>;
      }
    }
    // The indices are checked only now, so that all the loads are in flight together.
    resolve_strays(named, index_size, least_stray, targets, strays);
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      keys[i] = named[i] != kNoKey<uint64_t> && keys[i] != kNoKey<Key>
                    ? static_cast<Key>(keys[i] + named[i] * target_stride)
                    : kNoKey<Key>;
    }
  }

  __host__ __device__ uint64_t tiles(int at_once) const {
    return (walk.slots + at_once * kThreads - 1) / (uint64_t{kThreads} * at_once);
  }
};

// One element of x, and where its result goes.
struct Output {
  const char *x;
  char *out;
};

// The elements of the result.
//
// A vector's elements are neighbours if rows are aligned. If not, they are spread along the row's
// first dimension, so that a warp still loads neighbours: a row of 101 fp32 has 26 vectors, vector
// 2 has elements 2, 28, 54 and 80, and vector 25 has only 25, 51 and 77.
struct Outputs {
  enum { kX, kOut, kSource };  // the arrays of `keys` and `columns`
  const char *x;
  char *out;
  vsum_dtype dtype, total;
  vsum_test test;
  int unit;                   // the elements that an offset counts
  int per_vector;             // the most elements in a vector
  Offsets step;               // in bytes, from one of those to the next
  uint64_t run, run_vectors;  // the size of a row's first dimension, and its vectors
  bool copies;                // an output with no terms is copied from x
  Count *redone;              // a count for tests, or null
  Walk keys, columns;         // to the start of a key's row, and from there to one of its vectors
  Axes axes;

  __device__ __forceinline__ Offsets locate(uint64_t key, uint64_t column) const {
    const Offsets row = keys.locate<3>(axes, key), in_row = columns.locate<7>(axes, column);
    return {{row.of[kX] + in_row.of[kX], row.of[kOut] + in_row.of[kOut], in_row.of[kSource]}};
  }

  __device__ __forceinline__ int size() const {
    return test.format.size;
  }

  __device__ __forceinline__ int elements_in(uint64_t column) const {
    const uint64_t first = column < run_vectors ? column : column % run_vectors;
    return per_vector - (first + (per_vector - 1) * run_vectors >= run);
  }

  // In bytes, to element e of the vector at this offset in an array.
  __device__ __forceinline__ int64_t bytes_to(int array, int64_t offset, int e) const {
    return offset * unit * size() + e * step.of[array];
  }

  __device__ __forceinline__ Output element(const Offsets &at, int e) const {
    return {x + bytes_to(kX, at.of[kX], e), out + bytes_to(kOut, at.of[kOut], e)};
  }

  __device__ __forceinline__ uint64_t bits_at(const char *address) const {
    return load_any<false>(address, size());
  }

  __device__ __forceinline__ void leave_unchanged(Output output) const {
    if (copies) vsum_store_bits(bits_at(output.x), output.out, size());
  }

  __device__ __forceinline__ double value(uint64_t bits) const {
    const auto word = static_cast<uint32_t>(bits);
    if (dtype == VSUM_F64) return vsum_double_of(bits);
    if (dtype == VSUM_F32) return unpack_one<F32>(word);
    return dtype == VSUM_BF16 ? unpack_one<BF16>(word) : unpack_one<F16>(word);
  }
};

// Scratch memory to be set to zero. Words 1 to `negative` become -0.0 instead.
struct Clear {
  uint64_t *words;
  uint64_t count, negative;

  __device__ __forceinline__ void run() const {
    for (uint64_t i = thread_in_grid(); i < count; i += threads_in_grid())
      words[i] = uint64_t{i - 1 < negative} << 63;
  }
};

__global__ void __launch_bounds__(kThreads) clear_kernel(Clear clear) {
  wait_for_last_kernel();
  clear.run();
}

}  // namespace vsum::scatter
