// A *walk* maps a number to the offsets of an element, in any dimensions.
//
// That takes a division for each dimension, which is too much for one load. So one dimension is
// *folded*: it is cut into chunks, and each chunk into a few equal parts. A *slot* is the same
// place in every part of a chunk, so its elements are a fixed step apart, and share one set of
// divisions. A part is about as wide as a block, so a block's loads are neighbours, and go through
// memory in order.
//
// A row of 2,000 folded into 4 parts has 2 chunks, and parts 256 wide. Slot 3 has elements 3, 259,
// 515 and 771. Slot 500 is place 244 of the second chunk, and has 1,268, 1,524 and 1,780. Its
// fourth would be 2,036, but its *room*, 2,000 - 1,268, says that the row ends before that.
#pragma once

#include <algorithm>

#include "core/layout.h"
#include "cuda/library_tuning.cuh"
#include "cuda/ptx.cuh"

namespace vsum {

// In elements, for each array of a vsum_dim. A folded walk has no output, so it keeps the index
// along the folded dimension in that place.
struct Offsets {
  static constexpr int kInFold = VSUM_OUT;
  int64_t of[VSUM_ARRAYS];
};

// A dimension after the first. It adds q * weights, where q is the number divided by all the sizes
// before it. With sizes (5, 3) and strides (1, 8), number 13 is index (3, 2), at offset 19. The
// first dimension adds 13 * 1, as if it never ended. The second has q = 2, and its weight 8 - 5 * 1
// takes back the excess, so no remainder is needed: 13 + 2 * 3 = 19.
struct Axis {
  uint64_t reciprocal;  // of the size before: 2^(64 + shift) / size, rounded up
  uint32_t reciprocal32;
  int shift;
  Offsets weights;
};

// The walks of one kernel share these, as its parameters must fit 4 KiB.
struct Axes {
  int count;
  Axis axes[VSUM_MAX_DIMS];
};

struct Walk {
  uint64_t slots;
  Offsets strides;  // of the first dimension
  int first_axis, end_axis;
  Offsets step;  // from one of a slot's elements to the next
  int64_t folded_size;
  int chunk_size;
  uint32_t per_width;  // 2^31 / the width of a part, rounded up

  // Sets the offsets of a slot's first element, for kArrays, which has a bit for each array wanted.
  template <unsigned kArrays>
  __device__ __forceinline__ Offsets locate(const Axes &axes, uint64_t slot) const {
    Offsets at = {};
    add<kArrays>(at, slot, strides);
    if (first_axis == end_axis) return at;
    if (__builtin_expect(slots > uint64_t{1} << 31, 0)) {
#pragma unroll 1
      for (int i = first_axis; i < end_axis; ++i) {
        slot = __umul64hi(slot, axes.axes[i].reciprocal) >> axes.axes[i].shift;
        add<kArrays>(at, slot, axes.axes[i].weights);
      }
    } else {
      auto q = static_cast<uint32_t>(slot);
#pragma unroll 1
      for (int i = first_axis; i < end_axis; ++i) {
        q = __umulhi(q, axes.axes[i].reciprocal32) >> axes.axes[i].shift;
        add<kArrays>(at, q, axes.axes[i].weights);
      }
    }
    return at;
  }

  // How far the folded dimension goes on from the slot at these offsets, at most a chunk's size.
  __device__ __forceinline__ int room(const Offsets &at) const {
    const int64_t room = folded_size - at.of[Offsets::kInFold];
    return room < chunk_size ? static_cast<int>(room) : chunk_size;
  }

  // Whether a slot with that much room has an element i.
  __device__ __forceinline__ bool has(int room, int i) const {
    return i * static_cast<int>(step.of[Offsets::kInFold]) < room;
  }

  // How many elements a slot with that much room has. A part is at
  // most 288 wide and a chunk has at most 16, so the reciprocal gives the exact quotient.
  __device__ __forceinline__ int steps(int room) const {
    return room <= 0
               ? 0
               : static_cast<int>(uint64_t{static_cast<uint32_t>(room - 1)} * per_width >> 31) + 1;
  }

