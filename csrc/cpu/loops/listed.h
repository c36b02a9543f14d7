/* The loop for lines that hold one term of each output, as in columns.h, but lie wherever a list of
 * offsets says. Each prefetches a later line of the list, which no hardware could foresee. */
#pragma once

#include "cpu/loops/estimates.h"

typedef struct listed_lines {
  vsum_lines lines;
  const int64_t *offsets, *later;
} listed_lines;

enum {
  LISTED_VECTORS = WIDTH / 2
}; /* that share a look at the list; more would not fit in registers */

VECTOR void add_listed_vectors(listed_lines few, int64_t i, int vectors, longs mask,
                               vsum_estimates *to) {
  const int bytes = WIDTH * vsum_format_of(few.lines.dtype).size;
  estimate sums[LISTED_VECTORS];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) sums[v] = load_estimate(to, i + v * WIDTH);
  for (int64_t line = 0; line < few.lines.count; ++line) {
    vsum_lines one = few.lines;
    one.data[VSUM_X] += few.offsets[line];
    one.ahead[VSUM_X] = few.later[line] - few.offsets[line];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      add_terms(&sums[v], one, 0, i + v * WIDTH, mask, v * bytes % 64 == 0);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    store_estimate(to, i + v * WIDTH, with_least(sums[v], few.lines), few.lines.dtype == VSUM_F64);
  }
}

VECTOR void add_listed_of(listed_lines few, vsum_dtype dtype, vsum_estimates *to) {
  const int64_t length = few.lines.length;
  few.lines.dtype = dtype;
  few.lines.term = VSUM_TERM_VALUE;
  for (int64_t left = few.lines.count; left; left -= few.lines.count) {
    few.lines.count = left < VSUM_LINES_AT_ONCE ? left : VSUM_LINES_AT_ONCE;
    int64_t i = 0;
    for (; i + LISTED_VECTORS * WIDTH <= length; i += LISTED_VECTORS * WIDTH) {
      add_listed_vectors(few, i, LISTED_VECTORS, ~(longs){0}, to);
    }
    for (; i + WIDTH <= length; i += WIDTH) add_listed_vectors(few, i, 1, ~(longs){0}, to);
    if (i < length) add_listed_vectors(few, length - WIDTH, 1, last_lanes(length), to);
    few.offsets += few.lines.count;
    few.later += few.lines.count;
  }
}

TARGET static void add_listed(const vsum_lines *lines, const int64_t *offsets, int64_t ahead,
                              vsum_estimates *to) {
  const listed_lines all = {*lines, offsets, offsets + ahead};
  if (lines->dtype == VSUM_F64) add_listed_of(all, VSUM_F64, to);
  if (lines->dtype == VSUM_F32) add_listed_of(all, VSUM_F32, to);
  if (lines->dtype == VSUM_BF16) add_listed_of(all, VSUM_BF16, to);
  if (lines->dtype == VSUM_F16) add_listed_of(all, VSUM_F16, to);
}
