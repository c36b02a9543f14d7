// A source for the two dense inputs of a dot, which must be equally far from a 16-byte boundary.
#pragma once

#include "cuda/sources/dense.cuh"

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
struct Paired {
  using Half = Dense<Type, kLoads>;
  using Loaded = BatchPair<typename Half::Loaded>;

  Half x;
  const uint4 *y_body;

  Paired(const void *x_data, const void *y_data, uint64_t count)
      : x(x_data, count),
        y_body(reinterpret_cast<const uint4 *>(static_cast<const typename Type::Element *>(y_data) +
                                               x.head)) {}

  unsigned tiles() const {
    return x.tiles();
  }

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    Half y = x;
    y.body = y_body;
    return {x.load(tile), y.load(tile)};
  }
};

}  // namespace vsum
