/* The loop for lines that hold one term of each output. A lane has one output all to itself: with
 * 8 lanes, the third vector takes elements 16 to 23 of each line to estimates 16 to 23. A few lines
 * are added from end to end before the next few, so that memory is read nearly in order. */
#pragma once

#include "cpu/loops/certify.h"

VECTOR void add_column_vector(vsum_lines few, int64_t i, longs mask, vsum_estimates *to,
                              int64_t first) {
  /* A variance's subtraction magnifies the error, so its few lines are joined precisely. */
  const bool apart = few.term == VSUM_TERM_MOMENTS && few.dtype != VSUM_F64;
  estimate e = apart ? empty_estimate() : load_estimate(to, first + i);
  for (int64_t line = 0; line < few.count; ++line) add_terms(&e, few, line, i, mask, true);
  if (apart) add_to(to, first + i, e, VSUM_PRECISE);
  if (!apart) store_estimate(to, first + i, with_least(e, few), few.dtype == VSUM_F64);
}

/* The sums of four vectors of a few lines of narrow floats, which are nearly always exact. */
VECTOR void sums_of_ranged(ranged r, vsum_lines few, estimate sums[4]) {
  const halves least[] = {r.least[0], r.least[1]}, most[] = {r.most[0], r.most[1]};
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    const doubles peak = range_end(most, v, few.dtype) * (double)few.count;
    sums[v] = ranged_estimate(few, r.sums[v], range_end(least, v, few.dtype), peak, few.count);
  }
}

VECTOR ranged ranged_columns(vsum_lines few, int64_t i) {
  ranged r = empty_ranged();
  for (int64_t line = 0; line < few.count; ++line) add_ranged(&r, few, line, i, true);
  return r;
}

VECTOR void add_columns_of(vsum_lines lines, vsum_estimates *to, int64_t first) {
  lines.are_rows = false;
  const int64_t length = lines.length, bytes = length * vsum_format_of(lines.dtype).size;
  const bool is_ranged =
      vsum_has_ranges(lines.dtype, lines.term) && lines.count > VSUM_LINES_AT_ONCE;
  for (int64_t line = 0; line < lines.count; line += VSUM_LINES_AT_ONCE) {
    vsum_lines few = lines;
    few.count = lines.count - line < VSUM_LINES_AT_ONCE ? lines.count - line : VSUM_LINES_AT_ONCE;
    for (int a = 0; a < vsum_traits_of(lines.term).operands; ++a) {
      few.data[a] += line * lines.pitch[a];
      /* After the last line come the first lines of the next strip, which lies beside this one. */
      const int64_t end = lines.count * lines.pitch[a],
                    target = line * lines.pitch[a] + lines.ahead[a];
      if (lines.pitch[a] > bytes && target >= end) few.ahead[a] += bytes - end;
    }
    int64_t i = 0;
    for (estimate sums[4]; is_ranged && i + 4 * WIDTH <= length; i += 4 * WIDTH) {
      /* So a long column stays exact, as it must if it cancels. */
      sums_of_ranged(ranged_columns(few, i), few, sums);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) add_to(to, first + i + v * WIDTH, sums[v], VSUM_PRECISE);
    }
    for (; i + WIDTH <= length; i += WIDTH) add_column_vector(few, i, ~(longs){0}, to, first);
    if (i < length) add_column_vector(few, length - WIDTH, last_lanes(length), to, first);
  }
}

DEFINE_LOOP(add_columns, add_columns_of)

static_assert(VSUM_LINES_AT_ONCE < 1 << 28, "round_exact_sum may divide by the count of lines");

/* Rounds the four sums of these lines into `out`, and returns the lanes in which all are right. */
VECTOR longs write_ranged(ranged r, vsum_lines lines, vsum_result result, char *out) {
  const vsum_format format = vsum_format_of(result.dtype);
  estimate sums[4];
  sums_of_ranged(r, lines, sums);
  longs sure = ~(longs){0};
#pragma GCC unroll 4
  for (int v = 0; v < 4; ++v) {
    char *at = out + v * WIDTH * format.size;
    sure &= (longs)(sums[v].rounded == 0) & round_exact_sum(sums[v].high, result, format, at);
  }
  return sure;
}

/* Where the four vectors that hold element `next` start. The last four end with the line. */
VECTOR int64_t start_of_four(int64_t next, int64_t length) {
  return next + 4 * WIDTH <= length ? next : length - 4 * WIDTH;
}

VECTOR bool write_columns_of(vsum_lines lines, vsum_dtype dtype, vsum_result result, char *out) {
  const int size = vsum_format_of(result.dtype).size;
  lines.dtype = dtype;
  lines.term = VSUM_TERM_VALUE;
  longs sure = ~(longs){0};
  for (int64_t next = 0; next < lines.length; next += 4 * WIDTH) {
    const int64_t i = start_of_four(next, lines.length);
    prefetch(out + i * size, lines.length * size);
    prefetch(out + (i + 2 * WIDTH) * size, lines.length * size);
    sure &= write_ranged(ranged_columns(lines, i), lines, result, out + i * size);
  }
  return !any(~sure);
}

TARGET static bool write_columns(const vsum_lines *lines, vsum_result result, char *out) {
  if (lines->dtype == VSUM_F32) return write_columns_of(*lines, VSUM_F32, result, out);
  if (lines->dtype == VSUM_BF16) return write_columns_of(*lines, VSUM_BF16, result, out);
  return write_columns_of(*lines, VSUM_F16, result, out);
}