 private:
  // Unsigned, since the partial sums may wrap.
  template <unsigned kArrays>
  static __device__ __forceinline__ void add(Offsets &at, uint64_t q, const Offsets &weights) {
#pragma unroll
    for (int a = 0; a < VSUM_ARRAYS; ++a) {
      if (kArrays >> a & 1) at.of[a] = static_cast<int64_t>(at.of[a] + q * weights.of[a]);
    }
  }
};

// The arrays of a walk with this many operands.
template <int kOperands>
constexpr unsigned kInputArrays = (1 << kOperands) - 1;
template <int kOperands>
constexpr unsigned kFoldedArrays = kInputArrays<kOperands> | 1 << Offsets::kInFold;

inline int64_t divide_up(int64_t n, int64_t d) {
  return (n + d - 1) / d;
}

// The least b for which 2^b >= n.
inline int bits_for(uint64_t n) {
  return n > 1 ? 64 - __builtin_clzll(n - 1) : 0;
}

// A walk with one element in each slot.
inline Walk make_walk(const vsum_dims &dims, Axes *axes) {
  Walk walk = {};
  walk.slots = dims.count;
  walk.first_axis = axes->count;
  const vsum_dim *before = nullptr;
  for (const vsum_dim *dim = dims.dims; dim != dims.dims + dims.ndim; ++dim) {
    if (dim->size <= 1) continue;
    Offsets *weights = &walk.strides;
    if (before) {
      // These reciprocals give exact quotients below 2^63 and 2^31.
      Axis &axis = axes->axes[axes->count++];
      axis.shift = bits_for(before->size) - 1;
      axis.reciprocal = static_cast<uint64_t>(
          ((static_cast<unsigned __int128>(1) << (64 + axis.shift)) - 1) / before->size + 1);
      axis.reciprocal32 = static_cast<uint32_t>((axis.reciprocal - 1) >> 32) + 1;
      weights = &axis.weights;
    }
    for (int a = 0; a < VSUM_ARRAYS; ++a) {
      const uint64_t whole = before ? static_cast<uint64_t>(before->strides[a]) * before->size : 0;
      weights->of[a] = static_cast<int64_t>(dim->strides[a] - whole);
    }
    before = dim;
  }
  walk.end_axis = axes->count;
  return walk;
}

struct Fold {
  int dim, parts;
  int64_t width, chunks;  // a part's width
  int fill;               // the share of the slots' places that hold an element, in 256ths
};

// The innermost dimension that folds well into this many parts, or else the one that folds best.
inline Fold best_fold(const vsum_dims &dims, int parts) {
  Fold best = {0, parts, 1, 1, -1};
  int64_t inner = 1;  // the elements for each index of the dimension
  for (int d = 0; d < dims.ndim && dims.count && best.fill < kWellFilled;
       inner *= dims.dims[d++].size) {
    const int64_t size = dims.dims[d].size;
    Fold fold = {d, parts, 0, divide_up(size, parts * divide_up(kThreads, inner)), 0};
    fold.width = divide_up(size, parts * fold.chunks);
    if (d == 0 && fold.chunks > 1) fold.width = divide_up(fold.width, kWarp) * kWarp;
    fold.fill = static_cast<int>(size * 256 / (fold.width * parts * fold.chunks));
    if (inner * fold.width < 8) fold.fill /= 2;  // narrow parts scatter a warp's loads
    if (fold.fill > best.fill) best = fold;
  }
  return best;
}

// It changes `dims`.
inline Walk make_folded_walk(vsum_dims *dims, Fold fold, Axes *axes) {
  if (!dims->count) return make_walk(*dims, axes);
  vsum_dim *const dim = dims->dims + fold.dim;
  const int64_t size = dim->size;
  dim->size = fold.width;
  dim->strides[Offsets::kInFold] = 1;
  Offsets step = {};
  vsum_dim chunks = {fold.chunks, {}};
  for (int a = 0; a < VSUM_ARRAYS; ++a) {
    step.of[a] = static_cast<int64_t>(static_cast<uint64_t>(dim->strides[a]) * fold.width);
    chunks.strides[a] = static_cast<int64_t>(static_cast<uint64_t>(step.of[a]) * fold.parts);
  }
  if (fold.chunks > 1) {  // there is room, unless all 40 sizes are 2, and those make one chunk
    std::copy_backward(dim + 1, dims->dims + dims->ndim, dims->dims + dims->ndim + 1);
    dim[1] = chunks;
    ++dims->ndim;
  }
  dims->count = dims->count / size * fold.width * fold.chunks;
  Walk walk = make_walk(*dims, axes);
  walk.step = step;
  walk.per_width = static_cast<uint32_t>(divide_up(int64_t{1} << 31, fold.width));
  walk.folded_size = size;
  walk.chunk_size = static_cast<int>(fold.width * fold.parts);
  return walk;
}

}  // namespace vsum
