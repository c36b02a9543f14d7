/* Products against the oracle: random layouts of hard values, and sums that the bound must doubt.
 */
#include "products.h"

#include "tensors.h"

typedef struct operands {
  vsum_product product;
  vsum_tensor bias, out;
  buffer buffers[4]; /* of x, y, the bias and the outputs */
} operands;

/* The first element of an output's terms, in a factor that may be broadcast. */
static const char *line_of(const vsum_tensor *factor, const operands *all, int64_t output) {
  const char *line = factor->data;
  const buffer *b = &all->buffers[factor == &all->product.y];
  for (int64_t d = factor->ndim - 1, kept = all->out.ndim; d >= 0; --d) {
    if (!(all->product.kept >> d & 1)) continue;
    const int64_t size = all->out.sizes[--kept];
    if (factor->sizes[d] > 1) line += output % size * b->strides[d] * facts[factor->dtype].size;
    output /= size;
  }
  return line;
}

static void put(const char *element, draft value, vsum_dtype dtype) {
  const uint64_t bits = encode(value, dtype);
  memcpy((char *)element, &bits, (size_t)facts[dtype].size);
}

/* Writes the right outputs on the host, and compares the back end's with them, margins and all. */
static void check_and_free(operands *all) {
  const vsum_product *p = &all->product;
  for (int i = 0; i < 4; ++i)
    all->buffers[i].memory = upload(all->buffers[i].host, all->buffers[i].bytes);
  const int64_t terms = count_of(&p->x, ~p->kept);
  int64_t (*offsets)[2] = allocate((size_t)terms * sizeof *offsets);
  for (int64_t k = 0; k < terms; ++k) {
    offsets[k][0] = offset_of(&p->x, ~p->kept, k);
    offsets[k][1] = offset_of(&p->y, ~p->kept, k);
  }
  for (int64_t i = count_of(&all->out, UINT64_MAX); i--;) {
    exact sum = {0};
    const char *x = line_of(&p->x, all, i), *y = line_of(&p->y, all, i);
    for (int64_t k = 0; k < terms; ++k) {
      add_product(&sum, read_number(x + offsets[k][0], p->x.dtype),
                  read_number(y + offsets[k][1], p->y.dtype), p->x.negated != p->y.negated);
    }
    if (p->bias) {
      add_product(&sum, read_number(element_of(p->bias, UINT64_MAX, i, 0), p->out_dtype),
                  (number){.whole = 1}, p->bias->negated);
    }
    const uint64_t bits = result_bits(&sum, VSUM_DOT, terms, p->out_dtype);
    memcpy((char *)element_of(&all->out, UINT64_MAX, i, 0), &bits,
           (size_t)facts[p->out_dtype].size);
  }
  free((void *)offsets);

  vsum_product there = *p;
  vsum_tensor bias = all->bias;
  const buffer *b = all->buffers;
  there.x.data = b[0].memory + b[0].first;
  there.y.data = b[1].memory + b[1].first;
  bias.data = b[2].memory + b[2].first;
  there.bias = p->bias ? &bias : NULL;
  there.out = b[3].memory + b[3].first;
  there.out_strides = all->out.strides;
  CHECK(product(&there) == VSUM_OK);
  char *ours = allocate(b[3].bytes);
  download(ours, b[3].memory, b[3].bytes);
  if (memcmp(ours, b[3].host, b[3].bytes) != 0) {
    fprintf(stderr, "a wrong product, with kept = %" PRIu64 "\n", p->kept);
    print_tensor("x", &p->x, &b[0]);
    print_tensor("y", &p->y, &b[1]);
    print_tensor("out", &all->out, &b[3]);
    CHECK(false);
  }
  free(ours);
  for (int i = 0; i < 4; ++i) {
    release(b[i].memory);
    free(b[i].host);
  }
}

/* Each kind is a letter: a kept dimension of x, of y or of both, or else k for terms. */
static void lay_out(operands *all, const char *kinds, const int64_t *sizes, vsum_dtype dtype,
                    vsum_dtype out_dtype, bool is_plain) {
  vsum_product *p = &all->product;
  const int64_t ndim = (int64_t)strlen(kinds);
  *all = (operands){{sizeof *p, out_dtype, .x = {.dtype = dtype, .ndim = ndim}},
                    .out = {.dtype = out_dtype}};
  p->y = p->x;
  for (int d = 0; d < ndim; ++d) {
    all->buffers[0].sizes[d] = kinds[d] == 'y' ? 1 : sizes[d];
    all->buffers[1].sizes[d] = kinds[d] == 'x' ? 1 : sizes[d];
    if (kinds[d] == 'k') continue;
    p->kept |= UINT64_C(1) << d;
    all->buffers[2].sizes[all->out.ndim] = sizes[d];
    all->buffers[3].sizes[all->out.ndim++] = sizes[d];
  }
  all->bias = all->out;
  vsum_tensor *tensors[] = {&p->x, &p->y, &all->bias, &all->out};
  for (int i = 0; i < 4; ++i)
    place(tensors[i], &all->buffers[i], is_plain ? PLAIN : any_style(), i == 3);
}

