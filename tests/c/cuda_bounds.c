/* Cases that stand on the bounds of the CUDA engines, where random ones seldom land. */
#include "cuda_bounds.h"

#include "core/bounds.h"
#include "cuda/hooks.h"
#include "seams.h"
#include "suite.h"

enum { MOST_VALUES = 1100000 };
static draft values[MOST_VALUES]; /* what the next check reduces */

static draft power(int exponent, bool negative) {
  return (draft){TOP_DIGIT, exponent, negative};
}

/* The greatest value below 2^(exponent + 1). */
static draft brimful(int exponent, bool negative) {
  return (draft){UINT64_MAX, exponent, negative};
}

/* The least value above 2^exponent. */
static draft odd(int exponent, vsum_dtype dtype) {
  return (draft){TOP_DIGIT | TOP_DIGIT >> facts[dtype].fraction_bits, exponent, false};
}

static draft whole(uint64_t n) {
  const int zeros = __builtin_clzll(n);
  return (draft){n << zeros, 63 - zeros, false};
}

/* Each row of a matrix is an output. A dot's y is its x, with rows two elements closer. */
typedef struct job {
  vsum_function function;
  vsum_dtype dtype, out_dtype;
  int64_t rows, length, step;
} job;

static char *encoded(vsum_dtype dtype, int64_t count, int64_t step) {
  const size_t size = (size_t)facts[dtype].size;
  char *host = calloc((size_t)(count * step), size);
  CHECK(host != NULL && count <= MOST_VALUES);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t bits = encode(values[i], dtype);
    memcpy(host + (size_t)(i * step) * size, &bits, size);
  }
  return host;
}

/* Whether the reduction turns outputs of zero bytes into these. */
static bool gives(vsum_reduction r, const void *right, size_t bytes) {
  char *got = calloc(bytes, 1);
  CHECK(got != NULL);
  r.out = upload(got, bytes);
  CHECK(reduce(&r) == VSUM_OK);
  download(got, r.out, bytes);
  const bool same = memcmp(got, right, bytes) == 0;
  release(r.out);
  free(got);
  return same;
}

static bool is_right(job j) {
  const int64_t sizes[] = {j.rows, j.length}, strides[] = {j.length * j.step, j.step};
  const int64_t closer[] = {strides[0] - 2, j.step};
  const size_t out_bytes = (size_t)(j.rows * facts[j.out_dtype].size);
  char *host = encoded(j.dtype, j.rows * j.length, j.step), *right = calloc(out_bytes, 1);
  CHECK(right != NULL);
  vsum_tensor x[2] = {{host, j.dtype, 0, 2, sizes, strides}};
  x[1] = x[0];
  x[1].strides = closer;
  const vsum_reduction r =
      reduction_of(j.function, x, j.function == VSUM_DOT ? 2 : 1, 1, right, j.out_dtype);
  oracle_reduce(&r);
  void *memory = upload(host, (size_t)(j.rows * strides[0] * facts[j.dtype].size));
  x[0].data = x[1].data = memory;
  const bool same = gives(r, right, out_bytes);
  release(memory);
  free(host);
  free(right);
  return same;
}

/* Of dense values, into a total, which shows every bit. */
static bool total_is_right(vsum_function function, vsum_dtype dtype, int64_t count) {
  return is_right((job){function, dtype, VSUM_TOTAL_F64_PRODUCTS, 1, count, 1});
}

/* Batches with the longest sums that their range allows. */
static void fill_with_gap(int64_t count, vsum_dtype dtype, int top, int gap) {
  for (int64_t i = 0; i < count; ++i) values[i] = i % 37 ? brimful(top, 0) : odd(top - gap, dtype);
}

