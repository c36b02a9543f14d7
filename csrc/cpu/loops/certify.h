/* From estimates to outputs: if both ends of an interval round to the same bits, so does the true
 * value, which lies between them. */
#pragma once

#include "core/bins.h"
#include "cpu/loops/estimates.h"

/* The true value is within `error` of high + low, with some to spare for rounding `error` itself.
 * An error of zero means exact. `low` is within a few of the last bits of `high`. */
typedef struct interval {
  doubles high, low, error;
} interval;

/* How far high + low may be from the true sum, by the rules of estimates.h. */
VECTOR doubles error_of(estimate e, int precision) {
  return settled(e, precision).rounded * 0x1p-52 + where((longs)(e.least < TINY), all(TINY));
}

TARGET static bool is_exact(const vsum_estimates *estimates, int precision) {
  const estimate e = load_estimate(estimates, 0);
  return error_of(e, precision)[0] == 0 && isfinite(e.high[0] + e.low[0]);
}

VECTOR interval interval_of(estimate e, int64_t times, int precision, bool narrow) {
  if (times != 1) {
    const doubles factor = all((double)times), product = e.high * factor;
    e.low *= factor;
    e.rounded = e.rounded * magnitude(factor) + magnitude(e.low);
    add_rounding(&e.low, fused(e.high, factor, -product), &e.rounded);
    e.high = product;
  }
  const doubles sum = e.high + e.low, lost = where((longs)(e.low != 0), magnitude(sum) * 0x1p-52);
  if (narrow)
    return (interval){sum, all(0), error_of(e, precision) + lost}; /* one double will do */
  const doubles low = add_exactly(&e.high, e.low);
  return (interval){e.high, low, error_of(e, precision)};
}

/* Each remainder is exact, and the last two go into the error. So a tie stays exact. */
VECTOR interval quotient_of(interval sum, doubles n, doubles inverse) {
  doubles high = sum.high * inverse, rest = fused(-high, n, sum.high);
  const doubles lost = add_exactly(&rest, sum.low), low = rest / n;
  const doubles error = sum.error + magnitude(lost) + magnitude(fused(-low, n, rest));
  const doubles last = add_exactly(&high, low);
  return (interval){high, last, error * (2 * inverse)};
}

/* One Newton step. Its own error and its two roundings are each below 2^-52 of the step. */
VECTOR interval root_of(interval sum) {
  const doubles high = root(sum.high), inverse = 1 / greater(high, all(TINY));
  const doubles low = (fused(-high, high, sum.high) + sum.low) * inverse * 0.5;
  return (interval){high, low, sum.error * inverse + magnitude(low) * 0x1p-49};
}

/* For a narrow result, one division will do. Its remainder is exact, so here too a tie stays so. */
VECTOR interval narrow_quotient_of(interval sum, double divisor) {
  const doubles high = sum.high / divisor, rest = fused(-high, all(divisor), sum.high);
  return (interval){high, all(0), (sum.error + magnitude(rest)) * (2 / divisor)};
}

VECTOR interval ended(interval sum, vsum_result result, bool narrow) {
  const double n = (double)result.divisor;
  switch (result.ending) {
      /* clang-format off */
    case VSUM_ENDING_NONE:   break;
    case VSUM_ENDING_DIVIDE: return narrow ? narrow_quotient_of(sum, n) : quotient_of(sum, all(n), all(1 / n));
    case VSUM_ENDING_ROOT:   return root_of(sum);
      /* clang-format on */
  }
  return sum;
}

/* Each of these writes a vector of results, and returns which of them are certain. */

/* The addition of `high` is the one rounding. An overflow before it has made `low` NaN. */
VECTOR longs round_to_f64(interval v, char *out) {
  const doubles reach = where((longs)(v.error != 0), v.error + magnitude(v.low) * 0x1p-51);
  const doubles below = v.high + (v.low - reach), above = v.high + (v.low + reach) + 0;
  memcpy(out, &above, sizeof above);
  return (longs)(below == above);
}

/* How far the ends must be from `high`, given that they are rounded to doubles too. */
VECTOR doubles narrow_reach(interval v) {
  const doubles doubt = v.error + magnitude(v.low);
  return where((longs)(doubt != 0), doubt + magnitude(v.high) * 0x1p-51);
}

/* The ends are compared as bits, so that zeros of two signs differ. */
VECTOR longs round_ends_to_f32(doubles bottom, doubles top, char *out) {
  const VECTOR_OF(float) above = __builtin_convertvector(top, VECTOR_OF(float));
  const VECTOR_OF(float) below = __builtin_convertvector(bottom, VECTOR_OF(float));
  const VECTOR_OF(int32_t) changed = (VECTOR_OF(int32_t))below != (VECTOR_OF(int32_t))above;
  memcpy(out, &above, sizeof above);
  return (longs)(load_narrow((const char *)&changed, VSUM_F32) == 0); /* all ones is a NaN */
}

VECTOR longs round_to_f32(interval v, char *out) {
  const doubles reach = narrow_reach(v), top = v.high + reach;
  return round_ends_to_f32(v.high + (0 - reach), top, out) & (longs)(magnitude(top) < INFINITY);
}

