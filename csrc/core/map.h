/* A separable map whose arguments have been checked, and the exact value of one of its outputs, for
 * host and device. An engine bounds each output first, and asks for that value if in doubt. */
#pragma once

#include "core/band.h"
#include "core/finish.h"

enum { VSUM_MAP_AXES = 3 };

/* An output's place in its plane. */
typedef struct vsum_pixel {
  int32_t targets[VSUM_MAP_AXES];
} vsum_pixel;

typedef struct vsum_map_job {
  vsum_dtype dtype, out_dtype;
  int axes;                       /* that were given; the other bands have one place */
  vsum_band bands[VSUM_MAP_AXES]; /* the tensors' last axis first */
  /* The channel, and then the batch. Each pair of them names a *plane*: an image of its own. */
  int64_t planes[2], source_strides[2], out_strides[2];
  int64_t divisor;
  const char *source;
  const int64_t *chosen;
  char *out;
  vsum_pixel first; /* at which the tables start, if an engine makes them a part at a time */
} vsum_map_job;

#ifndef __cplusplus
/* Takes arguments whose tensors have been checked. `planes` are zero if there are no outputs. */
vsum_status vsum_make_map_job(const vsum_map *map, vsum_map_job *job);
/* Where a target's taps start in the band's table; or after the last target, where they end. */
int64_t vsum_taps_before(const vsum_band *band, int64_t target);
#endif

VSUM_INLINE int64_t vsum_number_of(const vsum_map_job *job, vsum_pixel pixel) {
  const int64_t row = (int64_t)pixel.targets[2] * job->bands[1].targets + pixel.targets[1];
  return row * job->bands[0].targets + pixel.targets[0];
}

/* A term is a double times three weights. A weight is below 2^31, and its last bit is at least
 * 2^-200: a position is a multiple of 2^-84, and a cubic's last step adds a whole number. So the
 * terms are multiples of 2^-1674, and 2^40 of them stay below 2^1157. */
enum { VSUM_MAP_FIRST_LIMB = -48, VSUM_MAP_LIMBS = 92, VSUM_PRODUCT_DIGITS = 8 };
static_assert(VSUM_LIMB_BITS * VSUM_MAP_FIRST_LIMB + VSUM_UNIT_EXPONENT <= -1674, "the least term");
static_assert(VSUM_LIMB_BITS * (VSUM_MAP_FIRST_LIMB + VSUM_MAP_LIMBS - 1) + VSUM_UNIT_EXPONENT >=
                  1157,
              "the greatest sum");
static_assert(VSUM_LIMB_BITS * VSUM_PRODUCT_DIGITS >= 4 * 53 + VSUM_LIMB_BITS - 1,
              "a shifted term");

/* total += x * the weights. Each limb grows by less than 2^32. */
VSUM_INLINE void vsum_add_weighted(vsum_total total, vsum_value x,
                                   const double weights[VSUM_MAP_AXES]) {
  uint64_t factors[VSUM_MAP_AXES + 1] = {x.magnitude};
  VSUM_UNROLL
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    const vsum_value weight = vsum_decode(vsum_bits_of(weights[a]), vsum_format_of(VSUM_F64));
    factors[a + 1] = weight.magnitude;
    x.exponent += weight.exponent;
    x.negative ^= weight.negative;
    if (!weight.magnitude) x.magnitude = 0;
  }
  if (x.nan || x.infinite) {
    *vsum_word(total, total.limbs + vsum_value_flag(x)) = 1;
    return;
  }
  if (!x.magnitude) return;
  const int place = x.exponent - vsum_limb_exponent(total.first);
  uint32_t digits[VSUM_PRODUCT_DIGITS] = {UINT32_C(1) << place % VSUM_LIMB_BITS};
  VSUM_UNROLL
  for (int f = 0; f <= VSUM_MAP_AXES; ++f) {
    vsum_u128 carry = 0;
    VSUM_UNROLL
    for (int i = 0; i < VSUM_PRODUCT_DIGITS; ++i, carry >>= VSUM_LIMB_BITS) {
      carry += (vsum_u128)digits[i] * factors[f];
      digits[i] = (uint32_t)carry;
    }
  }
  VSUM_UNROLL
  for (int i = 0; i < VSUM_PRODUCT_DIGITS; ++i) {
    if (digits[i])
      *vsum_word(total, place / VSUM_LIMB_BITS + i) += x.negative ? -(int64_t)digits[i] : digits[i];
  }
}

/* Writes one output of the plane that starts at this offset in the source. */
VSUM_INLINE void vsum_map_exactly(const vsum_map_job *job, int64_t plane, vsum_pixel pixel,
                                  void *out) {
  enum { TERMS_PER_CARRY = 1 << 28 };
  int64_t words[VSUM_MAP_LIMBS + VSUM_FLAGS] = {0};
  const vsum_total total = {words, 1, VSUM_MAP_FIRST_LIMB, VSUM_MAP_LIMBS};
  const vsum_format format = vsum_format_of(job->dtype);
  vsum_span spans[VSUM_MAP_AXES];
  int64_t terms = 1, divisor = job->divisor;
  VSUM_UNROLL
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    spans[a] = job->bands[a].spans[pixel.targets[a] - job->first.targets[a]];
    terms *= spans[a].count;
    divisor *= spans[a].divisor;
  }
  int32_t at[VSUM_MAP_AXES] = {0};
  VSUM_ROLLED
  for (int64_t term = 1; term <= terms; ++term) {
    double weights[VSUM_MAP_AXES];
    int64_t offset = plane;
    bool steps = true;
    VSUM_UNROLL
    for (int a = 0; a < VSUM_MAP_AXES; ++a) {
      const vsum_tap tap = job->bands[a].taps[spans[a].first + at[a]];
      weights[a] = tap.weight;
      offset += tap.source * job->bands[a].source_stride;
      steps = steps && ++at[a] == spans[a].count;
      if (steps) at[a] = 0;
    }
    if (!job->chosen || job->chosen[offset] == vsum_number_of(job, pixel))
      vsum_add_weighted(
          total,
          vsum_decode(vsum_load_bits(job->source + offset * format.size, format.size), format),
          weights);
    if (term % TERMS_PER_CARRY == 0) vsum_scale(total, 1);
  }
  const vsum_result result = {VSUM_ENDING_DIVIDE, job->out_dtype, divisor};
  vsum_round_prefix(vsum_prefix_of(total), vsum_flag_of(total), false, result, out);
}
