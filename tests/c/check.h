/* What the C tests share: a check that stops the program, and an oracle that works bit by bit. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vsum.h"

#define CHECK(condition) check_at(condition, #condition, __FILE__, __LINE__)

static inline void check_at(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
  abort();
}

enum { ORACLE_BITS = 400 };

/* ones[i] counts 2^(i - 150). */
typedef struct oracle {
  int64_t ones[ORACLE_BITS];
  bool nan, infinity[2];
} oracle;

static inline size_t element_size(vsum_dtype dtype) {
  return dtype == VSUM_F32 ? 4 : 2;
}

static inline void oracle_add(oracle *total, const void *element, vsum_dtype dtype, bool negated) {
  const int width = 8 * (int)element_size(dtype);
  const int exponent_bits = dtype == VSUM_F16 ? 5 : 8;
  const int fraction_bits = width - 1 - exponent_bits;
  uint32_t bits = 0;
  memcpy(&bits, element, element_size(dtype));
  const bool negative = (bits >> (width - 1)) != negated;
  const int field = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
  const int64_t fraction = bits & ((1U << fraction_bits) - 1);
  if (field == (1 << exponent_bits) - 1) {
    *(fraction ? &total->nan : &total->infinity[negative]) = true;
    return;
  }
  const int64_t significand = fraction + (field ? 1 << fraction_bits : 0);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  total->ones[(field ? field : 1) - bias - fraction_bits + 150] +=
      negative ? -significand : significand;
}

static inline void oracle_add_tensor(oracle *total, const vsum_tensor *tensor) {
  int64_t count = 1;
  for (int64_t d = 0; d < tensor->ndim; ++d) count = tensor->sizes[d] ? count : 0;
  for (int64_t d = 0; d < tensor->ndim; ++d) count *= tensor->sizes[d];
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = tensor->strides ? 0 : i;
    for (int64_t d = 0, rest = i; tensor->strides && d < tensor->ndim; rest /= tensor->sizes[d++]) {
      offset += rest % tensor->sizes[d] * tensor->strides[d];
    }
    oracle_add(total, (const char *)tensor->data + offset * (int64_t)element_size(tensor->dtype),
               tensor->dtype, tensor->negated != 0);
  }
}

/* Writes the binary digits of sign * total. Returns false if that is negative. */
static inline bool oracle_digits(const oracle *total, int sign, bool digits[ORACLE_BITS]) {
  int64_t carry = 0;
  for (int i = 0; i < ORACLE_BITS; ++i) {
    carry += sign * total->ones[i];
    digits[i] = carry % 2 != 0;
    carry = (carry - digits[i]) / 2;
  }
  return carry == 0;
}

static inline uint64_t oracle_bits(const oracle *total, vsum_dtype dtype) {
  const int fraction_bits = dtype == VSUM_F32 ? 23 : 52;
  const int bias = dtype == VSUM_F32 ? 127 : 1023;
  const uint64_t infinity = (uint64_t)(2 * bias + 1) << fraction_bits;
  const uint64_t sign = (uint64_t)(2 * bias + 2) << fraction_bits;
  if (total->nan || (total->infinity[0] && total->infinity[1])) {
    return infinity + (UINT64_C(1) << (fraction_bits - 1));
  }
  if (total->infinity[0] || total->infinity[1]) return infinity + (total->infinity[1] ? sign : 0);

  bool digits[ORACLE_BITS];
  const bool negative = !oracle_digits(total, 1, digits);
  if (negative) oracle_digits(total, -1, digits);
  int top = ORACLE_BITS - 1;
  while (top >= 0 && !digits[top]) --top;
  if (top < 0) return 0;
  if (top - 150 < 1 - bias) top = 151 - bias;
  uint64_t kept = 0;
  bool half = false, more = false;
  for (int i = top; i >= 0 || i >= top - fraction_bits; --i) {
    const bool digit = i >= 0 && digits[i];
    if (i >= top - fraction_bits) kept = 2 * kept + digit;
    if (i == top - fraction_bits - 1) half = digit;
    if (i < top - fraction_bits - 1) more = more || digit;
  }
  kept += half && (more || kept % 2);
  const uint64_t magnitude = ((uint64_t)(top - 151 + bias) << fraction_bits) + kept;
  return (magnitude < infinity ? magnitude : infinity) + (negative ? sign : 0);
}
