// Single instructions that need inline PTX or depend on the card, one wrapper each.
#pragma once

#include "cuda/params/block.h"

namespace vsum {

constexpr unsigned kAllLanes = 0xffffffff;

// Sixteen bytes that will not be read again. With evict-first, the input recycles its own L2 lines
// and does not push out dirty ones, which would have to be written back.
template <bool kEvictFirst = true>
__device__ __forceinline__ uint4 load_once(const uint4 *address) {
  uint4 v;
  if (kEvictFirst) {
    asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(address));
  } else {
    v = __ldcg(address);
  }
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

__device__ __forceinline__ float float_of_fp16(uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// In each half, the greater magnitude of two 16-bit floats, with any sign. It may overlook a NaN.
__device__ __forceinline__ uint32_t greater_halves(uint32_t a, uint32_t b) {
#if __CUDA_ARCH__ >= 900
  // The bits of fp16 values sort as those of bf16 values do.
  asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
#elif __CUDA_ARCH__ >= 800
  asm("{.reg .b32 a, b; abs.bf16x2 a, %0; abs.bf16x2 b, %1; max.bf16x2 %0, a, b;}"
      : "+r"(a)
      : "r"(b));
  return a;
#else
  return __vmaxu2(a & 0x7fff7fff, b & 0x7fff7fff);
#endif
}

// The reductions over a warp, in every lane. Cards before sm_80 have no instruction for them.
__device__ __forceinline__ unsigned warp_or(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, value);
#else
  for (int mask = 1; mask < kWarp; mask *= 2) value |= __shfl_xor_sync(kAllLanes, value, mask);
  return value;
#endif
}

__device__ __forceinline__ unsigned warp_max(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(kAllLanes, value);
#else
  for (int mask = 1; mask < kWarp; mask *= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, mask));
  return value;
#endif
}

__device__ __forceinline__ uint64_t warp_sum(uint64_t value) {
#if __CUDA_ARCH__ >= 800
  constexpr unsigned kLow = (1 << 16) - 1;  // short enough that the two low sums cannot wrap
  const uint64_t low = __reduce_add_sync(kAllLanes, static_cast<unsigned>(value) & kLow);
  const uint64_t middle = __reduce_add_sync(kAllLanes, static_cast<unsigned>(value) >> 16);
  const uint64_t high = __reduce_add_sync(kAllLanes, static_cast<unsigned>(value >> 32));
  return low + (middle << 16) + (high << 32);
#else
  for (int mask = 1; mask < kWarp; mask *= 2) value += __shfl_xor_sync(kAllLanes, value, mask);
  return value;
#endif
}

}  // namespace vsum
