/* A product whose arguments have been checked, the bound on its error in fp64, and the exact value
 * of one of its outputs, for host and device.
 *
 * A *line* is a row of x or a column of y. An engine adds each output's terms in fp64, and measures
 * each line on the way. Those measures bound every output, and the few in doubt are redone. */
#pragma once

#include "core/finish.h"

enum { VSUM_PRODUCT_AXES = 4 };

/* In elements. */
typedef struct vsum_position {
  int64_t factors[2], out, bias;
} vsum_position;

/* Dimensions that are counted as one, the fastest first. There is at least one. */
typedef struct vsum_nest {
  int count;
  int64_t size; /* of them all */
  int64_t sizes[VSUM_PRODUCT_AXES];
  vsum_position strides[VSUM_PRODUCT_AXES];
} vsum_nest;

typedef struct vsum_product_job {
  vsum_dtype dtype, out_dtype;
  bool negated, bias_negated;
  /* Each factor's lines. Neighbouring lines of the first have the closer outputs. */
  vsum_nest lines[2];
  vsum_nest batch, terms;
  int64_t outputs;
  const char *factors[2], *bias;
  char *out;
} vsum_product_job;

#ifndef __cplusplus
struct vsum_product;
vsum_status vsum_check_product(const struct vsum_product *product, vsum_product_job *job);
#endif

VSUM_INLINE vsum_position vsum_step_from(vsum_position from, vsum_position stride, int64_t steps) {
  const vsum_position to = {
      {from.factors[0] + stride.factors[0] * steps, from.factors[1] + stride.factors[1] * steps},
      from.out + stride.out * steps,
      from.bias + stride.bias * steps};
  return to;
}

VSUM_INLINE vsum_position vsum_locate(const vsum_nest *axes, int64_t index, vsum_position from) {
  int a = 0;
  VSUM_ROLLED
  for (; a < axes->count - 1; ++a) {
    const int64_t rest = (int64_t)((uint64_t)index / (uint64_t)axes->sizes[a]);
    from = vsum_step_from(from, axes->strides[a], index - rest * axes->sizes[a]);
    index = rest;
  }
  return vsum_step_from(from, axes->strides[a], index);
}

/* Outputs are numbered by the first factor's line, then the second's, then the batch. */
VSUM_INLINE vsum_position vsum_locate_output(const vsum_product_job *job, int64_t number) {
  vsum_position at = {{0, 0}, 0, 0};
  VSUM_ROLLED
  for (int side = 0; side < 2; ++side) {
    at = vsum_locate(&job->lines[side], number % job->lines[side].size, at);
    number /= job->lines[side].size;
  }
  return vsum_locate(&job->batch, number, at);
}

/* The bound, for factors of fp32 or 16 bits.
 *
 * Each term is an exact double, a multiple of 2^-298 and below 2^256. So no sum underflows or
 * overflows, a sum that is not finite is the true result, and an addition errs by at most u = 2^-53
 * times its result. Let S be the sum of the terms' magnitudes.
 *
 * 1. A line's `norm` is its 2-norm, or more: sqrt(the sum of its magnitudes * the greatest) will
 * do. By Cauchy and Schwarz, S is at most the product of two lines' norms, the output's `size`.
 *
 * 2. The terms come in *stretches* of at most L, which are added in any order. The result of any
 *    addition is made of some terms of one stretch, and perhaps the running sum before it. Say that
 *    R additions in all take in a running sum, and that those sums' magnitudes come to `peaks`. A
 *    stretch has at most L additions, or L + 1 if it is summed apart from zero, and the first of
 *    those is exact. So the errors come to at most u (peaks + L S), times (1 + u)^(L + 1) for the
 *    errors within those results.
 *
 * 3. No running sum is above S (1 + u)^(2^41), so R times `size` may stand for `peaks`.
 *
 * 4. Say that a line's elements are all multiples of a power of two, its `unit`, and call its norm
 *    over that its `width`. Every partial sum is a multiple of the two units' product, and at most
 *    the two widths' product times that. If this is within 2^53, nothing rounds at all. That proves
 *    the ties and zeros of whole numbers, and of one-hot rows.
 *
 * The margin below covers those powers of 1 + u, the roundings in working out the bound, and
 * sums of magnitudes that are low by a part in 2^12. */
#define VSUM_PRODUCT_MARGIN (1 + 0x1p-9)
/* An engine that rounds to nearest as it adds the bias, and then the error, widens that error by
 * this part of the output. */
#define VSUM_PRODUCT_ENDS 0x1p-51

