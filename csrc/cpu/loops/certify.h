/* From estimates to outputs: if both ends of an interval round to the same bits, so does the true
 * value, which lies between them. */
#pragma once

#include "cpu/loops/estimates.h"

/* The true value is within `error` of high + low, with some to spare for rounding `error` itself.
 * An error of zero means exact. `low` is within a few of the last bits of `high`. */
typedef struct interval {
  doubles high, low, error;
} interval;

/* Stands for the bits of an output that is not certain. No output that is certain has them. */
#define IN_DOUBT INT64_MAX

/* How far high + low may be from the true sum, by the rules of estimates.h. */
VECTOR doubles error_of(estimate e, int precision) {
  return settled(e, precision).rounded * 0x1p-52 + where((longs)(e.least < TINY), all(TINY));
}

TARGET static bool is_exact(const vsum_estimates *estimates, int precision) {
  const estimate e = load_estimate(estimates, 0);
  return error_of(e, precision)[0] == 0 && isfinite(e.high[0] + e.low[0]);
}

VECTOR interval interval_of(estimate e, int64_t times, int precision) {
  if (times != 1) {
    const doubles factor = all((double)times), product = e.high * factor;
    e.low *= factor;
    e.rounded = e.rounded * magnitude(factor) + magnitude(e.low);
    add_rounding(&e.low, fused(e.high, factor, -product), &e.rounded);
    e.high = product;
  }
  const doubles low = add_exactly(&e.high, e.low);
  return (interval){e.high, low, error_of(e, precision)};
}

/* Each remainder is exact, and the last two go into the error. So a tie stays exact. */
VECTOR interval quotient_of(interval sum, double divisor) {
  const doubles n = all(divisor);
  doubles high = sum.high * (1 / divisor), rest = fused(-high, n, sum.high);
  const doubles lost = add_exactly(&rest, sum.low), low = rest / n;
  const doubles error = sum.error + magnitude(lost) + magnitude(fused(-low, n, rest));
  const doubles last = add_exactly(&high, low);
  return (interval){high, last, error * (2 / divisor)};
}

/* One Newton step. Its own error and its two roundings are each below 2^-52 of the step. */
VECTOR interval root_of(interval sum) {
  const doubles high = root(sum.high), inverse = 1 / greater(high, all(TINY));
  const doubles low = (fused(-high, high, sum.high) + sum.low) * inverse * 0.5;
  return (interval){high, low, sum.error * inverse + magnitude(low) * 0x1p-49};
}

VECTOR interval ended(interval sum, vsum_result result) {
  switch (result.ending) {
      /* clang-format off */
    case VSUM_ENDING_NONE:   break;
    case VSUM_ENDING_DIVIDE: return quotient_of(sum, (double)result.divisor);
    case VSUM_ENDING_ROOT:   return root_of(sum);
      /* clang-format on */
  }
  return sum;
}

VECTOR longs bits_if(longs sure, longs bits) {
  return (sure & bits) | (~sure & IN_DOUBT);
}

/* The addition of `high` is the one rounding. An overflow before it has made `low` NaN. */
VECTOR longs round_to_f64(interval v) {
  const doubles reach = where((longs)(v.error != 0), v.error + magnitude(v.low) * 0x1p-51);
  const doubles below = v.high + (v.low - reach), above = v.high + (v.low + reach);
  return bits_if((longs)(below == above), (longs)(above + 0));
}

/* Adding a power of two whose last bit is the format's last rounds a magnitude to the format, and
 * leaves its significand in the low bits. */
VECTOR longs round_to_narrow(interval v, vsum_format format) {
  const doubles size = magnitude(v.high), doubt = v.error + magnitude(v.low);
  const doubles reach = where((longs)(doubt != 0), doubt + size * 0x1p-51);
  const doubles infinite = all(vsum_power_of_two(format.bias + 1));
  const doubles normal = all(vsum_power_of_two(1 - format.bias));
  const doubles below = lesser(size - reach, infinite), above = lesser(size + reach, infinite);
  const doubles binade = greater(where((longs)all(INFINITY), below), normal);
  const doubles shifter = binade * vsum_power_of_two(52 - format.fraction_bits);
  const longs sure =
      (longs)(below + shifter == above + shifter) & ((longs)(reach < size) | (longs)(reach == 0));
  const longs field = steps_between(binade, normal) >> (52 - format.fraction_bits);
  const longs sign = ((longs)(v.high < 0) & 1) << (8 * format.size - 1);
  return bits_if(sure, sign | (field + (sure & steps_between(below + shifter, shifter))));
}

VECTOR longs round_to_i64(interval v) {
  const doubles shifter = all(0x1.8p52);
  const longs sure = (longs)(v.error + magnitude(v.low) == 0) & (longs)(magnitude(v.high) < 0x1p51);
  return bits_if(sure, steps_between(v.high + shifter, shifter));
}

VECTOR void store_narrowed(char *at, longs bits, int size) {
  const VECTOR_OF(int32_t) fours = __builtin_convertvector(bits, VECTOR_OF(int32_t));
  const VECTOR_OF(int16_t) twos = __builtin_convertvector(fours, VECTOR_OF(int16_t));
  if (size == 8) memcpy(at, &bits, sizeof bits);
  if (size == 4) memcpy(at, &fours, sizeof fours);
  if (size == 2) memcpy(at, &twos, sizeof twos);
}

/* Returns how many are in doubt. */
VECTOR int64_t write_outputs(const double *results, int64_t count, vsum_outputs to, int size,
                             bool all_sure) {
  int64_t i = 0, doubts = 0;
  for (; all_sure && to.stride == 1 && i + WIDTH <= count; i += WIDTH) {
    store_narrowed(to.out + i * size, (longs)load(results + i), size);
  }
  for (; i < count; ++i) {
    const uint64_t bits = vsum_bits_of(results[i]);
    if (bits == IN_DOUBT) {
      to.doubts[doubts++] = (int16_t)i;
    } else {
      vsum_store_bits(bits, to.out + i * to.stride * size, size);
    }
  }
  return doubts;
}

VECTOR int64_t certify_as(vsum_estimates *estimates, int64_t count, vsum_outputs to,
                          vsum_dtype dtype) {
  const vsum_format format = vsum_format_of(dtype);
  longs doubts = {0};
  for (int64_t i = 0; i < count; i += WIDTH) {
    const interval v =
        ended(interval_of(load_estimate(estimates, i), to.times, to.precision), to.result);
    const longs bits = dtype == VSUM_I64   ? round_to_i64(v)
                       : dtype == VSUM_F64 ? round_to_f64(v)
                                           : round_to_narrow(v, format);
    doubts |= (longs)(bits == IN_DOUBT);
    store(estimates->high + i, (doubles)bits);
  }
  int64_t any_doubt = 0;
  for (int i = 0; i < WIDTH; ++i) any_doubt |= doubts[i];
  return write_outputs(estimates->high, count, to, format.size, !any_doubt);
}

/* The usual types get a loop of their own, with the format as a constant. */
TARGET static int64_t certify(vsum_estimates *estimates, int64_t count, const vsum_outputs *to) {
  if (to->result.dtype == VSUM_F64) return certify_as(estimates, count, *to, VSUM_F64);
  if (to->result.dtype == VSUM_F32) return certify_as(estimates, count, *to, VSUM_F32);
  if (to->result.dtype == VSUM_BF16) return certify_as(estimates, count, *to, VSUM_BF16);
  if (to->result.dtype == VSUM_F16) return certify_as(estimates, count, *to, VSUM_F16);
  return certify_as(estimates, count, *to, to->result.dtype);
}
