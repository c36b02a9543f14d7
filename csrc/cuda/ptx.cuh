// The PTX instructions that CUDA C++ does not spell, one wrapper each.
#pragma once

#include <stdint.h>

namespace vsum {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;

// Sixteen bytes that will not be read again. Evict-first, so that the input recycles its own L2
// lines and does not push out dirty ones, which would have to be written back.
__device__ __forceinline__ uint4 load_once(const uint4 *address) {
  uint4 v;
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(address));
  return v;
}

__device__ __forceinline__ void prefetch(const void *address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ __forceinline__ uint64_t load_relaxed(const unsigned long long *address) {
  uint64_t word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(address) : "memory");
  return word;
}

__device__ __forceinline__ void store_relaxed(unsigned long long *address, uint64_t word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(address), "l"(word) : "memory");
}

}  // namespace vsum