static void test_sums_in_registers(int32_t loads, int32_t fp64) {
  vsum_private_cuda_force_shape(1, loads);
  vsum_private_cuda_force_fp64(fp64);
  const int64_t tile = 1024 * loads;
  for (int gap = 17; gap <= 30; ++gap) {
    for (int top = 0; top <= 1; ++top) { /* the last binade of a bin, and the first of the next */
      fill_with_gap(2 * tile, VSUM_F32, top, gap);
      CHECK(total_is_right(VSUM_SUM, VSUM_F32, tile));
      CHECK(total_is_right(VSUM_SUM, VSUM_F32, 2 * tile));
    }
  }
  const int tops[] = {-149, -127, -126, -107, -106, -105, -104, 123, 124, 125, 126, 127};
  for (size_t i = 0; i < sizeof tops / sizeof *tops; ++i) {
    fill_with_gap(2 * tile, VSUM_F32, tops[i], 1);
    CHECK(total_is_right(VSUM_SUM, VSUM_F32, 2 * tile));
  }
}

static void test_full_bins(void) {
  vsum_private_cuda_force_shape(1, 2);
  for (int64_t i = 0; i < MOST_VALUES; ++i) values[i] = brimful(0, false);
  CHECK(total_is_right(VSUM_SUM, VSUM_F32, MOST_VALUES));
}

/* The first tile places the windows. The second lies at each distance from it. */
static void test_window_edges(vsum_function function, vsum_dtype dtype) {
  const int64_t tile = 8192 / facts[dtype].size;
  for (int distance = -56; distance <= 40; ++distance) {
    for (int64_t i = 0; i < tile; ++i) {
      values[i] = brimful(0, false);
      values[tile + i] = distance < 0 ? odd(distance, dtype) : brimful(distance, false);
    }
    CHECK(total_is_right(function, dtype, 2 * tile));
  }
}

static void test_windows_at_the_ends_of_fp64(vsum_function function) {
  const int tops[] = {-1074, -1050, -1023, -1022, -1021, -486, -485, -484, 506,  507,
                      508,   511,   512,   990,   1014,  1015, 1016, 1017, 1018, 1023};
  for (size_t i = 0; i < sizeof tops / sizeof *tops; ++i) {
    fill_with_gap(1024, VSUM_F64, tops[i], 1);
    CHECK(total_is_right(function, VSUM_F64, 1024));
  }
}

/* One block takes more batches of the greatest squares that its first window holds than an int64
 * could count. The list names one input many times, and the oracle reads it once. */
static void test_full_windows(void) {
  enum { MEMBERS = 128, WORDS = 23 };
  const int64_t count = 33 * 8192;
  for (int64_t i = 0; i < count; ++i) values[i] = brimful(45, false);
  char *host = encoded(VSUM_BF16, count, 1);
  int64_t once[WORDS] = {0}, right[WORDS] = {0};
  vsum_tensor x[MEMBERS] = {{host, VSUM_BF16, 0, 1, &count, NULL}};
  vsum_reduction r = reduction_of(VSUM_NORM, x, 1, 0, once, VSUM_TOTAL_F32_PRODUCTS);
  oracle_reduce(&r);
  void *memory = upload(host, 2 * (size_t)count);
  for (int i = 0; i < MEMBERS; ++i) {
    oracle_sum(&(vsum_tensor){.data = once, .dtype = r.out_dtype}, 1, right, r.out_dtype);
    x[i] = (vsum_tensor){memory, VSUM_BF16, 0, 1, &count, NULL};
  }
  r.count = MEMBERS;
  CHECK(gives(r, right, sizeof right));
  release(memory);
  free(host);
}

/* The first slots leave every copy of the cell for 2^10 about to wrap. The rest add up in the cell
 * below until that does, so a carry or a borrow has to go on past the cells of its term. */
static void test_a_long_carry(bool negative) {
  enum { FIRST = 2048, COUNT = 36 * FIRST };
  const draft first = negative ? power(35, true) : (draft){UINT64_MAX << 33, 34, false};
  for (int i = 0; i < COUNT; ++i) values[i] = i < FIRST ? first : brimful(-3, negative);
  CHECK(is_right((job){VSUM_SUM, VSUM_F64, VSUM_TOTAL_F64, 1, COUNT, 2}));
}

