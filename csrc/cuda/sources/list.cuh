// A source for many dense inputs at once. It travels in the kernel's parameters, so it needs no
// copy to the device and a graph can capture it.
#pragma once

#include "cuda/sources/dense.cuh"
#include "vsum.h"

namespace vsum {

// Dense inputs of one type, for one launch.
struct Inputs {
  static constexpr int kCapacity = 200;  // as many as fit the 4 KiB of parameters

  struct Entry {
    const void *data;
    uint64_t count;
  } entries[kCapacity];
  uint64_t elements;
  vsum_dtype dtype;
  int size;

  // One launch takes no more elements than one input may have.
  bool has_room_for(const Entry &entry) const {
    return size < kCapacity && elements + entry.count <= VSUM_MAX_ELEMENTS;
  }

  void append(const Entry &entry) {
    entries[size++] = entry;
    elements += entry.count;
  }
};

template <class Type, int kLoads>
struct List {
  using Input = Dense<Type, kLoads>;
  using Loaded = typename Input::Loaded;

  Inputs inputs;
  unsigned first_tiles[Inputs::kCapacity + 1];

  explicit List(const Inputs &all) : inputs(all), first_tiles() {
    for (int i = 0; i < all.size; ++i) {
      first_tiles[i + 1] =
          first_tiles[i] + Input(all.entries[i].data, all.entries[i].count).tiles();
    }
  }

  unsigned tiles() const {
    return first_tiles[inputs.size];
  }

  __device__ __forceinline__ int input_of(unsigned tile) const {
    int low = 0;
    for (int high = inputs.size; high - low > 1;) {
      const int middle = (low + high) / 2;
      (first_tiles[middle] <= tile ? low : high) = middle;
    }
    return low;
  }

  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const int i = input_of(tile);
    return Input(inputs.entries[i].data, inputs.entries[i].count).load(tile - first_tiles[i]);
  }
};

}  // namespace vsum
