/* A sum that certifies itself, for host and device.
 *
 * `low` is added with rounding down and `high` with rounding up, so the true sum stays between them
 * in any order of additions. Rounding to nearest is monotonic: if both ends give the same bits, so
 * does everything between, and those bits are the answer. If not, the output is *in doubt*, and an
 * exact engine must redo it. */
#pragma once

#include "core/directed.h"
#include "core/finish.h"

/* Good to about 53 bits, which decides nearly every fp32 or 16-bit result. Its terms are values or
 * products of fp32, so they are exact doubles and no sum of them overflows. */
typedef struct vsum_interval {
  double low, high;
} vsum_interval;

/* center + [low, high], good to about 106 bits, for any terms and results. */
typedef struct vsum_bounds {
  double center, low, high;
} vsum_bounds;

VSUM_INLINE vsum_bounds vsum_bounds_of(vsum_interval sum) {
  const vsum_bounds bounds = {sum.low, 0, vsum_add_up(sum.high, -sum.low)};
  return bounds;
}

VSUM_INLINE void vsum_interval_add(vsum_interval *sum, double low, double high) {
  sum->low = vsum_add_down(sum->low, low);
  sum->high = vsum_add_up(sum->high, high);
}

VSUM_INLINE void vsum_interval_add_product(vsum_interval *sum, double x, double y) {
  sum->low = vsum_fma_down(x, y, sum->low);
  sum->high = vsum_fma_up(x, y, sum->high);
}

/* The center takes x, and Knuth's two-sum finds exactly what that addition lost. An overflow leaves
 * something that is not finite, and so puts the output in doubt. */
VSUM_INLINE void vsum_bounds_add(vsum_bounds *sum, double x) {
  const double center = sum->center + x, taken = center - sum->center;
  const double lost = (sum->center - (center - taken)) + (x - taken);
  sum->center = center;
  sum->low = vsum_add_down(sum->low, lost);
  sum->high = vsum_add_up(sum->high, lost);
}

VSUM_INLINE void vsum_bounds_join(vsum_bounds *sum, vsum_bounds other) {
  vsum_bounds_add(sum, other.center);
  sum->low = vsum_add_down(sum->low, other.low);
  sum->high = vsum_add_up(sum->high, other.high);
}

/* What the product lost is exact unless it underflows, and is bounded even then. */
VSUM_INLINE void vsum_bounds_add_product(vsum_bounds *sum, double x, double y) {
  const double p = vsum_multiply(x, y);
  const vsum_bounds product = {p, vsum_fma_down(x, y, -p), vsum_fma_up(x, y, -p)};
  vsum_bounds_join(sum, product);
}

/* sum * n, for a positive n. */
VSUM_INLINE vsum_bounds vsum_bounds_multiply(vsum_bounds sum, double n) {
  vsum_bounds product = {0, vsum_fma_down(sum.low, n, 0), vsum_fma_up(sum.high, n, 0)};
  vsum_bounds_add_product(&product, sum.center, n);
  return product;
}

/* What is left of the value after subtracting x * y. */
VSUM_INLINE vsum_interval vsum_remainder(vsum_bounds value, double x, double y) {
  const vsum_interval left = {vsum_add_down(vsum_fma_down(-x, y, value.center), value.low),
                              vsum_add_up(vsum_fma_up(-x, y, value.center), value.high)};
  return left;
}

/* base + value * f, for any positive f that is within factor * (1 +- tolerance). */
VSUM_INLINE vsum_bounds vsum_scaled(double base, vsum_interval value, double factor,
                                    double tolerance) {
  const double less = fma(factor, -tolerance, factor), more = fma(factor, tolerance, factor);
  const vsum_bounds scaled = {base, vsum_fma_down(value.low, value.low < 0 ? more : less, 0),
                              vsum_fma_up(value.high, value.high < 0 ? less : more, 0)};
  return scaled;
}

/* A tolerance for a few roundings to fp64. Each is a part in 2^53, so this leaves room for 32. */
#define VSUM_FEW_ROUNDINGS 0x1p-48
/* A product of numbers above the root of this cannot underflow, and nor can what it loses. */
#define VSUM_FAR_FROM_UNDERFLOW 0x1p-900

/* sum / n, given 1 / n to an ulp. A mean is often an exact tie, and then the bounds must meet. They
 * do, as the second quotient has a Newton step, which lands on any quotient that is a double. */
VSUM_INLINE vsum_bounds vsum_bounds_divide(vsum_bounds sum, double n, double per_n) {
  const double first = vsum_multiply(sum.center, per_n);
  const vsum_interval left = vsum_remainder(sum, first, n);
  const double guess = vsum_multiply(left.low, per_n);
  const double second = fma(fma(-guess, n, left.low), per_n, guess);
  const vsum_interval last = {vsum_fma_down(-second, n, left.low),
                              vsum_fma_up(-second, n, left.high)};
  const vsum_bounds rest = vsum_scaled(second, last, per_n, VSUM_FEW_ROUNDINGS);
  const vsum_bounds mean = {first, vsum_add_down(second, rest.low), vsum_add_up(second, rest.high)};
  return mean;
}