/* A recipe makes the two lines of one output. Later outputs overwrite some of the earlier ones'. */
static void fill(operands *all) {
  const vsum_product *p = &all->product;
  const int64_t outputs = count_of(&all->out, UINT64_MAX);
  row r = {VSUM_DOT, {p->x.dtype, p->y.dtype}, p->out_dtype, count_of(&p->x, ~p->kept), NULL, 0};
  r.terms = allocate((size_t)r.count * sizeof *r.terms);
  const recipe usual = (recipe)below(RECIPES);
  const int64_t sparseness = one_in(5) ? r.count : 0;
  const vsum_tensor *factors[] = {&p->x, &p->y};
  for (int f = 0; f < 2 && outputs && r.count; ++f) {
    for (int64_t line = count_of(factors[f], p->kept); line--;) {
      fill_row(&r, one_in(8) ? (recipe)below(RECIPES) : usual);
      for (int64_t k = 0; k < r.count; ++k) {
        if (sparseness && below(sparseness) > 2) r.terms[k][f].digits = 0;
        put(element_of(factors[f], p->kept, line, k), r.terms[k][f], p->x.dtype);
      }
    }
  }
  for (int n = 0; n < 6 && outputs && r.count; ++n) {
    const int64_t output = below(outputs);
    fill_row(&r, n % 2 ? usual : (recipe)between(CANCELLED, CREEPING));
    for (int f = 0; f < 2; ++f) {
      for (int64_t k = 0; k < r.count; ++k) {
        put(line_of(factors[f], all, output) + offset_of(factors[f], ~p->kept, k), r.terms[k][f],
            p->x.dtype);
      }
    }
  }
  for (int64_t i = 0; i < outputs; ++i) {
    draft bias = noise(one_in(99) ? DRAFT_INFINITY : usual_exponent(p->out_dtype));
    if (one_in(3)) bias.digits = 0;
    put(element_of(&all->bias, UINT64_MAX, i, 0), bias, p->out_dtype);
  }
  free((void *)r.terms);
}

static void run_case(bool takes_every_type) {
  static const char *const forms[] = {"xyk", "xyk", "kyx",   "bxyk",  "xk",
                                      "k",   "xy",  "xxykk", "bxykkk"};
  static const vsum_dtype types[][2] = {{VSUM_F32, VSUM_F32},   {VSUM_F64, VSUM_F64},
                                        {VSUM_BF16, VSUM_BF16}, {VSUM_F16, VSUM_F16},
                                        {VSUM_BF16, VSUM_F32},  {VSUM_F16, VSUM_F32}};
  const char *kinds = forms[below(sizeof forms / sizeof *forms)];
  const vsum_dtype *type = types[one_in(2) ? 0 : below(takes_every_type ? 6 : 2)];
  int64_t sizes[DIMS], outputs = type[0] == VSUM_F64 ? 30 : 1500, work = 300000;
  for (int d = 0; kinds[d]; ++d) {
    if (kinds[d] == 'k') continue;
    sizes[d] = one_in(60) ? 0 : any_length(kinds[d] == 'b' ? 3 : outputs < 420 ? outputs : 420);
    outputs /= sizes[d] + !sizes[d];
    work /= sizes[d] + !sizes[d];
  }
  if (work > 5000) work = 5000;
  for (int d = 0; kinds[d]; ++d) {
    if (kinds[d] != 'k') continue;
    sizes[d] = one_in(60) ? 0 : one_in(2) ? any_length(work) : 4 * (1 + below(work / 4 + 1));
    work /= sizes[d] + !sizes[d];
  }
  operands all;
  lay_out(&all, kinds, sizes, type[0], type[1], false);
  fill(&all);
  all.product.x.negated = one_in(5);
  all.product.y.negated = one_in(5);
  all.bias.negated = one_in(5);
  all.product.bias = one_in(2) ? &all.bias : NULL;
  check_and_free(&all);
}

/* Four outputs, each of which is the dot of these pairs or its negative. */
static void check_dot_of(const float (*pairs)[2], int64_t count) {
  operands all;
  lay_out(&all, "xyk", (const int64_t[]){2, 2, count}, VSUM_F32, VSUM_F32, true);
  for (int64_t k = 0; k < 2 * count; ++k) {
    ((float *)all.product.x.data)[k] = pairs[k % count][0];
    ((float *)all.product.y.data)[k] = k < count ? pairs[k][1] : -pairs[k - count][1];
  }
  check_and_free(&all);
}

