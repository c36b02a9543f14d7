/* The C ABI on the CPU, on each path that this processor has. */
#include <fenv.h>
#include <math.h>

#include "cpu/hooks.h"
#include "cpu_calls.h"
#include "cpu_tiles.h"
#include "suite.h"

static void test_states_out_of_range(void) {
  vsum_state good = {{0}}, large = {{INT64_MAX}}, negative_flag = {{[12] = -1}};
  float out = 5;
  CHECK(vsum_cpu_round(&large, &out, VSUM_F32) == VSUM_ERROR_STATE && out == 5);
  CHECK(vsum_cpu_merge(&good, &negative_flag) == VSUM_ERROR_STATE && good.words[12] == 0);
  CHECK(vsum_cpu_add(&large, NULL, 0) == VSUM_ERROR_STATE);

  /* One bad total among many, in or out, and no output is written. */
  const int64_t two = 2;
  vsum_state ones[2] = {{{1}}, {{1}}}, mixed[2] = {good, large};
  vsum_tensor input = {ones, VSUM_TOTAL_F32, 0, 1, &two, NULL};
  vsum_reduction merging = reduction_of(VSUM_SUM, &input, 1, 1, mixed, VSUM_TOTAL_F32);
  CHECK(reduce(&merging) == VSUM_ERROR_STATE && mixed[0].words[0] == 0);
  mixed[0] = ones[0];
  input.data = mixed;
  merging.out = ones;
  CHECK(reduce(&merging) == VSUM_ERROR_STATE && ones[0].words[0] == 1);
  CHECK(vsum_cpu_reduce(&merging, &(vsum_threads){2, NULL, NULL}) == VSUM_ERROR_POINTER);

  /* A bad flag of the sum or of the squares, or a bad count, in the second part of a complex
   * number. */
  for (int word = 11; word < 38; word += word < 36 ? 25 : 1) {
    int64_t parts[2][38] = {{0}};
    parts[1][word] = -1;
    input = (vsum_tensor){parts, VSUM_MOMENTS_F32, 0, 1, &two, NULL};
    const vsum_reduction r = reduction_of(VSUM_VAR, &input, 1, 0, &out, VSUM_F32);
    CHECK(reduce(&r) == VSUM_ERROR_STATE && out == 5);
  }
}

/* Wherever it lies, and whichever thread finds it, nothing is written. */
static void test_an_index_out_of_range(void) {
  enum { SOURCES = 100002 };
  static int64_t index[SOURCES];
  static const float source[SOURCES] = {1}, x[] = {1, 1};
  const int64_t targets = 2, sources = SOURCES, bad[] = {2, -1, INT64_MIN, INT64_C(1) << 32};
  float out[] = {5, 5};
  const vsum_scatter scatter = {sizeof scatter,
                                0,
                                {x, VSUM_F32, 0, 1, &targets, NULL},
                                {index, VSUM_I64, 0, 1, &sources, NULL},
                                {source, VSUM_F32, 0, 1, &sources, NULL},
                                out,
                                NULL};
  for (int i = 0; i < 4; ++i) {
    index[i * (SOURCES - 1) / 3] = bad[i];
    CHECK(scatter_add(&scatter) == VSUM_ERROR_INDEX && out[0] == 5 && out[1] == 5);
    index[i * (SOURCES - 1) / 3] = 0;
  }
  CHECK(vsum_cpu_scatter_add(&scatter, &(vsum_threads){2, NULL, NULL}) == VSUM_ERROR_POINTER);
  CHECK(scatter_add(&scatter) == VSUM_OK && out[0] == 2 && out[1] == 1);
}

