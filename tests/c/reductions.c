/* Seeded random reductions against the oracle, and every refusal of a vsum_reduction. */
#include "suite.h"
#include "tensors.h"

enum { MOST_MEMBERS = 300 };

/* One case. Its tensors and reduction point to host memory. */
typedef struct trial {
  uint64_t seed;
  int64_t scale;
  vsum_reduction reduction;
  vsum_tensor inputs[MOST_MEMBERS], out;
  buffer buffers[MOST_MEMBERS], out_buffer;
  recipe recipe;
  int64_t among; /* one output in this many follows the recipe; the rest are noise */
} trial;

static void print_trial(const trial *t) {
  const char *const functions[] = {"", "sum", "mean", "norm", "dot"};
  const vsum_reduction *r = &t->reduction;
  fprintf(stderr, "VSUM_TEST_SEED=%" PRIu64 " VSUM_TEST_SCALE=%" PRId64 " VSUM_TEST_CASES=1\n",
          t->seed, t->scale);
  fprintf(stderr, "  %s of %" PRId64 " inputs, kept %#" PRIx64 ", data %s in 1 of %" PRId64 "\n",
          r->function == NORM_1 ? "1-norm" : functions[r->function], r->count, r->kept,
          recipe_names[t->recipe], t->among);
  for (int i = 0; i < r->count && i < 8; ++i) print_tensor("in", &t->inputs[i], &t->buffers[i]);
  print_tensor("out", &t->out, &t->out_buffer);
}

static vsum_dtype any_number_type(void) {
  const vsum_dtype usual[] = {VSUM_F32, VSUM_F32,  VSUM_F32, VSUM_F64,
                              VSUM_F64, VSUM_BF16, VSUM_F16};
  return one_in(4) ? between(1, NUMBER_TYPES) : usual[below(7)];
}

static void choose_inputs(trial *t, int64_t elements) {
  vsum_reduction *r = &t->reduction;
  const bool dot = r->function == VSUM_DOT, list = !dot && one_in(8), mixed = one_in(list ? 2 : 3);
  r->count = dot ? 2 : !list ? 1 : one_in(4) ? between(201, MOST_MEMBERS) : between(0, 12);
  const vsum_dtype dtype = any_number_type();
  const style how = any_style();
  for (int i = 0; i < r->count; ++i) {
    vsum_tensor *x = &t->inputs[i];
    *x = (vsum_tensor){.dtype = mixed ? any_number_type() : dtype, .negated = one_in(8)};
    if (dot && i) {
      x->ndim = t->inputs->ndim;
      memcpy(t->buffers[i].sizes, t->buffers->sizes, sizeof t->buffers->sizes);
    } else {
      x->ndim = any_shape(t->buffers[i].sizes,
                          list ? any_size(1 + 4 * elements / (r->count + 3)) : elements);
    }
    place(x, &t->buffers[i], one_in(4) ? any_style() : how, false);
  }
  const int ndim = list ? 0 : (int)t->inputs->ndim;
  r->kept = (uint64_t)below(INT64_C(1) << ndim);
  if (r->kept + 1 == UINT64_C(1) << ndim && ndim && !one_in(8))
    r->kept ^= UINT64_C(1) << below(ndim);
}

static vsum_dtype any_float_type(void) {
  return one_in(3) ? VSUM_F32 : between(VSUM_F32, VSUM_F16);
}

static vsum_dtype any_out_type(const trial *t) {
  const vsum_reduction *r = &t->reduction;
  bool fp64 = false;
  for (int i = 0; i < r->count; ++i) fp64 |= t->inputs[i].dtype == VSUM_F64;
  const bool few = !r->kept || count_of(t->inputs, r->kept) <= t->scale / 100 + 4;
  if (few && one_in(5)) {
    const vsum_dtype least = VSUM_TOTAL_F32 + 2 * fp64 + multiplies(r->function);
    return one_in(3) ? between(least, VSUM_TOTAL_F64_PRODUCTS) : least;
  }
  if (r->function == VSUM_SUM && r->count == 1 && t->inputs->dtype >= VSUM_BOOL && one_in(2)) {
    return VSUM_I64;
  }
  return one_in(2) ? (fp64 ? VSUM_F64 : VSUM_F32) : any_float_type();
}

/* Empty, or any readable words, carried or not. */
static void fill_total(int64_t *words, vsum_dtype dtype, bool empty) {
  const int limbs = limbs_of(dtype), low = between(0, limbs - 1), high = between(low, limbs - 1);
  memset(words, 0, (size_t)facts[dtype].size);
  if (empty) return;
  for (int i = low; i <= high; ++i) {
    words[i] = (int64_t)random_bits() >> (i == limbs - 1 ? 26 : between(2, 63));
  }
  if (one_in(8)) words[limbs + below(3)] = any_size(1 << 21);
}

