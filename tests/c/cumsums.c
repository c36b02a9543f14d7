/* Seeded random running sums against the oracle, and their refusals. In the environment,
 * VSUM_TEST_CUMSUMS is the number of cases, and VSUM_TEST_ALL_TYPES lets them take any types. */
#include "cumsums.h"

#include "tensors.h"

/* A line is a few rows of the recipes, so that what is hard about each row's sum comes halfway
 * along. The same row may come again and again, which makes many outputs hard. */
static void fill_line(const vsum_cumsum *c, int64_t line, recipe how, row *r) {
  const uint64_t others = ~(UINT64_C(1) << c->dim);
  const int64_t length = c->x.sizes[c->dim], longest = one_in(2) ? length : any_size(length);
  const bool repeats = one_in(3);
  for (int64_t first = 0; first < length; first += r->count) {
    if (!first || !repeats) {
      r->count = one_in(2) ? longest : any_size(longest);
      if (r->count < 1) abort();
      fill_row(r, one_in(4) ? (recipe)below(SPECIALS) : how);
    }
    for (int64_t i = 0; i < r->count && first + i < length; ++i) {
      const uint64_t bits = encode(r->terms[i][0], c->x.dtype);
      memcpy((char *)element_of(&c->x, others, line, first + i), &bits,
             (size_t)facts[c->x.dtype].size);
    }
  }
}

static void write_line(const vsum_cumsum *c, const vsum_tensor *out, int64_t line) {
  const uint64_t others = ~(UINT64_C(1) << c->dim);
  exact sum = {0};
  for (int64_t i = 0; i < c->x.sizes[c->dim]; ++i) {
    add_product(&sum, read_number(element_of(&c->x, others, line, i), c->x.dtype),
                (number){.whole = 1}, false);
    exact copy = sum;
    const uint64_t bits = result_bits(&copy, VSUM_SUM, 1, out->dtype);
    memcpy((char *)element_of(out, others, line, i), &bits, (size_t)facts[out->dtype].size);
  }
}

/* Each pair of types has kernels of its own, so only a few are usually taken. */
static void choose_types(vsum_cumsum *c) {
  static const vsum_dtype pairs[][2] = {
      {VSUM_F32, VSUM_F32}, {VSUM_BF16, VSUM_BF16}, {VSUM_F64, VSUM_F64}, {VSUM_I64, VSUM_I64}};
  const vsum_dtype *pair = pairs[one_in(3) ? 0 : below(4)];
  c->x.dtype = pair[0];
  c->out_dtype = pair[1];
  if (!setting("VSUM_TEST_ALL_TYPES", 0) || one_in(3)) return;
  c->x.dtype = between(VSUM_F32, one_in(2) ? VSUM_F16 : NUMBER_TYPES);
  const bool wraps = !facts[c->x.dtype].exponent_bits && one_in(3);
  c->out_dtype = wraps ? VSUM_I64 : between(VSUM_F32, VSUM_F16);
}

static void run_case(uint64_t seed, int64_t scale) {
  random_state = seed;
  vsum_cumsum c = {.size = sizeof c};
  choose_types(&c);
  buffer x = {0}, out = {0};
  while (!c.x.ndim) c.x.ndim = any_shape(x.sizes, one_in(3) ? scale : any_size(scale));
  c.dim = (int32_t)below(c.x.ndim);
  for (int d = 0; d < c.x.ndim && one_in(2); ++d) c.dim = x.sizes[d] > x.sizes[c.dim] ? d : c.dim;
  const bool in_place = c.x.dtype == c.out_dtype && one_in(3);
  const style how = any_style();
  place(&c.x, &x, how, in_place);
  vsum_tensor outputs = {.dtype = c.out_dtype, .ndim = c.x.ndim};
  memcpy(out.sizes, x.sizes, sizeof x.sizes);
  place(&outputs, &out, how == PLAIN ? PLAIN : any_style(), true);
  const buffer *written = in_place ? &x : &out;
  if (in_place) outputs = c.x;

  const recipe kind = (recipe)below(RECIPES);
  const int64_t lines = x.sizes[c.dim] ? count_of(&c.x, ~(UINT64_C(1) << c.dim)) : 0;
  const int64_t among = one_in(2) ? 1 : any_size(lines);
  row r = {.function = VSUM_SUM,
           .dtypes = {c.x.dtype, c.x.dtype},
           .out_dtype = c.out_dtype == VSUM_I64 ? VSUM_F64 : c.out_dtype,
           .terms = allocate((size_t)x.sizes[c.dim] * sizeof *r.terms)};
  for (int64_t i = 0; i < lines; ++i) fill_line(&c, i, one_in(among) ? kind : NOISE, &r);
  free(r.terms);
  x.memory = upload(x.host, x.bytes);
  out.memory = upload(out.host, out.bytes);
  for (int64_t i = 0; i < lines; ++i) write_line(&c, &outputs, i);

  c.x.data = x.memory + x.first;
  c.out = written->memory + written->first;
  c.out_strides = outputs.strides;
  CHECK(running_sum(&c) == VSUM_OK);
  char *ours = allocate(written->bytes);
  download(ours, written->memory, written->bytes);
  size_t same = 0;
  while (same < written->bytes && ours[same] == written->host[same]) ++same;
  if (same < written->bytes) {
    fprintf(stderr, "cumsum %" PRIu64 " of %s along %d differs at byte %zu\n", seed,
            recipe_names[kind], c.dim, same);
    print_tensor("x", &c.x, &x);
    print_tensor(in_place ? "in place" : "out", &outputs, written);
  }
  CHECK(same == written->bytes);
  free(ours);
  release(x.memory);
  release(out.memory);
  free(x.host);
  free(out.host);
}

