/* Inexact sums that know how wrong they can be, and so can often prove the rounded result.
 *
 * An addition is wrong by at most 2^-53 of its result. So `rounded` adds up the magnitudes of all
 * results that may have been rounded, and 2^-52 * rounded bounds the error, with a factor of nearly
 * 2 to spare for the rounding of the bound itself. A plain sum rounds in `high`. A precise one
 * keeps what `high` loses in `low`, and rounds only there.
 *
 * A bound cannot settle a tie or a zero, which short sums often are. For those, `least` is at most
 * the least term that is not zero. Terms of p bits are then all multiples of one power of two above
 * least * 2^-p. So is every partial sum, and so is the error: if it is smaller, it is zero. */
#pragma once

#include "cpu/loops/vector.h"

typedef struct estimate {
  doubles high, low, rounded, least;
} estimate;

VECTOR estimate empty_estimate(void) {
  return (estimate){all(0), all(0), all(0), all(INFINITY)};
}

VECTOR estimate load_estimate(const vsum_estimates *from, int64_t i) {
  return (estimate){load(from->high + i), load(from->low + i), load(from->rounded + i),
                    load(from->least + i)};
}

VECTOR void store_estimate(vsum_estimates *to, int64_t i, estimate e, bool precise) {
  store(to->high + i, e.high);
  if (precise) store(to->low + i, e.low);
  store(to->rounded + i, e.rounded);
  store(to->least + i, e.least);
}

VECTOR void add_rounding(doubles *sum, doubles x, doubles *rounded) {
  *sum += x;
  *rounded += magnitude(*sum);
}

VECTOR estimate merged(estimate a, estimate b, vsum_adding adding) {
  a.least = lesser(a.least, b.least);
  a.rounded += b.rounded;
  switch (adding) {
    case VSUM_PLAIN:
      add_rounding(&a.high, b.high, &a.rounded);
      break;
    case VSUM_PRECISE:
      add_rounding(&b.low, add_exactly(&a.high, b.high), &a.rounded);
      add_rounding(&a.low, b.low, &a.rounded);
      break;
    case VSUM_WRAPPING:
      a.high = (doubles)((wrapping)a.high + (wrapping)b.high);
  }
  return a;
}

/* How these lines are added: plainly only if `may_round`, and they are narrow floats. */
VECTOR vsum_adding adding_for(vsum_lines lines, bool may_round) {
  if (lines.dtype == VSUM_I64) return VSUM_WRAPPING;
  return may_round && lines.dtype != VSUM_F64 ? VSUM_PLAIN : VSUM_PRECISE;
}

VECTOR void add_to(vsum_estimates *to, int64_t i, estimate e, vsum_adding adding) {
  store_estimate(to, i, merged(load_estimate(to, i), e, adding), true);
}

/* For some terms, `least` is set to a constant, and the compiler then drops the work of finding it.
 * Squares of narrow floats hardly ever tie. fp16 has a short range, and its subnormals are
 * multiples of the last bit of its least normal number. */
VECTOR estimate with_least(estimate e, vsum_lines lines) {
  if (lines.dtype != VSUM_F64 && lines.term == VSUM_TERM_SQUARE) e.least = all(0x1p-298);
  if (lines.dtype == VSUM_F16 && vsum_has_ranges(lines.dtype, lines.term)) e.least = all(0x1p-14);
  return e;
}

/* Forgets roundings that, for terms of this precision, cannot have lost anything. */
VECTOR estimate settled(estimate e, int precision) {
  const longs exact = (longs)(e.rounded < e.least * vsum_power_of_two(52 - precision));
  e.rounded = where(~exact, e.rounded);
  return e;
}

/* Where an element lies. If `prefetches`, the one that lies `ahead` of it starts to load. */
VECTOR const char *element(vsum_lines lines, int operand, int64_t line, int64_t i,
                           bool prefetches) {
  const char *at =
      lines.data[operand] + line * lines.pitch[operand] + i * vsum_format_of(lines.dtype).size;
  if (prefetches) prefetch(at, lines.ahead[operand]);
  return at;
}

VECTOR doubles less_nans(doubles x, vsum_lines lines) {
  return lines.skips_nan ? where((longs)(magnitude(x) <= INFINITY), x) : x;
}