/* Just so many rows are a hair above or below a tie, and the rest are plain. */
static void test_doubts(int64_t rows, int64_t length, int doubts) {
  memset(values, 0, (size_t)(rows * length) * sizeof *values);
  for (int64_t i = 0; i < rows; ++i) {
    draft *terms = &values[i * 7 % rows * length];
    terms[0] = i % 2 ? odd(0, VSUM_F32) : power(0, false);
    terms[1] = power(i < doubts ? -24 : -1, false);
    terms[length - 1] = power(-140, i % 2);
  }
  CHECK(is_right((job){VSUM_SUM, VSUM_F32, VSUM_F32, rows, length, 1}));
}

/* The first rows fill the list of doubts. On a card, only a block that starts much later is sure to
 * see that count, so the one more is the last of very many rows. */
static void test_a_doubt_after_the_list_is_full(void) {
  enum { ROWS = 1 << 21, LISTED = 128 };
  static float terms[ROWS][3], right[ROWS];
  for (int i = 0; i <= LISTED; ++i) {
    const int row = i < LISTED ? i : ROWS - 1;
    memcpy(terms[row], (const float[3]){1, 0x1p-24F, 0x1p-140F}, sizeof terms[row]);
    right[row] = 1 + 0x1p-23F;
  }
  void *memory = upload(terms, sizeof terms);
  const int64_t sizes[] = {ROWS, 3};
  const vsum_tensor x = {memory, VSUM_F32, 0, 2, sizes, NULL};
  const vsum_reduction r = reduction_of(VSUM_SUM, &x, 1, 1, NULL, VSUM_F32);
  CHECK(gives(r, right, sizeof right));
  release(memory);
}

/* The redo reads the input again, so the first pass must leave it as it is. */
static void test_a_doubtful_output_that_is_an_input(void) {
  const double terms[] = {1, 0, 0x1p-53, 0, 0x1p-200};
  const int64_t count = 3, stride = 2;
  double *data = upload(terms, sizeof terms), sum = 0;
  const vsum_tensor x = {data, VSUM_F64, 0, 1, &count, &stride};
  const vsum_reduction r = reduction_of(VSUM_SUM, &x, 1, 0, data, VSUM_F64);
  CHECK(reduce(&r) == VSUM_OK);
  download(&sum, data, sizeof sum);
  CHECK(sum == 1 + 0x1p-52);
  release(data);
}

/* As the one output, and as each of two. */
static bool row_is_right(vsum_function function, vsum_dtype out_dtype, const float terms[5]) {
  for (int i = 0; i < 10; ++i) {
    const number x = read_number((const char *)&terms[i % 5], VSUM_F32);
    values[i] = x.whole ? whole(x.whole) : (draft){0};
    values[i].exponent += x.exponent;
    values[i].negative = x.negative;
  }
  return is_right((job){function, VSUM_F32, out_dtype, 1, 5, 1}) &&
         is_right((job){function, VSUM_F32, out_dtype, 2, 5, 1});
}

static void test_what_the_least_term_decides(void) {
  CHECK(row_is_right(VSUM_SUM, VSUM_F32, (const float[5]){1, 0x1p-24F, 0x1p-70F}));
  CHECK(row_is_right(VSUM_SUM, VSUM_F32, (const float[5]){1, 0x1p-24F, 0x1p-140F}));
  CHECK(row_is_right(VSUM_SUM, VSUM_F32, (const float[5]){1, 0x3p-24F, -0x1p-140F}));
  CHECK(row_is_right(VSUM_SUM, VSUM_F16, (const float[5]){1, -1, -0x1p-40F}));
  CHECK(row_is_right(VSUM_NORM, VSUM_F32,
                     (const float[5]){1, 0x1p-12F, 0x1p-12F, 0x1p-24F, 0x1p-60F}));
}

/* Each row is a tie and a term that breaks it, among two pairs that cancel. Their distances put
 * them at every place of a span, and in spans of their own. */