static void test_refusals(void) {
  const float values[] = {0x1p100F, 1, -0x1p100F, 2, 5, 6, 7, 8};
  float *data = upload(values, sizeof values), after[8];
  const int64_t sizes[] = {1, 4}, negative[] = {1, -4}, repeated[] = {0, 0}, apart[] = {8, 2};
  const vsum_cumsum good = {sizeof good, 1,        {data, VSUM_F32, 0, 2, sizes, NULL},
                            data + 4,    VSUM_F32, NULL};
  struct {
    vsum_cumsum call;
    vsum_status status;
  } bad[14];
  for (int i = 0; i < 14; ++i) {
    bad[i].call = good;
    bad[i].status = VSUM_ERROR_CUMSUM;
  }
  bad[0].call.size -= 8;
  bad[1].call.dim = -1;
  bad[2].call.dim = 2;
  bad[3].call.x.negated = 1;
  bad[4].call.x.dtype = VSUM_TOTAL_F32;
  bad[5].call.out_dtype = VSUM_TOTAL_F32;
  bad[6].call.x.ndim = 65;
  bad[7].call.out = bad[8].call.out = data;
  bad[7].call.out_strides = apart;
  bad[8].call.out_dtype = VSUM_BF16;
  bad[9].call.x.dtype = 99;
  bad[9].status = VSUM_ERROR_INPUT_TYPE;
  bad[10].call.out_dtype = VSUM_I64;
  bad[10].status = VSUM_ERROR_RESULT_TYPE;
  bad[11].call.x.sizes = negative;
  bad[12].call.out_strides = repeated;
  bad[11].status = bad[12].status = VSUM_ERROR_SHAPE;
  bad[13].call.out = NULL;
  bad[13].status = VSUM_ERROR_POINTER;
  for (int i = 0; i < 14; ++i) CHECK(running_sum(&bad[i].call) == bad[i].status);
  CHECK(running_sum(NULL) == VSUM_ERROR_POINTER);
  download(after, data, sizeof after);
  for (int i = 0; i < 8; ++i) CHECK(after[i] == values[i]);
  CHECK(running_sum(&good) == VSUM_OK);
  download(after, data, sizeof after);
  CHECK(after[4] == 0x1p100F && after[5] == 0x1p100F && after[6] == 1 && after[7] == 3);
  release(data);
}

void test_cumsums(int64_t scale) {
  enum { MOST_ELEMENTS = 40000 }; /* a few tiles; the oracle rounds a million outputs a second */
  static uint64_t done;           /* so that each run draws new cases */
  test_refusals();
  scale = setting("VSUM_TEST_SCALE", scale < MOST_ELEMENTS ? scale : MOST_ELEMENTS);
  const uint64_t seed = (uint64_t)setting("VSUM_TEST_SEED", 0);
  const int64_t cases = setting("VSUM_TEST_CUMSUMS", setting("VSUM_TEST_CASES", 600) / 12);
  for (int64_t i = 0; i < cases; ++i) run_case(seed + done++, scale);
}
