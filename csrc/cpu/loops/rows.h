/* The loop for lines that each hold terms of one output. With 8 lanes, elements 0, 8, 16 and so on
 * of a line go to lane 0. The lanes are added up at the end, for 8 lines at once. */
#pragma once

#include "cpu/loops/estimates.h"

/* Adds a *stretch* of a line, `steps` times four vectors, to four plain sums. Nothing is tracked
 * for each addition. Only the range of the elements is found, from their bits, two or four vectors
 * at once. It compares 16 bits at a time, so the range of fp32 may come out a little too wide.
 *
 * No result in a lane is above `peak`: neither a sum of up to `steps` terms, nor one of the three
 * that join the sums. All are multiples of a power of two above least * 2^-p. If `peak` is below
 * 2^53 of those, each is a double, and nothing was rounded. */
VECTOR estimate ranged_stretch(vsum_lines lines, int64_t line, int64_t begin, int64_t steps) {
  const vsum_format format = vsum_format_of(lines.dtype);
  const int bytes = WIDTH * format.size, per_load = (int)sizeof(doubles) / bytes;
  doubles sums[4] = {0}, peak = all(0), joined = all(0);
  halves least = ~(halves){0}, most = {0};
  for (int64_t i = begin; i < begin + 4 * WIDTH * steps; i += 4 * WIDTH) {
#pragma GCC unroll 4
    for (int v = 0; v < 4; ++v) {
      const char *at = element(lines, VSUM_X, line, i + v * WIDTH, v * bytes % 64 == 0);
      sums[v] += term_of(lines.term, load_narrow(at, lines.dtype), all(0));
      if (v % per_load) continue;
      /* One less than the bits of zero is the greatest number, so zeros do not count as least. */
      const halves size = (halves)((words)load(at) & (format.size == 4 ? 0x7fffffff : 0x7fff7fff));
      least = extreme_halves(format.size == 4 ? (halves)((words)size - 1) : size - 1, least, false);
      most = extreme_halves(size, most, true);
    }
  }
  estimate e = {sums[0] + sums[1] + sums[2] + sums[3], all(0), all(0), all(INFINITY)};
  for (int v = 0; v < per_load; ++v) {
    e.least = lesser(load_narrow((const char *)&least + v * bytes, lines.dtype), e.least);
    peak = greater(load_narrow((const char *)&most + v * bytes, lines.dtype), peak);
  }
  for (int v = 0; v < 4; ++v) joined += magnitude(sums[v]);
  e.rounded = greater(joined, peak * (double)steps);
  e = settled(with_least(e, lines), format.fraction_bits); /* tests peak < least * 2^(53 - p) */
  e.rounded *= (double)(4 * steps);
  return e;
}

/* The same for any terms, in two sums, so that neither waits for its last addition. */
VECTOR estimate stretch(vsum_lines lines, int64_t line, int64_t begin, int64_t steps) {
  if (vsum_has_ranges(lines.dtype, lines.term)) return ranged_stretch(lines, line, begin, steps);
  const int bytes = WIDTH * vsum_format_of(lines.dtype).size, vectors = bytes < 64 ? 4 : 2;
  estimate sums[] = {empty_estimate(), empty_estimate()};
  for (int64_t i = begin; i < begin + 4 * WIDTH * steps; i += vectors * WIDTH) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      add_terms(&sums[v % 2], lines, line, i + v * WIDTH, ~(longs){0}, v * bytes % 64 == 0);
    }
  }
  return merged(sums[0], sums[1], lines.dtype == VSUM_F64);
}

/* Stretches are joined precisely, so that a long row's error is no worse than a short one's. */
VECTOR estimate row_estimate(vsum_lines lines, int64_t line, bool is_short) {
  estimate e = empty_estimate();
  int64_t i = 0;
  for (int64_t steps = 0; !is_short && i + 4 * WIDTH <= lines.length; i += 4 * WIDTH * steps) {
    const int64_t vectors = (lines.length - i) / WIDTH;
    steps = (vectors < VSUM_LONGEST_STRETCH ? vectors : VSUM_LONGEST_STRETCH) / 4;
    const estimate sum = stretch(lines, line, i, steps);
    e = i ? merged(e, sum, true) : sum;
  }
  for (; i + WIDTH <= lines.length; i += WIDTH) add_terms(&e, lines, line, i, ~(longs){0}, true);
  if (i < lines.length)
    add_terms(&e, lines, line, lines.length - WIDTH, last_lanes(lines.length), false);
  return with_least(e, lines);
}

VECTOR estimate alternate_lanes(estimate a, estimate b, int odd) {
  return (estimate){alternate(a.high, b.high, odd), alternate(a.low, b.low, odd),
                    alternate(a.rounded, b.rounded, odd), alternate(a.least, b.least, odd)};
}

/* Adds up the lanes of WIDTH rows at once, so that lane i of the result is all of row i. With four
 * lanes, rows a and b first become (a0 + a1, a2 + a3, b0 + b1, b2 + b3), and so do c and d. The
 * same step on those two vectors gives (a, b, c, d). */
VECTOR estimate add_up_lanes(estimate rows[WIDTH], bool precise) {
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

VECTOR void add_rows_by(vsum_lines lines, vsum_estimates *to, int64_t first, bool is_short) {
  const bool precise =
      lines.dtype == VSUM_F64 || (!is_short && lines.length > VSUM_LONGEST_STRETCH * WIDTH);
  for (int64_t line = 0; line < lines.count; line += WIDTH) {
    estimate rows[WIDTH];
    for (int i = 0; i < WIDTH; ++i) {
      rows[i] = line + i < lines.count ? row_estimate(lines, line + i, is_short) : empty_estimate();
    }
    const estimate sums = precise ? add_up_lanes(rows, true) : add_up_lanes(rows, false);
    const int precision = vsum_format_of(lines.dtype).fraction_bits + 1;
    add_to(to, first + line,
           vsum_has_ranges(lines.dtype, lines.term) ? settled(sums, precision) : sums);
  }
}

VECTOR void add_rows_of(vsum_lines lines, vsum_estimates *to, int64_t first) {
  if (lines.length < VSUM_SHORTEST_STRETCH * WIDTH) add_rows_by(lines, to, first, true);
  if (lines.length >= VSUM_SHORTEST_STRETCH * WIDTH) add_rows_by(lines, to, first, false);
}

DEFINE_LOOP(add_rows, add_rows_of)
