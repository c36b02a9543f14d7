/* The arithmetic that bounds a sum, on the host. A bound that is a little too close gives a wrong
 * bit only once in millions of outputs, so these compare the bounds themselves with the true value.
 */
#include "core/biased.h"
#include "core/variance.h"
#include "cuda_bounds.h"
#include "seams.h"

static float float_of(draft value) {
  const uint32_t bits = (uint32_t)encode(value, VSUM_F32);
  float number = 0;
  memcpy(&number, &bits, sizeof number);
  return number;
}

/* The sign of x . y - bound, by the oracle. The arrays have room for one more term. */
static int compare(double *x, double *y, int64_t count, double bound) {
  x[count] = -bound;
  y[count] = 0x1p400; /* so that no difference rounds to zero */
  for (int64_t i = 0; i < count; ++i) y[i] *= 0x1p400;
  const int64_t size = count + 1;
  const vsum_tensor inputs[] = {{x, VSUM_F64, 0, 1, &size, NULL}, {y, VSUM_F64, 0, 1, &size, NULL}};
  double difference = 0;
  const vsum_reduction r = reduction_of(VSUM_DOT, inputs, 2, 0, &difference, VSUM_F64);
  oracle_reduce(&r);
  for (int64_t i = 0; i < count; ++i) y[i] *= 0x1p-400;
  return (difference > 0) - (difference < 0);
}

typedef enum adding {
  ONE_LEVEL,
  TWO_LEVELS,
  SQUARES,
  SHORT_SQUARES,
  PRODUCTS,
  SHORT_PRODUCTS,
  ADDINGS
} adding;

/* Up to a full load of terms below 2^top: of one sign or both, brimful, or spread so far that some
 * products underflow. */
static void check_biased(adding kind, int top) {
  const int count = one_in(2) ? VSUM_BIASED_TERMS : between(1, 3),
            spread = (int[]){0, 12, 60}[below(3)];
  const bool one_sign = one_in(2), negative = one_in(2), values = kind <= TWO_LEVELS;
  double x[VSUM_BIASED_TERMS + 1], y[VSUM_BIASED_TERMS + 1];
  vsum_biased sum = vsum_start_biased(float_of((draft){TOP_DIGIT, top, false}));
  const bool squares = kind == SQUARES || kind == SHORT_SQUARES,
             halves = kind == SHORT_SQUARES || kind == SHORT_PRODUCTS;
  if (squares) vsum_biased_allow_for_squares(&sum, halves);
  for (int i = 0; i < count; ++i) {
    float factors[2];
    for (int a = 0; a < 2; ++a) {
      const uint64_t digits = (random_bits() | TOP_DIGIT | (spread ? 0 : UINT64_MAX << 58)) &
                              (halves ? UINT64_MAX << 53 : UINT64_MAX);
      factors[a] = float_of((draft){digits, (values ? top : top / 2) - 1 - between(0, spread),
                                    !a && (one_sign ? negative : one_in(2))});
    }
    x[i] = factors[0];
    y[i] = values ? 1 : factors[!squares];
    if (values) vsum_biased_add(&sum, 1 + (kind == TWO_LEVELS), factors[0]);
    if (squares) vsum_biased_add_square(&sum, factors[0]);
    if (kind >= PRODUCTS) vsum_biased_add_product(&sum, halves, factors[0], factors[1]);
  }
  vsum_interval bounds = {0, 0};
  vsum_interval_add_biased(&bounds, sum, kind == ONE_LEVEL ? 1 : 2);
  CHECK(compare(x, y, count, bounds.low) >= 0 && compare(x, y, count, bounds.high) <= 0);
  CHECK(bounds.high - bounds.low <= ldexp(1, top - (kind == ONE_LEVEL || squares ? 25 : 38)));
}

static void check_endings(void) {
  const double low = vsum_double_of(encode(noise(between(-60, 60)), VSUM_F64));
  const vsum_interval sum = {low, one_in(2) ? low : low + fabs(low) * 0x1p-40};
  const double n = (double)any_size(1 << 30);
  const vsum_interval mean = vsum_interval_divide(sum, n, 1 / n);
  CHECK(compare((double[2]){mean.low}, (double[2]){n}, 1, sum.low) <= 0);
  CHECK(compare((double[2]){mean.high}, (double[2]){n}, 1, sum.high) >= 0);
  if (low <= 0) return;
  const vsum_interval root = vsum_interval_root(sum);
  CHECK(compare((double[2]){root.low}, (double[2]){root.low}, 1, sum.low) <= 0);
  CHECK(compare((double[2]){root.high}, (double[2]){root.high}, 1, sum.high) >= 0);
}