static void test_spans(void) {
  enum { ROWS = 6000, LENGTH = 7 };
  for (int64_t i = 0; i < ROWS; ++i) {
    draft *terms = &values[i * LENGTH];
    terms[0] = noise(between(-300, 300));
    terms[1] = power(terms[0].exponent - 53, one_in(2));
    const int exponent = terms[1].exponent - between(1, 700);
    terms[2] = one_in(2) ? brimful(exponent, one_in(2)) : power(exponent, one_in(2));
    for (int pair = 3; pair < LENGTH; pair += 2) {
      terms[pair] = terms[pair + 1] = noise(between(-1000, 1000));
      terms[pair].negative ^= true;
    }
  }
  CHECK(is_right((job){VSUM_SUM, VSUM_F64, VSUM_F64, ROWS, LENGTH, 1}));
}

/* Each row's terms are there nearly as often as they may be. The second row is in doubt. */
static void test_repeats_in_rows(void) {
  const double terms[][5] = {{1, 0x1p-53, 3},
                             {0x1p900, 0x1p500, 0x1.7ffffffffffffp40, -0x1p900, -0x1p500}};
  int64_t sizes[] = {2, 5, 801};
  const int64_t strides[] = {5, 1, 0};
  double right[2] = {0};
  vsum_tensor x = {terms, VSUM_F64, 1, 3, sizes, strides};
  const vsum_reduction r = reduction_of(VSUM_SUM, &x, 1, 1, right, VSUM_F64);
  oracle_reduce(&r);
  sizes[2] <<= 27;
  for (int i = 0; i < 2; ++i) right[i] *= 0x1p27;
  void *memory = upload(terms, sizeof terms);
  x.data = memory;
  CHECK(gives(r, right, sizeof right));
  release(memory);
}

/* Only millions of terms for one thread would part the bounds so far. */
static void test_a_root_of_wide_bounds(void) {
  const double tie = 1 + 0x1p-24, square = tie * tie;
  const vsum_test test = vsum_test_for((vsum_result){VSUM_ENDING_ROOT, VSUM_F32, 0}, 1);
  uint64_t bits = 0;
  CHECK(!vsum_certify_interval_quickly((vsum_interval){square - 0x1p-36, square + 0x1p-36}, test,
                                       &bits));
}

/* With q = m^2 + n^2, the norm of (q, m, n) is below the tie q + 1/2 by a part in 2^107. */
static void test_roots_beside_ties(void) {
  enum { ROWS = 64 };
  for (uint64_t i = 0; i < ROWS; ++i) {
    const uint64_t m = 70000001 + 246802 * i, n = 20000000 + 13574 * i;
    values[3 * i] = whole(m * m + n * n);
    values[3 * i + 1] = whole(m);
    values[3 * i + 2] = whole(n);
  }
  CHECK(is_right((job){VSUM_NORM, VSUM_F64, VSUM_F64, ROWS, 3, 1}));
}

/* Each row's mean is a tie in fp32 and exact in fp64, which multiplying by 1 / length would miss.
 */
static void test_tied_means(int64_t length) {
  enum { ROWS = 64 };
  memset(values, 0, (size_t)(ROWS * length) * sizeof *values);
  for (int64_t i = 0; i < ROWS; ++i) {
    const uint64_t sum = (uint64_t)(length * ((1 << 24) + 1 + 524286 * i / 2 * 2));
    values[i * length] = whole(sum >> 12 << 12);
    values[i * length + 1] = whole(sum % 4096);
  }
  CHECK(is_right((job){VSUM_MEAN, VSUM_F32, VSUM_F32, ROWS, length, 1}));
  CHECK(is_right((job){VSUM_MEAN, VSUM_F64, VSUM_F64, ROWS, length, 1}));
}

static void test_means_of_nothing(void) {
  const int64_t sizes[] = {2, 0};
  const uint32_t nans[] = {0x7fc00000, 0x7fc00000};
  const vsum_tensor x = {NULL, VSUM_F32, 0, 2, sizes, NULL};
  const vsum_reduction r = reduction_of(VSUM_MEAN, &x, 1, 1, NULL, VSUM_F32);
  CHECK(gives(r, nans, sizeof nans));
}