/* The root of q^2 + r is q + r / 2q, where r / 2q is off by a part below |r| / q^2 if that is at
 * most a half. Returns false if it is not, or if the sum is so small that its products underflow.
 */
VSUM_INLINE bool vsum_bounds_root(vsum_bounds *sum) {
  const double square = sum->center + sum->low, q = sqrt(square), per_2q = 0.5 / q;
  const vsum_interval left = vsum_remainder(*sum, q, q);
  const double tolerance =
      VSUM_FEW_ROUNDINGS + (fabs(left.low) + fabs(left.high)) * per_2q * (4 * per_2q);
  *sum = vsum_scaled(q, left, per_2q, tolerance);
  return square > VSUM_FAR_FROM_UNDERFLOW && tolerance < 0.25;
}

/* The bits of x, rounded to fp32 or a 16-bit IEEE format. For NaN they mean nothing. */
VSUM_INLINE uint32_t vsum_narrow(double x, vsum_format format) {
  uint32_t bits = 0;
  if (format.size == 4) {
    const float rounded = (float)x;
    memcpy(&bits, &rounded, sizeof bits);
    return bits;
  }
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  uint16_t half = 0;
  if (format.exponent_bits == 8) {
    asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(half) : "d"(x));
  } else {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(half) : "d"(x));
  }
  return half;
#else
  /* Adding 2^52 of the result's last places leaves their rounded number in a double's low bits. */
  const uint32_t sign = 1U << (format.exponent_bits + format.fraction_bits);
  const int exponent = (int)(vsum_bits_of(x) >> 52 & 0x7ff) - 1023;
  const int field = exponent + format.bias < 1 ? 1 : exponent + format.bias;
  bits = sign - (1U << format.fraction_bits); /* an infinity */
  if (exponent <= format.bias) {
    const double shifted =
        fabs(x) + vsum_power_of_two(field - format.bias - format.fraction_bits + 52);
    bits = ((uint32_t)(field - 1) << format.fraction_bits) + (uint32_t)vsum_bits_of(shifted);
  }
  return vsum_bits_of(x) >> 63 ? sign | bits : bits;
#endif
}

/* A vsum_result, with what can be worked out once for all outputs. */
typedef struct vsum_test {
  vsum_ending ending;
  vsum_format format;     /* of the output */
  bool quick;             /* the short cuts apply */
  double sign;            /* -1 if the terms are negated, else 1 */
  double repeats;         /* of each term, which was added once */
  double n, per_n;        /* for a mean */
  bool exact_per_n;       /* n is a power of two */
  uint64_t infinity, nan; /* as the output's bits */
} vsum_test;

/* `times` is the repeats, with the sign. */
VSUM_INLINE vsum_test vsum_test_for(vsum_result result, int64_t times) {
  const double n = (double)result.divisor;
  const vsum_format format = vsum_format_of(result.dtype);
  const uint64_t one = UINT64_C(1) << format.fraction_bits,
                 infinity = (one << format.exponent_bits) - one;
  const vsum_test test = {result.ending,
                          format,
                          times == 1 && !vsum_is_undefined(result, false),
                          times < 0 ? -1.0 : 1.0,
                          fabs((double)times),
                          n,
                          result.divisor ? 1 / n : 0,
                          !(result.divisor & (result.divisor - 1)),
                          infinity,
                          infinity | one >> 1};
  return test;
}

/* Sets *bits to the output, or returns false if it is in doubt. */
VSUM_INLINE bool vsum_certify_bounds(vsum_bounds sum, vsum_test test, uint64_t *bits) {
  if (test.repeats != 1) sum = vsum_bounds_multiply(sum, test.repeats);
  double low = vsum_add_down(sum.center, sum.low), high = vsum_add_up(sum.center, sum.high);
  *bits = 0;
  if (!(high - low <= 0x1p1023)) return false; /* something is not finite */
  if (low == 0 && high == 0) return test.ending != VSUM_ENDING_DIVIDE || test.n != 0;
  switch (test.ending) {
    case VSUM_ENDING_NONE:
      break;
    case VSUM_ENDING_DIVIDE:
      sum = vsum_bounds_divide(sum, test.n, test.per_n);
      break;
    case VSUM_ENDING_ROOT:
      if (!vsum_bounds_root(&sum)) return false;
      break;
  }
  const bool f64 = test.format.size == 8;
  low = test.sign * (f64 ? sum.center + sum.low : vsum_add_to_odd(sum.center, sum.low));
  high = test.sign * (f64 ? sum.center + sum.high : vsum_add_to_odd(sum.center, sum.high));
  *bits = f64 ? vsum_bits_of(low) : vsum_narrow(low, test.format);
  /* An end that is exactly zero does not tell the sign of a result that rounds to zero. */
  return *bits == (f64 ? vsum_bits_of(high) : vsum_narrow(high, test.format)) && low != 0 &&
         high != 0;
}

