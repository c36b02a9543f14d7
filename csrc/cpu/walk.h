/* The exact way to an output: walks its terms, and adds them to a total. */
#pragma once

#include "cpu/cursor.h"
#include "cpu/loops.h"

/* Terms [begin, end) of the output at `place`. The layout's `times` is left to the caller. */
typedef struct vsum_terms {
  const vsum_layout *layout;
  vsum_term term;
  vsum_place place;
  int64_t begin, end;
} vsum_terms;

/* Both add to a total that is wide enough, and need the default floating-point mode. A total that
 * starts empty stays readable, through any number of calls on consecutive terms. */

/* For values of fp32, bf16 or fp16. */
void vsum_walk_floats(vsum_terms terms, vsum_total total);
/* For any terms. */
void vsum_walk_doubles(vsum_terms terms, vsum_total total);

static inline bool vsum_adder_takes(const vsum_layout *layout, vsum_term term) {
  return term == VSUM_TERM_VALUE && vsum_is_f32_or_half(layout->dtypes[VSUM_X]);
}
