// CUDA C++ for a host compiler: the keywords and intrinsics that vsum uses.
#ifndef VSUM_DEVICE_CUH  // a precompiled header cannot have #pragma once
#define VSUM_DEVICE_CUH

#include <fenv.h>
#include <math.h>
#include <string.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#define __global__
#define __host__
#define __device__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static  // blocks run one after another

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

struct alignas(8) uint2 {
  uint32_t x, y;
};

namespace emulation {

template <class... Arguments, size_t... kIndices>
void call(void (*kernel)(Arguments...), void **arguments, std::index_sequence<kIndices...>) {
  kernel(*static_cast<Arguments *>(arguments[kIndices])...);
}

template <class... Arguments>
void call(void (*kernel)(Arguments...), void **arguments) {
  static_assert((((sizeof(Arguments) + 7) / 8 * 8) + ...) <= 4096, "the parameters fit every card");
  call(kernel, arguments, std::index_sequence_for<Arguments...>{});
}

// What driver.c runs in each thread.
#define EMULATE(...)                                                                         \
  extern "C" __attribute__((visibility("default"))) void emulated_kernel(void **arguments) { \
    emulation::call(__VA_ARGS__, arguments);                                                 \
  }

template <class To, class From>
To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, class Combine>
T warp_fold(T value, Combine combine) {
  const uint64_t *values = warp_values(value);
  T result = static_cast<T>(values[0]);
  for (int lane = 1; lane < 32; ++lane) result = combine(result, static_cast<T>(values[lane]));
  return result;
}
}  // namespace emulation

using std::fabs;
using std::isnan;
using std::max;
using std::min;

inline uint4 make_uint4(uint32_t x, uint32_t y, uint32_t z, uint32_t w) {
  return {x, y, z, w};
}
inline float __uint_as_float(uint32_t bits) {
  return emulation::bit_cast<float>(bits);
}
inline uint32_t __float_as_uint(float value) {
  return emulation::bit_cast<uint32_t>(value);
}
inline double __longlong_as_double(long long bits) {
  return emulation::bit_cast<double>(bits);
}
inline long long __double_as_longlong(double value) {
  return emulation::bit_cast<long long>(value);
}
inline double __hiloint2double(int high, int low) {
  return emulation::bit_cast<double>(uint64_t{static_cast<uint32_t>(high)} << 32 |
                                     static_cast<uint32_t>(low));
}
inline long long __double2ll_rz(double x) {
  return std::fabs(x) < 0x1p63 ? static_cast<long long>(x) : 0;
}
inline float __double2float_ru(double x) {
  const float nearest = static_cast<float>(x);
  return nearest < x ? std::nextafter(nearest, INFINITY) : nearest;
}
inline double __dmul_rn(double x, double y) {
  return x * y;
}
inline double __fma_rn(double x, double y, double z) {
  return std::fma(x, y, z);
}
inline int __popc(unsigned bits) {
  return __builtin_popcount(bits);
}
inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}
inline uint32_t __umulhi(uint32_t x, uint32_t y) {
  return static_cast<uint32_t>(uint64_t{x} * y >> 32);
}
inline uint64_t __umul64hi(uint64_t x, uint64_t y) {
  return static_cast<uint64_t>(static_cast<unsigned __int128>(x) * y >> 64);
}
inline uint32_t __funnelshift_rc(uint32_t low, uint32_t high, unsigned shift) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> min(shift, 32U));
}
inline uint32_t __funnelshift_l(uint32_t low, uint32_t high, unsigned shift) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) << shift % 32 >> 32);
}

template <class T>
T __ldcs(const T *address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(T)) abort();
  return *address;
}
template <class T>
T __ldg(const T *address) {
  return __ldcs(address);
}
template <class T>
T __ldcg(const T *address) {
  return *address;
}
template <class T>
T __ldca(const T *address) {
  return *address;
}

template <class T, class U>
T atomicExch(T *address, U value) {
  const T before = *address;
  *address = static_cast<T>(value);
  return before;
}
template <class T, class U>
T atomicAdd(T *address, U value) {
  return atomicExch(address, *address + value);
}
template <class T>
T atomicCAS(T *address, T expected, T value) {
  return *address == expected ? atomicExch(address, value) : *address;
}
inline int atomicMin(int *address, int value) {
  return atomicExch(address, min(*address, value));
}
inline int atomicMax(int *address, int value) {
  return atomicExch(address, max(*address, value));
}
template <class T>
T atomicOr(T *address, T value) {
  return atomicExch(address, *address | value);
}
inline unsigned atomicInc(unsigned *address, unsigned last) {
  return atomicExch(address, *address >= last ? 0 : *address + 1);
}

inline bool __syncthreads_or(bool value) {
  return block_or(value);
}
inline void __syncthreads() {
  block_or(false);
}
inline void __syncwarp() {
  warp_values(0);
}
template <class T>
T __shfl_sync(unsigned, T value, unsigned lane) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, &warp_values(bits)[lane % 32], sizeof value);
  return value;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned bits) {
  return __shfl_sync(mask, value, threadIdx.x ^ bits);
}
template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned gap) {
  return __shfl_sync(mask, value, threadIdx.x - (threadIdx.x % 32 < gap ? 0 : gap));
}
inline unsigned __ballot_sync(unsigned, bool value) {
  return emulation::warp_fold(unsigned{value} << threadIdx.x % 32, std::bit_or<>());
}
inline bool __any_sync(unsigned mask, bool value) {
  return __ballot_sync(mask, value);
}
inline bool __all_sync(unsigned mask, bool value) {
  return !__ballot_sync(mask, !value);
}
// NOLINTEND(bugprone-reserved-identifier)
#endif
