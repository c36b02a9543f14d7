// How a kernel reads all of an input: in tiles, one for a block at a time.
//
// A Source is a kernel parameter that offers:
//
//   Loaded                      what one thread holds of a tile: a Batch, or a type built on one
//   Loaded load(tile) const     starts the calling thread's loads. It must not wait for them, since
//                               the kernel adds the tile before while they are in flight.
//
// Each element is in exactly one thread's batch of one tile. The rest of a batch is +0.0.
#pragma once

#include "core/bins.h"
#include "cuda/kernels/ptx.cuh"

namespace vsum {

__device__ __forceinline__ uint32_t word_of(uint4 vector, int i) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
  return words[i];
}

// An input type says how 16 bytes hold its elements, and how many significant bits they have.
struct F32 {
  using Element = uint32_t;
  using Word = uint32_t;            // a register for one element
  static constexpr int kDtype = 1;  // VSUM_F32: the leaderboard's file lacks that header
  static constexpr int kPrecision = 24;
  static constexpr int kPerVector = 4;
  static __device__ __forceinline__ float unpack(uint4 vector, int i) {
    return __uint_as_float(word_of(vector, i));
  }
  // Of two words, the elements with the greater magnitudes. It may overlook a NaN.
  static __device__ __forceinline__ uint32_t greater(uint32_t a, uint32_t b) {
    return __float_as_uint(fmaxf(fabsf(__uint_as_float(a)), fabsf(__uint_as_float(b))));
  }
  // Cheaper bits that sort as the magnitudes do, and the way from their range to the values'.
  static __device__ __forceinline__ uint32_t key(uint4 vector, int i) {
    return word_of(vector, i);
  }
  static __device__ __forceinline__ vsum_range range_of_keys(vsum_range range) {
    return range;
  }
};

template <class Type>
__device__ __forceinline__ auto unpack_one(typename Type::Word word) {
  const auto high = static_cast<uint32_t>(uint64_t{word} >> 32);
  return Type::unpack(make_uint4(static_cast<uint32_t>(word), high, 0, 0), 0);
}

template <class InputType, int kLoads>
struct Batch {
  using Type = InputType;
  static constexpr int kVectors = kLoads;
  static constexpr int kPerVector = Type::kPerVector;
  static constexpr int kValues = kLoads * kPerVector;
  static constexpr int kTileVectors = kThreads * kLoads;
  static constexpr int kTileBytes = kTileVectors * sizeof(uint4);

  uint4 vectors[kLoads];
  typename Type::Word loose;  // one more element, from an end too short for a vector

  // What to add, once the loads have arrived. A type built on Batch may have work left to do here.
  __device__ __forceinline__ Batch arrived() const {
    return *this;
  }

  __device__ __forceinline__ auto value(int i) const {
    return Type::unpack(vectors[i / kPerVector], i % kPerVector);
  }

  __device__ __forceinline__ auto loose_value() const {
    return unpack_one<Type>(loose);
  }

  // For types that unpack to fp32. It leaves out the loose element.
  __device__ __forceinline__ vsum_range range() const {
    vsum_range range = vsum_empty_range();
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      vsum_extend_range(&range, Type::key(vectors[i / kPerVector], i % kPerVector));
    }
    return Type::range_of_keys(range);
  }
};

}  // namespace vsum
