/* The loops for lines that hold one term of each output, as in columns.h, but lie wherever a list
 * of offsets says. Each line prefetches a later one of the list, which no hardware could foresee.
 */
#pragma once

#include "cpu/loops/columns.h"

typedef struct listed_lines {
  vsum_lines lines;
  const int64_t *offsets, *later;
} listed_lines;

enum {
  LISTED_VECTORS = WIDTH / 2
}; /* that share a look at the list; more would not fit in registers */

VECTOR vsum_lines listed_line(listed_lines all, int64_t line) {
  vsum_lines one = all.lines;
  one.data[VSUM_X] += all.offsets[line];
  one.ahead[VSUM_X] = all.later[line] - all.offsets[line];
  return one;
}

VECTOR void add_listed_vectors(listed_lines few, int64_t i, int vectors, longs mask,
                               vsum_estimates *to) {
  const int bytes = WIDTH * vsum_format_of(few.lines.dtype).size;
  estimate sums[LISTED_VECTORS];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) sums[v] = load_estimate(to, i + v * WIDTH);
  for (int64_t line = 0; line < few.lines.count; ++line) {
    const vsum_lines one = listed_line(few, line);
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

VECTOR ranged add_listed_ranged(ranged r, listed_lines few, int64_t i) {
  for (int64_t line = 0; line < few.lines.count; ++line)
    add_ranged(&r, listed_line(few, line), 0, i, true);
  return r;
}

VECTOR void add_listed_of(listed_lines few, vsum_dtype dtype, vsum_estimates *to) {
  const int64_t length = few.lines.length;
  few.lines.dtype = dtype;
  few.lines.term = VSUM_TERM_VALUE;
  for (int64_t left = few.lines.count; left; left -= few.lines.count) {
    const bool is_ranged = dtype != VSUM_F64 && left >= VSUM_RANGED_LINES;
    const int64_t most = is_ranged ? VSUM_RANGED_LINES : VSUM_LINES_AT_ONCE;
    few.lines.count = left < most ? left : most;
    int64_t i = 0;
    for (estimate sums[4]; is_ranged && i + 4 * WIDTH <= length; i += 4 * WIDTH) {
      sums_of_ranged(add_listed_ranged(empty_ranged(), few, i), few.lines, sums);
#pragma GCC unroll 4
      for (int v = 0; v < 4; ++v) add_to(to, i + v * WIDTH, sums[v], VSUM_PRECISE);
    }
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

/* The sums replace one of their own terms, so they wait in a stage until all are proven. */
VECTOR bool write_listed_of(listed_lines few, vsum_dtype dtype, char *out, int64_t out_ahead) {
  _Alignas(64) char stage[VSUM_STRIP * sizeof(float)];
  const int64_t length = few.lines.length, size = vsum_format_of(dtype).size;
  few.lines.dtype = dtype;
  few.lines.term = VSUM_TERM_VALUE;
  const vsum_lines old = {VSUM_TERM_VALUE, dtype, 1, length, .data = {out}, .ahead = {out_ahead}};
  vsum_lines both = few.lines;
  both.count += old.count;
  longs sure = ~(longs){0};
  for (int64_t next = 0; next < length; next += 4 * WIDTH) {
    const int64_t i = start_of_four(next, length);
    const ranged r = add_listed_ranged(ranged_columns(old, i), few, i);
    sure &= write_ranged(r, both, (vsum_result){VSUM_ENDING_NONE, dtype, 0}, stage + i * size);
  }
  if (any(~sure)) return false;
  memcpy(out, stage, (size_t)(length * size));
  return true;
}

TARGET static bool write_listed(const vsum_lines *lines, const int64_t *offsets, int64_t ahead,
                                char *out, int64_t out_ahead) {
  const listed_lines all = {*lines, offsets, offsets + ahead};
  if (lines->dtype == VSUM_F32) return write_listed_of(all, VSUM_F32, out, out_ahead);
  if (lines->dtype == VSUM_BF16) return write_listed_of(all, VSUM_BF16, out, out_ahead);
  return write_listed_of(all, VSUM_F16, out, out_ahead);
}
