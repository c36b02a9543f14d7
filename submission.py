#!POPCORN leaderboard vectorsum_v2
#!POPCORN gpu H100

"""The sum of an fp32 vector, exactly rounded, in one launch.

Made from vsum's sources by `python -m vsum.submission --gpu H100`. Edit those, not this file.
Run it as a script, and it checks and times itself.
"""

import ctypes
from collections.abc import Callable
from fractions import Fraction

import torch
from torch.utils.cpp_extension import load_inline

CUDA_SOURCE = r"""
// ==== csrc/core/total.h ====
/* The fixed-point total of fp32 values, for host and device: VSUM_WORDS 64-bit integers. */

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

// ==== csrc/core/round.h ====
/* The one rounding, from the fixed-point total straight to an IEEE 754 bit pattern. It uses only
 * integers, so no floating-point mode can touch it. */

VSUM_INLINE int vsum_leading_zeros(uint64_t nonzero) {
#ifdef __CUDA_ARCH__
  return __clzll((long long)nonzero);
#else
  return __builtin_clzll(nonzero);
#endif
}

/* The place of the highest set bit, or -1 for zero. */
VSUM_INLINE int vsum_highest_bit(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return 31 - __clz((int)bits);
#else
  return bits ? 31 - __builtin_clz(bits) : -1;
#endif
}

/* All that rounding needs to know of a total. */
typedef struct vsum_leading {
  uint64_t bits; /* the magnitude scaled into [2^62, 2^63), and odd if inexact; 0 for zero */
  int exponent;  /* the weight of bit 62 */
  bool negative, nan;
} vsum_leading;

/* An infinity is a number too large for any result. */
enum { VSUM_PAST_EVERY_FORMAT = 1024 };

/* For a magnitude of (high + low / 2^64) * 2^(shift - 150). `high` is zero only if `low` is. */
VSUM_INLINE vsum_leading vsum_leading_of(uint64_t high, uint64_t low, int shift, bool negative) {
  const int zeros = vsum_leading_zeros(high | 1);
  const uint64_t aligned = high << zeros | low >> 1 >> (63 - zeros);
  const bool sticky = (low << zeros | (aligned & 1)) != 0;
  const vsum_leading leading = {aligned >> 1 | sticky, shift + 63 - zeros + VSUM_UNIT_EXPONENT,
                                negative, false};
  return leading;
}

/* For a total of units * 2^(shift - 150). */
VSUM_INLINE vsum_leading vsum_leading_of_units(int64_t units, int shift) {
  return vsum_leading_of(units < 0 ? 0 - (uint64_t)units : (uint64_t)units, 0, shift, units < 0);
}

/* A finite total is also a number with signed digits, 32 bits apart. A digit needs only two limbs,
 * so a warp finds them all at once: it is a limb's low half as a signed number, plus the rest of
 * the limb below. For limbs within 2^61 it is within 5/8 of 2^32. So the highest nonzero digit
 * outweighs all those below it, and has the total's sign. */
VSUM_INLINE int64_t vsum_digit(int64_t limb, int64_t below) {
  return (int32_t)limb + ((below + (INT64_C(1) << (VSUM_LIMB_BITS - 1))) >> VSUM_LIMB_BITS);
}

/* The last digits are always zero, so an index that wraps below the first reads a zero. */
enum { VSUM_DIGITS = 16 };
static_assert(VSUM_LIMBS + 1 + 3 <= VSUM_DIGITS, "three zeros follow the highest digit");

/* Bit i of `nonzero` is set if digits[i] is not zero; a warp finds that in one vote.
 *
 * The highest nonzero digit and the two below it give at least 62 bits of the total. All lower
 * digits together are worth less than one unit of the third, so only their sign matters, and that
 * is the sign of the highest of them, `next`. If it opposes the total's, one unit is borrowed, as
 * in 7.00 - 0.003 = 6.99 and a bit. Either way the "bit" becomes the sticky bit. */
VSUM_INLINE vsum_leading vsum_leading_of_digits(const int64_t *digits, uint32_t nonzero) {
  const int top = vsum_highest_bit(nonzero);
  const int next = vsum_highest_bit(nonzero & ((UINT32_C(1) << (top + 1)) - 1) >> 3);
  const bool negative = digits[top & (VSUM_DIGITS - 1)] < 0;
  int64_t part[4];
  VSUM_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int64_t digit = digits[(i < 3 ? top - i : next) & (VSUM_DIGITS - 1)];
    part[i] = negative ? -digit : digit;
  }
  const int64_t third = part[2] - (part[3] < 0);
  const uint64_t high =
      ((uint64_t)part[0] << VSUM_LIMB_BITS) + (uint64_t)(part[1] + (third >> VSUM_LIMB_BITS));
  const uint64_t low = (uint64_t)third << VSUM_LIMB_BITS | (next >= 0);
  return vsum_leading_of(high, low, VSUM_LIMB_BITS * (top - 1), negative);
}

/* For a total with this flag set. */
VSUM_INLINE vsum_leading vsum_leading_of_special(int flag) {
  const vsum_leading special = {UINT64_C(1) << 62, VSUM_PAST_EVERY_FORMAT,
                                flag == VSUM_MINUS_INF_FLAG, flag == VSUM_NAN_FLAG};
  return special;
}

/* Rounds to the binary format with these field widths: to nearest, ties to even. The magnitude must
 * be zero, or at least half the format's least subnormal, as a sum of fp32 values is in fp32. */
VSUM_INLINE uint64_t vsum_round(vsum_leading leading, int exponent_bits, int fraction_bits) {
  const uint64_t sign = UINT64_C(1) << (exponent_bits + fraction_bits);
  const uint64_t infinity = sign - (UINT64_C(1) << fraction_bits);
  if (leading.nan) return infinity | UINT64_C(1) << (fraction_bits - 1);
  if (!leading.bits) return 0;

  /* A subnormal has the least normal exponent, and drops more bits. */
  const int biased = leading.exponent + (1 << (exponent_bits - 1)) - 1;
  const int exponent = biased < 1 ? 1 : biased;
  const int dropped = 62 - fraction_bits + exponent - biased;
  const uint64_t odd = leading.bits >> dropped & 1;
  const uint64_t significand = (leading.bits + (UINT64_C(1) << (dropped - 1)) - 1 + odd) >> dropped;

  /* The significand's leading one, and a carry out of it, add into the exponent field. */
  const uint64_t magnitude = ((uint64_t)(exponent - 1) << fraction_bits) + significand;
  return (leading.negative ? sign : 0) | (magnitude < infinity ? magnitude : infinity);
}

VSUM_INLINE uint32_t vsum_round_f32(vsum_leading leading) {
  return (uint32_t)vsum_round(leading, 8, 23);
}

// ==== csrc/cuda/params/block.h ====
/* A block's size, and what the blocks of a launch share in global memory.
 *
 * The headers in this folder hold the kernels' parameters. They are C, which the planners fill in
 * and the kernels read. */

enum {
  kLaneBits = 5,
  kWarp = 1 << kLaneBits,
  /* A block's bins then take 32 KiB, which every card grants without an opt-in. */
  kThreadBits = 8,
  kThreads = 1 << kThreadBits,
  kWarps = kThreads / kWarp,
  /* The compiler keeps a kernel that reads tiles to the registers of this many blocks on an SM. */
  kMostBlocksPerSm = 4,
  kVectorBytes = 16, /* the longest load */

  /* Draws slow the loads that share their slice of L2, so they are spread over several. */
  kCounters = 8,
  kWordsPerSlice = 4,
  /* A word of the fp32 total counts the blocks that have added to it in its low bits. */
  kArrivalBits = 12,
  kMaxBlocks = (1 << kArrivalBits) - 1
};

/* The tile counters, and the fp32 total. Zero before a launch, and zero again after it. */
typedef struct vsum_tile_workspace {
  struct {
    unsigned long long words[kWordsPerSlice];
    unsigned counter;
    char padding[220];
  } slices[kCounters];
} vsum_tile_workspace;

static_assert(sizeof(vsum_tile_workspace) / kCounters == 256, "L2 deals out 256 bytes to a slice");
static_assert(kCounters * kWordsPerSlice >= kWarp, "a word for each lane");

// ==== csrc/cuda/kernels/ptx.cuh ====
// Single instructions that need inline PTX or depend on the card, one wrapper each.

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

// ==== csrc/cuda/kernels/finish/round.cuh ====
// How one warp rounds an fp32 total.

namespace vsum {

// Each lane has one word of the total, or zero. Lane 0 calls store(leading).
template <class Store>
__device__ __forceinline__ void round_words(int64_t word, int lane, Store store) {
  static_assert(VSUM_WORDS < int{kWarp} && VSUM_DIGITS <= int{kWarp},
                "a lane for each word and digit");
  __shared__ __align__(16) int64_t words[kWarp];  // digits, unless a flag is set
  // Lane 0 takes the last lane's zero as the limb below its own.
  const int64_t digit = vsum_digit(word, __shfl_sync(kAllLanes, word, lane + kWarp - 1));
  const bool finite = __ballot_sync(kAllLanes, word != 0) >> VSUM_LIMBS == 0;
  const uint32_t nonzero = __ballot_sync(kAllLanes, digit != 0);
  words[lane] = finite ? digit : word;
  __syncwarp();
  if (lane != 0) return;
  const int64_t *flags = words + VSUM_LIMBS;
  store(finite ? vsum_leading_of_digits(words, nonzero)
               : vsum_leading_of_special(vsum_joint_flag(flags[0], flags[1], flags[2])));
}

}  // namespace vsum

// ==== csrc/core/bins.h ====
/* Adding fp32 values in fp64 so that nothing rounds, for host and device.
 *
 * A value's top four exponent bits pick one of 16 bins. Every value of bin b is a whole number of
 * units of 2^(16 b - 150), and less than 2^39 of them. A bin starts at 1.5 * 2^52 units, where
 * doubles are exactly one unit apart. While it stays within 2^51 units of that bias, every addition
 * is exact, and its bit pattern minus the bias's is its total as an integer. */

enum {
  VSUM_F32_PRECISION = 24,
  VSUM_BINS = 16,
  VSUM_BIN_WIDTH = 16, /* in binades */
  VSUM_BIN_VALUE_BITS = VSUM_F32_PRECISION + VSUM_BIN_WIDTH - 1,
  VSUM_BIAS_ROOM_BITS = 51,
  VSUM_BIN_CAPACITY = 4096,        /* additions between two drains */
  VSUM_SPECIAL_BIN = VSUM_BINS - 1 /* NaN and the infinities land here, and stick */
};

static_assert(VSUM_BINS * VSUM_BIN_WIDTH == 256, "the bins cover every fp32 exponent");
static_assert(VSUM_BIN_CAPACITY <= 1 << (VSUM_BIAS_ROOM_BITS - VSUM_BIN_VALUE_BITS),
              "a full bin stays within the bias's binade");

VSUM_INLINE uint32_t vsum_bin_of(uint32_t f32_bits) {
  return f32_bits >> 27 & (VSUM_BINS - 1);
}

/* The fp64 bits of 1.5 * 2^52 units, for a unit of 2^(shift - 150). */
VSUM_INLINE uint64_t vsum_bias_bits(int shift) {
  return (uint64_t)(1023 + 52 + VSUM_UNIT_EXPONENT + shift) << 52 | UINT64_C(1) << 51;
}

/* The flag that a double with these bits calls for. */
VSUM_INLINE int vsum_special_flag(uint64_t f64_bits) {
  const uint64_t infinity = UINT64_C(0x7ff) << 53; /* with the sign shifted out */
  if (f64_bits << 1 < infinity) return VSUM_NO_FLAG;
  if (f64_bits << 1 > infinity) return VSUM_NAN_FLAG;
  return f64_bits >> 63 ? VSUM_MINUS_INF_FLAG : VSUM_PLUS_INF_FLAG;
}

/* The exponent range of some fp32 values: their bits doubled, which drops the sign. `least` is
 * less one, so that a zero wraps to the top and does not count. */
typedef struct vsum_range {
  uint32_t least, most;
} vsum_range;

VSUM_INLINE vsum_range vsum_empty_range(void) {
  const vsum_range range = {UINT32_MAX, 0};
  return range;
}

VSUM_INLINE void vsum_extend_range(vsum_range *range, uint32_t f32_bits) {
  const uint32_t doubled = f32_bits << 1;
  range->least = doubled - 1 < range->least ? doubled - 1 : range->least;
  range->most = doubled > range->most ? doubled : range->most;
}

VSUM_INLINE bool vsum_range_is_finite(vsum_range range) {
  return range.most >> 24 != 0xff;
}

/* Values of the range with this many significant bits are multiples of 2^(shift - 150). */
VSUM_INLINE int vsum_range_shift(vsum_range range, int precision) {
  return (int)(range.least >> 24) + VSUM_F32_PRECISION - precision;
}

/* How many bits hold any one of those multiples. */
VSUM_INLINE int vsum_range_bits(vsum_range range, int precision) {
  return (int)(range.most >> 24) - (int)(range.least >> 24) + precision;
}

// ==== csrc/cuda/kernels/sources/batch.cuh ====
// How a kernel reads all of an input: in tiles, one for a block at a time.
//
// A Source is a kernel parameter that offers:
//
//   Loaded                      what one thread holds of a tile: a Batch, or a type built on one
//   Loaded load(tile) const     starts the calling thread's loads. It must not wait for them, since
//                               the kernel adds the tile before while they are in flight.
//
// Each element is in exactly one thread's batch of one tile. The rest of a batch is +0.0.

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

// ==== csrc/cuda/params/dense.h ====
/* Elements side by side: a *head* up to the first cache line's edge, a *body* of whole vectors,
 * and a *tail*.
 *
 * 5,001 floats that start 8 bytes into a line have a head of 30, 1,242 vectors and a tail of 3.
 * With 2 loads, a tile is 512 vectors, and thread 7 takes vectors 7 and 263 of each. Threads 0 to
 * 29 also take the head with tile 0, and threads 253 to 255 the tail with tile 2. */

enum { kLineBytes = 128 };
static_assert(kLineBytes + kVectorBytes <= kThreads, "a thread for each element of head and tail");

typedef struct vsum_dense {
  const void *body;
  unsigned full_tiles; /* of the body */
  int last_vectors;    /* in the tile after them */
  int head, tail;
} vsum_dense;

/* For elements of `size` bytes, of which each thread loads `loads` vectors at once. */
VSUM_INLINE vsum_dense vsum_dense_of(const void *data, uint64_t count, unsigned size,
                                     unsigned loads) {
  const unsigned gap = (unsigned)((0 - (uintptr_t)data) % kLineBytes) / size;
  const unsigned head = gap < count ? gap : (unsigned)count;
  const unsigned per_vector = kVectorBytes / size, per_tile = kThreads * loads;
  const uint64_t vectors = (count - head) / per_vector;
  const vsum_dense dense = {(const char *)data + head * size, (unsigned)(vectors / per_tile),
                            (int)(vectors % per_tile), (int)head,
                            (int)((count - head) % per_vector)};
  return dense;
}

VSUM_INLINE unsigned vsum_tiles_in(vsum_dense dense) {
  return dense.full_tiles + (dense.last_vectors || dense.tail || !dense.full_tiles);
}

// ==== csrc/cuda/kernels/sources/dense.cuh ====
// The plainest source: elements side by side.

namespace vsum {

template <class Type, int kLoads, bool kEvictFirst = true>
struct Dense : vsum_dense {
  using Loaded = Batch<Type, kLoads>;
  using Element = typename Type::Element;

  static __host__ __device__ __forceinline__ Dense of(const void *data, uint64_t count) {
    return {vsum_dense_of(data, count, sizeof(Element), kLoads)};
  }

  // The first tile takes the head, and the tile after the full ones takes the tail.
  __device__ __forceinline__ Loaded load(unsigned tile) const {
    const uint4 *start = static_cast<const uint4 *>(body) + uint64_t{tile} * Loaded::kTileVectors;
    const int thread = static_cast<int>(threadIdx.x);
    const uint4 *mine = start + thread;
    Loaded batch = {};
    if (__builtin_expect(tile < full_tiles, 1)) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        batch.vectors[i] = load_once<kEvictFirst>(mine + i * kThreads);
      if (__builtin_expect(tile != 0, 1)) return batch;
    } else {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        if (thread + i * kThreads < last_vectors)
          batch.vectors[i] = load_once<kEvictFirst>(mine + i * kThreads);
      }
    }
    const int from_end = kThreads - 1 - thread;
    const bool in_head = (tile == 0) & (thread < head);  // && would branch, which is slower
    const bool in_tail = (tile == full_tiles) & (from_end < tail);
    const int at = in_head ? -1 - thread : last_vectors * Loaded::kPerVector + from_end;
    if (in_head | in_tail) batch.loose = __ldcs(reinterpret_cast<const Element *>(start) + at);
    return batch;
  }
};

}  // namespace vsum

// ==== csrc/cuda/kernels/join/queue.cuh ====
// Deals a launch's tiles to its blocks.

namespace vsum {

// Hands out tiles as blocks come free, since some SMs get more bandwidth than others. A block's
// first two tiles are fixed. Each counter deals every kCounters-th of the later ones.
//
// The holder of tile t draws from the counter that deals tile t + 1. So the counters keep in step,
// and memory is read in order. No tile is missed: once all before it are taken, their holders draw
// from its counter as often as it takes to reach it.
class TileQueue {
 public:
  __device__ __forceinline__ TileQueue(vsum_tile_workspace *workspace, unsigned (&mailbox)[2],
                                       unsigned tiles)
      : workspace_(workspace),
        mailbox_(mailbox),
        tiles_(tiles),
        draws_(threadIdx.x == 0 && tiles > 2 * gridDim.x) {
    if (draws_ && blockIdx.x < kCounters) prefetch(&workspace->slices[blockIdx.x]);
  }

  // Whether the block has a tile that it has not yet taken. The first is that of blockIdx.x.
  __device__ __forceinline__ bool has_tile() const {
    return tile_ < tiles_;
  }

  // Returns `batch`, which holds that tile, and starts to load the next into it. The whole block
  // calls this, and `turn` alternates between even and odd.
  template <class Source, class Loaded>
  __device__ __forceinline__ Loaded take(const Source &source, Loaded &batch, int turn) {
    const Loaded before = batch;
    tile_ = next(turn);
    batch = has_tile() ? source.load(tile_) : Loaded{};
    if (has_tile()) draw(tile_);
    return before;
  }

 private:
  // The block's next tile, or a number past the last. It is a barrier.
  __device__ __forceinline__ unsigned next(int turn) {
    if (threadIdx.x == 0) mailbox_[turn % 2] = base_ + kCounters * ticket_;
    __syncthreads();
    return mailbox_[turn % 2];
  }

  // Asks for the tile after this one. Call it once for each tile that next() returns.
  //
  // Those are the tiles from gridDim.x on, and each draws once, so the draws on a counter can be
  // counted: every kCounters-th tile before this one, and every kCounters-th after it. atomicInc
  // wraps at that count, so the last draw leaves the counter zero for the next launch.
  __device__ __forceinline__ void draw(unsigned tile) {
    static_assert((kCounters & (kCounters - 1)) == 0, "the next line's difference may wrap");
    const unsigned counter = (tile + 1 - 2 * gridDim.x) % kCounters;
    const unsigned other_draws = (tile - gridDim.x) / kCounters + (tiles_ - 1 - tile) / kCounters;
    base_ = 2 * gridDim.x + counter;  // past the last tile, if there are none to draw
    if (draws_) ticket_ = atomicInc(&workspace_->slices[counter].counter, other_draws);
  }

  vsum_tile_workspace *const workspace_;
  unsigned (&mailbox_)[2];
  const unsigned tiles_;
  const bool draws_;
  unsigned tile_ = blockIdx.x;
  // Kept apart, so that nothing waits for a draw until next().
  unsigned base_ = gridDim.x + blockIdx.x, ticket_ = 0;
};

}  // namespace vsum

// ==== csrc/cuda/kernels/join/words.cuh ====
// Joins the blocks' fp32 totals.

namespace vsum {

// A block's limbs are below 2^kBlockLimbBits in magnitude when it joins them.
constexpr int kBlockLimbBits = 35;
static_assert(kBlockLimbBits + 2 * kArrivalBits < 63, "every block's limb fits above the count");

// Adds the block's total, a word to a lane, to the grid's. Returns true in the block that is last
// to reach word 0, where `word` becomes the grid's. Data and count share a word, so no fence is
// needed; and the only wait is for blocks that have already issued their additions.
__device__ __forceinline__ bool join_blocks(vsum_tile_workspace *workspace, int lane,
                                            int64_t &word) {
  if (gridDim.x == 1) return true;
  constexpr unsigned kPerSlice = kWordsPerSlice;
  unsigned long long *shared = &workspace->slices[lane / kPerSlice].words[lane % kPerSlice];
  const uint64_t mine = (static_cast<uint64_t>(word) << kArrivalBits) + 1;
  uint64_t seen = lane < VSUM_WORDS ? atomicAdd(shared, mine) + mine : gridDim.x;
  if (__shfl_sync(kAllLanes, static_cast<unsigned>(seen) & kMaxBlocks, 0) != gridDim.x)
    return false;
  while ((seen & kMaxBlocks) != gridDim.x) seen = load_relaxed(shared);
  if (lane < VSUM_WORDS) store_relaxed(shared, 0);
  word = static_cast<int64_t>(seen) >> kArrivalBits;
  return true;
}

}  // namespace vsum

// ==== csrc/core/fixed.h ====
/* The exact sum of a few fp32 values in fp32 and int32, for cards whose fp64 is slow.
 *
 * Say that every |x| is below 2^(E + 1). Floats next to coarse = 1.5 * 2^(E + 2) are 2^(E - 21)
 * apart, so t = x + coarse rounds x to that unit, and bits(t) - bits(coarse) counts the units. Then
 * t - coarse is exact, and so is the rest, x - (t - coarse), which is at most half a unit. Floats
 * next to fine = 1.5 * 2^(E - 21) are 2^(E - 44) apart, so adding `fine` counts the rest in the
 * same way. Nothing is lost if every x is a multiple of 2^(E - 44), and both constants are normal.
 */

#include <string.h>

enum {
  VSUM_FIXED_GAP = 23,         /* binades from `coarse` down to `fine` */
  VSUM_FIXED_LEAST_FIELD = 22, /* E's exponent field is raised to this, to keep `fine` normal */
  VSUM_FIXED_MOST_FIELD = 251, /* above this, t could overflow */
  VSUM_FIXED_CAPACITY = 32     /* values in one sum */
};

static_assert(VSUM_FIXED_LEAST_FIELD + 2 - VSUM_FIXED_GAP >= 1, "`fine` is normal");
static_assert(VSUM_FIXED_MOST_FIELD + 3 < 255, "t is at most 2^(E + 3), which is finite");
static_assert(VSUM_FIXED_CAPACITY < 1 << (VSUM_BIAS_ROOM_BITS - 22 - VSUM_FIXED_GAP),
              "the sum stays within the binade of an fp64 bias");

typedef struct vsum_fixed {
  int shift;          /* the sum is a multiple of 2^(shift - 150) */
  uint32_t high, low; /* the two counts, modulo 2^32 */
} vsum_fixed;

VSUM_INLINE uint32_t vsum_fixed_bits(int field) {
  return (uint32_t)field << 23 | 1 << 22;
}

/* For exactly `count` values of this range. */
VSUM_INLINE vsum_fixed vsum_start_fixed(vsum_range range, uint32_t count) {
  const int field = (int)(range.most >> 24);
  const int shift =
      (field < VSUM_FIXED_LEAST_FIELD ? VSUM_FIXED_LEAST_FIELD : field) + 2 - VSUM_FIXED_GAP;
  const vsum_fixed sum = {shift, 0 - count * vsum_fixed_bits(shift + VSUM_FIXED_GAP),
                          0 - count * vsum_fixed_bits(shift)};
  return sum;
}

VSUM_INLINE bool vsum_fixed_is_exact(vsum_fixed sum, vsum_range range, int precision) {
  return range.most >> 24 <= VSUM_FIXED_MOST_FIELD &&
         vsum_range_shift(range, precision) >= sum.shift;
}

VSUM_INLINE void vsum_fixed_add(vsum_fixed *sum, float x) {
  const uint32_t bits[] = {vsum_fixed_bits(sum->shift + VSUM_FIXED_GAP),
                           vsum_fixed_bits(sum->shift)};
  float coarse = 0, fine = 0;
  memcpy(&coarse, &bits[0], sizeof coarse);
  memcpy(&fine, &bits[1], sizeof fine);
  const float t = x + coarse, rest = x - (t - coarse) + fine;
  uint32_t high = 0, low = 0;
  memcpy(&high, &t, sizeof high);
  memcpy(&low, &rest, sizeof low);
  sum->high += high;
  sum->low += low;
}

/* It takes one fp64 instruction: the count goes into a bias's bits, and the bias is subtracted. */
VSUM_INLINE double vsum_fixed_sum(vsum_fixed sum) {
  const int64_t units = (int64_t)(int32_t)sum.high * (1 << VSUM_FIXED_GAP) + (int32_t)sum.low;
  const uint64_t bits[] = {vsum_bias_bits(sum.shift) + (uint64_t)units, vsum_bias_bits(sum.shift)};
  double biased = 0, bias = 0;
  memcpy(&biased, &bits[0], sizeof biased);
  memcpy(&bias, &bits[1], sizeof bias);
  return biased - bias;
}

// ==== csrc/cuda/kernels/sums/batch_sum.cuh ====
// The exact sum of a batch in registers: in fp64, or mostly without it where that is slow.

namespace vsum {

// A sum of kCount values is at most this many bits longer than they are.
template <int kCount>
constexpr int kGrowthBits = 1 + kGrowthBits<(kCount + 1) / 2>;
template <>
constexpr int kGrowthBits<1> = 0;

// Whether fp64 holds every partial sum of kCount values from this range.
template <class Type, int kCount>
__device__ __forceinline__ bool sums_exactly(vsum_range range) {
  return vsum_range_bits(range, Type::kPrecision) + kGrowthBits<kCount> <= 53;
}

template <class Loaded>
__device__ __forceinline__ double fp64_sum(const Loaded &batch) {
  double chains[2] = {batch.value(0), batch.value(1)};
#pragma unroll
  for (int i = 2; i < Loaded::kValues; ++i) chains[i % 2] += batch.value(i);
  return chains[0] + chains[1];
}

template <class Loaded>
__device__ __forceinline__ bool fits_fixed_point(vsum_range range) {
  static_assert(Loaded::kValues <= VSUM_FIXED_CAPACITY, "the counts do not overflow");
  return vsum_fixed_is_exact(vsum_start_fixed(range, Loaded::kValues), range,
                             Loaded::Type::kPrecision);
}

template <class Loaded>
__device__ __forceinline__ double fixed_point_sum(const Loaded &batch, vsum_range range) {
  vsum_fixed sum = vsum_start_fixed(range, Loaded::kValues);
#pragma unroll
  for (int i = 0; i < Loaded::kValues; ++i) vsum_fixed_add(&sum, batch.value(i));
  return vsum_fixed_sum(sum);
}

}  // namespace vsum

// ==== csrc/cuda/kernels/sums/bins.cuh ====
// A block's running sum: 16 fp64 bins for each thread, drained into the first warp's limbs.

namespace vsum {

// A drain moves a limb by five parts, each below 2^32, and the carry before it leaves 32 bits.
static_assert(5 + 1 <= 1 << (kBlockLimbBits - VSUM_LIMB_BITS), "the limbs are fit to join");

struct BinStorage {
  double bins[VSUM_BINS][kThreads];   // thread last: no bank conflicts
  alignas(16) unsigned used[kWarps];  // bit b is set if the warp may have added to bin b
  int64_t units[VSUM_BINS];           // each bin's total for the block
  unsigned specials;                  // bit i is set if word i of the total is a set flag
};

class Bins {
 public:
  __device__ __forceinline__ Bins(BinStorage &storage, int warp, int lane)
      : storage_(storage), warp_(warp), lane_(lane) {}

  __device__ __forceinline__ void reset() {
    used_ = 0;
#pragma unroll 4  // unrolled fully, the biases crowd the registers
    for (int b = 0; b < VSUM_BINS; ++b) {
      bin(b) = __longlong_as_double(static_cast<long long>(vsum_bias_bits(b * VSUM_BIN_WIDTH)));
    }
  }

  // Counts as Loaded::kValues + 1 additions to every bin.
  template <bool kSlowFp64, class Loaded>
  __device__ __forceinline__ void add(const Loaded &batch) {
    const vsum_range range = batch.range();
    // Shared memory manages eight values a clock. If the batch's sum is exact, registers do more.
    const bool fits = kSlowFp64 ? fits_fixed_point<Loaded>(range)
                                : sums_exactly<typename Loaded::Type, Loaded::kValues>(range);
    const int top = static_cast<int>(vsum_bin_of(range.most >> 1));
    if (__builtin_expect(__all_sync(kAllLanes, fits), 1)) {
      add_sum(kSlowFp64 ? fixed_point_sum(batch, range) : fp64_sum(batch), top);
    } else {
#pragma unroll
      for (int i = 0; i < Loaded::kValues; ++i) add_value(batch.value(i));
      // Mark the bins from the least nonzero value's up to `top`: for 2 and 4, 0b11111 & ~0b11.
      used_ |= ~(~1U << top) & ~0U << vsum_bin_of(range.least >> 1);
    }
    if (batch.loose) used_ |= 1 << add_value(batch.loose_value());
  }

  // Moves every thread's bins into the limbs. The whole block calls it, and then resets the bins.
  __device__ __forceinline__ void drain() {
    const unsigned warp_used = warp_or(used_);
    if (lane_ == 0) storage_.used[warp_] = warp_used;
    __syncthreads();
    unsigned used = 0;
#pragma unroll
    for (int w = 0; w < kWarps; ++w) used |= storage_.used[w];
    // Each warp totals whole bins. Most data uses two or three, and the rest need no reading.
    if (lane_ < VSUM_BINS / kWarps) storage_.units[warp_ + lane_ * kWarps] = 0;
    __syncwarp();
    for (unsigned mine = used & (1 | 1 << kWarps) << warp_; mine; mine &= mine - 1) {
      const int b = __ffs(static_cast<int>(mine)) - 1;
      const int64_t units = total_of(b);
      if (lane_ == 0) storage_.units[b] = units;
    }
    __syncthreads();
    if (warp_ != 0) return;
    // Lane i collects what falls in limb i, or else flag i.
    static_assert(VSUM_LIMB_BITS == 2 * VSUM_BIN_WIDTH, "two bins to a limb");
#pragma unroll
    for (int offset = -3; offset <= 1; ++offset) {
      const unsigned b = 2 * lane_ + offset;
      word_ += vsum_limb_part(b < VSUM_BINS ? storage_.units[b] : 0, offset * VSUM_BIN_WIDTH);
    }
    if (used >> VSUM_SPECIAL_BIN) word_ |= storage_.specials >> lane_ & 1;
  }

  // In the first warp, after a drain: word `lane` of the block's total.
  __device__ __forceinline__ int64_t word() const {
    return word_;
  }

  // Keeps the limbs short between one drain and the next.
  __device__ __forceinline__ void carry() {
    const int64_t from_below = __shfl_up_sync(kAllLanes, word_ >> VSUM_LIMB_BITS, 1);
    if (lane_ < VSUM_TOP_LIMB) word_ = static_cast<uint32_t>(word_);
    if (lane_ > 0 && lane_ <= VSUM_TOP_LIMB) word_ += from_below;
  }

 private:
  // An offset in bytes takes two instructions from a value's bits, where an index takes three.
  __device__ __forceinline__ double &bin(unsigned b) {
    static_assert((kThreads & (kThreads - 1)) == 0, "the offset's two terms share no bit");
    const unsigned offset = b * sizeof storage_.bins[0] | threadIdx.x * sizeof(double);
    return *reinterpret_cast<double *>(reinterpret_cast<char *>(storage_.bins) + offset);
  }

  // Adds a batch's exact sum, whose largest value belongs in bin `top`. The sum may have bits below
  // that bin's unit, so it goes in two parts. Bin `top` takes it to the nearest unit, and the bin's
  // change says how much that was. The rest is at most half a unit. It has no bit more than 29
  // below the unit, because the sum fits a double and the largest value is at least 2^23 units. So
  // it is a whole number of the units two bins down, which are 2^32 times smaller; or of bin 0's,
  // as every fp32 value is.
  __device__ __forceinline__ void add_sum(double sum, int top) {
    const double before = bin(top);
    const double after = before + sum;
    bin(top) = after;
    const int low = max(top - 2, 0);
    bin(low) += sum - (after - before);
    used_ |= 1 << top | 1 << low;
  }

  // Returns the value's bin.
  __device__ __forceinline__ unsigned add_value(float value) {
    const unsigned b = vsum_bin_of(__float_as_uint(value));
    bin(b) += value;
    return b;
  }

  // A warp's work: bin b's units, over the whole block.
  __device__ __forceinline__ int64_t total_of(int b) {
    constexpr int kPerLane = kThreads / kWarp;
    static_assert(kThreads <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "a block's bin fits an int64");
    const double *bins = &storage_.bins[b][lane_];
    uint64_t units = 0 - kPerLane * vsum_bias_bits(b * VSUM_BIN_WIDTH);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) units += __double_as_longlong(bins[i * kWarp]);
    if (b == VSUM_SPECIAL_BIN) {
      double poison = 0;  // it rounds, but is NaN or infinite exactly when the true sum is
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) poison += bins[i * kWarp];
      const int flag = vsum_special_flag(__double_as_longlong(poison));
      const unsigned specials = warp_or(flag == VSUM_NO_FLAG ? 0 : 1U << (VSUM_LIMBS + flag));
      if (lane_ == 0) storage_.specials = specials;
    }
    return static_cast<int64_t>(warp_sum(units));
  }

  BinStorage &storage_;
  const int warp_, lane_;
  unsigned used_ = 0;
  int64_t word_ = 0;
};

}  // namespace vsum

// ==== csrc/cuda/kernels/whole/one_tile.cuh ====
// An input of one tile is all fixed cost. If its exponents are close, as they nearly always are,
// its total fits one int64 and needs no bins.

namespace vsum {

__device__ __forceinline__ vsum_range warp_range(vsum_range range) {
  return {~warp_max(~range.least), warp_max(range.most)};
}

// The whole block calls this. Returns false, with nothing written, if the total might not fit.
template <class Loaded, class Sink>
__device__ __forceinline__ bool finish_one_tile(const Loaded &batch, const Sink &sink) {
  constexpr int kCount = Loaded::kValues + 1;
  constexpr int kPrecision = Loaded::Type::kPrecision;
  static_assert(53 + kGrowthBits<kThreads> < 63, "exact fp64 sums of every thread fit an int64");
  __shared__ __align__(16) uint64_t totals[kWarps];
  __shared__ __align__(16) vsum_range ranges[kWarps];

  // Each warp counts its sum in the units of its own least value.
  vsum_range range = batch.range();
  vsum_extend_range(&range, __float_as_uint(batch.loose_value()));
  range = warp_range(range);
  const int unit = vsum_range_shift(range, kPrecision) + VSUM_UNIT_EXPONENT;
  const double per_unit = __hiloint2double((1023 - unit) << 20, 0);
  const uint64_t total =
      warp_sum(__double2ll_rz((fp64_sum(batch) + batch.loose_value()) * per_unit));
  if (threadIdx.x % kWarp == 0) {
    totals[threadIdx.x / kWarp] = total;
    ranges[threadIdx.x / kWarp] = range;
  }
  __syncthreads();

  // If that was exact, bring the warps to the least of their units and add.
  const vsum_range warps = ranges[threadIdx.x % kWarps];
  range = warp_range(warps);
  if (!vsum_range_is_finite(range) || !sums_exactly<typename Loaded::Type, kCount>(range))
    return false;
  if (threadIdx.x >= kWarp) return true;
  const int shift = vsum_range_shift(range, kPrecision);
  // A warp of zeros has any gap, which must not shift by 64 or more.
  const int gap = (vsum_range_shift(warps, kPrecision) - shift) % 64;
  const uint64_t units = warp_sum(threadIdx.x < kWarps ? totals[threadIdx.x] << gap : 0);
  sink.take_units(static_cast<int64_t>(units), shift, static_cast<int>(threadIdx.x));
  return true;
}

}  // namespace vsum

// ==== csrc/cuda/kernels/whole/sum.cuh ====
// One launch from the fp32 or 16-bit elements of a source to their total, which a sink takes.

namespace vsum {

// sources/batch.cuh says what a Source offers. A Sink offers two methods. The whole of one warp
// calls one of them, once in a launch:
//
//   take_words(word, lane)           lane i has word i of the total, and the last lanes have zero
//   take_units(units, shift, lane)   every lane has the total, units * 2^(shift - 150)
//
// The grid has at most `tiles` blocks, and at most kMaxBlocks.
template <class Source, class Sink, bool kSlowFp64>
__global__ void __launch_bounds__(kThreads, kMostBlocksPerSm)
    sum_kernel(const __grid_constant__ Source source, unsigned tiles, Sink sink,
               vsum_tile_workspace *workspace) {
  using Loaded = typename Source::Loaded;
  constexpr int kTilesPerDrain = VSUM_BIN_CAPACITY / (Loaded::kValues + 1);
  __shared__ BinStorage storage;
  __shared__ unsigned mailbox[2];

  // Start the first loads, and set up while they are in flight.
  Loaded batch = source.load(blockIdx.x);
  if (tiles == 1 && finish_one_tile(batch.arrived(), sink)) return;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int warp = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0);  // uniform
  Bins bins(storage, warp, lane);
  TileQueue queue(workspace, mailbox, tiles);

  // Add each tile while the next one loads. Drain the bins before they can fill, and at the end.
  for (;; bins.carry()) {
    bins.reset();
#pragma unroll 1
    for (int turn = 0; turn < kTilesPerDrain && queue.has_tile(); ++turn)
      bins.add<kSlowFp64>(queue.take(source, batch, turn).arrived());
    bins.drain();
    if (!queue.has_tile()) break;
  }

  // Join the blocks' totals. The last block to arrive gives the whole to the sink.
  if (warp != 0) return;
  int64_t word = bins.word();
  if (join_blocks(workspace, lane, word)) sink.take_words(word, lane);
}

}  // namespace vsum

// ==== csrc/cuda/plan/card.h ====
/* What plans need to know of a card, and the launch shapes of the dense fp32 sum. None can change a
 * result. tuning.h has the numbers that the leaderboard's file does not need. */

/* Too few bytes in flight leave the memory idle; too many push dirty lines out of L2. The best
 * amount is a little over bandwidth times latency, and `make sweep` finds it for a card. */
typedef struct vsum_tuning {
  int capability; /* this compute capability or later, as major * 10 + minor */
  int gb_per_s;   /* and at least this memory bandwidth */
  int loads;      /* 16-byte loads in flight for each thread: 2 or 4. Slow fp64 always takes 4. */
  int kib_per_sm; /* bytes in flight for each SM */
  int blocks_per_sm; /* the most whose bins fit an SM's shared memory */
} vsum_tuning;

static inline vsum_tuning vsum_tuning_for(int capability, int64_t gb_per_s) {
  /* The first row that matches is used. */
  static const vsum_tuning rows[] = {
      {120, 0, 4, 32, 2},   /* RTX 50, estimate: the two blocks that fit */
      {100, 0, 4, 56, 4},   /* B200, estimate: 1.5 times an H200's bandwidth per SM */
      {90, 3800, 2, 32, 4}, /* H200, measured */
      {90, 0, 2, 25, 4},    /* H100, measured: between the best of several cards */
      {86, 0, 4, 32, 2},    /* L4, RTX 30 and 40, estimate: the two blocks that fit */
      {80, 0, 2, 24, 4},    /* A100, estimate: two thirds of an H100's bandwidth per SM */
      {0, 0, 4, 16, 1},     /* T4, estimate: the one block that fits */
  };
  const vsum_tuning *row = rows;
  while (capability < row->capability || gb_per_s < row->gb_per_s) ++row;
  return *row;
}

enum {
  kSlowFp64Ratio = 4, /* fp64 counts as slow where fp32 is more than this many times as fast */
  /* Evict-first loads spare writing L2 back once, but read 2% slower. So an input of more than this
   * many times L2's size takes ordinary loads. Those may use all of L2, so more can be in flight.
   */
  kLongInputL2s = 16,
  kLongKibPerSm = 48
};

typedef struct vsum_card {
  int capability;
  int loads, kib_per_sm, blocks_per_sm; /* from its vsum_tuning */
  bool slow_fp64;
  int sms, l2_mib;
  int threads_per_sm, shared_kib_per_sm;
} vsum_card;

/* The numbers that CUDA's driver and its runtime both give to a device's attributes. */
typedef enum vsum_attribute {
  kSms = 16,
  kMemoryKhz = 36,
  kBusBits = 37,
  kL2Bytes = 38,
  kThreadsPerSm = 39,
  kMajor = 75,
  kMinor = 76,
  kSharedBytesPerSm = 81,
  kFp64Ratio = 87
} vsum_attribute;

/* ask(device, attribute) returns the value. */
static inline vsum_card vsum_read_card(int (*ask)(int, vsum_attribute), int device) {
  const int capability = ask(device, kMajor) * 10 + ask(device, kMinor);
  const int64_t gb_per_s = /* at two transfers a clock */
      (int64_t)ask(device, kMemoryKhz) * ask(device, kBusBits) / 4000000;
  const vsum_tuning row = vsum_tuning_for(capability, gb_per_s);
  const vsum_card card = {capability,
                          row.loads,
                          row.kib_per_sm,
                          row.blocks_per_sm,
                          ask(device, kFp64Ratio) > kSlowFp64Ratio,
                          ask(device, kSms),
                          ask(device, kL2Bytes) >> 20,
                          ask(device, kThreadsPerSm),
                          ask(device, kSharedBytesPerSm) >> 10};
  return card;
}

/* How a kernel reads tiles. */
typedef struct vsum_flight {
  int loads;      /* vectors for each thread */
  int kib_per_sm; /* in flight */
  bool evict_first;
} vsum_flight;

/* For a dense sum of fp32 or 16-bit values. A nonzero `loads` overrides the card's. */
static inline vsum_flight vsum_dense_flight(const vsum_card *card, uint64_t bytes, int loads) {
  const uint64_t load_bytes = (uint64_t)kThreads * kVectorBytes;
  vsum_flight flight = {loads ? loads : card->loads, card->kib_per_sm, true};
  if (!loads && bytes >> 20 > (uint64_t)kLongInputL2s * (uint64_t)card->l2_mib) {
    flight.loads = 4;
    flight.evict_first = false;
    if (flight.kib_per_sm < kLongKibPerSm) flight.kib_per_sm = kLongKibPerSm;
  } else if (!loads && bytes <= 4 * load_bytes) {
    /* Where a longer batch makes the input one tile, that saves joining blocks. */
    flight.loads = bytes <= 2 * load_bytes ? 2 : 4;
  }
  /* A batch costs five fp64 instructions even where they are slow, so there it is always long. */
  if (card->slow_fp64) flight.loads = 4;
  return flight;
}

/* The blocks that keep so much in flight, if at most `most` of them run at once. */
static inline unsigned vsum_blocks_for(const vsum_card *card, vsum_flight flight, int64_t most,
                                       unsigned tiles) {
  int64_t blocks = flight.kib_per_sm * card->sms / (flight.loads * kThreads * kVectorBytes / 1024);
  if (blocks > most) blocks = most;
  if (blocks > kMaxBlocks) blocks = kMaxBlocks;
  return tiles < blocks ? tiles : blocks ? (unsigned)blocks : 1;
}

// ==== csrc/submission/launch.cuh ====
// The fp32 kernel, from contiguous fp32 to fp32.

#include <cuda_runtime.h>

namespace vsum {

struct RoundInto {
  uint32_t *out;

  __device__ __forceinline__ void take_words(int64_t word, int lane) const {
    round_words(word, lane, [this](vsum_leading leading) { *out = vsum_round_f32(leading); });
  }

  __device__ __forceinline__ void take_units(int64_t units, int shift, int lane) const {
    if (lane == 0) *out = vsum_round_f32(vsum_leading_of_units(units, shift));
  }
};

// Every device has these attributes.
inline vsum_card read_card(int device) {
  const auto ask = [](int number, vsum_attribute attribute) {
    int value = 0;
    cudaDeviceGetAttribute(&value, static_cast<cudaDeviceAttr>(attribute), number);
    return value;
  };
  return vsum_read_card(ask, device);
}

template <int kLoads, bool kEvictFirst, bool kSlowFp64>
cudaError_t launch_as(const uint32_t *data, uint64_t count, uint32_t *out, const vsum_card &card,
                      vsum_flight flight, vsum_tile_workspace *workspace) {
  using Source = Dense<F32, kLoads, kEvictFirst>;
  const Source source = Source::of(data, count);
  const unsigned tiles = vsum_tiles_in(source);
  const unsigned blocks = vsum_blocks_for(&card, flight, card.sms * card.blocks_per_sm, tiles);
  sum_kernel<Source, RoundInto, kSlowFp64><<<blocks, kThreads>>>(source, tiles, {out}, workspace);
  return cudaGetLastError();
}

inline cudaError_t launch(const uint32_t *data, uint64_t count, uint32_t *out,
                          const vsum_card &card, vsum_tile_workspace *workspace) {
  const vsum_flight flight = vsum_dense_flight(&card, count * sizeof(float), 0);
  auto *chosen = card.slow_fp64 ? launch_as<4, true, true> : launch_as<4, true, false>;
  if (flight.loads == 2) chosen = launch_as<2, true, false>;
  if (!flight.evict_first)
    chosen = card.slow_fp64 ? launch_as<4, false, true> : launch_as<4, false, false>;
  return chosen(data, count, out, card, flight, workspace);
}

}  // namespace vsum

// ==== csrc/submission/trials.cuh ====
// Times launch shapes as the leaderboard would. The best is sharp, and differs even between cards
// of one model, so the submission looks for it when it is imported, and `make sweep` for the table.

#include <algorithm>
#include <chrono>
#include <vector>

namespace vsum {

constexpr unsigned kFillerVectors = 1 << 24;  // 256 MiB

static __global__ void fill_kernel(uint4 *filler) {
  filler[blockIdx.x * blockDim.x + threadIdx.x] = make_uint4(42, 0, 42, 0);
}

// Keeps the first error, and after that times nothing.
class Stopwatch {
 public:
  explicit Stopwatch(uint4 *filler) : filler_(filler) {
    check(cudaEventCreate(&start_)) && check(cudaEventCreate(&end_));
  }
  Stopwatch(const Stopwatch &) = delete;
  Stopwatch &operator=(const Stopwatch &) = delete;
  ~Stopwatch() {
    if (start_) cudaEventDestroy(start_);
    if (end_) cudaEventDestroy(end_);
  }

  // Microseconds for work(), which returns an error, queued behind whatever is running.
  template <class Work>
  float time(Work work) {
    float ms = 0;
    check(cudaEventRecord(start_)) && check(work()) && check(cudaEventRecord(end_)) &&
        check(cudaEventSynchronize(end_)) && check(cudaEventElapsedTime(&ms, start_, end_));
    return 1e3F * ms;
  }

  // The same behind a fill, which leaves L2 full of dirty lines.
  template <class Work>
  float time_cold(Work work) {
    fill_kernel<<<kFillerVectors / kThreads, kThreads>>>(filler_);
    return time(work);
  }

  cudaError_t error() const {
    return error_;
  }

 private:
  bool check(cudaError_t error) {
    if (!error_) error_ = error;
    return !error_;
  }

  uint4 *const filler_;
  cudaEvent_t start_ = nullptr, end_ = nullptr;
  cudaError_t error_ = cudaSuccess;
};

// The mean of all but the slowest fifth, where the host's stalls end up.
inline float typical(std::vector<float> times) {
  std::sort(times.begin(), times.end());
  const size_t count = times.size() - times.size() / 5;
  float sum = 0;
  for (size_t i = 0; i < count; ++i) sum += times[i];
  return sum / static_cast<float>(count);
}

// The card with the table's shape first, and then every other shape that fits the card.
inline std::vector<vsum_card> candidates(vsum_card card) {
  std::vector<vsum_card> all = {card};
  for (int loads = card.slow_fp64 ? 4 : 2; loads <= 4; loads *= 2) {
    const int block_kib = loads * kThreads * static_cast<int>(sizeof(uint4)) / 1024;
    for (int kib = block_kib * card.blocks_per_sm; kib >= 4 * loads + 4;
         kib -= kib > 32 ? 4 : loads / 2) {
      if (loads == card.loads && kib == card.kib_per_sm) continue;
      all.push_back(card);
      all.back().loads = loads;
      all.back().kib_per_sm = kib;
    }
  }
  return all;
}

// Races the candidates in turns for 0.6 s. After each fifth of that, the slower half drops out.
inline vsum_card with_fastest_shape(Stopwatch &stopwatch, const uint32_t *data, uint64_t count,
                                    uint32_t *out, vsum_card card, vsum_tile_workspace *workspace) {
  struct Runner {
    vsum_card card;
    std::vector<float> times;
  };
  std::vector<Runner> field;
  for (const vsum_card candidate : candidates(card)) field.push_back({candidate, {}});
  const auto began = std::chrono::steady_clock::now();
  for (int round = 1; round <= 5 && field.size() > 1; ++round) {
    do {
      for (Runner &runner : field) {
        runner.times.push_back(
            stopwatch.time_cold([&] { return launch(data, count, out, runner.card, workspace); }));
      }
      if (stopwatch.error()) return card;
    } while (std::chrono::steady_clock::now() - began < round * std::chrono::milliseconds(120));
    std::stable_sort(field.begin(), field.end(), [](const Runner &a, const Runner &b) {
      return typical(a.times) < typical(b.times);
    });
    field.resize((field.size() + 1) / 2);
  }
  return field[0].card;
}

}  // namespace vsum

// ==== csrc/submission/submission.cu ====
// The leaderboard's entry points: contiguous fp32 to fp32, through the default launch syntax.
#include <map>
#include <mutex>

namespace vsum {
namespace {

// Launches run one after another, so one workspace on each device serves them all.
__device__ __align__(256) vsum_tile_workspace the_workspace;

// Found once for each device, since a fast card does not hide host time.
struct Device {
  vsum_card card;
  vsum_tile_workspace *workspace;
};
std::mutex guard;
std::map<int, Device> devices;

// Runs work(card, workspace) if `device` is current. Returns null, or the text of a CUDA error, or
// else no text. It never changes the device, since changing back would create a context there.
template <class Work>
const char *on_device(int device, Work work) {
  int current = 0;
  cudaError_t error = cudaGetDevice(&current);
  if (error || current != device) return error ? cudaGetErrorString(error) : "";
  const std::scoped_lock lock(guard);
  Device &known = devices[device];
  if (!known.workspace) {
    known.card = read_card(device);
    error = cudaGetSymbolAddress(reinterpret_cast<void **>(&known.workspace), the_workspace);
  }
  if (!error) error = work(known.card, known.workspace);
  return error ? cudaGetErrorString(error) : nullptr;
}

}  // namespace
}  // namespace vsum

extern "C" const char *exact_sum(int device, const uint32_t *data, uint64_t count, uint32_t *out) {
  return vsum::on_device(device, [&](vsum_card &card, vsum_tile_workspace *workspace) {
    return vsum::launch(data, count, out, card, workspace);
  });
}

// From now on, launches on `device` take the shape that sums this scratch data fastest. If anything
// fails they keep the table's. Sets shape[0] and shape[1] to the loads and KiB that they take.
extern "C" const char *choose_shape(int device, const uint32_t *data, uint64_t count, uint32_t *out,
                                    uint4 *filler, int *shape) {
  return vsum::on_device(device, [&](vsum_card &card, vsum_tile_workspace *workspace) {
    vsum::Stopwatch stopwatch(filler);
    const vsum_card best = vsum::with_fastest_shape(stopwatch, data, count, out, card, workspace);
    if (!stopwatch.error()) card = best;
    shape[0] = card.loads;
    shape[1] = card.kib_per_sm;
    return stopwatch.error();
  });
}
"""