/* Adds (x - centre)^2. If x is narrow, the distance and its square are rounded, which is three
 * errors of 2^-53 of the term. If not, `cross` is rounded and rest^2 is dropped, which is two of
 * 2^-53 of `cross`. `rounded` grows by at least the term, or `cross`, so four times it covers all.
 *
 * Here `least` is at most the lowest set bit of any x, which proves that small integers are exact.
 */
VECTOR void add_distances(estimate *e, doubles x, doubles centre, longs mask, bool precise) {
  mask &= (longs)(magnitude(x) <= INFINITY);
  doubles distance = x;
  const doubles rest = where(mask, add_exactly(&distance, -centre));
  distance = where(mask, distance);
  const doubles square = distance * distance, cross = (distance + distance) * rest;
  if (precise) {
    doubles lost = add_exactly(&e->high, square);
    add_rounding(&lost, fused(distance, distance, -square), &e->rounded);
    add_rounding(&lost, cross, &e->rounded);
    add_rounding(&e->low, lost, &e->rounded);
  } else {
    add_rounding(&e->high, square, &e->rounded);
  }
  /* Clearing the lowest bit of a power of two leaves a smaller one, or zero. */
  const doubles lowest = x - (doubles)((wrapping)x & ((wrapping)x - 1));
  e->least = lesser((doubles)((longs)magnitude(lowest) - 1), e->least);
}

/* Adds a vector of a line's terms, from element i on, in the lanes of `mask`. Any product of narrow
 * floats fits a double. */
VECTOR void add_terms(estimate *e, vsum_lines lines, int64_t line, int64_t i, longs mask,
                      bool prefetches) {
  const doubles x = load_floats(element(lines, VSUM_X, line, i, prefetches), lines.dtype);
  if (lines.term == VSUM_TERM_MOMENTS) {
    const doubles centre = lines.are_rows ? all(lines.centres[line]) : load(lines.centres + i);
    add_distances(e, x, centre, mask, lines.dtype == VSUM_F64);
    return;
  }
  doubles a = where(mask, less_nans(x, lines)), b = a;
  if (vsum_traits_of(lines.term).operands == 2) {
    b = where(mask, load_floats(element(lines, VSUM_Y, line, i, prefetches), lines.dtype));
  }
  const doubles t = term_of(lines.term, a, b);
  /* One less than the bits of zero is a NaN, which `lesser` passes over. */
  doubles nonzero = (doubles)((longs)magnitude(t) - 1);
  if (lines.dtype == VSUM_F64) {
    doubles lost = add_exactly(&e->high, t);
    if (vsum_traits_of(lines.term).factors == 2) {
      add_rounding(&lost, fused(a, b, -t), &e->rounded);
      nonzero = nonzero_product(t, a, b);
    }
    add_rounding(&e->low, lost, &e->rounded);
  } else if (lines.dtype == VSUM_I64) {
    e->high = (doubles)((wrapping)e->high + (wrapping)t);
    return;
  } else {
    add_rounding(&e->high, t, &e->rounded);
  }
  e->least = lesser(nonzero, e->least);
}

/* Four plain sums of narrow floats, for which nothing is tracked at each addition. Only the range
 * of the elements is found, from their bits, two or four vectors at once. It compares 16 bits at a
 * time, so the range of fp32 may come out a little too wide. */
typedef struct ranged {
  doubles sums[4];
  halves least[2], most[2]; /* of the elements' magnitudes, each in its element's place */
} ranged;

/* The bits of a vector of narrow floats, less their signs, and zero for a NaN that is skipped. */
VECTOR halves magnitudes_at(const char *at, vsum_lines lines) {
  const bool is_f32 = lines.dtype == VSUM_F32;
  const words bits = (words)load(at) & (is_f32 ? 0x7fffffff : 0x7fff7fff);
  if (!lines.skips_nan) return (halves)bits;
  if (is_f32) return (halves)(bits & (words)(bits <= 0x7f800000));
  const uint16_t infinity = lines.dtype == VSUM_F16 ? 0x7c00 : 0x7f80;
  return (halves)bits & (halves)((halves)bits <= infinity);
}

/* Adds four vectors of a line, from element i on. Unless `apart`, all share one vector of ranges.
 */
