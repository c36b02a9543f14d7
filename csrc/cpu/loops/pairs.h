/* The loops for pairs, which loops.h describes. */
#pragma once

#include "core/load.h"
#include "cpu/loops/cells.h"

VECTOR void make_pairs_as(const char *x, vsum_dtype dtype, int64_t count, int64_t stride,
                          vsum_pair *pairs) {
  const longs picks = lane_numbers() >> 1, signs = -(lane_numbers() & 1) & INT64_MIN;
  int64_t i = 0;
  for (; stride == 1 && i + WIDTH <= count; i += WIDTH) {
    const char *at = x + i * vsum_format_of(dtype).size;
    prefetch(at, VSUM_PREFETCH_BYTES / 4);
    const doubles values = load_narrow(at, dtype);
    store((double *)(pairs + i), (doubles)((longs)permuted(values, picks) ^ signs));
    store((double *)(pairs + i + WIDTH / 2),
          (doubles)((longs)permuted(values, picks + WIDTH / 2) ^ signs));
  }
  for (; i < count; ++i) pairs[i] = vsum_pair_of(vsum_double_at(x, i * stride, dtype));
}

TARGET static void make_pairs(const char *x, vsum_dtype dtype, int64_t count, int64_t stride,
                              vsum_pair *pairs) {
  if (dtype == VSUM_F32) make_pairs_as(x, VSUM_F32, count, stride, pairs);
  if (dtype == VSUM_BF16) make_pairs_as(x, VSUM_BF16, count, stride, pairs);
  if (dtype == VSUM_F16) make_pairs_as(x, VSUM_F16, count, stride, pairs);
}

TARGET static void add_to_pairs(const double *rows, int64_t count, const vsum_tap *taps,
                                int taps_of_each, double *pairs) {
  enum { VECTORS = VSUM_WIDEST / WIDTH };
  for (; count--; rows += VSUM_WIDEST) {
    doubles row[VECTORS];
    memcpy(row, rows, sizeof row);
    for (const vsum_tap *end = taps + taps_of_each; taps < end; ++taps) {
      double *sums = pairs + taps->source * VSUM_WIDEST;
      prefetch((const char *)sums, VSUM_PREFETCH_BYTES / 4); /* a smooth grid soon comes to it */
      const doubles weight = (doubles)((longs){0} + (int64_t)vsum_bits_of(taps->weight));
#pragma GCC unroll 4
      for (int v = 0; v < VECTORS; ++v)
        store(sums + v * WIDTH, load(sums + v * WIDTH) + weight * row[v]);
    }
  }
}

VECTOR bool round_pairs_as(vsum_pair *pairs, int64_t count, vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  longs sure = ~(longs){0};
  for (int64_t i = 0; i < count; i += WIDTH) {
    const doubles a = load(pairs + i), b = load(pairs + i + WIDTH / 2);
    const doubles plus = alternate(a, b, 0), minus = alternate(a, b, 1);
    char *out = (char *)pairs + i * format.size;
    sure &= round_bounds(plus, minus, format, out) | ((longs)plus == INT64_MIN);
    if (format.size == 4) continue;
    const VECTOR_OF(int32_t) tops =
        __builtin_convertvector((wrapping)plus >> 48, VECTOR_OF(int32_t));
    VECTOR_OF(int16_t) results;
    memcpy(&results, out, sizeof results);
    results |= __builtin_convertvector(tops, VECTOR_OF(int16_t)) & INT16_MIN; /* for -0.0 */
    memcpy(out, &results, sizeof results);
  }
  return !any(~sure);
}

TARGET static bool round_pairs(vsum_pair *pairs, int64_t count, vsum_dtype dtype) {
  if (dtype == VSUM_F32) return round_pairs_as(pairs, count, VSUM_F32);
  if (dtype == VSUM_BF16) return round_pairs_as(pairs, count, VSUM_BF16);
  return round_pairs_as(pairs, count, VSUM_F16);
}

VECTOR void write_changes_as(const char *results, int64_t count, int size, char *out,
                             int64_t stride) {
  const int64_t at_once = (int64_t)sizeof(doubles) / size;
  int64_t i = 0;
  while (stride == 1 && i + at_once <= count &&
         store_changes(out + i * size, results + i * size, size))
    i += at_once;
  for (char spare[4]; i < count; ++i) { /* a branch could not foresee which */
    char *const places[] = {spare, out + i * stride * size};
    const uint64_t bits = vsum_load_bits(results + i * size, size);
    vsum_store_bits(bits, places[bits != vsum_load_bits(places[1], size)], size);
  }
}

TARGET static void write_changes(const char *results, int64_t count, int size, char *out,
                                 int64_t stride) {
  if (size == 2) write_changes_as(results, count, 2, out, stride);
  if (size == 4) write_changes_as(results, count, 4, out, stride);
}