/* A width that proves nothing. */
#define VSUM_WIDEST_LINE 0x1p60F

typedef struct vsum_line_measure {
  double norm;
  float width;
} vsum_line_measure;

/* `unit` is any positive number. The greatest power of two within it divides each element. */
VSUM_INLINE vsum_line_measure vsum_measure_line(double magnitudes, double greatest, double unit) {
  const double norm = sqrt(magnitudes * greatest) * VSUM_PRODUCT_MARGIN;
  const double width = norm * vsum_power_of_two(1023 - (int)(vsum_bits_of(unit) >> 52 & 0x7ff));
  const vsum_line_measure measure = {norm,
                                     width < VSUM_WIDEST_LINE ? (float)width : VSUM_WIDEST_LINE};
  return measure;
}

/* The most by which a finite sum is wrong. `running` is R, and `stretch` is L. */
VSUM_INLINE double vsum_product_error(vsum_line_measure row, vsum_line_measure column, double peaks,
                                      double running, double stretch) {
  const double size = row.norm * column.norm;
  const double error =
      0x1p-53 * ((peaks < running * size ? peaks : running * size) + stretch * size);
  return row.width * column.width <= 0x1p53F ? 0 : error;
}

/* total += x * y, for a total that holds such products. Each limb grows by less than 2^32. */
VSUM_INLINE void vsum_add_product(vsum_total total, vsum_value x, vsum_value y, bool is_f64) {
  const int flag = vsum_product_flag(x, y);
  if (flag != VSUM_NO_FLAG) {
    *vsum_word(total, total.limbs + flag) = 1;
    return;
  }
  const int place = x.exponent + y.exponent - vsum_limb_exponent(total.first);
  const int limb = place / VSUM_LIMB_BITS, shift = place % VSUM_LIMB_BITS;
  const int64_t sign = x.negative == y.negative ? 1 : -1;
  vsum_u128 rest = is_f64 ? (vsum_u128)x.magnitude * y.magnitude : x.magnitude * y.magnitude;
  *vsum_word(total, limb) += sign * ((uint32_t)rest << shift);
  rest >>= VSUM_LIMB_BITS - shift;
  for (int i = 1; i < (is_f64 ? 5 : 3); ++i, rest >>= VSUM_LIMB_BITS)
    *vsum_word(total, limb + i) += sign * (uint32_t)rest;
}

VSUM_CONSTEXPR vsum_dtype vsum_product_total(vsum_dtype dtype) {
  return dtype == VSUM_F64 ? VSUM_TOTAL_F64_PRODUCTS : VSUM_TOTAL_F32_PRODUCTS;
}

VSUM_INLINE vsum_value vsum_value_at(const char *array, int64_t offset, vsum_dtype dtype,
                                     bool negated) {
  const vsum_format format = vsum_format_of(dtype);
  vsum_value value = vsum_decode(vsum_load_bits(array + offset * format.size, format.size), format);
  value.negative ^= negated;
  return value;
}

/* Adds every step-th term of an output, from `first` on, to an empty total, and leaves it normal.
 * The bias goes with term 0. `dtype` is the job's, as a constant. */
VSUM_INLINE void vsum_add_terms_exactly(const vsum_product_job *job, vsum_dtype dtype,
                                        vsum_position output, int first, int step,
                                        vsum_total total) {
  const int64_t terms_per_carry = INT64_C(1) << 28;
  const vsum_value one = {1, 0, false, false, false};
  if (job->bias && !first) {
    vsum_add_product(total,
                     vsum_value_at(job->bias, output.bias, job->out_dtype, job->bias_negated), one,
                     dtype == VSUM_F64);
  }
  VSUM_ROLLED
  for (int64_t k = first, count = 1; k < job->terms.size; k += step, ++count) {
    const vsum_position at = vsum_locate(&job->terms, k, output);
    vsum_add_product(total, vsum_value_at(job->factors[0], at.factors[0], dtype, job->negated),
                     vsum_value_at(job->factors[1], at.factors[1], dtype, false),
                     dtype == VSUM_F64);
    if (count % terms_per_carry == 0) vsum_scale(total, 1);
  }
  vsum_scale(total, 1);
}

VSUM_INLINE void vsum_write_total(const vsum_product_job *job, vsum_position output,
                                  vsum_total total) {
  const vsum_result result = {VSUM_ENDING_NONE, job->out_dtype, 0};
  vsum_round_prefix(vsum_prefix_of(total), vsum_flag_of(total), false, result,
                    job->out + output.out * vsum_format_of(job->out_dtype).size);
}