def _try_launch_shapes() -> tuple[int, ...] | None:
    """Picks the current card's launch shape by timing 200 MiB of scratch data of our own.

    Returns the loads for each thread and the KiB for each SM, or None if the table's shape stays.
    """
    try:
        noise = torch.empty(200 * 2**18, device="cuda")
        filler = torch.empty(2**28, dtype=torch.uint8, device="cuda")
        result = torch.empty(1, device="cuda")
    except RuntimeError:  # there is no room for them
        return None
    noise.normal_(generator=torch.Generator("cuda"))
    shape = (ctypes.c_int * 2)()
    addresses = result.data_ptr(), filler.data_ptr(), shape
    error = _choose_shape(noise.get_device(), noise.data_ptr(), len(noise), *addresses)
    return tuple(shape) if error is None else None


# Without a GPU the file still imports, and custom_kernel refuses every input.
if torch.cuda.is_available():
    ARCH = "{}{}".format(*torch.cuda.get_device_capability())
    LIBRARY = load_inline(
        name=f"vsum_submission_sm{ARCH}",
        cpp_sources=[],
        cuda_sources=[CUDA_SOURCE],
        extra_cuda_cflags=["-O3", f"-gencode=arch=compute_{ARCH},code=sm_{ARCH}"],
        is_python_module=False,
        no_implicit_headers=True,
    )
    _native = ctypes.CDLL(LIBRARY)
    exact_sum, _choose_shape = _native.exact_sum, _native.choose_shape
    exact_sum.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p]
    _choose_shape.argtypes = [*exact_sum.argtypes, ctypes.c_void_p, ctypes.c_void_p]
    exact_sum.restype = _choose_shape.restype = ctypes.c_char_p
    _SHAPE = _try_launch_shapes()


