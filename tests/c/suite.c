#include "suite.h"

static const vsum_dtype input_types[] = {VSUM_F32, VSUM_BF16, VSUM_F16};
static const vsum_state empty_state;

static uint32_t random_bits(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 32);
}

typedef enum spread { NARROW, WIDE, ANY_BITS, SPREADS } spread;

static void *random_elements(int64_t count, vsum_dtype dtype, spread kind) {
  const size_t size = (size_t)facts[dtype].size;
  char *host = malloc((size_t)count * size);
  CHECK(host != NULL);
  const uint32_t centre = random_bits() & 0x3e000000;
  for (int64_t i = 0; i < count; ++i) {
    uint32_t bits = random_bits();
    if (kind == NARROW) bits = (bits & 0x81ffffff) | centre;
    if (kind == WIDE) bits &= 0xfbffffff; /* finite in every type */
    bits >>= 32 - 8 * size;
    memcpy(host + (size_t)i * size, &bits, size);
  }
  return host;
}

/* Sums `input` or, if that is null, rounds `state`. */
static void check_result(const vsum_state *right, const vsum_tensor *input,
                         const vsum_state *state) {
  for (vsum_dtype dtype = VSUM_F32; dtype <= VSUM_F64; ++dtype) {
    const size_t size = dtype == VSUM_F32 ? 4 : 8;
    const uint64_t poison = 0x1234567812345678;
    uint64_t bits = 0, right_bits = 0;
    oracle_sum(&(vsum_tensor){.data = right, .dtype = VSUM_TOTAL_F32}, 1, &right_bits, dtype);
    void *out = upload(&poison, size);
    CHECK((input ? sum(input, out, dtype) : round_state(state, out, dtype)) == VSUM_OK);
    download(&bits, out, size);
    CHECK(bits == right_bits);
    release(out);
  }
}

/* The buffer ends with the view, so that a sanitizer sees any read past it. */
static void check_view(vsum_tensor view, int64_t first, spread kind) {
  int64_t last = first;
  for (int64_t d = 0; d < view.ndim; ++d) {
    const int64_t stride = view.strides ? view.strides[d] : 1;
    if (stride > 0 && view.sizes[d]) last += stride * (view.sizes[d] - 1);
  }
  const int64_t size = facts[view.dtype].size;
  char *host = random_elements(last + 1, view.dtype, kind);
  char *memory = upload(host, (size_t)((last + 1) * size));
  vsum_state right = empty_state;
  view.data = host + first * size;
  oracle_sum(&view, 1, &right, VSUM_TOTAL_F32);
  view.data = memory + first * size;
  check_result(&right, &view, NULL);
  release(memory);
  free(host);
}

static void test_views(vsum_dtype dtype, spread kind, int64_t scale) {
  const int64_t lengths[] = {0, 1, 7, 33, 257, 2048, 4099, 8192, scale + 3};
  for (size_t i = 0; i < sizeof lengths / sizeof *lengths; ++i) {
    check_view((vsum_tensor){NULL, dtype, 0, 1, &lengths[i], NULL}, (int64_t)i % 4, kind);
  }
  const struct {
    int64_t first, sizes[3], strides[3];
  } views[] = {
      {0, {1, scale / 1000, 1000}, {0, 1024, 1}},
      {3, {3, 11, 301}, {5000, 333, 1}},
      {1, {1, 1, scale / 2}, {9, 9, 2}},
      {9000, {5, 7, 40}, {-1500, 41, -1}},
      {2, {4, 100, 50}, {0, 1, 3}},
      {0, {2, 0, 5}, {1, 1, 1}},
  };
  for (size_t i = 0; i < sizeof views / sizeof *views; ++i) {
    const vsum_tensor view = {NULL, dtype, (int32_t)i % 2, 3, views[i].sizes, views[i].strides};
    check_view(view, views[i].first, kind);
  }
  check_view((vsum_tensor){NULL, dtype, 0, 0, NULL, NULL}, 0, kind);
}

static void test_states(spread kind) {
  enum { COUNT = 12, RANKS = 1 << 21 };
  const int64_t stride = 2;
  int64_t sizes[COUNT];
  vsum_tensor inputs[COUNT];
  vsum_state right = empty_state;
  for (int i = 0; i < COUNT; ++i) {
    const vsum_dtype dtype = input_types[i % 3];
    sizes[i] = 1 + random_bits() % 9000;
    void *host = random_elements(2 * sizes[i], dtype, kind);
    inputs[i] = (vsum_tensor){host, dtype, i % 2, 1, &sizes[i], i % 5 ? NULL : &stride};
    oracle_sum(&inputs[i], 1, &right, VSUM_TOTAL_F32);
    inputs[i].data = upload(host, 2 * (size_t)(sizes[i] * facts[dtype].size));
    free(host);
  }
  vsum_state *state = upload(&empty_state, sizeof *state);
  vsum_state *other = upload(&empty_state, sizeof *other);
  CHECK(add(state, inputs, COUNT - 1) == VSUM_OK);
  CHECK(add(other, &inputs[COUNT - 1], 1) == VSUM_OK);
  CHECK(add(other, NULL, 0) == VSUM_OK);
  CHECK(merge(state, other) == VSUM_OK);
  check_result(&right, NULL, state);

  /* What an all-reduce makes of this total on the most ranks allowed. */
  vsum_state words;
  download(&words, state, sizeof words);
  CHECK(memcmp(&words, &right, sizeof words) == 0);
  for (int i = 0; i < VSUM_STATE_WORDS; ++i) words.words[i] *= RANKS;
  vsum_state *reduced = upload(&words, sizeof words);
  check_result(&words, NULL, reduced);

  for (int i = 0; i < COUNT; ++i) release((void *)inputs[i].data);
  release(state);
  release(other);
  release(reduced);
}