/* So many that the total outgrows its highest limb by more than a limb. */
static void test_the_most_repeats(void) {
  const float value = 0x1.fffffep9F;
  const double right = (double)value * (double)VSUM_MAX_ELEMENTS;
  const int64_t count = VSUM_MAX_ELEMENTS, stride = 0;
  void *memory = upload(&value, sizeof value);
  const vsum_tensor x = {memory, VSUM_F32, 0, 1, &count, &stride};
  const vsum_reduction r = reduction_of(VSUM_SUM, &x, 1, 0, NULL, VSUM_F64);
  CHECK(gives(r, &right, sizeof right));
  release(memory);
}

/* Rows and columns whose terms grow by steps, through the limit that the first of them set, and
 * past both ends of the range in which fp32 can bound them. Pairs cancel, so that every bit shows.
 */
static void test_limits_in_fp32(vsum_function function, vsum_dtype dtype) {
  enum { ROWS = 24, LENGTH = 4096 };
  for (int64_t i = 0; i < ROWS * LENGTH; ++i) {
    const int64_t row = i / LENGTH, at = i % LENGTH;
    const int start = (function == VSUM_SUM ? 2 : 1) * (int)(row * 5 - 60),
              rise = (int)(at / 1024 * (row % 6));
    values[i] = brimful(start + rise, function == VSUM_SUM && at % 1024 >= 512);
    values[i].digits -= random_bits() >> 4;
  }
  CHECK(is_right((job){function, dtype, VSUM_F32, ROWS, LENGTH, 1}));
  CHECK(is_right((job){function, dtype, VSUM_F32, 1, ROWS * LENGTH, 1}));
}

/* A thread's levels would sink through zero, and lose the terms' last bits, unless they start again
 * when they are full. Each row's second half then brings them back, all but the least term. */
static void test_full_levels(void) {
  enum { HALF = 1 << 18, LENGTH = 2 * HALF };
  for (int64_t i = 0; i < 2 * LENGTH; ++i) {
    if (i % LENGTH < HALF) {
      values[i] = (draft){random_bits() | TOP_DIGIT, i % HALF < 8192 ? -1 : i % 7 ? 0 : -12, true};
    } else {
      values[i] = values[i - HALF];
      values[i].negative = false;
    }
  }
  values[HALF - 1] = values[LENGTH + HALF - 1] = odd(-9, VSUM_F32);
  values[LENGTH - 1] = values[2 * LENGTH - 1] = (draft){0};
  CHECK(is_right((job){VSUM_SUM, VSUM_F32, VSUM_F32, 2, LENGTH, 1}));
}

/* The search for a slot's greatest term overlooks a NaN. This one comes before any limit is set. */
static void test_a_nan_among_zeros(void) {
  enum { LENGTH = 1 << 15 };
  for (int64_t i = 0; i < 2 * LENGTH; ++i)
    values[i] = i % LENGTH < LENGTH / 2 ? (draft){0} : noise(0);
  values[1] = (draft){TOP_DIGIT, DRAFT_NAN, false};
  CHECK(is_right((job){VSUM_SUM, VSUM_F32, VSUM_F32, 2, LENGTH, 1}));
}

/* An overflow on the way must not pass for an infinite term, nor a long integer for a NaN. */
static void test_false_specials(void) {
  const draft most = brimful(1023, false), least = brimful(1023, true);
  const draft rows[] = {most, most, least, least, power(0, false),
                        most, most, least, least, {TOP_DIGIT, DRAFT_INFINITY, true}};
  memcpy(values, rows, sizeof rows);
  CHECK(is_right((job){VSUM_SUM, VSUM_F64, VSUM_F64, 2, 5, 1}));
  for (int i = 0; i < 10; ++i) values[i] = (draft){TOP_DIGIT | UINT64_C(1) << 10, 53, i % 3 == 0};
  CHECK(is_right((job){VSUM_MEAN, VSUM_I64, VSUM_F64, 2, 5, 1}));
  for (int i = 0; i < 10; ++i) values[i] = i % 5 == 0 ? whole((UINT64_C(1) << 53) + 1) : whole(1);
  CHECK(is_right((job){VSUM_SUM, VSUM_I64, VSUM_F64, 2, 2, 1}));
}