/* The sum is just past a tie, and fp64 loses nearly half a place at each step towards it. The two
 * factors are alike, so the bound has little to spare. */
static void check_creeping(int steps, int apart) {
  const int count = 3 + steps * apart, places = steps * 7 / 16;
  float (*pairs)[2] = allocate((size_t)count * sizeof *pairs);
  memset(pairs, 0, (size_t)count * sizeof *pairs);
  pairs[0][0] = pairs[0][1] = 1;
  pairs[1][0] = pairs[1][1] = 0x1p-12F;
  pairs[2][0] = -0x1p-32F * (float)places;
  pairs[2][1] = 0x1p-20F;
  for (int k = 2 + apart; k < count; k += apart) {
    pairs[k][0] = 0x1.ep-27F;
    pairs[k][1] = 0x1p-27F;
  }
  check_dot_of((const float (*)[2])pairs, count);
  free((void *)pairs);
}

/* The first half of the terms seems well past a tie. The second takes nearly all of that back, in
 * steps that fp64 loses beside a giant. So redoing only the second half cannot decide. */
static void check_misleading_halves(void) {
  enum { HALF = 64, STEPS = 16 };
  float pairs[2 * HALF][2] = {
      {1, 1}, {0x1p-12F, 0x1p-12F}, {STEPS * 0x1.cp-17F, 0x1p-17F}, {0x1p-30F, 0x1p-30F}};
  for (int k = 0; k <= STEPS + 1; ++k) {
    const float root = k % (STEPS + 1) ? 0x1p-17F : 0x1.4p10F;
    pairs[HALF + k][0] = !k ? root : k > STEPS ? -root : -1.75F * root;
    pairs[HALF + k][1] = root;
  }
  check_dot_of((const float (*)[2])pairs, 2 * HALF);
}

static void test_what_the_bound_must_cover(bool is_small) {
  check_creeping(29, 1);                   /* within one stretch */
  check_creeping(1021, 1);                 /* from a running sum */
  if (!is_small) check_creeping(255, 128); /* a step in each of the CPU's stretches */
  check_misleading_halves();
  /* Whole numbers, which only just fail to fit in fp64. */
  check_dot_of((const float[][2]){{0x1p53F, 1}, {0x1p29F, 1}, {1, 1}}, 3);
  /* Zeros that hide something, and norms that overflow and underflow fp32. */
  check_dot_of((const float[][2]){{0x1p127F, 1}, {0x1p127F, 1}, {1, 1}, {-0x1p127F, 2}}, 4);
  check_dot_of((const float[][2]){{0x1p-80F, 0x1p60F}, {0x1p-80F, 1}, {-0x1p-80F, 0x1p60F}}, 3);
}

static void test_refused_products(void) {
  static const int64_t sizes[][3] = {{2, 1, 3}, {1, 2, 3}, {1, 2, 1}}, overlapping[] = {1, 1};
  float zeros[6] = {0};
  float *memory = upload(zeros, sizeof zeros);
  const vsum_product good = {sizeof good,
                             VSUM_F32,
                             {memory, VSUM_F32, 0, 3, sizes[0], NULL},
                             {memory, VSUM_F32, 0, 3, sizes[1], NULL},
                             .kept = 3,
                             .out = memory};
  enum { FAULTS = 8 };
  vsum_product bad[FAULTS];
  for (int i = 0; i < FAULTS; ++i) bad[i] = good;
  bad[0].size = 0;
  bad[1].y.dtype = VSUM_F16;
  bad[2].out_dtype = VSUM_F64;
  bad[3].y.sizes = sizes[2];
  bad[4].kept = 11;
  bad[5].bias = &good.x;
  bad[6].out = NULL;
  bad[7].out_strides = overlapping;
  for (int i = 0; i < 6; ++i) CHECK(product(&bad[i]) == VSUM_ERROR_PRODUCT);
  CHECK(product(&bad[6]) == VSUM_ERROR_POINTER && product(NULL) == VSUM_ERROR_POINTER);
  CHECK(product(&bad[7]) == VSUM_ERROR_SHAPE);
  release(memory);
}

/* Most cases are a kernel to compile, so a small run has few, in only fp32 and fp64. */
void test_products(int64_t scale) {
  static uint64_t runs;
  const bool is_small = setting("VSUM_TEST_SCALE", scale) < scale;
  random_state = ++runs + (uint64_t)setting("VSUM_TEST_SEED", 0);
  test_refused_products();
  test_what_the_bound_must_cover(is_small);
  for (int64_t n = setting("VSUM_TEST_PRODUCTS", is_small ? 4 : 100); n > 0; --n)
    run_case(!is_small);
}