/* The output of a sum that is NaN or infinite, which no ending changes. */
VSUM_INLINE uint64_t vsum_special_output(double sum, vsum_test test) {
  const bool negative = (sum < 0) != (test.sign < 0);
  return isnan(sum) ? test.nan : test.infinity | (uint64_t)negative << (8 * test.format.size - 1);
}

/* A short cut for most sums and norms into fp64, and for means of a power of two of terms, where
 * scaling is exact far from underflow. If it fails, vsum_certify_bounds may not. */
VSUM_INLINE bool vsum_certify_bounds_quickly(vsum_bounds sum, vsum_test test, uint64_t *bits) {
  double factor = 1;
  *bits = 0;
  if (!test.quick || test.format.size != 8) return false;
  switch (test.ending) {
    case VSUM_ENDING_NONE:
      break;
    case VSUM_ENDING_DIVIDE:
      factor = test.exact_per_n ? test.per_n : 0;
      break;
    case VSUM_ENDING_ROOT:
      if (!vsum_bounds_root(&sum)) return false;
      break;
  }
  const double low = sum.center + sum.low, result = low * factor;
  *bits = vsum_bits_of(result);
  return low - (sum.center + sum.high) == 0 && fabs(result) > VSUM_FAR_FROM_UNDERFLOW;
}

/* Bounds on a finite sum / n. The quotient q has a Newton step, which lands on any quotient that is
 * a double. The true one is within twice the remainder * per_n of q. So if the sum is exact and its
 * mean is a tie, the remainder is zero and the bounds meet. */
VSUM_INLINE vsum_interval vsum_interval_divide(vsum_interval sum, double n, double per_n) {
  const double guess = vsum_multiply(sum.high, per_n),
               q = fma(fma(-guess, n, sum.high), per_n, guess);
  const vsum_interval mean = {vsum_fma_down(fabs(vsum_fma_down(-q, n, sum.low)), -2 * per_n, q),
                              vsum_fma_up(fabs(vsum_fma_up(-q, n, sum.high)), 2 * per_n, q)};
  return mean;
}

/* Bounds on the root of a sum whose ends are positive and finite. One reciprocal serves both ends,
 * since high / sqrt(low) is at least sqrt(high). */
VSUM_INLINE vsum_interval vsum_interval_root(vsum_interval sum) {
  const double per_root = vsum_per_root(sum.low);
  const vsum_interval root = {sum.low * per_root * (1 - VSUM_FEW_ROUNDINGS),
                              sum.high * per_root * (1 + VSUM_FEW_ROUNDINGS)};
  return root;
}

/* A short cut that decides nearly every output of ordinary data: ties, zeros, NaNs and infinities
 * too. If it fails, vsum_certify_interval may not. Only a special term makes an end of an interval
 * that is not finite, and it makes both ends the same. Nothing here can underflow in fp64. */
VSUM_INLINE bool vsum_certify_interval_quickly(vsum_interval sum, vsum_test test, uint64_t *bits) {
  const bool finite = vsum_is_finite_double(sum.high);
  bool usable = test.quick;
  switch (test.ending) {
    case VSUM_ENDING_NONE:
      break;
    case VSUM_ENDING_DIVIDE:
      if (test.exact_per_n) {
        sum.low *= test.per_n;
        sum.high *= test.per_n;
      } else if (finite) {
        sum = vsum_interval_divide(sum, test.n, test.per_n);
      }
      break;
    case VSUM_ENDING_ROOT:
      if (finite && vsum_bits_of(sum.high)) {
        usable &= (int64_t)vsum_bits_of(sum.low) > 0;
        sum = vsum_interval_root(sum);
      }
      break;
  }
  /* Rounding down makes an exact zero -0.0, which adding +0.0 undoes. */
  const uint32_t low = vsum_narrow(sum.low + 0.0, test.format),
                 high = vsum_narrow(sum.high, test.format);
  const bool nan = isnan(sum.high);
  *bits = nan ? (uint32_t)test.nan : high;
  return usable && (nan ? !finite : low == high);
}

/* As vsum_certify_bounds, for a narrow output. */
VSUM_INLINE bool vsum_certify_interval(vsum_interval sum, vsum_test test, uint64_t *bits) {
  if (!vsum_is_finite_double(sum.low)) {
    *bits = vsum_special_output(sum.low, test);
    return true;
  }
  return vsum_certify_bounds(vsum_bounds_of(sum), test, bits);
}