static void fill_with_noise(void) {
  for (int64_t i = 0; i < MOST_VALUES; ++i) values[i] = noise(0);
}

/* A MiB is a long input for the emulated card, which has no L2. */
static void test_long_inputs(int32_t fp64) {
  vsum_private_cuda_force_shape(11, 0); /* more blocks than counters */
  vsum_private_cuda_force_fp64(fp64);
  CHECK(total_is_right(VSUM_SUM, VSUM_F32, (1 << 18) + 1));
  CHECK(total_is_right(VSUM_SUM, VSUM_BF16, (1 << 19) + 1));
  CHECK(total_is_right(VSUM_SUM, VSUM_F16, (1 << 19) + 1));
}

static void test_rare_groups(void) {
  CHECK(is_right((job){VSUM_SUM, VSUM_F32, VSUM_F32, 4, 20001, 1})); /* ragged, and split */
  CHECK(is_right((job){VSUM_DOT, VSUM_F64, VSUM_F64, 3, 9001, 1}));
  CHECK(is_right((job){VSUM_DOT, VSUM_F32, VSUM_F32, 3, 101, 1}));  /* unequally aligned */
  CHECK(is_right((job){VSUM_SUM, VSUM_F32, VSUM_F32, 300, 32, 1})); /* packed, in one bank */
  /* Too many totals for their splits to meet in scratch memory. */
  CHECK(is_right((job){VSUM_NORM, VSUM_F64, VSUM_F64, 1950, 130, 1}));
}

/* With 0 blocks forced, the small kernel takes these. */
static void test_short_rows(int32_t blocks) {
  vsum_private_cuda_force_shape(blocks, 0);
  const int doubts[] = {1, 128, 129, 130, 300};
  for (size_t i = 0; i < sizeof doubts / sizeof *doubts; ++i) test_doubts(300, 4, doubts[i]);
  test_doubts(20, 100, 5);
  test_a_doubtful_output_that_is_an_input();
  test_what_the_least_term_decides();
  test_roots_beside_ties();
  test_tied_means(49);
  test_means_of_nothing();
  test_false_specials();
  test_repeats_in_rows();
}

void test_cuda_bounds(void) {
  test_sums_in_registers(4, -1);
  test_sums_in_registers(4, 1);
  test_sums_in_registers(2, 1);
  test_full_bins();

  test_short_rows(0);
  test_short_rows(1);

  vsum_private_cuda_force_shape(1, 0);
  test_a_doubt_after_the_list_is_full();
  test_spans();
  test_a_root_of_wide_bounds();
  test_the_most_repeats();
  test_a_long_carry(false);
  test_a_long_carry(true);
  test_windows_at_the_ends_of_fp64(VSUM_SUM);
  test_windows_at_the_ends_of_fp64(VSUM_DOT);
  test_window_edges(VSUM_SUM, VSUM_F64);
  test_window_edges(VSUM_NORM, VSUM_F64);
  test_window_edges(VSUM_NORM, VSUM_BF16);
  test_full_windows();

  vsum_private_cuda_force_fp64(-1);
  for (vsum_function function = VSUM_SUM; function <= VSUM_DOT; ++function) {
    test_limits_in_fp32(function, VSUM_F32);
    test_limits_in_fp32(function, VSUM_BF16);
  }
  test_full_levels();
  test_a_nan_among_zeros();
  vsum_private_cuda_force_fp64(1);

  vsum_private_cuda_force_shape(3, 0);
  test_doubts(2, 20000, 2); /* with splits, doubts are marked and not listed */
  fill_with_noise();
  test_rare_groups();
  test_long_inputs(1);
  test_long_inputs(-1);
}
