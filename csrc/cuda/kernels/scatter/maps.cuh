// Finds the terms and the outputs of a scatter sum, as params/scatter.h lays them out.
#pragma once

#include <assert.h>

#include "core/bounds.h"
#include "cuda/kernels/groups/groups.cuh"
#include "cuda/kernels/order.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/params/scatter.h"

namespace vsum::scatter {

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
// none. Those below `least_stray` stay as they are, unless they are skipped.
template <int kAtOnce>
__device__ __forceinline__ void resolve_strays(uint64_t (&named)[kAtOnce], int index_size,
                                               uint64_t least_stray, uint64_t targets,
                                               const vsum_strays &strays) {
  const uint64_t skipped = strays.skip ? static_cast<uint64_t>(strays.skipped) : least_stray;
  bool any = false, bad = false;
#pragma unroll
  for (const uint64_t each : named) any |= each >= least_stray || each == skipped;
  if (!any) return;
#pragma unroll
  for (uint64_t &each : named) {
    if (each < least_stray && each != skipped) continue;
    const int64_t index = index_size == 8 ? static_cast<int64_t>(each) : static_cast<int32_t>(each);
    const bool wraps = strays.wrap && index < 0 && targets + index < targets;
    bad |= !wraps && !(strays.skip && index == strays.skipped);
    each = wraps ? targets + index : kNoKey<uint64_t>;
  }
  if (bad) fail_on_bad_index();
}

// A block reads a tile of kAtOnce * 256 rows. With kAtOnce = 4, thread 7 of tile 2 has rows
// 2,055, 2,311, 2,567 and 2,823. If a [B, 1000] source goes into [B, 50] along its last dimension,
// row 2,055 is in member 2 of the batch. If its index is 9, its key is 2 * 50 + 9.
struct Sources : vsum_sources {
  // Sets the keys of the thread's rows, and found[i] = find(the row's offset). Past the end, the
  // key is kNoKey.
  template <int kAtOnce, class Key, class Found, class Find>
  __device__ __forceinline__ void read(uint64_t tile, Key (&keys)[kAtOnce], Found (&found)[kAtOnce],
                                       Find find) const {
    const uint64_t first = tile * kAtOnce * kThreads + threadIdx.x;
    uint64_t named[kAtOnce];
    // A whole tile of one dimension needs no division, and has no test among its loads.
    const auto read_straight = [&](const auto *typed) {
      const vsum_offsets at = locate<7>(walk, axes, first);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t ahead = int64_t{kThreads} * i;
        named[i] = __ldcs(typed + at.of[kOfIndex] + ahead * walk.strides.of[kOfIndex]);
        found[i] = find(first_offset + at.of[kOfRow] + ahead * walk.strides.of[kOfRow]);
        keys[i] = static_cast<Key>(at.of[kOfKey] + ahead * walk.strides.of[kOfKey]);
      }
    };
    if (walk.first_axis == walk.end_axis && (tile + 1) * kAtOnce * kThreads <= walk.slots) {
      index_size == 8 ? read_straight(reinterpret_cast<const vsum_count *>(index))
                      : read_straight(reinterpret_cast<const unsigned *>(index));
    } else {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const uint64_t row = first + uint64_t{kThreads} * i;
        const vsum_offsets at = locate<7>(walk, axes, row < walk.slots ? row : 0);
        named[i] = load_any(index + at.of[kOfIndex] * index_size, index_size);
        found[i] = find(first_offset + at.of[kOfRow]);
        keys[i] = row < walk.slots ? static_cast<Key>(at.of[kOfKey]) : kNoKey<Key>;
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

  __device__ __forceinline__ uint64_t tiles(int at_once) const {
    return (walk.slots + at_once * kThreads - 1) / (uint64_t{kThreads} * at_once);
  }
};

// The targets that a block owns: those of a few whole lines, or a slice of one line's.
struct Slice {
  uint32_t first_line, lines, first_target, width;

  __device__ __forceinline__ Slice(const vsum_lines &all, uint32_t targets, uint32_t block) {
    first_target = vsum_take(&block, all.slices) * all.slice.size;
    first_line = block * all.in_block;
    lines = min(all.in_block, all.count - first_line);
    width = min(all.slice.size, targets - first_target);
  }

  // Only a block of one line may have a ragged slice.
  __device__ __forceinline__ unsigned places() const {
    return lines * width;
  }
};

// One element of x, and where its result goes.
struct Output {
  const char *x;
  char *out;
};

template <class Type>
__device__ __forceinline__ vsum_test rounding_test() {
  return vsum_test_for({VSUM_ENDING_NONE, Type::kDtype, 0}, 1);
}

// The total that holds a Type's values.
template <class Type>
constexpr vsum_dtype kTotalFor = vsum_total_for(VSUM_TERM_VALUE, Type::kDtype == VSUM_F64);

template <class Type>
struct Outputs : vsum_outputs {
  using Element = typename Type::Element;
  static constexpr int kSize = sizeof(Element);

  __device__ __forceinline__ vsum_offsets locate(uint64_t key, uint64_t column) const {
    const vsum_offsets row = vsum::locate<3>(keys, axes, key),
                       in_row = vsum::locate<7>(columns, axes, column);
    return {
        {row.of[kInX] + in_row.of[kInX], row.of[kInOut] + in_row.of[kInOut], in_row.of[kInSource]}};
  }

  __device__ __forceinline__ int elements_in(uint64_t column) const {
    const uint64_t first = column < run_vectors ? column : column % run_vectors;
    return per_vector - (first + (per_vector - 1) * run_vectors >= run);
  }

  // In bytes, to element e of the vector at this offset in an array.
  __device__ __forceinline__ int64_t bytes_to(int array, int64_t offset, int e) const {
    return offset * unit * kSize + e * step.of[array];
  }

  __device__ __forceinline__ Output element(const vsum_offsets &at, int e) const {
    return {x + bytes_to(kInX, at.of[kInX], e), out + bytes_to(kInOut, at.of[kInOut], e)};
  }

  __device__ __forceinline__ void leave_unchanged(Output output) const {
    if (copies) vsum_store_bits(bits_of_x(output), output.out, kSize);
  }

  static __device__ __forceinline__ Element bits_of_x(Output output) {
    return __ldcg(reinterpret_cast<const Element *>(output.x));
  }
};

}  // namespace vsum::scatter
