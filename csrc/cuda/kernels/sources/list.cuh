// A source for many dense inputs at once.
#pragma once

#include "cuda/kernels/sources/dense.cuh"
#include "cuda/params/whole.h"

namespace vsum {

template <class Type, int kLoads>
struct List : vsum_list {
  using Input = Dense<Type, kLoads>;
  using Loaded = typename Input::Loaded;

  __device__ __forceinline__ int input_of(unsigned tile) const {
    int low = 0;
    for (int high = size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_tiles[middle] <= tile ? low : high) = middle;
    }
    return low;
  }

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const int i = input_of(tile);
    return Input::of(entries[i].data, entries[i].count).load(tile - first_tiles[i]);
  }
};

}  // namespace vsum