static void choose_out(trial *t, vsum_dtype dtype) {
  vsum_reduction *r = &t->reduction;
  r->out_dtype = dtype;
  t->out = out_of(r, t->out_buffer.sizes);
  place(&t->out, &t->out_buffer, one_in(2) ? PLAIN : any_style(), true);
  r->out = (void *)t->out.data;
  r->out_strides = t->out.strides;
  const bool empty = !one_in(3);
  for (int64_t i = is_total(dtype) ? count_of(&t->out, UINT64_MAX) : 0; i-- > 0;) {
    fill_total((int64_t *)element_of(&t->out, UINT64_MAX, i, 0), dtype, empty);
  }
}

/* A list's members take the terms of one row in turn. */
static void fill_inputs(trial *t) {
  const vsum_reduction *r = &t->reduction;
  if (!r->count) return;
  const int operands = r->function == VSUM_DOT ? 2 : 1, members = (int)r->count / operands;
  row values = {
      r->function, {t->inputs->dtype, t->inputs[operands - 1].dtype}, r->out_dtype, 0, NULL, 0};
  for (int i = 0; i < members; ++i) values.count += count_of(&t->inputs[i], ~r->kept);
  values.terms = calloc((size_t)values.count + 1, sizeof *values.terms);
  CHECK(values.terms != NULL);
  const int64_t outputs = count_of(t->inputs, r->kept);
  t->recipe = one_in(6) ? NOISE : one_in(6) ? TIED : (recipe)below(RECIPES);
  t->among = one_in(2) ? 1 : any_size(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    fill_row(&values, one_in(t->among) ? t->recipe : NOISE);
    for (int64_t i = 0, done = 0; i < r->count; ++i) {
      const vsum_tensor *x = &t->inputs[i];
      const int64_t count = count_of(x, ~r->kept);
      for (int64_t term = 0; term < count; ++term) {
        const uint64_t bits = encode(values.terms[done + term][i % operands], x->dtype);
        memcpy((char *)element_of(x, r->kept, output, term), &bits, (size_t)facts[x->dtype].size);
      }
      if (operands == 1) done += count;
    }
  }
  free(values.terms);
}

static void report_difference(const trial *t, const char *got) {
  const buffer *b = &t->out_buffer;
  const size_t size = (size_t)facts[t->out.dtype].size, word = size < 8 ? size : 8;
  print_trial(t);
  for (size_t at = 0, wrong = 0; at < b->bytes && wrong < 8; at += word) {
    uint64_t bits = 0, right = 0;
    memcpy(&bits, got + at, word);
    memcpy(&right, b->host + at, word);
    if (bits == right) continue;
    fprintf(stderr, "  out + %td words of %zu bytes: %#" PRIx64 ", not %#" PRIx64 "\n",
            ((ptrdiff_t)at - (ptrdiff_t)b->first) / (ptrdiff_t)word, word, bits, right);
    ++wrong;
  }
}

/* Compares all the memory of the outputs, with its gaps and margins. Frees the inputs. */
static void run_trial(trial *t) {
  if (getenv("VSUM_TEST_VERBOSE")) print_trial(t);
  vsum_tensor inputs[MOST_MEMBERS];
  vsum_reduction there = t->reduction;
  for (int i = 0; i < there.count; ++i) {
    buffer *b = &t->buffers[i];
    b->memory = upload(b->host, b->bytes);
    inputs[i] = t->inputs[i];
    inputs[i].data = count_of(&inputs[i], UINT64_MAX) ? b->memory + b->first : NULL;
  }
  buffer *out = &t->out_buffer;
  out->memory = upload(out->host, out->bytes);
  there.inputs = there.count ? inputs : NULL;
  there.out = count_of(&t->out, UINT64_MAX) ? out->memory + out->first : NULL;
  const vsum_status status = reduce(&there);
  if (status != VSUM_OK) {
    print_trial(t);
    fprintf(stderr, "  %s\n", vsum_status_message(status));
  }
  CHECK(status == VSUM_OK);

  char *got = allocate(out->bytes);
  download(got, out->memory, out->bytes);
  oracle_reduce(&t->reduction);
  const bool right = memcmp(got, out->host, out->bytes) == 0;
  if (!right) report_difference(t, got);
  CHECK(right);
  free(got);
  release(out->memory);
  for (int i = 0; i < there.count; ++i) {
    release(t->buffers[i].memory);
    free(t->buffers[i].host);
  }
}

