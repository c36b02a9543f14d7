// A source for long runs of elements that lie side by side, at any alignment. It loads the
// aligned vectors that cover each run, and masks out what is not the run's.
#pragma once

#include "cuda/sources/batch.cuh"
#include "cuda/sources/walk.cuh"

namespace vsum {

template <class Type>
struct MaskedBatch : Batch<Type, 4> {
  using Whole = Batch<Type, 4>;
  uint32_t unwanted;  // bit 8 v + i is set to drop element i of vector v

  __device__ __forceinline__ Whole arrived() const {
    Whole batch = {};
#pragma unroll
    for (int v = 0; v < Whole::kVectors; ++v) batch.vectors[v] = this->vectors[v];
    if (!unwanted) return batch;
#pragma unroll
    for (int v = 0; v < Whole::kVectors; ++v) {
      uint32_t words[4];
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        words[w] = word_of(batch.vectors[v], w);
        if (Type::kPerVector == 4) {
          if (unwanted >> (8 * v + w) & 1) words[w] = 0;
        } else {
          if (unwanted >> (8 * v + 2 * w) & 1) words[w] &= 0xffff0000;
          if (unwanted >> (8 * v + 2 * w) & 2) words[w] &= 0x0000ffff;
        }
      }
      batch.vectors[v] = make_uint4(words[0], words[1], words[2], words[3]);
    }
    return batch;
  }
};

// The walk's x is the start of a run, and its y counts the run's vectors. A run of 31 floats from
// offset 3 takes the 9 vectors at offsets 0 to 32, and drops elements 0 to 2, 34 and 35.
template <class Type>
struct Masked {
  using Loaded = MaskedBatch<Type>;
  using Element = typename Type::Element;
  static constexpr int kPerVector = Type::kPerVector;
  static constexpr unsigned kWholeVector = (1 << kPerVector) - 1;

  const Element *aligned;  // the vector that holds the first element; offsets count from here
  int64_t begin, end;      // of all the elements. No load goes outside them.
  int64_t length;          // of a run
  Walk walk;
  Axes axes;

  // The most vectors that a run touches.
  static int64_t vectors_per_run(const vsum_layout &layout) {
    const vsum_dims &dims = layout.reduced;
    // Every run starts at the same place in a vector, modulo `period`.
    int64_t steps = kPerVector;
    for (int d = 1; d < dims.ndim; ++d) steps |= dims.dims[d].strides[VSUM_X];
    const int64_t period = steps & -steps;
    const int64_t latest = kPerVector - period + first_offset(layout) % period;
    return divide_up(latest + dims.dims[0].size, kPerVector);
  }

  // Whether little enough is masked out for this to beat Gathered.
  static bool suits(const vsum_layout &layout) {
    const vsum_dim &run = layout.reduced.dims[0];
    return run.strides[VSUM_X] == 1 &&
           256 * run.size >= kWellFilled * kPerVector * vectors_per_run(layout);
  }

  explicit Masked(const vsum_layout &layout)
      : aligned(reinterpret_cast<const Element *>(layout.data[VSUM_X]) - first_offset(layout)),
        begin(first_offset(layout)),
        end(begin + 1),
        length(layout.reduced.dims[0].size),
        axes() {
    vsum_dims dims = layout.reduced;
    for (int d = 0; d < dims.ndim; ++d)
      end += (dims.dims[d].size - 1) * dims.dims[d].strides[VSUM_X];
    const int64_t vectors = vectors_per_run(layout);
    dims.count = dims.count / dims.dims[0].size * vectors;
    dims.dims[0] = {vectors, {0, kPerVector, 0}};
    walk = make_folded_walk(&dims, best_fold(dims, Loaded::kVectors), &axes);
  }

  unsigned tiles() const {
    return static_cast<unsigned>(divide_up(static_cast<int64_t>(walk.slots), kThreads));
  }

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    Loaded batch = {};
    const uint64_t slot = uint64_t{tile} * kThreads + threadIdx.x;
    const Offsets at = walk.locate<kFoldedArrays<2>>(axes, slot);
    const int room = slot < walk.slots ? walk.room(at) : 0;
    int64_t run = begin + at.of[VSUM_X], along = at.of[VSUM_Y];
#pragma unroll
    for (int v = 0; v < Loaded::kVectors;
         ++v, run += walk.step.of[VSUM_X], along += walk.step.of[VSUM_Y]) {
      const int64_t vector = (run & -kPerVector) + along, left = run + length - vector;
      if (!walk.has(room, v) || left <= 0) continue;
      unsigned wanted = along ? ~0U : ~0U << static_cast<unsigned>(run) % kPerVector;
      if (left < kPerVector) wanted &= ~(~0U << left);
      batch.unwanted |= (~wanted & kWholeVector) << 8 * v;
      batch.vectors[v] = __builtin_expect(vector >= begin && vector + kPerVector <= end, 1)
                             ? load_once(reinterpret_cast<const uint4 *>(aligned + vector))
                             : load_at_an_end(aligned + vector, wanted);
    }
    return batch;
  }

 private:
  static int64_t first_offset(const vsum_layout &layout) {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(layout.data[VSUM_X]) % sizeof(uint4) /
                                sizeof(Element));
  }

  // Shifts the wanted elements in from the top, one by one.
  static __device__ __forceinline__ uint4 load_at_an_end(const Element *first, unsigned wanted) {
    constexpr int kBits = 8 * sizeof(Element);
    uint4 v = {};
#pragma unroll 1
    for (int i = 0; i < kPerVector; ++i) {
      const uint32_t element = wanted >> i & 1 ? first[i] : 0;
      v = make_uint4(__funnelshift_rc(v.x, v.y, kBits), __funnelshift_rc(v.y, v.z, kBits),
                     __funnelshift_rc(v.z, v.w, kBits), __funnelshift_rc(v.w, element, kBits));
    }
    return v;
  }
};

}  // namespace vsum
