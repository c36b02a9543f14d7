/* The loop for lines that each hold terms of one output. With 8 lanes, elements 0, 8, 16 and so on
 * of a line go to lane 0. The lanes are added up at the end, for 8 lines at once. */
#pragma once

#include "cpu/loops/estimates.h"

/* Adds a *stretch* of a line of narrow floats: `steps` times four vectors. A result is a sum of at
 * most `steps` terms, or else joins the four sums. */
VECTOR estimate ranged_stretch(vsum_lines lines, int64_t line, int64_t begin, int64_t steps) {
  ranged r = empty_ranged();
  for (int64_t i = begin; i < begin + 4 * WIDTH * steps; i += 4 * WIDTH)
    add_ranged(&r, lines, line, i, false);
  const halves ends[] = {r.least[0], r.most[0]};
  doubles least = all(INFINITY), most = all(0), joined = all(0);
  for (int v = 0; v < 8 / vsum_format_of(lines.dtype).size; ++v) {
    least = lesser(range_end(&ends[0], v, lines.dtype), least);
    most = greater(range_end(&ends[1], v, lines.dtype), most);
  }
  for (int v = 0; v < 4; ++v) joined += magnitude(r.sums[v]);
  const doubles sum = r.sums[0] + r.sums[1] + r.sums[2] + r.sums[3];
  return ranged_estimate(lines, sum, least, greater(joined, most * (double)steps), 4 * steps);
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
  return merged(sums[0], sums[1], adding_for(lines, true));
}

/* Stretches are joined precisely, so that a long row's error is no worse than a short one's. */
VECTOR estimate row_estimate(vsum_lines lines, int64_t line, bool is_short) {
  estimate e = empty_estimate();
  int64_t i = 0;
  for (int64_t steps = 0; !is_short && i + 4 * WIDTH <= lines.length; i += 4 * WIDTH * steps) {
    const int64_t vectors = (lines.length - i) / WIDTH;
    steps = (vectors < VSUM_LONGEST_STRETCH ? vectors : VSUM_LONGEST_STRETCH) / 4;
    const estimate sum = stretch(lines, line, i, steps);
    e = i ? merged(e, sum, adding_for(lines, false)) : sum;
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
VECTOR estimate add_up_lanes(estimate rows[WIDTH], vsum_adding adding) {
#pragma GCC unroll 3
  for (int left = WIDTH / 2; left; left /= 2) {
#pragma GCC unroll 4
    for (int i = 0; i < left; ++i) {
      rows[i] = merged(alternate_lanes(rows[2 * i], rows[2 * i + 1], 0),
                       alternate_lanes(rows[2 * i], rows[2 * i + 1], 1), adding);
    }
  }
  if (adding != VSUM_PRECISE) rows[0].low = all(0);
  return rows[0];
}

VECTOR void add_rows_by(vsum_lines lines, vsum_estimates *to, int64_t first, bool is_short) {
  const bool is_long = !is_short && lines.length > VSUM_LONGEST_STRETCH * WIDTH;
  const vsum_adding careful = adding_for(lines, false), quick = adding_for(lines, true);
  for (int64_t line = 0; line < lines.count; line += WIDTH) {
    estimate rows[WIDTH];
    for (int i = 0; i < WIDTH; ++i) {
      rows[i] = line + i < lines.count ? row_estimate(lines, line + i, is_short) : empty_estimate();
    }
    const estimate sums =
        is_long && careful != quick ? add_up_lanes(rows, careful) : add_up_lanes(rows, quick);
    const int precision = vsum_format_of(lines.dtype).fraction_bits + 1;
    add_to(to, first + line,
           vsum_has_ranges(lines.dtype, lines.term) ? settled(sums, precision) : sums, careful);
  }
}

VECTOR void add_rows_of(vsum_lines lines, vsum_estimates *to, int64_t first) {
  lines.are_rows = true;
  if (lines.length < VSUM_SHORTEST_STRETCH * WIDTH) add_rows_by(lines, to, first, true);
  if (lines.length >= VSUM_SHORTEST_STRETCH * WIDTH) add_rows_by(lines, to, first, false);
}

DEFINE_LOOP(add_rows, add_rows_of)