static void test_refusals(void) {
  const float values[4] = {1, 2, 3, 4};
  float *data = upload(values, sizeof values);
  vsum_state *state = upload(&empty_state, sizeof *state);
  const int64_t twos[] = {2, 2}, negative[] = {-1}, too_many[] = {VSUM_MAX_ELEMENTS + 1};
  const int64_t wrapping[] = {INT64_C(1) << 32, INT64_C(1) << 32};
  const int64_t far[] = {INT64_C(1) << 60, INT64_C(1) << 60}, least[] = {INT64_MIN};
  const int64_t below_zero[] = {-(INT64_C(1) << 58)}, most[] = {INT64_MAX};
  const vsum_tensor good = {data, VSUM_F32, 0, 2, twos, NULL};
  const struct {
    vsum_tensor input;
    vsum_status status;
  } refusals[] = {
      {{NULL, VSUM_F32, 0, 1, twos, NULL}, VSUM_ERROR_POINTER},
      {{(char *)data + 2, VSUM_F32, 0, 1, twos, NULL}, VSUM_ERROR_POINTER},
      {{data, VSUM_F32, 0, 1, NULL, NULL}, VSUM_ERROR_POINTER},
      {{data, VSUM_F64, 0, 1, twos, NULL}, VSUM_ERROR_INPUT_TYPE},
      {{data, 0, 0, 1, twos, NULL}, VSUM_ERROR_INPUT_TYPE},
      {{data, VSUM_F32, 0, -1, twos, NULL}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 1, negative, NULL}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 2, twos, far}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 1, twos, least}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 1, twos, most}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 1, twos, below_zero}, VSUM_ERROR_SHAPE},
      {{data, VSUM_F32, 0, 1, too_many, NULL}, VSUM_ERROR_TOO_LARGE},
      {{data, VSUM_F32, 0, 2, wrapping, NULL}, VSUM_ERROR_TOO_LARGE},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i) {
    const vsum_tensor pair[] = {good, refusals[i].input};
    CHECK(sum(&pair[1], data, VSUM_F32) == refusals[i].status);
    CHECK(add(state, pair, 2) == refusals[i].status);
    CHECK(strncmp(vsum_status_message(refusals[i].status), "vsum: ", 6) == 0);
  }
  CHECK(sum(NULL, data, VSUM_F32) == VSUM_ERROR_POINTER);
  CHECK(sum(&good, NULL, VSUM_F32) == VSUM_ERROR_POINTER);
  CHECK(sum(&good, data + 1, VSUM_F64) == VSUM_ERROR_POINTER);
  CHECK(sum(&good, data, VSUM_F16) == VSUM_ERROR_RESULT_TYPE);
  CHECK(add(NULL, &good, 1) == VSUM_ERROR_POINTER);
  CHECK(add(state, NULL, 1) == VSUM_ERROR_POINTER);
  CHECK(add(state, &good, -1) == VSUM_ERROR_SHAPE);
  CHECK(merge(state, NULL) == VSUM_ERROR_POINTER);
  CHECK(merge(NULL, state) == VSUM_ERROR_POINTER);
  CHECK(round_state(NULL, data, VSUM_F32) == VSUM_ERROR_POINTER);
  CHECK(round_state(state, data, 99) == VSUM_ERROR_RESULT_TYPE);
  CHECK(strstr(vsum_status_message(-1), "unknown") != NULL);

  float first = 0;
  vsum_state after;
  download(&first, data, sizeof first);
  download(&after, state, sizeof after);
  CHECK(first == 1 && memcmp(&after, &empty_state, sizeof after) == 0);
  release(data);
  release(state);
}

bool takes_part(const char *name) {
  static int64_t part;
  const char *share = getenv("VSUM_TEST_PART"), *start = getenv("VSUM_TEST_ONLY");
  return (!share || part++ % PARTS == strtol(share, NULL, 10)) &&
         (!start || strncmp(name, start, strlen(start)) == 0);
}

void run_suite(int64_t scale) {
  enum { CASES = 600 };
  static uint64_t runs; /* so that each run draws new cases */
  if (takes_part("views")) {
    test_refusals();
    for (spread kind = NARROW; kind < SPREADS; ++kind) {
      for (int i = 0; i < 3; ++i) test_views(input_types[i], kind, scale);
      test_states(kind);
    }
    test_refused_reductions();
    test_what_an_fp64_sum_would_lose();
    test_the_one_output_may_be_an_input();
    test_refused_scatters();
  }
  if (takes_part("maps")) test_maps(CASES, runs);
  if (takes_part("weighted")) test_weighted_sums(CASES, runs);
  if (takes_part("products")) test_products(scale);
  if (takes_part("cumsums")) test_cumsums(scale);
  if (takes_part("scatters")) test_scatters(scale, CASES, CASES * runs);
  if (takes_part("reductions")) test_reductions(scale, CASES, CASES * runs);
  ++runs;
}