/* Reading 2^40 elements would take many minutes. */
static void test_repeats_are_multiplied(void) {
  const double values[] = {3, 4};
  const int64_t sizes[] = {2, INT64_C(1) << 38, 2}, strides[] = {1, 0, 0};
  const vsum_tensor x[] = {{values, VSUM_F64, 0, 3, sizes, strides},
                           {values, VSUM_F64, 1, 3, sizes, strides}};
  double out[2] = {0};
  vsum_reduction r = reduction_of(VSUM_MEAN, x, 1, 0, out, VSUM_F64);
  CHECK(reduce(&r) == VSUM_OK && out[0] == 3.5);
  r = reduction_of(VSUM_VAR, x + 1, 1, 0, out, VSUM_F64);
  r.mean = out + 1;
  CHECK(reduce(&r) == VSUM_OK && out[0] == 0.25 && out[1] == -3.5);
  r = reduction_of(VSUM_DOT, x, 2, 1, out, VSUM_F64);
  CHECK(reduce(&r) == VSUM_OK && out[0] == -9 * 0x1p39 && out[1] == -16 * 0x1p39);
}

static void test_the_floating_point_mode_is_ignored_and_kept(void) {
  enter_a_hostile_mode();
  const uint32_t values[] = {1, 1, 1, 0x7f800000, 0xff800000};
  int64_t count = 3;
  const vsum_tensor input = {values, VSUM_F32, 0, 1, &count, NULL};
  uint32_t bits = 0;
  CHECK(vsum_cpu_sum(&input, &bits, VSUM_F32) == VSUM_OK && bits == 3);
  count = 5;
  CHECK(vsum_cpu_sum(&input, &bits, VSUM_F32) == VSUM_OK && bits == 0x7fc00000);
  leave_it_unchanged();
}

/* Compares a reduction that has a few outputs with the oracle's. */
static void check(vsum_function function, const vsum_tensor *inputs, int64_t count, uint64_t kept,
                  vsum_dtype out_dtype) {
  int64_t got[137] = {0}, right[137] = {0};
  vsum_reduction r = reduction_of(function, inputs, count, kept, right, out_dtype);
  oracle_reduce(&r);
  r.out = got;
  CHECK(reduce(&r) == VSUM_OK && memcmp(got, right, sizeof got) == 0);
}

/* Compares the sum of these floats, as one row of this type, with the oracle's. */
static void check_row(const float *values, int64_t count, vsum_dtype dtype, vsum_dtype out_dtype) {
  const size_t size = (size_t)facts[dtype].size;
  char *elements = allocate((size_t)count * size);
  for (int64_t i = 0; i < count; ++i) { /* a bf16 is the upper half */
    memcpy(elements + (size_t)i * size, (const char *)(values + i + 1) - size, size);
  }
  check(VSUM_SUM, &(vsum_tensor){elements, dtype, 0, 1, &count, NULL}, 1, 0, out_dtype);
  free(elements);
}

/* A stretch is 64 steps of four vectors. Its greatest terms have one sign throughout, or change it
 * halfway, and one small term has a last bit on either side of what their sums can keep. */
static void test_when_a_stretch_is_exact(int step) {
  float values[2 * 64 * 32] = {0}; /* a second stretch makes the lanes add up precisely */
  for (int gap = 16; gap < 50; ++gap) {
    for (int place = 0; place < 8; ++place) {
      for (int i = 0; i < 64 * step; ++i) {
        values[i] = place >= 4 && i >= 32 * step ? -0x1.fep0F : 0x1.fep0F;
      }
      values[place % 4 * step / 4] = ldexpf(0x1.020002p0F, -gap);
      check_row(values, 2 * 64 * step, gap < 32 ? VSUM_F32 : VSUM_BF16, VSUM_TOTAL_F32);
    }
  }
}

/* One lane climbs to 1, and then loses 32 terms, which would carry the sum past a tie. */
static void test_what_a_stretch_would_lose(int step) {
  float values[64 * 32] = {0, 0x1p-24F};
  values[1 + step] = -28 * 0x1p-53F;
  for (int i = 0; i < 64; ++i) values[i * step] = i < 32 ? 0x1p-5F : 0x1.ep-54F;
  check_row(values, 64 * step, VSUM_F32, VSUM_F32);
}

/* One column of each 40 in turn is a tie but for one bit, which its sum in fp64 loses. Eight lines
 * are short columns, and a ninth makes them long ones. */