/* Adding a power of two whose last bit is the format's last rounds a magnitude to the format, and
 * leaves its significand in the low bits. */
VECTOR longs round_to_half(interval v, vsum_format format, char *out) {
  const doubles size = magnitude(v.high), reach = narrow_reach(v);
  const doubles infinite = all(vsum_power_of_two(format.bias + 1));
  const doubles normal = all(vsum_power_of_two(1 - format.bias));
  const doubles below = lesser(size - reach, infinite), above = lesser(size + reach, infinite);
  const doubles binade = greater(where((longs)all(INFINITY), below), normal);
  const doubles shifter = binade * vsum_power_of_two(52 - format.fraction_bits);
  const longs field =
      (longs)((wrapping)steps_between(binade, normal) >> (52 - format.fraction_bits));
  const longs bits =
      ((longs)(v.high < 0) & 0x8000) | (field + (steps_between(below + shifter, shifter) & 0xffff));
  const VECTOR_OF(int32_t) fours = __builtin_convertvector(bits, VECTOR_OF(int32_t));
  const VECTOR_OF(int16_t) twos = __builtin_convertvector(fours, VECTOR_OF(int16_t));
  memcpy(out, &twos, sizeof twos);
  return (longs)(below + shifter == above + shifter) & (longs)(size < INFINITY) &
         ((longs)(reach < size) | (longs)(reach == 0));
}

VECTOR longs round_narrow(interval v, vsum_format format, char *out) {
  return format.size == 4 ? round_to_f32(v, out) : round_to_half(v, format, out);
}

/* For an exact sum s of n terms, where n is below 2^28. Rounding s / n twice could be wrong only if
 * it first rounded onto a tie t that it is not. But t has at most 25 bits, so n t is a double.
 * Unless n is a power of two, any other double is more than 2^-53 of n t away, which is too far. */
VECTOR longs round_exact_sum(doubles sum, vsum_result result, vsum_format format, char *out) {
  switch (result.ending) {
      /* clang-format off */
    case VSUM_ENDING_NONE:   break;
    case VSUM_ENDING_DIVIDE: sum /= (double)result.divisor; break;
    case VSUM_ENDING_ROOT:   return (longs){0}; /* is left to the estimates */
      /* clang-format on */
  }
  return round_narrow((interval){sum, all(0), all(0)}, format, out);
}

VECTOR longs round_estimate(estimate e, vsum_outputs to, vsum_dtype dtype, char *out) {
  const vsum_format format = vsum_format_of(dtype);
  if (dtype == VSUM_I64) {
    const wrapping sums = (wrapping)e.high * (uint64_t)to.times;
    memcpy(out, &sums, sizeof sums);
    return ~(longs){0};
  }
  const bool narrow = format.size < 8;
  const interval v = ended(interval_of(e, to.times, to.precision, narrow), to.result, narrow);
  return narrow ? round_narrow(v, format, out) : round_to_f64(v, out);
}

VECTOR void write_special(double sum, vsum_format format, char *out) {
  const vsum_leading special = vsum_leading_of_special(vsum_special_flag(vsum_bits_of(sum)));
  vsum_store_bits(vsum_round(special, format.exponent_bits, format.fraction_bits), out,
                  format.size);
}

/* An output in doubt keeps its old value, which a scatter sum's redo still needs.
 * A NaN or an infinity among the terms stays in `high`, and no ending or other term changes it. */
VECTOR int64_t certify_as(const vsum_estimates *estimates, int64_t count, vsum_outputs to,
                          vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  int64_t doubts = 0;
  for (int64_t first = 0; first < count; first += WIDTH) {
    _Alignas(64) char results[sizeof(doubles)];
    const longs sure = round_estimate(load_estimate(estimates, first), to, dtype, results);
    if (to.stride == 1 && first + WIDTH <= count && !any(~sure)) {
      prefetch(to.out + first * format.size, VSUM_STRIP * format.size);
      memcpy(to.out + first * format.size, results, (size_t)format.size * WIDTH);
      continue;
    }
    for (int64_t i = first; i < first + WIDTH && i < count; ++i) {
      char *out = to.out + i * to.stride * format.size;
      if (sure[i - first]) {
        vsum_store_bits(vsum_load_bits(results + (i - first) * format.size, format.size), out,
                        format.size);
      } else if (to.trusts_specials && !isfinite(estimates->high[i])) {
        write_special(estimates->high[i] * (double)to.times, format, out);
      } else {
        to.doubts[doubts++] = (int16_t)i;
      }
    }
  }
  return doubts;
}

/* The usual types get a loop of their own, with the format as a constant. */
TARGET static int64_t certify(const vsum_estimates *estimates, int64_t count,
                              const vsum_outputs *to) {
  if (to->result.dtype == VSUM_F64) return certify_as(estimates, count, *to, VSUM_F64);
  if (to->result.dtype == VSUM_F32) return certify_as(estimates, count, *to, VSUM_F32);
  if (to->result.dtype == VSUM_BF16) return certify_as(estimates, count, *to, VSUM_BF16);
  return certify_as(estimates, count, *to, to->result.dtype);
}