def custom_kernel(data: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    x, out = data
    device, count = x.get_device(), x.numel()
    if not (x.is_cuda and x.dtype is torch.float32 and x.is_contiguous() and not x.is_neg()):
        raise ValueError("vsum: x must be a contiguous float32 tensor on a CUDA device")
    if count > 2**40:
        raise ValueError("vsum: x must have at most 2^40 elements")
    beside_x = out.is_cuda and out.get_device() == device
    if not (beside_x and out.dtype is torch.float32 and out.numel() == 1):
        raise ValueError("vsum: out must be one float32 element on x's device")
    error = exact_sum(device, x.data_ptr(), count, out.data_ptr())
    if error == b"":  # another device is current
        with torch.cuda.device(device):
            return custom_kernel(data)
    if error:
        raise RuntimeError(f"vsum: CUDA error: {error.decode()}")
    return out.squeeze()


def _true_sum(x: torch.Tensor) -> float:
    """Found in integers, and rounded once to 24 bits."""
    fractions, exponents = torch.frexp(x)
    by_exponent = torch.zeros(300, dtype=torch.int64, device=x.device)
    by_exponent.index_add_(0, exponents + 150, (fractions * 2**24).long())
    total = sum(each << exponent for exponent, each in enumerate(by_exponent.tolist()))
    unit = 1 << max(total.bit_length() - 24, 0)
    return float(Fraction(round(Fraction(total, unit)) * unit, 2**174))


def _microseconds(call: Callable[[], object]) -> float:
    """The mean of 100 calls, each behind a fill of 256 MiB, as the leaderboard takes it."""
    filler = torch.empty(2**25, dtype=torch.int64, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    for _ in range(110):
        torch.cuda.synchronize()
        filler.fill_(42)
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        times.append(1000 * start.elapsed_time(end))
    return sum(times[10:]) / 100


def _check_and_time() -> None:
    torch.manual_seed(0)
    out = torch.empty(1, device="cuda")
    for size in 1023, 1024, 1025, 4096, 1_638_400, 52_428_800:
        x = torch.randn(size, device="cuda") * 5 + 50
        cancelling = torch.cat([x[: size // 2] * 2.0**60, x[-3:], x[: size // 2] * -(2.0**60)])
        for values in x, cancelling:
            result, right = custom_kernel((values, out)).item(), _true_sum(values)
            if result != right:
                raise SystemExit(f"vsum: {len(values):,} values gave {result!r}, not {right!r}")
    print(f"vsum: on {torch.cuda.get_device_name()}, each sum was the true one, rounded once")
    ours, torchs = _microseconds(lambda: custom_kernel((x, out))), _microseconds(x.sum)
    print(f"vsum: {len(x):,} values take {ours:.1f} microseconds; torch.sum takes {torchs:.1f}")


if __name__ == "__main__":
    if torch.cuda.is_available():
        _check_and_time()
    else:
        print("vsum: there is no GPU here, so nothing was built, checked or timed")
