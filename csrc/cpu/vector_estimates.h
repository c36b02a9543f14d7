/* Inexact sums that know how wrong they can be, and so can often prove the rounded result.
 *
 * An addition is wrong by at most 2^-53 of its result. So `slack` adds up the magnitudes of all
 * results that were rounded, and 2^-52 * slack bounds the error, with a factor of nearly 2 to spare
 * for the rounding of the bound itself. A *plain* sum rounds in `high`. A *precise* one keeps what
 * `high` loses in `low`, and rounds only there.
 *
 * A bound cannot settle a tie or a zero, which short sums often are. For those, `least` is at most
 * the least term that is not zero. Terms of p bits are then all multiples of one power of two above
 * least * 2^-p. So is every partial sum, and so is the error: if it is smaller, it is zero. */
#pragma once

#include "cpu/vector.h"

typedef struct estimate {
  doubles high, low, slack, least;
} estimate;

VECTOR estimate empty_estimate(void) {
  return (estimate){all(0), all(0), all(0), all(INFINITY)};
}

VECTOR estimate load_estimate(const vsum_estimates *from, int64_t i) {
  return (estimate){load(from->high + i), load(from->low + i), load(from->slack + i),
                    load(from->least + i)};
}

VECTOR void store_estimate(vsum_estimates *to, int64_t i, estimate e, bool precise) {
  store(to->high + i, e.high);
  if (precise) store(to->low + i, e.low);
  store(to->slack + i, e.slack);
  store(to->least + i, e.least);
}

VECTOR void add_rounding(doubles *sum, doubles x, doubles *slack) {
  *sum += x;
  *slack += magnitude(*sum);
}

VECTOR estimate merged(estimate a, estimate b, bool precise) {
  a.least = lesser(a.least, b.least);
  a.slack += b.slack;
  if (precise) {
    add_rounding(&b.low, add_exactly(&a.high, b.high), &a.slack);
    add_rounding(&a.low, b.low, &a.slack);
  } else {
    add_rounding(&a.high, b.high, &a.slack);
  }
  return a;
}

/* A `least` that serves for any terms of this kind, or infinity if it has to be found. That is not
 * worth the time for fp16, whose range is short, nor for norms, which hardly ever tie. A
 * subnormal fp16 is a multiple of the last bit of the least normal one. */
VECTOR double assumed_least(vsum_dtype dtype, vsum_term term) {
  if (dtype != VSUM_F64 && term == VSUM_TERM_SQUARE) return 0x1p-298;
  return dtype == VSUM_F16 && term == VSUM_TERM_VALUE ? 0x1p-14 : INFINITY;
}

/* Adds the terms at x and y, in the lanes of `mask`. Any product of narrow floats fits a double. */
VECTOR void add_terms(estimate *e, const char *x, const char *y, longs mask, vsum_dtype dtype,
                      vsum_term term, bool finds_least) {
  const doubles a = where(mask, load_floats(x, dtype));
  const doubles b = term == VSUM_TERM_PRODUCT ? where(mask, load_floats(y, dtype)) : a;
  const doubles t = term == VSUM_TERM_VALUE ? a : a * b;
  /* One less than the bits of zero is a NaN, which `lesser` passes over. */
  doubles nonzero = (doubles)((longs)magnitude(t) - 1);
  if (dtype == VSUM_F64) {
    doubles lost = add_exactly(&e->high, t);
    if (term != VSUM_TERM_VALUE) {
      add_rounding(&lost, fused(a, b, -t), &e->slack);
      nonzero = nonzero_product(t, a, b);
    }
    add_rounding(&e->low, lost, &e->slack);
  } else {
    add_rounding(&e->high, t, &e->slack);
  }
  if (finds_least && isinf(assumed_least(dtype, term))) e->least = lesser(nonzero, e->least);
}

