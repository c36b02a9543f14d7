/* Vectors of doubles. An instruction set defines TARGET, its functions' attribute, and WIDTH, the
 * doubles in its vectors. It includes table.h, and defines what is only declared here. */
#pragma once

#include "cpu/loops/loops.h"

#define VECTOR TARGET static inline __attribute__((always_inline))

#define VECTOR_OF(type) type __attribute__((vector_size(sizeof(type) * WIDTH)))

typedef VECTOR_OF(double) doubles;
typedef VECTOR_OF(int64_t) longs; /* as a mask, 0 or all ones */
typedef VECTOR_OF(uint64_t) wrapping;
typedef uint16_t halves __attribute__((vector_size(sizeof(doubles))));
typedef uint32_t words __attribute__((vector_size(sizeof(doubles))));

static_assert(VSUM_WIDEST % WIDTH == 0, "what is padded for the widest vectors suits these");

VECTOR doubles load_narrow(const char *at, vsum_dtype dtype); /* fp32, bf16 or fp16 */
/* The first two give b if a is NaN. */
VECTOR doubles lesser(doubles a, doubles b);
VECTOR doubles greater(doubles a, doubles b);
VECTOR halves extreme_halves(halves a, halves b, bool greatest); /* the lesser, or the greater */
VECTOR doubles fused(doubles a, doubles b, doubles c);           /* a * b + c, rounded once */
VECTOR doubles root(doubles a);
VECTOR bool any(longs mask);
/* The even lanes of a and then of b, or else their odd lanes. */
VECTOR doubles alternate(doubles a, doubles b, int odd);
VECTOR doubles permuted(doubles a, longs picks); /* lane i is a[picks[i]] */
/* Stores those of a vector's elements, of 2 or 4 bytes, that differ from the ones in their places.
 * An instruction set that has no quick way to do so returns false. */
VECTOR bool store_changes(char *at, const char *elements, int size);

VECTOR doubles all(double value) {
  return value - (doubles){0};
}

VECTOR longs lane_numbers(void) {
  longs numbers = {0};
  for (int i = 0; i < WIDTH; ++i) numbers[i] = i;
  return numbers;
}

VECTOR doubles load(const void *at) {
  doubles values;
  memcpy(&values, at, sizeof values);
  return values;
}

VECTOR void store(double *at, doubles values) {
  memcpy(at, &values, sizeof values);
}

/* Of fp64, fp32, bf16 or fp16. An int64 keeps its bits. */
VECTOR doubles load_floats(const char *at, vsum_dtype dtype) {
  return vsum_format_of(dtype).size == 8 ? load(at) : load_narrow(at, dtype);
}

VECTOR void prefetch(const char *address, int64_t bytes_ahead) {
  /* Through an integer, as the target may lie outside the array. */
  __builtin_prefetch((const void *)((uintptr_t)address + (uintptr_t)bytes_ahead), 0, 2);
}

/* How many doubles it is from b up to a, if both are positive. Any others give nonsense. */
VECTOR longs steps_between(doubles a, doubles b) {
  return (longs)((wrapping)a - (wrapping)b);
}

VECTOR doubles magnitude(doubles a) {
  return (doubles)((longs)a & INT64_MAX);
}

/* a where the mask is set, and zero elsewhere. */
VECTOR doubles where(longs mask, doubles a) {
  return (doubles)(mask & (longs)a);
}

VECTOR doubles pick(longs mask, doubles a, doubles b) {
  return (doubles)((mask & (longs)a) | (~mask & (longs)b));
}

/* Of a magnitude: its lowest set bit; or if it is a power of two, between half of it and itself.
 * Zero gives NaN. */
VECTOR doubles grain_of(doubles a) {
  const doubles lowest = a - (doubles)((wrapping)a & ((wrapping)a - 1));
  return (doubles)((longs)lowest | (longs)(a == 0));
}

VECTOR doubles term_of(vsum_term term, doubles x, doubles y) {
  switch (term) {
      /* clang-format off */
    case VSUM_TERM_MOMENTS:   /* has a loop of its own */
    case VSUM_TERM_VALUE:     break;
    case VSUM_TERM_MAGNITUDE: return magnitude(x);
    case VSUM_TERM_SQUARE:    return x * x;
    case VSUM_TERM_PRODUCT:   return x * y;
      /* clang-format on */
  }
  return x;
}

/* *a += b, and returns what rounding lost, exactly: Knuth's two-sum. An overflow gives NaN. */
VECTOR doubles add_exactly(doubles *a, doubles b) {
  const doubles sum = *a + b, part = sum - *a;
  const doubles lost = (*a - (sum - part)) + (b - part);
  *a = sum;
  return lost;
}

/* Terms this small may have underflowed on the way. Nothing else comes near the subnormals: not the
 * last bit of a product, which is 106 bits down, nor that of a mean. */
#define TINY 0x1p-700

/* |x * y| from its rounded value, or NaN if x or y is zero. So it is zero only by underflow. */
VECTOR doubles nonzero_product(doubles product, doubles x, doubles y) {
  return (doubles)((longs)magnitude(product) | (longs)(x == 0) | (longs)(y == 0));
}
