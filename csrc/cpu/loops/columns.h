/* The loop for lines that hold one term of each output. A lane has one output all to itself: with
 * 8 lanes, the third vector takes elements 16 to 23 of each line to estimates 16 to 23. A few lines
 * are added from end to end before the next few, so that memory is read nearly in order. */
#pragma once

#include "cpu/loops/estimates.h"

VECTOR void add_column_vector(vsum_lines few, int64_t i, longs mask, vsum_estimates *to,
                              int64_t first) {
  estimate e = load_estimate(to, first + i);
  for (int64_t line = 0; line < few.count; ++line) add_terms(&e, few, line, i, mask, true);
  store_estimate(to, first + i, with_least(e, few), few.dtype == VSUM_F64);
}

VECTOR void add_columns_of(vsum_lines lines, vsum_estimates *to, int64_t first) {
  const int64_t length = lines.length, bytes = length * vsum_format_of(lines.dtype).size;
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
    for (; i + WIDTH <= length; i += WIDTH) add_column_vector(few, i, ~(longs){0}, to, first);
    if (i < length) add_column_vector(few, length - WIDTH, last_lanes(length), to, first);
  }
}

DEFINE_LOOP(add_columns, add_columns_of)