VECTOR void prefetch_terms(const vsum_block *block, const char *x, const char *y, vsum_term term) {
  vsum_prefetch(x, block->ahead[VSUM_X]);
  if (term == VSUM_TERM_PRODUCT) vsum_prefetch(y, block->ahead[VSUM_Y]);
}

/* A line's last vector starts early, so as to end with it. These are its lanes that are new. */
VECTOR longs last_lanes(int64_t length) {
  return (longs)(lane_numbers() >= WIDTH - length % WIDTH);
}

VECTOR estimate row_estimate(const vsum_block *block, int64_t line, vsum_dtype dtype,
                             vsum_term term) {
  const char *x = block->data[VSUM_X] + line * block->pitch[VSUM_X];
  const char *y = block->data[VSUM_Y] + line * block->pitch[VSUM_Y];
  const int64_t size = vsum_format_of(dtype).size, step = WIDTH * size, end = block->length * size;
  const longs every = ~(longs){0};
  estimate e = empty_estimate();
  e.least = all(assumed_least(dtype, term));
  int64_t at = 0;
  if (end >= 8 * step) { /* two sums, so that neither waits for its last addition */
    estimate other = empty_estimate();
    /* The least bf16 values are found faster before they are widened, four vectors at once. */
    const bool packed = dtype == VSUM_BF16 && term == VSUM_TERM_VALUE;
    packed_halves least = ~(packed_halves){0};
    for (; at + 4 * step <= end; at += 4 * step) {
      if (packed) least = lesser_halves(((packed_halves)load(x + at) & INT16_MAX) - 1, least);
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) {
        if (i * step % 64 == 0) prefetch_terms(block, x + at + i * step, y + at + i * step, term);
        add_terms(i % 2 ? &other : &e, x + at + i * step, y + at + i * step, every, dtype, term,
                  !packed);
      }
    }
    for (int i = 0; i < 4 && packed; ++i) {
      e.least = lesser(load_half((const char *)&least + i * step, dtype), e.least);
    }
    e = merged(e, other, dtype == VSUM_F64);
  }
  for (; at + step <= end; at += step) {
    prefetch_terms(block, x + at, y + at, term);
    add_terms(&e, x + at, y + at, every, dtype, term, true);
  }
  if (at < end)
    add_terms(&e, x + end - step, y + end - step, last_lanes(block->length), dtype, term, true);
  return e;
}

VECTOR estimate alternate_lanes(estimate a, estimate b, int odd) {
  return (estimate){alternate(a.high, b.high, odd), alternate(a.low, b.low, odd),
                    alternate(a.slack, b.slack, odd), alternate(a.least, b.least, odd)};
}

/* Adds up the lanes of WIDTH rows at once, so that lane i of the result is all of row i. */
VECTOR estimate fold(estimate rows[WIDTH], bool precise) {
#pragma GCC unroll 3
  for (int left = WIDTH / 2; left; left /= 2) {
#pragma GCC unroll 4
    for (int i = 0; i < left; ++i) {
      rows[i] = merged(alternate_lanes(rows[2 * i], rows[2 * i + 1], 0),
                       alternate_lanes(rows[2 * i], rows[2 * i + 1], 1), precise);
    }
  }
  if (!precise) rows[0].low = all(0);
  return rows[0];
}

VECTOR void add_rows_of(vsum_block block, vsum_estimates *to, int64_t first, vsum_dtype dtype,
                        vsum_term term) {
  for (int64_t line = 0; line < block.lines; line += WIDTH) {
    estimate rows[WIDTH];
    for (int i = 0; i < WIDTH; ++i) {
      rows[i] =
          line + i < block.lines ? row_estimate(&block, line + i, dtype, term) : empty_estimate();
    }
    const estimate sums =
        merged(load_estimate(to, first + line), fold(rows, dtype == VSUM_F64), true);
    store_estimate(to, first + line, sums, true);
  }
}