/* Makes the totals that a trial wrote its input, perhaps as an all-reduce would leave them. */
static void read_totals_back(trial *t) {
  vsum_reduction *r = &t->reduction;
  r->divisor = one_in(4)  ? any_size(INT64_MAX / 2) - 1
               : r->count ? count_of(t->inputs, ~r->kept)
                          : 0;
  t->buffers[0] = t->out_buffer;
  vsum_tensor *x = t->inputs;
  *x = t->out;
  x->sizes = t->buffers->sizes;
  if (x->strides) x->strides = t->buffers->strides;
  x->negated = one_in(8);
  r->count = 1;
  r->kept = 0;
  for (int d = 0; d < x->ndim; ++d) r->kept |= (uint64_t)(x->sizes[d] != 1 || one_in(2)) << d;
  const vsum_dtype dtype =
      one_in(4) ? between(x->dtype, VSUM_TOTAL_F64_PRODUCTS) : any_float_type();
  const int64_t ranks = one_in(3) ? any_size(1 << 21) : 1;
  for (int64_t i = count_of(x, UINT64_MAX); i-- > 0;) {
    int64_t *words = (int64_t *)element_of(x, UINT64_MAX, i, 0);
    if (llabs(words[limbs_of(x->dtype) - 1]) >> 16) continue; /* it would outgrow its type */
    for (int w = 0; w < facts[x->dtype].size / 8; ++w) words[w] *= ranks;
  }
  choose_out(t, dtype);
}

static void test_case(int64_t scale, uint64_t seed, bool magnitudes) {
  static trial t;
  random_state = seed;
  random_state = random_bits();
  t.seed = seed;
  t.scale = scale;
  t.reduction = (vsum_reduction){
      .size = sizeof(vsum_reduction), .function = between(VSUM_SUM, VSUM_DOT), .inputs = t.inputs};
  if (magnitudes) t.reduction.function = NORM_1;
  choose_inputs(&t, one_in(8) ? scale - below(scale / 2) : any_size(scale));
  choose_out(&t, any_out_type(&t));
  fill_inputs(&t);
  run_trial(&t);
  if (is_total(t.out.dtype)) {
    read_totals_back(&t);
    run_trial(&t);
  }
  free(t.out_buffer.host);
}

void test_reductions(int64_t scale, int64_t cases, uint64_t seed) {
  scale = setting("VSUM_TEST_SCALE", scale);
  cases = setting("VSUM_TEST_CASES", cases);
  seed = (uint64_t)setting("VSUM_TEST_SEED", (int64_t)seed);
  for (const uint64_t end = seed + (uint64_t)cases; seed < end; ++seed) {
    test_case(scale, seed, false);
    if (seed % 5 == 0) test_case(scale, seed, true);
  }
}

void test_the_one_output_may_be_an_input(void) {
  const double values[] = {3, 4, 12};
  const int64_t count = 3;
  double *data = upload(values, sizeof values), norm = 0;
  const vsum_tensor x = {data, VSUM_F64, 0, 1, &count, NULL};
  const vsum_reduction r = {sizeof r, VSUM_NORM, &x, 1, 0, data + 1, VSUM_F64, NULL, 0};
  CHECK(reduce(&r) == VSUM_OK);
  download(&norm, data + 1, sizeof norm);
  CHECK(norm == 13);
  release(data);
}

/* The true sum of each output of this matrix is just above the tie 1 + 2^-24. */
static void check_rounds_up(const vsum_tensor *x, int kept_dim) {
  float sums[256] = {0}, *out = upload(sums, sizeof sums);
  const vsum_reduction r = {sizeof r, VSUM_SUM, x, 1, 1U << kept_dim, out, VSUM_F32, NULL, 0};
  CHECK(reduce(&r) == VSUM_OK);
  download(sums, out, sizeof sums);
  for (int i = 0; i < x->sizes[kept_dim]; ++i) CHECK(sums[i] == 1 + 0x1p-23F);
  release(out);
}

/* Each of 16 columns holds these terms. */
static void check_columns_round_up(const float *terms, int64_t count) {
  enum { COLUMNS = 16, MOST = 300 };
  static float values[MOST][COLUMNS];
  for (int i = 0; i < count * COLUMNS; ++i) values[i / COLUMNS][i % COLUMNS] = terms[i / COLUMNS];
  void *data = upload(values, sizeof values);
  const int64_t sizes[] = {count, COLUMNS};
  check_rounds_up(&(vsum_tensor){data, VSUM_F32, 0, 2, sizes, NULL}, 1);
  release(data);
}