static double any_double(int exponent) {
  return ldexp((double)(int64_t)random_bits(), exponent - 63);
}

/* Bounds of either sign, whose ends are so far from the center that each part of a square shows. */
static void check_deviations(void) {
  const int gap = between(5, 60);
  const double end = any_double(-gap), n = (double)any_size(1 << 30);
  const vsum_bounds sum = {any_double(0), end, one_in(2) ? end : end + fabs(any_double(-gap))};
  const vsum_bounds squares = {sum.center * sum.center / n, 0, 0};
  const vsum_bounds scaled = vsum_scaled_deviations(sum, squares, n);
  for (int i = 0; i < 4; ++i) {
    const double c = sum.center, e = i % 2 ? sum.high : sum.low;
    const int side =
        compare((double[6]){n, -c, -2 * c, -e, -scaled.center},
                (double[6]){squares.center, c, e, e, 1}, 5, i / 2 ? scaled.high : scaled.low);
    CHECK(i / 2 ? side <= 0 : side >= 0);
  }
}

/* The sum's ends are far apart, and may have different signs. */
static void check_rough_deviations(void) {
  const double low = any_double(0), n = (double)any_size(1 << 30), part = any_double(-10);
  const vsum_interval sum = {low, low + fabs(any_double(between(-60, 1)))};
  const vsum_bounds squares = {low * low / n, part, part + fabs(any_double(-10))};
  const vsum_interval scaled = vsum_rough_deviations(sum, squares, n);
  const double sums[] = {sum.low, sum.high, fmin(fmax(sum.low, 0), sum.high)};
  for (int i = 0; i < 3 * 2; ++i) {
    const double s = sums[i / 2];
    const int side = compare((double[4]){n, n, -s},
                             (double[4]){squares.center, i % 2 ? squares.high : squares.low, s}, 3,
                             i % 2 ? scaled.high : scaled.low);
    CHECK(i % 2 ? side <= 0 : side >= 0);
  }
}

static bool decides(vsum_ending ending, vsum_dtype dtype, double low, double high, uint64_t right) {
  uint64_t bits = 0;
  const vsum_test test = vsum_test_for((vsum_result){ending, dtype, 49}, 1);
  const bool decided = vsum_certify_interval_quickly((vsum_interval){low, high}, test, &bits);
  CHECK(!decided || bits == right);
  return decided;
}

/* The quick test must take what ordinary data brings, and no more than it can prove. */
static void test_the_quick_test(void) {
  for (vsum_ending ending = VSUM_ENDING_NONE; ending <= VSUM_ENDING_ROOT; ++ending) {
    CHECK(decides(ending, VSUM_F32, ending == VSUM_ENDING_ROOT ? 0.0 : -0.0, 0, 0));
    CHECK(decides(ending, VSUM_F16, INFINITY, INFINITY, 0x7c00));
    CHECK(decides(ending, VSUM_BF16, -NAN, -NAN, 0x7fc0));
    CHECK(!decides(ending, VSUM_F32, -0x1p-400, 0x1p-400, 0));
  }
  CHECK(decides(VSUM_ENDING_NONE, VSUM_F16, -0x1p-40, -0x1p-41, 0x8000));
  CHECK(!decides(VSUM_ENDING_ROOT, VSUM_F16, 0, 1, 0));
  for (uint32_t i = 1; i < 1 << 23; i += 9998) { /* means that are ties */
    const double sum = 49 * (1 + (2 * i + 1) * 0x1p-24);
    CHECK(decides(VSUM_ENDING_DIVIDE, VSUM_F32, sum, sum, 0x3f800001 + i));
  }
}

void test_cuda_intervals(void) {
  const int tops[] = {(int)log2f(VSUM_LEAST_LIMIT), -20, 0, (int)log2f(VSUM_MOST_LIMIT)};
  for (int i = 0; i < 4000; ++i) {
    check_biased((adding)(i % ADDINGS), tops[below(4)]);
    check_endings();
    check_deviations();
    check_rough_deviations();
  }
  test_the_quick_test();
}