VECTOR void add_column_vector(const vsum_block *block, int64_t column, longs mask,
                              vsum_estimates *to, int64_t first, vsum_dtype dtype, vsum_term term) {
  const char *x = block->data[VSUM_X] + column * vsum_format_of(dtype).size;
  const char *y = block->data[VSUM_Y] + column * vsum_format_of(dtype).size;
  estimate e = load_estimate(to, first + column);
  e.least = lesser(all(assumed_least(dtype, term)), e.least);
  for (int64_t line = 0; line < block->lines; ++line) {
    const char *at[] = {x + line * block->pitch[VSUM_X], y + line * block->pitch[VSUM_Y]};
    prefetch_terms(block, at[VSUM_X], at[VSUM_Y], term);
    add_terms(&e, at[VSUM_X], at[VSUM_Y], mask, dtype, term, true);
  }
  store_estimate(to, first + column, e, dtype == VSUM_F64);
}

VECTOR void add_columns_of(vsum_block block, vsum_estimates *to, int64_t first, vsum_dtype dtype,
                           vsum_term term) {
  const int64_t bytes = block.length * vsum_format_of(dtype).size;
  for (int64_t line = 0; line < block.lines; line += VSUM_LINES_AT_ONCE) {
    vsum_block few = block;
    few.lines = block.lines - line < VSUM_LINES_AT_ONCE ? block.lines - line : VSUM_LINES_AT_ONCE;
    for (int a = 0; a < 2; ++a) {
      few.data[a] += line * block.pitch[a];
      /* After the last line come the first lines of the next tile, which lies beside this one. */
      const int64_t end = block.lines * block.pitch[a];
      if (block.pitch[a] > bytes && line * block.pitch[a] + block.ahead[a] >= end) {
        few.ahead[a] += bytes - end;
      }
    }
    int64_t column = 0;
    for (; column + WIDTH <= block.length; column += WIDTH) {
      add_column_vector(&few, column, ~(longs){0}, to, first, dtype, term);
    }
    if (column < block.length) {
      add_column_vector(&few, block.length - WIDTH, last_lanes(block.length), to, first, dtype,
                        term);
    }
  }
}

/* Calls loop(..., dtype, term) with constants, so that each of the twelve is compiled for itself.
 */
#define FOR_TERM(loop, dtype)                                                           \
  (block->term == VSUM_TERM_VALUE    ? loop(*block, to, first, dtype, VSUM_TERM_VALUE)  \
   : block->term == VSUM_TERM_SQUARE ? loop(*block, to, first, dtype, VSUM_TERM_SQUARE) \
                                     : loop(*block, to, first, dtype, VSUM_TERM_PRODUCT))
#define FOR_TYPE_AND_TERM(loop)                            \
  (block->dtype == VSUM_F64    ? FOR_TERM(loop, VSUM_F64)  \
   : block->dtype == VSUM_F32  ? FOR_TERM(loop, VSUM_F32)  \
   : block->dtype == VSUM_BF16 ? FOR_TERM(loop, VSUM_BF16) \
                               : FOR_TERM(loop, VSUM_F16))

TARGET static void add_rows(const vsum_block *block, vsum_estimates *to, int64_t first) {
  FOR_TYPE_AND_TERM(add_rows_of);
}

TARGET static void add_columns(const vsum_block *block, vsum_estimates *to, int64_t first) {
  FOR_TYPE_AND_TERM(add_columns_of);
}

/* Rows that do not start at a multiple of WIDTH also touch the vector after the last. */
TARGET static void clear(vsum_estimates *estimates, int64_t count) {
  for (int64_t i = 0; i < count + WIDTH; i += WIDTH)
    store_estimate(estimates, i, empty_estimate(), true);
}

TARGET static void merge(vsum_estimates *to, const vsum_estimates *others, int64_t first,
                         int64_t count) {
  for (int64_t i = 0; i < count; i += WIDTH) {
    store_estimate(to, i, merged(load_estimate(to, i), load_estimate(others, first + i), true),
                   true);
  }
}
