/* The loop for lines that hold one term of each output, as in columns.h, but lie wherever a list of
 * offsets says. Each prefetches a later line of the list, which no hardware could foresee. */
#pragma once

#include "cpu/loops/estimates.h"

typedef struct listed_lines {
  vsum_lines lines;
  const int64_t *offsets, *later;
} listed_lines;

VECTOR void add_listed_vector(listed_lines few, int64_t i, longs mask, vsum_estimates *to) {
  estimate e = load_estimate(to, i);
  for (int64_t line = 0; line < few.lines.count; ++line) {
    vsum_lines one = few.lines;
    prefetch(element(one, VSUM_X, 0, i, false), few.later[line]);
    one.data[VSUM_X] += few.offsets[line];
    add_terms(&e, one, 0, i, mask, false);
  }
  store_estimate(to, i, with_least(e, few.lines), few.lines.dtype == VSUM_F64);
}

VECTOR void add_listed_of(listed_lines few, vsum_dtype dtype, vsum_estimates *to) {
  const int64_t length = few.lines.length;
  few.lines.dtype = dtype;
  few.lines.term = VSUM_TERM_VALUE;
  for (int64_t left = few.lines.count; left; left -= few.lines.count) {
    few.lines.count = left < VSUM_LINES_AT_ONCE ? left : VSUM_LINES_AT_ONCE;
    int64_t i = 0;
    for (; i + WIDTH <= length; i += WIDTH) add_listed_vector(few, i, ~(longs){0}, to);
    if (i < length) add_listed_vector(few, length - WIDTH, last_lanes(length), to);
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
