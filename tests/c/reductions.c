/* Seeded random reductions against the oracle, and every refusal of a vsum_reduction. */
#include "suite.h"
#include "tensors.h"

enum { MOST_MEMBERS = 300 };

/* One case. Its tensors and reduction point to host memory. */
typedef struct trial {
  uint64_t seed;
  int64_t scale;
  vsum_reduction reduction;
  vsum_tensor inputs[MOST_MEMBERS], where, out;
  buffer buffers[MOST_MEMBERS], where_buffer, out_buffer; /* the last holds any means too */
  recipe recipe;
  int64_t among; /* one output in this many follows the recipe; the rest are noise */
} trial;

static void print_trial(const trial *t) {
  const char *const functions[] = {"", "sum", "mean", "norm", "dot", "1-norm", "var", "std"};
  const vsum_reduction *r = &t->reduction;
  fprintf(stderr, "VSUM_TEST_SEED=%" PRIu64 " VSUM_TEST_SCALE=%" PRId64 " VSUM_TEST_CASES=1\n",
          t->seed, t->scale);
  fprintf(stderr, "  %s of %" PRId64 " inputs, kept %#" PRIx64 ", data %s in 1 of %" PRId64 "\n",
          functions[r->function], r->count, r->kept, recipe_names[t->recipe], t->among);
  for (int i = 0; i < r->count && i < 8; ++i) print_tensor("in", &t->inputs[i], &t->buffers[i]);
  if (r->where) print_tensor("where", r->where, &t->where_buffer);
  fprintf(stderr, "  skip_nan %" PRId64 ", correction %" PRId64 ", means at out + %td bytes\n",
          r->skip_nan, r->correction, r->mean ? (char *)r->mean - (char *)r->out : 0);
  print_tensor("out", &t->out, &t->out_buffer);
}

static vsum_dtype any_number_type(void) {
  const vsum_dtype usual[] = {VSUM_F32, VSUM_F32,  VSUM_F32, VSUM_F64,
                              VSUM_F64, VSUM_BF16, VSUM_F16};
  return one_in(4) ? between(1, NUMBER_TYPES) : usual[below(7)];
}

static uint64_t any_kept(int ndim) {
  const uint64_t kept = (uint64_t)below(INT64_C(1) << ndim);
  const bool all = kept + 1 == UINT64_C(1) << ndim && ndim;
  return all && !one_in(8) ? kept ^ UINT64_C(1) << below(ndim) : kept;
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
  r->kept = any_kept(list ? 0 : (int)t->inputs->ndim);
}

/* All false, all true, or some of each: scattered, or in runs. Any byte but 0 is true. */
static void fill_mask(buffer *b) {
  const int64_t odds[] = {0, 1, 2, 2, 2, 3, 10, any_size((int64_t)b->bytes)};
  const int64_t rarity = odds[below(8)], run = one_in(3) ? any_size((int64_t)b->bytes) : 1;
  const bool mostly = rarity > 1 && one_in(2), any_byte = one_in(3);
  bool kept = false;
  for (size_t i = 0; i < b->bytes; ++i) {
    if (!i || one_in(run)) kept = rarity && one_in(rarity) != mostly;
    b->host[i] = (char)(!kept ? 0 : any_byte ? between(1, 255) : 1);
  }
}

/* One input, and perhaps a mask, which often has the input's strides, or broadcasts. */
static void choose_selection(trial *t, int64_t elements) {
  vsum_reduction *r = &t->reduction;
  vsum_tensor *x = t->inputs;
  r->count = 1;
  *x = (vsum_tensor){.dtype = any_number_type(), .negated = one_in(8)};
  x->sizes = t->buffers->sizes;
  do { /* the oracle is slow for each output */
    x->ndim = any_shape(t->buffers->sizes, elements);
    r->kept = any_kept((int)x->ndim);
  } while (count_of(x, r->kept) > 200 + t->scale / 40);
  const style how = any_style();
  const uint64_t before = random_state;
  place(x, t->buffers, how, false);
  const int options = varies(r->function) ? between(0, 7) : between(3, 7);
  r->skip_nan = options >= 6 || (options == 5 && one_in(2)) ? any_size(INT64_MAX / 2) : 0;
  if (options < 3 || options > 5) return;
  buffer *b = &t->where_buffer;
  t->where = (vsum_tensor){.dtype = VSUM_BOOL, .ndim = x->ndim};
  memcpy(b->sizes, x->sizes, sizeof b->sizes);
  const uint64_t after = random_bits();
  const bool alike = one_in(2);
  if (alike) random_state = before;
  place(&t->where, b, alike ? how : one_in(2) ? PLAIN : any_style(), false);
  random_state = after;
  if (one_in(3)) { /* the other strides close up, as those of a smaller mask would */
    t->where.strides = b->strides;
    b->first = one_in(4) ? (size_t)between(1, 15) : 0;
    int64_t step = 1;
    for (int64_t d = x->ndim - 1; d >= 0; --d) {
      b->strides[d] = one_in(2) ? 0 : step;
      if (b->strides[d] && b->sizes[d]) step *= b->sizes[d];
    }
    free(b->host);
    b->bytes = b->first + (size_t)step;
    b->host = allocate(b->bytes);
    t->where.data = b->host + b->first;
  }
  fill_mask(b);
  r->where = &t->where;
}