/* The term that breaks the tie is at each place of a row in turn. */
static void check_bf16_rows_round_up(void) {
  enum { LENGTH = 131 };
  const int64_t sizes[] = {LENGTH - 2, LENGTH};
  uint16_t values[LENGTH - 2][LENGTH] = {{0}};
  for (int i = 0; i < LENGTH - 2; ++i) {
    values[i][i] = 0x1f80;     /* 2^-64 */
    values[i][i + 1] = 0x3f80; /* 1 */
    values[i][i + 2] = 0x3380; /* 2^-24 */
  }
  void *data = upload(values, sizeof values);
  const vsum_tensor x = {data, VSUM_BF16, 0, 2, sizes, NULL};
  check_rounds_up(&x, 0);
  release(data);
}

void test_what_an_fp64_sum_would_lose(void) {
  /* One bit, just below the last that a double keeps. */
  check_columns_round_up((float[]){1, 0x1p-24F, 0x1p-31F + 0x1p-54F, -0x1p-31F}, 4);
  /* Nearly the most that it can, at every step. */
  float creeping[277] = {1, 0x1p-24F, -0x1p-45F};
  for (int i = 3; i < 277; ++i) creeping[i] = 0x1.ep-54F;
  check_columns_round_up(creeping, 277);
  check_bf16_rows_round_up();
}

