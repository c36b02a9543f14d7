// A thread's place among the groups, teams and splits that params/groups.h explains.
#pragma once

#include "cuda/kernels/join/blocks.cuh"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/sources/walk.cuh"
#include "cuda/params/groups.h"

namespace vsum {

struct Teams : vsum_teams {
  __device__ __forceinline__ int size() const {
    return 1 << bits;
  }

  __device__ __forceinline__ int places() const {
    return kThreads >> bits;
  }

  __device__ __forceinline__ int member() const {
    return static_cast<int>(threadIdx.x >> first_bit) & (size() - 1);
  }

  __device__ __forceinline__ int place() const {
    return static_cast<int>((threadIdx.x & ((1U << first_bit) - 1)) |
                            threadIdx.x >> (first_bit + bits) << first_bit);
  }
};

struct Groups : vsum_groups {
  __device__ __forceinline__ Teams teams() const {
    return {vsum_groups::teams};
  }

  __device__ __forceinline__ unsigned long long *joined_total(uint64_t output) const {
    return joined ? joined + output * words : workspace->words;
  }

  __device__ __forceinline__ uint64_t outputs() const {
    return kept.slots;
  }

  __device__ __forceinline__ char *out_at(uint64_t output) const {
    return out + locate<1 << VSUM_OUT>(kept, axes, output).of[VSUM_OUT] * out_size;
  }

  __device__ __forceinline__ unsigned group() const {
    return splits_first ? blockIdx.y : blockIdx.x;
  }

  __device__ __forceinline__ unsigned split() const {
    return splits_first ? blockIdx.x : blockIdx.y;
  }

  // The calling thread takes every slot_stride()-th slot from this one.
  __device__ __forceinline__ uint64_t first_slot() const {
    return (split() << teams().bits) + teams().member();
  }

  __device__ __forceinline__ unsigned slot_stride() const {
    return splits << teams().bits;
  }
};

// The bits of an element of any size, extended with zeros. kReadOnly promises that nothing writes
// it while this kernel runs.
template <bool kReadOnly = true>
__device__ __forceinline__ uint64_t load_any(const char *address, int size) {
  const auto load = [&](auto element) -> uint64_t {
    const auto *typed = reinterpret_cast<const decltype(element) *>(address);
    return kReadOnly ? __ldg(typed) : __ldcg(typed);
  };
  return size == 4   ? load(uint32_t{})
         : size == 8 ? load(0ULL)
         : size == 2 ? load(uint16_t{})
                     : load(uint8_t{});
}

}  // namespace vsum