static int64_t any_correction(int64_t terms) {
  if (!one_in(4)) return one_in(2);
  const int64_t corrections[] = {
      -any_size(100),           any_size(terms),           terms - 1,      terms, terms + 1,
      any_size(VSUM_MAX_COUNT), -any_size(VSUM_MAX_COUNT), -VSUM_MAX_COUNT};
  const int64_t correction = corrections[below(8)];
  return correction < VSUM_MAX_COUNT ? correction : VSUM_MAX_COUNT;
}

static vsum_dtype any_float_type(void) {
  return one_in(3) ? VSUM_F32 : between(VSUM_F32, VSUM_F16);
}

static vsum_dtype any_out_type(const trial *t) {
  const vsum_reduction *r = &t->reduction;
  bool fp64 = false;
  for (int i = 0; i < r->count; ++i) fp64 |= t->inputs[i].dtype == VSUM_F64;
  const bool few = !r->kept || count_of(t->inputs, r->kept) <= t->scale / 100 + 4;
  if (few && varies(r->function) && one_in(4))
    return fp64 || one_in(4) ? VSUM_MOMENTS_F64 : VSUM_MOMENTS_F32;
  if (few && !varies(r->function) && one_in(5)) {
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

/* Moments that are not empty are mostly those of no numbers, and so have no variance. */
static void fill_output(char *out, vsum_dtype dtype, bool empty) {
  for (int part = 0; part <= is_moments(dtype); ++part) {
    fill_total(words_of_part(out, dtype, part), type_of_part(dtype, part), empty);
  }
  if (is_moments(dtype)) {
    *words_of_part(out, dtype, 2) = empty        ? 0
                                    : one_in(16) ? VSUM_MAX_COUNT - any_size(1000)
                                                 : any_size(VSUM_MAX_ELEMENTS);
  }
}

/* Doubles the outputs' memory, and gives one half to the means. */
static void add_means(trial *t) {
  buffer *b = &t->out_buffer;
  const size_t half = b->bytes, second = one_in(2) ? half : 0;
  free(b->host);
  b->bytes *= 2;
  b->host = memset(allocate(b->bytes), 0xff, b->bytes);
  t->reduction.mean = b->host + b->first + second;
  b->first += half - second;
  t->out.data = b->host + b->first;
}

static void choose_out(trial *t, vsum_dtype dtype) {
  vsum_reduction *r = &t->reduction;
  r->out_dtype = dtype;
  t->out = out_of(r, t->out_buffer.sizes);
  place(&t->out, &t->out_buffer, one_in(2) ? PLAIN : any_style(), true);
  r->mean = NULL;
  const bool complex =
      r->count && is_moments(t->inputs->dtype) && count_of(t->inputs, ~r->kept) == 2;
  if (varies(r->function) && !is_total(dtype) && !complex && one_in(2)) add_means(t);
  r->out = (void *)t->out.data;
  r->out_strides = t->out.strides;
  const bool empty = !one_in(3);
  for (int64_t i = is_total(dtype) ? count_of(&t->out, UINT64_MAX) : 0; i-- > 0;) {
    fill_output((char *)element_of(&t->out, UINT64_MAX, i, 0), dtype, empty);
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

/* The elements that count follow the recipe. Those that are left out would spoil the result. */
static void fill_selection(trial *t) {
  vsum_reduction *r = &t->reduction;
  const vsum_tensor *x = t->inputs;
  const int64_t outputs = count_of(x, r->kept), count = count_of(x, ~r->kept);
  const bool has_nans = r->skip_nan && facts[x->dtype].exponent_bits && !one_in(8);
  const int64_t rarity = one_in(2) ? 2 : any_size(count);
  row values = {r->function,
                {x->dtype, x->dtype},
                r->out_dtype,
                0,
                calloc((size_t)count + 1, sizeof *values.terms),
                0};
  CHECK(values.terms != NULL);
  bool *counts = allocate((size_t)count);
  t->recipe = one_in(6)   ? NOISE
              : one_in(6) ? TIED
              : one_in(2) ? (recipe)between(RECIPES, ALL_RECIPES - 1)
                          : (recipe)below(RECIPES);
  t->among = one_in(2) ? 1 : any_size(outputs);
  const bool mirrors = varies(r->function) && (t->recipe == TIED || t->recipe == CREEPING);
  r->correction = t->recipe == INTEGERS && one_in(2) ? 0 : any_correction(count);
  for (int64_t output = 0; output < outputs; ++output) {
    values.count = 0;
    for (int64_t i = 0; i < count; ++i) {
      counts[i] = !is_masked_out(r, output, i) && !(has_nans && one_in(rarity));
      values.count += counts[i];
    }
    (mirrors ? fill_mirrored_row : fill_row)(&values, one_in(t->among) ? t->recipe : NOISE);
    if (mirrors) r->correction = values.count - 2;
    for (int64_t i = 0, next = 0; i < count; ++i) {
      draft value = counts[i] ? values.terms[next++][0] : noise(DRAFT_NAN);
      if (!counts[i])
        value.exponent = !is_masked_out(r, output, i) || one_in(3) ? DRAFT_NAN
                         : one_in(2)                               ? DRAFT_INFINITY
                                                                   : any_exponent(x->dtype);
      const uint64_t bits = encode(value, x->dtype);
      memcpy((char *)element_of(x, r->kept, output, i), &bits, (size_t)facts[x->dtype].size);
    }
  }
  free(counts);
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
  if (there.mean) there.mean = out->memory + ((char *)there.mean - out->host);
  buffer *mask = &t->where_buffer;
  vsum_tensor where = t->where;
  if (there.where) {
    mask->memory = upload(mask->host, mask->bytes);
    where.data = count_of(&where, UINT64_MAX) ? mask->memory + mask->first : NULL;
    there.where = &where;
  }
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
  if (there.where) {
    release(mask->memory);
    free(mask->host);
  }
  for (int i = 0; i < there.count; ++i) {
    release(t->buffers[i].memory);
    free(t->buffers[i].host);
  }
}

/* Chooses what becomes of an input of moments, and returns the type of that. */
static vsum_dtype choose_use_of_moments(trial *t) {
  vsum_reduction *r = &t->reduction;
  const vsum_tensor *x = t->inputs;
  r->function = one_in(3) ? between(VSUM_SUM, VSUM_MEAN) : between(VSUM_VAR, VSUM_STD);
  for (int d = 0; d < x->ndim && varies(r->function); ++d) {
    if (x->sizes[d] != 2 || one_in(4)) continue;
    r->kept ^= UINT64_C(1) << d; /* the parts of complex numbers */
    return any_float_type();
  }
  return one_in(4) ? between(x->dtype, VSUM_MOMENTS_F64) : any_float_type();
}

static bool may_be_multiplied(const int64_t *words, vsum_dtype dtype) {
  bool may = !is_moments(dtype) || *words_of_part(words, dtype, 2) <= VSUM_MAX_ELEMENTS;
  for (int part = 0; part <= is_moments(dtype); ++part) {
    may &=
        !(llabs(words_of_part(words, dtype, part)[limbs_of(type_of_part(dtype, part)) - 1]) >> 16);
  }
  return may;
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
  r->where = NULL;
  r->skip_nan = 0;
  r->kept = 0;
  for (int d = 0; d < x->ndim; ++d) r->kept |= (uint64_t)(x->sizes[d] != 1 || one_in(2)) << d;
  const vsum_dtype dtype = is_moments(x->dtype) ? choose_use_of_moments(t)
                           : one_in(4)          ? between(x->dtype, VSUM_TOTAL_F64_PRODUCTS)
                                                : any_float_type();
  const int64_t ranks = one_in(3) ? any_size(1 << 21) : 1;
  for (int64_t i = count_of(x, UINT64_MAX); i-- > 0;) {
    int64_t *words = (int64_t *)element_of(x, UINT64_MAX, i, 0);
    if (!may_be_multiplied(words, x->dtype)) continue; /* it would outgrow its type */
    for (int w = 0; w < facts[x->dtype].size / 8; ++w) words[w] *= ranks;
  }
  choose_out(t, dtype);
}

typedef enum family { SUMS, MAGNITUDES, STATISTICS } family;

static void test_case(int64_t scale, uint64_t seed, family kind) {
  static trial t;
  random_state = seed;
  random_state = random_bits() + (kind == STATISTICS);
  t.seed = seed;
  t.scale = scale;
  t.reduction = (vsum_reduction){
      .size = sizeof(vsum_reduction), .function = between(VSUM_SUM, VSUM_DOT), .inputs = t.inputs};
  const vsum_function selective[] = {VSUM_SUM, VSUM_MEAN, VSUM_MEAN, VSUM_NORM, VSUM_NORM_1};
  if (kind == MAGNITUDES) t.reduction.function = VSUM_NORM_1;
  if (kind == STATISTICS)
    t.reduction.function = one_in(3) ? selective[below(5)] : between(VSUM_VAR, VSUM_STD);
  const int64_t elements = one_in(8) ? scale - below(scale / 2) : any_size(scale);
  (kind == STATISTICS ? choose_selection : choose_inputs)(&t, elements);
  choose_out(&t, any_out_type(&t));
  (kind == STATISTICS ? fill_selection : fill_inputs)(&t);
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
    test_case(scale, seed, SUMS);
    if (seed % 5 == 0) test_case(scale, seed, MAGNITUDES);
    test_case(scale, seed, STATISTICS);
  }
}

void test_the_one_output_may_be_an_input(void) {
  const double values[] = {3, 4, 12};
  const int64_t count = 3;
  double *data = upload(values, sizeof values), norm = 0;
  const vsum_tensor x = {data, VSUM_F64, 0, 1, &count, NULL};
  const vsum_reduction r = reduction_of(VSUM_NORM, &x, 1, 0, data + 1, VSUM_F64);
  CHECK(reduce(&r) == VSUM_OK);
  download(&norm, data + 1, sizeof norm);
  CHECK(norm == 13);
  release(data);
}

/* The true sum of each output of this matrix is just above the tie 1 + 2^-24. */
static void check_rounds_up(const vsum_tensor *x, int kept_dim) {
  float sums[256] = {0}, *out = upload(sums, sizeof sums);
  const vsum_reduction r = reduction_of(VSUM_SUM, x, 1, 1U << kept_dim, out, VSUM_F32);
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

/* `data` and `out` are zeros. Each of these would be taken, but for one option. */
static void check_refused_options(const char *data, char *out) {
  const int64_t square[] = {2, 2}, oblong[] = {2, 3}, far[] = {INT64_MAX, 1};
  const vsum_tensor x[] = {{data, VSUM_F32, 0, 2, square, NULL},
                           {data, VSUM_F32, 0, 2, square, NULL}};
  const vsum_tensor kept = {data, VSUM_MOMENTS_F32, 0, 2, square, NULL};
  const vsum_tensor mask = {data, VSUM_BOOL, 0, 2, square, NULL};
  const vsum_reduction var = reduction_of(VSUM_VAR, x, 1, 1, out, VSUM_F32);
  const vsum_reduction dot = reduction_of(VSUM_DOT, x, 2, 0, out, VSUM_F32);
  const vsum_reduction list = reduction_of(VSUM_SUM, x, 2, 0, out, VSUM_F32);
  const vsum_reduction stored = reduction_of(VSUM_VAR, &kept, 1, 3, out, VSUM_F32);
  const struct {
    vsum_status status;
    vsum_reduction base;
    const vsum_tensor *where;
    int64_t skip_nan, correction;
    void *mean;
  } refusals[] = {
      {VSUM_ERROR_OPTION, dot, .where = &mask},
      {VSUM_ERROR_OPTION, dot, .skip_nan = 1},
      {VSUM_ERROR_OPTION, list, .where = &mask},
      {VSUM_ERROR_OPTION, list, .skip_nan = 1},
      {VSUM_ERROR_OPTION, stored, .where = &mask},
      {VSUM_ERROR_OPTION, stored, .skip_nan = 1},
      {VSUM_ERROR_OPTION, var, .where = &(vsum_tensor){data, VSUM_U8, 0, 2, square, NULL}},
      {VSUM_ERROR_OPTION, var, .where = &(vsum_tensor){data, VSUM_BOOL, 1, 2, square, NULL}},
      {VSUM_ERROR_OPTION, var, .where = &(vsum_tensor){data, VSUM_BOOL, 0, 2, oblong, NULL}},
      {VSUM_ERROR_OPTION, var, .where = &(vsum_tensor){data, VSUM_BOOL, 0, 1, square, NULL}},
      {VSUM_ERROR_POINTER, var, .where = &(vsum_tensor){NULL, VSUM_BOOL, 0, 2, square, NULL}},
      {VSUM_ERROR_SHAPE, var, .where = &(vsum_tensor){data, VSUM_BOOL, 0, 2, square, far}},
      {VSUM_ERROR_OPTION, var, .correction = VSUM_MAX_COUNT + 1},
      {VSUM_ERROR_OPTION, var, .correction = -VSUM_MAX_COUNT - 1},
      {VSUM_ERROR_POINTER, var, .mean = out + 65},
      {VSUM_ERROR_OPTION, reduction_of(VSUM_MEAN, x, 1, 1, out, VSUM_F32), .mean = out + 64},
      {VSUM_ERROR_OPTION, reduction_of(VSUM_VAR, x, 1, 1, out, VSUM_MOMENTS_F32),
       .mean = out + 1024},
      {VSUM_ERROR_REDUCTION, reduction_of(VSUM_VAR, &kept, 1, 1, out, VSUM_F32), .mean = out + 64},
  };
  for (size_t i = 0; i < sizeof refusals / sizeof *refusals; ++i) {
    vsum_reduction r = refusals[i].base;
    r.where = refusals[i].where;
    r.skip_nan = refusals[i].skip_nan;
    r.correction = refusals[i].correction;
    r.mean = refusals[i].mean;
    const vsum_status status = reduce(&r);
    if (status != refusals[i].status) fprintf(stderr, "option %zu: status %d\n", i, status);
    CHECK(status == refusals[i].status);
  }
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
  const vsum_tensor kept = {data, VSUM_MOMENTS_F32, 0, 1, square, NULL};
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
      {VSUM_ERROR_REDUCTION, VSUM_STD + 1, VSUM_F32, 1, 0, {x}},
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
      {VSUM_ERROR_REDUCTION, VSUM_NORM, VSUM_F32, 1, 1, {kept}},
      {VSUM_ERROR_REDUCTION, VSUM_NORM_1, VSUM_F32, 1, 1, {kept}},
      {VSUM_ERROR_REDUCTION, VSUM_MEAN, VSUM_F32, 1, 0, {kept}},
      {VSUM_ERROR_REDUCTION, VSUM_VAR, VSUM_MOMENTS_F32, 1, 0, {kept}},
      {VSUM_ERROR_REDUCTION,
       VSUM_VAR,
       VSUM_F32,
       1,
       0,
       {{data, VSUM_MOMENTS_F32, 0, 2, square, NULL}}},
      {VSUM_ERROR_REDUCTION,
       VSUM_VAR,
       VSUM_F32,
       1,
       0,
       {{data, VSUM_MOMENTS_F32, 0, 1, square, repeats}}},
      {VSUM_ERROR_OPTION, VSUM_VAR, VSUM_F32, 0, 0, {x}},
      {VSUM_ERROR_OPTION, VSUM_STD, VSUM_F32, 2, 0, {x, x}},
      {VSUM_ERROR_INPUT_TYPE, VSUM_VAR, VSUM_F32, 1, 1, {totals}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_VAR, VSUM_TOTAL_F64_PRODUCTS, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_VAR, VSUM_MOMENTS_F32, 1, 0, {doubles}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_VAR, VSUM_I64, 1, 0, {ints}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_MOMENTS_F64, 1, 0, {x}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_MOMENTS_F64, 1, 1, {totals}},
      {VSUM_ERROR_RESULT_TYPE, VSUM_SUM, VSUM_TOTAL_F64_PRODUCTS, 1, 1, {kept}},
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
    const vsum_reduction r =
        reduction_of(refusals[i].function, refusals[i].inputs, refusals[i].count, refusals[i].kept,
                     out, refusals[i].out_dtype);
    const vsum_status status = reduce(&r);
    if (status != refusals[i].status) fprintf(stderr, "refusal %zu: status %d\n", i, status);
    CHECK(status == refusals[i].status);
    CHECK(strncmp(vsum_status_message(status), "vsum: ", 6) == 0);
  }

  /* This one would write NaN, the mean of nothing, but for one field each time. */
  const vsum_reduction good = reduction_of(VSUM_MEAN, &totals, 1, 1, out, VSUM_F64);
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
    vsum_reduction r = reduction_of(VSUM_SUM, &scalar, 1, 3, out + 32, VSUM_F32);
    r.out_strides = overlapping[i];
    CHECK(reduce(&r) == VSUM_ERROR_SHAPE);
  }
  check_refused_options(data, out);

  char after[sizeof zeros];
  download(after, out, sizeof after);
  CHECK(memcmp(after, zeros, sizeof zeros) == 0);
  CHECK(reduce(&good) == VSUM_OK);
  download(after, out, sizeof after);
  CHECK(memcmp(after, zeros, sizeof zeros) != 0);
  release(data);
  release(out);
}
