/* Cases for kept moments that random ones seldom reach. */
#include "cuda_bounds.h"
#include "suite.h"

enum { WORDS = 38, SUM_NAN = 11, SQUARES_NAN = 34 }; /* of VSUM_MOMENTS_F32 */

/* Runs a reduction of one contiguous input that is on the host, as its output is. */
static void reduce_there(vsum_reduction r, size_t in_bytes, size_t out_bytes) {
  void *const out = r.out, *const in = upload(r.inputs->data, in_bytes);
  vsum_tensor x = *r.inputs;
  x.data = in;
  r.inputs = &x;
  r.out = upload(out, out_bytes);
  CHECK(reduce(&r) == VSUM_OK);
  download(out, r.out, out_bytes);
  release(in);
  release(r.out);
}

/* Each place but the last has one word out of range: of its sum, its squares or its count. */
static void test_moments_out_of_range_become_nan(void) {
  enum { PLACES = 6 };
  int64_t words[PLACES][WORDS] = {{[3] = INT64_MAX},  {[SUM_NAN + 1] = -1},
                                  {[20] = INT64_MIN}, {[SQUARES_NAN + 2] = -1},
                                  {[WORDS - 1] = -1}, {[SUM_NAN + 3] = -1}};
  const float ones[PLACES] = {1, 1, 1, 1, 1, 1};
  const vsum_tensor x = {ones, VSUM_F32, 0, 1, (int64_t[]){PLACES}, NULL};
  reduce_there(reduction_of(VSUM_VAR, &x, 1, 1, words, VSUM_MOMENTS_F32), sizeof ones,
               sizeof words);
  for (int p = 0; p < PLACES; ++p) {
    const bool spoilt = p < PLACES - 1;
    CHECK(words[p][SUM_NAN] == spoilt && words[p][SQUARES_NAN] == spoilt);
    CHECK(words[p][WORDS - 1] == (spoilt ? VSUM_MAX_COUNT : 1));
  }
}

/* One thread has them all. Its sum is exact in fp64 at every step, and its squares need 150 bits.
 */
static void test_an_exact_sum_with_long_squares(void) {
  const float terms[] = {0x1p40F, -0x1p40F, 0x1.000002p0F, -0x1.000002p0F, 0x1.000002p-10F};
  const vsum_tensor x = {terms, VSUM_F32, 0, 1, (int64_t[]){5}, NULL};
  int64_t words[WORDS] = {0}, right[WORDS] = {0};
  vsum_reduction r = reduction_of(VSUM_VAR, &x, 1, 0, right, VSUM_MOMENTS_F32);
  oracle_reduce(&r);
  r.out = words;
  reduce_there(r, sizeof terms, sizeof words);
  CHECK(memcmp(words, right, sizeof words) == 0);
}

/* Two real parts, and then two imaginary ones. Their variances are 1, 4, 16 and 64. */
static void test_complex_parts_that_lie_apart(void) {
  const float terms[] = {1, 3, 1, 5, 1, 9, 1, 17};
  const vsum_tensor x = {terms, VSUM_F32, 0, 2, (int64_t[]){4, 2}, NULL};
  int64_t words[4][WORDS] = {0};
  reduce_there(reduction_of(VSUM_VAR, &x, 1, 1, words, VSUM_MOMENTS_F32), sizeof terms,
               sizeof words);
  const vsum_tensor parts = {words, VSUM_MOMENTS_F32, 0, 2, (int64_t[]){2, 2}, NULL};
  float variances[2] = {0};
  reduce_there(reduction_of(VSUM_VAR, &parts, 1, 2, variances, VSUM_F32), sizeof words,
               sizeof variances);
  CHECK(variances[0] == 17 && variances[1] == 68);
}

void test_cuda_moments(void) {
  test_moments_out_of_range_become_nan();
  test_an_exact_sum_with_long_squares();
  test_complex_parts_that_lie_apart();
}