void test_refused_reductions(void) {
  static const char zeros[4096];
  char *data = upload(zeros, sizeof zeros), *out = upload(zeros, sizeof zeros);
  const int64_t square[] = {2, 2}, oblong[] = {2, 3}, negative[] = {2, -1}, repeats[] = {0, 0};
  const int64_t half[] = {2, VSUM_MAX_ELEMENTS / 2}, over[] = {3, VSUM_MAX_ELEMENTS / 2};
  const int64_t empty[] = {VSUM_MAX_ELEMENTS + 1, 0}, far[] = {INT64_MAX / 2, INT64_MAX / 2};
  const int64_t *misaligned = (const int64_t *)((uintptr_t)square + 1);
  const vsum_tensor x = {data, VSUM_F32, 0, 2, square, NULL};
  const vsum_tensor ints = {data, VSUM_I32, 0, 2, square, NULL};
  const vsum_tensor doubles = {data, VSUM_F64, 0, 2, square, NULL};
  const vsum_tensor totals = {data, VSUM_TOTAL_F64, 0, 1, square, NULL};
  const vsum_tensor most = {data, VSUM_F32, 0, 2, half, repeats};
  const struct {
    vsum_status status;
    vsum_function function;
    vsum_dtype out_dtype;
    int64_t count;
    uint64_t kept;
    vsum_tensor inputs[3];
  } refusals[] = {
      {VSUM_ERROR_REDUCTION, 0, VSUM_F32, 1, 0, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT + 1, VSUM_F32, 1, 0, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_SUM, VSUM_F32, 1, 4, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_SUM, VSUM_F32, 1, UINT64_C(1) << 63, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_SUM, VSUM_F32, 2, 1, {x, x}},
      {VSUM_ERROR_REDUCTION, VSUM_SUM, VSUM_F32, 0, 1, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT, VSUM_F32, 0, 0, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT, VSUM_F32, 1, 0, {x}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT, VSUM_F32, 3, 0, {x, x, x}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT, VSUM_F32, 2, 0, {x, {data, VSUM_F32, 0, 2, oblong, NULL}}},
      {VSUM_ERROR_REDUCTION, VSUM_DOT, VSUM_F32, 2, 0, {x, {data, VSUM_F32, 0, 1, square, NULL}}},
      {VSUM_ERROR_REDUCTION, VSUM_SUM, VSUM_F32, 1, 0, {totals}},
      {VSUM_ERROR_INPUT_TYPE, VSUM_SUM, VSUM_F32, 1, 0, {{data, 0, 0, 2, square, NULL}}},
      {VSUM_ERROR_INPUT_TYPE, VSUM_SUM, VSUM_F32, 2, 0, {x, {data, 19, 0, 2, square, NULL}}},
      {VSUM_ERROR_INPUT_TYPE, VSUM_SUM, VSUM_F32, 2, 0, {x, totals}},
      {VSUM_ERROR_INPUT_TYPE, VSUM_DOT, VSUM_F32, 2, 1, {totals, totals}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, 0, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_F8_E5M2, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_I32, 1, 0, {ints}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_I64, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_MEAN, VSUM_I64, 1, 0, {ints}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_I64, 2, 0, {ints, ints}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_NORM, VSUM_TOTAL_F32, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_TOTAL_F32_PRODUCTS, 2, 0, {doubles, x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_DOT, VSUM_TOTAL_F64, 2, 0, {x, doubles}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_TOTAL_F32, 1, 1, {totals}},
      {VSUM_ERROR_SHAPE, VSUM_SUM, VSUM_F32, -1, 0, {x}},
      {VSUM_ERROR_SHAPE, VSUM_SUM, VSUM_F32, 1, 0, {{data, VSUM_F32, 0, -1, square, NULL}}},
      {VSUM_ERROR_SHAPE, VSUM_SUM, VSUM_F32, 1, 1, {{data, VSUM_F32, 0, 2, negative, NULL}}},
      {VSUM_ERROR_SHAPE, VSUM_DOT, VSUM_F32, 2, 1, {x, {data, VSUM_F32, 0, 2, square, far}}},
      {VSUM_ERROR_TOO_LARGE, VSUM_SUM, VSUM_F32, 1, 1, {{data, VSUM_F32, 0, 2, over, repeats}}},
      {VSUM_ERROR_TOO_LARGE, VSUM_NORM, VSUM_F32, 2, 0, {most, x}},
      {VSUM_ERROR_TOO_LARGE, VSUM_SUM, VSUM_F32, 1, 1, {{data, VSUM_F32, 0, 2, empty, NULL}}},
      {VSUM_ERROR_POINTER, VSUM_SUM, VSUM_F32, 1, 0, {{NULL, VSUM_F32, 0, 2, square, NULL}}},
      {VSUM_ERROR_POINTER, VSUM_SUM, VSUM_F32, 1, 0, {{data + 4, VSUM_F64, 0, 2, square, NULL}}},
      {VSUM_ERROR_POINTER, VSUM_SUM, VSUM_F32, 1, 0, {{data, VSUM_F32, 0, 2, NULL, NULL}}},
      {VSUM_ERROR_POINTER, VSUM_SUM, VSUM_F32, 1, 0, {{data, VSUM_F32, 0, 1, square, misaligned}}},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i) {
    const vsum_status status = reduce(&(vsum_reduction){
        sizeof(vsum_reduction), refusals[i].function, refusals[i].inputs, refusals[i].count,
        refusals[i].kept, out, refusals[i].out_dtype, NULL, 0});
    if (status != refusals[i].status) fprintf(stderr, "refusal %zu: status %d\n", i, status);
    CHECK(status == refusals[i].status);
    CHECK(strncmp(vsum_status_message(status), "vsum: ", 6) == 0);
  }

  /* This one would write NaN, the mean of nothing, but for one field each time. */
  const vsum_reduction good = {sizeof good, VSUM_MEAN, &totals, 1, 1, out, VSUM_F64, NULL, 0};
  vsum_reduction bad[7] = {good, good, good, good, good, good, good};
  bad[0].size -= 8;
  bad[1].divisor = -1;
  bad[2].inputs = NULL;
  bad[3].out = NULL;
  bad[4].out = out + 4;
  bad[5].out_strides = misaligned;
  bad[6].out_strides = far;
  for (int i = 0; i < 7; ++i) {
    CHECK(reduce(&bad[i]) == (i < 2   ? VSUM_ERROR_REDUCTION
                              : i < 6 ? VSUM_ERROR_POINTER
                                      : VSUM_ERROR_SHAPE));
  }
  CHECK(reduce(NULL) == VSUM_ERROR_POINTER);

  /* Outputs that overlap. In the last, three steps down meet two across. */
  const int64_t grid[] = {4, 3}, overlapping[][2] = {{0, 1}, {3, 0}, {1, 1}, {2, 1}, {2, -3}};
  const vsum_tensor scalar = {data, VSUM_F32, 0, 2, grid, (const int64_t[]){0, 0}};
  for (int i = 0; i < 5; ++i) {
    CHECK(reduce(&(vsum_reduction){sizeof good, VSUM_SUM, &scalar, 1, 3, out + 32, VSUM_F32,
                                   overlapping[i], 0}) == VSUM_ERROR_SHAPE);
  }

  char after[sizeof zeros];
  download(after, out, sizeof after);
  CHECK(memcmp(after, zeros, sizeof zeros) == 0);
  CHECK(reduce(&good) == VSUM_OK);
  download(after, out, sizeof after);
  CHECK(memcmp(after, zeros, sizeof zeros) != 0);
  release(data);
  release(out);
}
