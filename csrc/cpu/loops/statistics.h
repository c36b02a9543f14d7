/* Turns estimates of sums into estimates of means and variances, which are then certified as sums
 * are.
 *
 * n elements have the sum S. Their distances from any centre k have the sum D = S - n k, and the
 * sum of squares Q. Their variance is (n Q - D^2) / (n (n - correction)). With k one of the
 * elements, n Q is at most n times that numerator, and usually about twice it, however large the
 * mean is. */
#pragma once

#include "cpu/loops/certify.h"

VECTOR interval exactly(doubles value) {
  return (interval){value, all(0), all(0)};
}

/* a * b + c. The highs' product and sum are exact, and leave five small parts. Those take two
 * products and four additions, and a.low * b.low is dropped: seven errors, each of at most 2^-53 of
 * `sizes`. */
VECTOR interval multiply_add(interval a, interval b, interval c) {
  const doubles product = a.high * b.high;
  const doubles parts[] = {fused(a.high, b.high, -product), a.high * b.low, a.low * b.high,
                           add_exactly(&c.high, product)};
  doubles sizes = magnitude(c.low);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    c.low += parts[i];
    sizes += magnitude(parts[i]);
  }
  c.low = add_exactly(&c.high, c.low);
  c.error += (magnitude(a.high) + a.error) * b.error + magnitude(b.high) * a.error;
  c.error += sizes * 0x1p-49;
  return c;
}

/* Q, from the estimate that add_distances makes. Every value on the way to it is a multiple of
 * least^2, and so is its error. If least^2 is above TINY, nothing underflows here either. */
VECTOR interval squares_of(estimate e) {
  e.rounded *= 4; /* for the roundings within each term */
  e.least *= e.least;
  return interval_of(e, 1, 0, false);
}

/* Stores v as an estimate that VSUM_NEVER_SETTLED suits. Where `known` is set, the result is
 * `special`. An overflow leaves it in doubt. */
VECTOR void store_result(vsum_estimates *to, int64_t i, interval v, longs known, doubles special) {
  const longs finite = (longs)(magnitude(v.high) + magnitude(v.low) + v.error < INFINITY);
  const estimate e = {pick(known, special, where(finite, v.high)), where(finite, v.low),
                      pick(finite, v.error * 0x1p52, all(INFINITY)), all(1)};
  store_estimate(to, i, e, true);
}

TARGET static void conclude(vsum_sums sums, int64_t count, vsum_census census) {
  for (int64_t i = 0; i < count; i += WIDTH) {
    const estimate e = load_estimate(sums.terms, i);
    const interval sum = interval_of(e, 1, census.precision, false), zero = exactly(all(0));
    const doubles n = sums.counts ? load(sums.counts->high + i) : all(census.terms),
                  per_term = 1 / n;
    const longs special = (longs)(n == 0) | ~(longs)(magnitude(e.high) < INFINITY);
    if (sums.counts)
      store_result(sums.terms, i, quotient_of(sum, n, per_term), special, e.high / n);
    if (!sums.squares) continue;
    const interval q = squares_of(load_estimate(sums.squares, i));
    const interval d = multiply_add(exactly(-n), exactly(load(sums.centres + i)), sum);
    interval v =
        multiply_add((interval){-d.high, -d.low, d.error}, d, multiply_add(exactly(n), q, zero));
    if (census.repeats != 1) v = multiply_add(exactly(all(census.repeats)), v, zero);
    const doubles freedom = n * census.repeats - census.correction;
    v = quotient_of(quotient_of(v, n, per_term), freedom, 1 / freedom);
    /* Equal elements have a variance of zero, however inexact their sum is. */
    const longs equal = (longs)(q.high == 0) & (longs)(q.error == 0), few = (longs)(freedom <= 0);
    v = (interval){where(~equal, v.high), where(~equal, v.low),
                   pick(few, all(INFINITY), where(~equal, v.error))};
    store_result(sums.squares, i, v, special | (few & equal), all(NAN));
  }
}
