/* A variance from bounds on a sum and a sum of squares, for host and device.
 *
 * n * squares - sum^2 cancels when the mean is far from zero: by 20 bits at a thousand deviations.
 * So the squares are kept in vsum_bounds, which have 106 bits, and so is all that follows. */
#pragma once

#include "core/bounds.h"

/* Up to this many squares may be added in an interval, before that goes to their bounds.
 *
 * An interval has only 53 bits, but it rounds only where little cancels. Where much does, the terms
 * are within a factor of 1.4 of one another. The square of the greatest fp32 term is then below
 * 2^49 units of the least term's square, so 16 squares add up exactly. */
enum { VSUM_SQUARES_AT_ONCE = 16 };

/* n * squares - sum^2, for a positive n. The sum is c + e, with e between its low and its high. So
 * its square is c^2 + 2 c e + e^2, where e^2 is between zero and the square of the farther end. */
VSUM_INLINE vsum_bounds vsum_scaled_deviations(vsum_bounds sum, vsum_bounds squares, double n) {
  vsum_bounds scaled = vsum_bounds_multiply(squares, n);
  vsum_bounds_add_product(&scaled, -sum.center, sum.center);
  const double slope = -2 * sum.center, farther = fmax(fabs(sum.low), fabs(sum.high));
  scaled.low = vsum_fma_down(slope, slope < 0 ? sum.high : sum.low, scaled.low);
  scaled.low = vsum_fma_down(-farther, farther, scaled.low);
  scaled.high = vsum_fma_up(slope, slope < 0 ? sum.low : sum.high, scaled.high);
  /* The centers may have cancelled down to the size of the ends, which a division would blur. */
  vsum_bounds centered = {scaled.center, 0, vsum_add_up(scaled.high, -scaled.low)};
  vsum_bounds_add(&centered, scaled.low);
  return centered;
}

/* The same in 53 bits, which are enough unless much cancels. */
VSUM_INLINE vsum_interval vsum_rough_deviations(vsum_interval sum, vsum_bounds squares, double n) {
  const double farther = fmax(-sum.low, sum.high), nearer = fmax(fmax(sum.low, -sum.high), 0.0);
  const double least = vsum_fma_down(vsum_add_down(squares.center, squares.low), n, 0),
               most = vsum_fma_up(vsum_add_up(squares.center, squares.high), n, 0);
  const vsum_interval scaled = {vsum_fma_down(-farther, farther, least),
                                vsum_fma_up(-nearer, nearer, most)};
  return scaled;
}

/* A short cut for a narrow output of finite terms. If it fails, vsum_certify_variance may not. */
VSUM_INLINE bool vsum_certify_variance_quickly(vsum_interval sum, vsum_bounds squares,
                                               int64_t count, int64_t correction, vsum_test test,
                                               uint64_t *bits) {
  const double n = (double)count, divisor = n * (double)(count - correction);
  const vsum_interval value =
      vsum_interval_divide(vsum_rough_deviations(sum, squares, n), divisor, 1 / divisor);
  return vsum_certify_interval_quickly(value, test, bits) && divisor > 0 && divisor < 0x1p53;
}

/* Whether n terms are all equal, given that none has a magnitude above `most`. They are if their
 * sum is n times that. This is for doubles, whose squares have too many bits for their bounds to
 * meet. */
VSUM_INLINE bool vsum_are_all_equal(vsum_bounds sum, double most, double n) {
  vsum_bounds_add_product(&sum, -n, copysign(most, sum.center));
  return vsum_add_down(sum.center, sum.low) == 0 && vsum_add_up(sum.center, sum.high) == 0;
}

/* Sets *bits to the variance of `count` finite terms, or to its root, from their scaled deviations.
 * Returns false if that is in doubt. If each term stands for t, the variance is
 * t (n squares - sum^2) / (n (t n - correction)). */
VSUM_INLINE bool vsum_certify_deviations(vsum_bounds value, int64_t count, int64_t correction,
                                         vsum_test test, uint64_t *bits) {
  const int64_t freedom = count * (int64_t)test.repeats - correction;
  *bits = test.nan;
  if (!count || (count == 1 && freedom <= 0)) return true;
  if (freedom <= 0) {
    const double low = vsum_add_down(value.center, value.low),
                 high = vsum_add_up(value.center, value.high);
    if (low > 0) *bits = test.infinity;
    return vsum_is_finite_double(low) && (low > 0 || high == 0);
  }
  if (test.repeats != 1) value = vsum_bounds_multiply(value, test.repeats);
  /* A divisor must be a double exactly. Nearly always the product of the two is one. */
  const double both = (double)count * (double)freedom;
  VSUM_ROLLED
  for (int step = both < 0x1p53; step < 2; ++step) {
    const double divisor = both < 0x1p53 ? both : (double)(step ? freedom : count);
    value = vsum_bounds_divide(value, divisor, 1 / divisor);
  }
  test.sign = test.repeats = 1;
  return vsum_certify_bounds(value, test, bits) && freedom <= INT64_C(1) << 53;
}

VSUM_INLINE bool vsum_certify_variance(vsum_bounds sum, vsum_bounds squares, int64_t count,
                                       int64_t correction, vsum_test test, uint64_t *bits) {
  return vsum_certify_deviations(vsum_scaled_deviations(sum, squares, (double)count), count,
                                 correction, test, bits);
}
