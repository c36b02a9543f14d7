/* The fixed-point total of fp32 values, for host and device: VSUM_WORDS 64-bit integers. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define VSUM_INLINE static __host__ __device__ __forceinline__
#else
#define VSUM_INLINE static inline
#endif

/* For a table that C++ also reads while it compiles. */
#ifdef __cplusplus
#define VSUM_CONSTEXPR VSUM_INLINE constexpr
#else
#define VSUM_CONSTEXPR VSUM_INLINE
#endif

/* On the device, only a fully unrolled loop keeps an array in registers; a rolled one is short. */
#ifdef __CUDA_ARCH__
#define VSUM_UNROLL _Pragma("unroll")
#define VSUM_ROLLED _Pragma("unroll 1")
#else
#define VSUM_UNROLL
#define VSUM_ROLLED
#endif

/* Three flags follow the limbs of any total. Once one is nonzero, the limbs no longer matter. */
enum { VSUM_NO_FLAG = -1, VSUM_NAN_FLAG, VSUM_PLUS_INF_FLAG, VSUM_MINUS_INF_FLAG, VSUM_FLAGS };

enum {
  /* Limb i counts multiples of 2^(32 i - 150). Its other 32 bits are room for delayed carries. */
  VSUM_UNIT_EXPONENT = -150,
  VSUM_LIMB_BITS = 32,
  VSUM_LIMBS = 11,
  VSUM_TOP_LIMB = VSUM_LIMBS - 1,
  VSUM_WORDS = VSUM_LIMBS + VSUM_FLAGS
};

/* The part of value * 2^shift that belongs in limb 0, for shift in (-64, 32). A value spans up to
 * three limbs; the highest of them takes the sign. The part is below 2^32 in magnitude. */
VSUM_INLINE int64_t vsum_limb_part(int64_t value, int shift) {
  if (shift >= 0) return (uint32_t)((uint32_t)value << shift);
  if (shift > -VSUM_LIMB_BITS) return (uint32_t)(value >> -shift);
  return value >> -shift;
}

/* The one flag that stands for all those that are set. */
VSUM_INLINE int vsum_joint_flag(bool nan, bool plus, bool minus) {
  if (nan || (plus && minus)) return VSUM_NAN_FLAG;
  return plus ? VSUM_PLUS_INF_FLAG : minus ? VSUM_MINUS_INF_FLAG : VSUM_NO_FLAG;
}
