// A source for the two dense inputs of a dot.
#pragma once

#include "cuda/kernels/sources/dense.cuh"
#include "cuda/params/whole.h"

namespace vsum {

template <class Half>
struct BatchPair {
  using Type = typename Half::Type;
  static constexpr int kTileBytes = 2 * Half::kTileBytes;
  Half x, y;
};

template <class Loaded>
constexpr int kOperandsOf = 1;
template <class Half>
constexpr int kOperandsOf<BatchPair<Half>> = 2;

// A lone batch is both operands.
template <class Loaded>
__device__ __forceinline__ auto operand_of(const Loaded &loaded, int operand) {
  if constexpr (kOperandsOf<Loaded> == 2) {
    return operand ? loaded.y : loaded.x;
  } else {
    return loaded;
  }
}

template <class Type, int kLoads>
struct Paired : vsum_paired {
  using Half = Dense<Type, kLoads>;
  using Loaded = BatchPair<typename Half::Loaded>;

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    Half y = {x};
    y.body = y_body;
    return {Half{x}.load(tile), y.load(tile)};
  }
};

}  // namespace vsum