VECTOR void add_ranged(ranged *r, vsum_lines lines, int64_t line, int64_t i, bool apart) {
  const int size = vsum_format_of(lines.dtype).size, per_load = 8 / size;
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const char *at = element(lines, VSUM_X, line, i + v * WIDTH, v * WIDTH * size % 64 == 0);
    r->sums[v] += term_of(lines.term, less_nans(load_narrow(at, lines.dtype), lines), all(0));
    if (v % per_load) continue;
    const int k = apart ? v / per_load : 0;
    const halves bits = magnitudes_at(at, lines);
    /* One less than the bits of zero is the greatest number, so zeros do not count as least. */
    r->least[k] =
        extreme_halves(size == 4 ? (halves)((words)bits - 1) : bits - 1, r->least[k], false);
    r->most[k] = extreme_halves(bits, r->most[k], true);
  }
}

VECTOR ranged empty_ranged(void) {
  return (ranged){.least = {~(halves){0}, ~(halves){0}}};
}

/* Vector v of a ranged's `least` or `most`. */
VECTOR doubles range_end(const halves *ends, int v, vsum_dtype dtype) {
  return load_narrow((const char *)ends + v * WIDTH * vsum_format_of(dtype).size, dtype);
}

/* The estimate of a plain sum that took at most `additions`, none with a result above `peak`. Those
 * results are multiples of a power of two above least * 2^-p. If `peak` is below 2^53 of those,
 * each is a double, and nothing was rounded. */
VECTOR estimate ranged_estimate(vsum_lines lines, doubles sum, doubles least, doubles peak,
                                int64_t additions) {
  estimate e = with_least((estimate){sum, all(0), peak, lesser(least, all(INFINITY))}, lines);
  e = settled(e, vsum_format_of(lines.dtype).fraction_bits); /* tests peak < least * 2^(53 - p) */
  e.rounded *= (double)additions;
  return e;
}

/* A line's last vector starts early, so as to end with it. These are its lanes that are new: for 21
 * elements in 8 lanes, it holds elements 13 to 20, and lanes 3 to 7 are new. */
VECTOR longs last_lanes(int64_t length) {
  return (longs)(lane_numbers() >= WIDTH - length % WIDTH);
}

/* Defines a loop that runs `body` with the type and term as constants: 25 copies of it. */
/* clang-format off */
#define FOR_TYPE(body, DTYPE, TERM, SKIPS) if (lines->dtype == (DTYPE)) { \
  copy.dtype = DTYPE; copy.term = TERM; copy.skips_nan = SKIPS; body(copy, to, first); }
#define FOR_FLOATS(body, TERM, SKIPS) \
  FOR_TYPE(body, VSUM_F64, TERM, SKIPS) FOR_TYPE(body, VSUM_F32, TERM, SKIPS) \
  FOR_TYPE(body, VSUM_BF16, TERM, SKIPS) FOR_TYPE(body, VSUM_F16, TERM, SKIPS)
#define FOR_TERM(body, TERM) case TERM: FOR_FLOATS(body, TERM, false) break;
#define DEFINE_LOOP(name, body) \
  TARGET static void name(const vsum_lines *lines, vsum_estimates *to, int64_t first) { \
    vsum_lines copy = *lines; \
    FOR_TYPE(body, VSUM_I64, VSUM_TERM_VALUE, false) \
    if (lines->skips_nan) { FOR_FLOATS(body, VSUM_TERM_VALUE, true) return; } \
    switch (lines->term) { \
      FOR_TERM(body, VSUM_TERM_VALUE) FOR_TERM(body, VSUM_TERM_MAGNITUDE) \
      FOR_TERM(body, VSUM_TERM_SQUARE) FOR_TERM(body, VSUM_TERM_PRODUCT) \
      FOR_TERM(body, VSUM_TERM_MOMENTS) \
    } \
  }
/* clang-format on */

/* Rows that do not start at a multiple of WIDTH also touch the vector after the last. */
TARGET static void clear(vsum_estimates *estimates, int64_t count) {
  for (int64_t i = 0; i < count + WIDTH; i += WIDTH)
    store_estimate(estimates, i, empty_estimate(), true);
}

TARGET static void merge(vsum_estimates *to, const vsum_estimates *others, int64_t first,
                         int64_t count, vsum_adding adding) {
  for (int64_t i = 0; i < count; i += WIDTH)
    add_to(to, i, load_estimate(others, first + i), adding);
}
