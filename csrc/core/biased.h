/* Bounds on a sum, in fp32 alone, for cards whose fp64 is slow. For host and device.
 *
 * A *level* is a float that starts at a *bias* far above the terms. Adding a term x to it rounds,
 * but what that loses can be had exactly:
 *
 *     after = level + x;    rest = x + (level - after);    level = after;
 *
 * The rests are tiny, and are added twice, rounding down and up. So the true sum is the level less
 * its bias, plus something in [low, high]. A second level takes the rests of the first, and makes
 * those bounds 2^15 times closer.
 *
 * Proof. Every term is at most `limit` in magnitude, at most 64 are added, and the bias is 256
 * times the limit. So with its 64 roundings a level stays within 26% of its bias. Two floats within
 * a factor of two have an exact difference (Sterbenz), which gives level - after and level - bias.
 * The rest is then the error of one addition, which is always a float. It is at most 2^-24 * 1.26
 * biases, which is below 0.64 * 2^-15 limits. So a second level with 2^-15 times the limit can take
 * it, along with what a product lost, which is below 2^-23 limits. */
#pragma once

#include "core/bounds.h"

enum { VSUM_BIASED_TERMS = 64 };
#define VSUM_BIAS_PER_LIMIT 256.0F
#define VSUM_NEXT_LIMIT 0x1p-15F
/* A limit within these keeps the biases normal, and the levels finite.
 */
#define VSUM_LEAST_LIMIT 0x1p-80F
#define VSUM_MOST_LIMIT 0x1p118F

typedef struct vsum_biased {
  float limit; /* 0, or within the range above */
  float levels[2];
  float low, high;
} vsum_biased;

VSUM_INLINE float vsum_level_start(float limit, int level) {
  return limit * (level ? VSUM_BIAS_PER_LIMIT * VSUM_NEXT_LIMIT : VSUM_BIAS_PER_LIMIT);
}

VSUM_INLINE vsum_biased vsum_start_biased(float limit) {
  const vsum_biased sum = {limit, {vsum_level_start(limit, 0), vsum_level_start(limit, 1)}, 0, 0};
  return sum;
}

/* Adds x to a level, and returns the rest. */
VSUM_INLINE float vsum_level_add(float *level, float x) {
  const float before = *level;
  *level = before + x;
  return x + (before - *level);
}

VSUM_INLINE void vsum_biased_widen(vsum_biased *sum, float low, float high) {
  sum->low = vsum_addf_down(sum->low, low);
  sum->high = vsum_addf_up(sum->high, high);
}

/* `levels` is 1 or 2. */
VSUM_INLINE void vsum_biased_add(vsum_biased *sum, int levels, float x) {
  VSUM_UNROLL
  for (int i = 0; i < levels; ++i) x = vsum_level_add(&sum->levels[i], x);
  vsum_biased_widen(sum, x, x);
}

/* A square's rest can have more bits than a float, so it is itself rounded. The next function
 * allows for that. */
VSUM_INLINE void vsum_biased_add_square(vsum_biased *sum, float x) {
  const float before = sum->levels[0];
  sum->levels[0] = fmaf(x, x, before);
  const float rest = fmaf(x, x, before - sum->levels[0]);
  vsum_biased_widen(sum, rest, rest);
}

/* Call it once, before any square. Each rest is below the next limit, so rounding it loses less
 * than 2^-24 of that. The rest of a 16-bit factor's square is rounded only if it underflows, and
 * then by 2^-150, which is 2^-70 of the least limit. */
VSUM_INLINE void vsum_biased_allow_for_squares(vsum_biased *sum, bool short_factors) {
  const float each = short_factors ? 0x1p-70F : VSUM_NEXT_LIMIT * 0x1p-24F;
  const float allowance = vsum_fmaf_up(sum->limit, each * VSUM_BIASED_TERMS, 0);
  vsum_biased_widen(sum, -allowance, allowance);
}

/* Products cancel, so they always take two levels. What a product loses is a float unless it
 * underflows, and is bounded even then. For 16-bit factors it is otherwise zero, and so skips the
 * second level. */
VSUM_INLINE void vsum_biased_add_product(vsum_biased *sum, bool short_factors, float x, float y) {
  const float product = vsum_fmaf_down(x, y, 0);
  const float low = vsum_fmaf_down(x, y, -product), high = vsum_fmaf_up(x, y, -product);
  vsum_biased_add(sum, 2, product);
  if (short_factors) {
    sum->high = vsum_addf_up(sum->high, high);
  } else {
    const float rest = vsum_level_add(&sum->levels[1], low);
    vsum_biased_widen(sum, rest, vsum_addf_up(rest, vsum_addf_up(high, -low)));
  }
}

/* Adds the sum to an interval. The two levels' moves fit 41 bits, so their sum in fp64 is exact. */
VSUM_INLINE void vsum_interval_add_biased(vsum_interval *to, vsum_biased sum, int levels) {
  double moved = sum.levels[0] - vsum_level_start(sum.limit, 0);
  if (levels == 2) moved += sum.levels[1] - vsum_level_start(sum.limit, 1);
  vsum_interval_add(to, vsum_add_down(moved, sum.low), vsum_add_up(moved, sum.high));
}