static void test_what_eight_lines_would_lose(void) {
  const float terms[] = {1.75F, 1.75F, 1.75F, 1.75F, 1.75F, 0x1p-21F, 0x1.000002p-27F, -0x1p-27F};
  for (int column = 0; column < 40; ++column) {
    float values[9][40] = {{0}};
    for (int i = 0; i < 8; ++i) values[i][column] = terms[i];
    for (int64_t sizes[] = {8, 40}; sizes[0] <= 9; ++sizes[0]) {
      check(VSUM_SUM, &(vsum_tensor){values, VSUM_F32, 0, 2, sizes, NULL}, 1, 2, VSUM_F32);
    }
  }
}

/* Each column's sum is 7 times a tie, and a last bit more or less. */
static void test_short_means_beside_ties(void) {
  float values[7][64];
  for (int column = 0; column < 64; ++column) {
    const float odd = (float)(column | 1), side = column % 2 ? 1 : -1;
    const float terms[] = {
        1.75F, 1.75F, 1.75F, 1.75F, 7 * odd * 0x1p-24F, 0x1.8p-25F + side * 0x1p-48F, -0x1.8p-25F};
    for (int i = 0; i < 7; ++i) values[i][column] = terms[i];
  }
  check(VSUM_MEAN, &(vsum_tensor){values, VSUM_F32, 0, 2, (int64_t[]){7, 64}, NULL}, 1, 2,
        VSUM_F32);
}

/* An infinity or a NaN settles a sum, but not one that an overflow made, on whichever thread. */
static void test_overflows_are_not_specials(void) {
  enum { COUNT = 100000 };
  static double values[COUNT];
  const vsum_tensor x = {values, VSUM_F64, 0, 1, (int64_t[]){COUNT}, NULL};
  const double last[] = {-0x1p1023, -INFINITY};
  for (int i = 0; i < 2; ++i) {
    values[COUNT - 3] = values[COUNT - 11] = 0x1p1023;
    values[COUNT - 2] = last[i];
    check(VSUM_SUM, &x, 1, 0, VSUM_F64);   /* on threads */
    check(VSUM_MEAN, &x, 1, 0, VSUM_BF16); /* on none */
    check(VSUM_SUM, &x, 1, 0, VSUM_TOTAL_F64);
  }
}

/* The mean of 2^29 + 1 terms is so little above the tie 1 + 2^-24 that the nearest double is on it.
 */
static void test_a_long_mean_beside_a_tie(void) {
  static const float terms[] = {0x1p29F, 33, 0x1p-23F}, zeros[3 << 14];
  const int64_t sizes[] = {2 * 16383, 16385}, strides[] = {1, 1};
  vsum_tensor list[4] = {{zeros, VSUM_F32, 0, 2, sizes, strides}};
  for (int i = 0; i < 3; ++i) list[i + 1] = (vsum_tensor){.data = terms + i, .dtype = VSUM_F32};
  float mean = 0;
  const vsum_reduction r = reduction_of(VSUM_MEAN, list, 4, 0, &mean, VSUM_F32);
  CHECK(reduce(&r) == VSUM_OK && mean == 1 + 0x1p-23F);
}

int main(void) {
  const char *const paths[] = {"portable", "avx2", "avx512"}; /* with 2, 4 and 8 lanes */
  for (size_t i = 0; i < sizeof paths / sizeof *paths; ++i) {
    if (!vsum_private_cpu_use_path(paths[i])) continue;
    run_suite(200000);
    test_reductions(1000, 10000, UINT64_C(1) << 32);
    test_scatters(1000, 3000, UINT64_C(1) << 32);
    test_tiles();
    test_states_out_of_range();
    test_an_index_out_of_range();
    test_repeats_are_multiplied();
    test_when_a_stretch_is_exact(8 << i);
    test_what_a_stretch_would_lose(8 << i);
    test_what_eight_lines_would_lose();
    test_short_means_beside_ties();
    test_overflows_are_not_specials();
    if (!getenv("VSUM_TEST_CASES")) test_a_long_mean_beside_a_tie(); /* too slow for a small run */
    test_the_floating_point_mode_is_ignored_and_kept();
    printf("%s passed\n", paths[i]);
  }
  return 0;
}
