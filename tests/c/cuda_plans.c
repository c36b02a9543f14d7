/* Each kind of call must take the kernels that are meant for it, and redo only the outputs that it
 * has to. A call that left its fast path would still be right, so no other test would notice. */
#include "core/functions.h"
#include "cuda/hooks.h"
#include "cuda_bounds.h"
#include "seams.h"
#include "suite.h"

enum { ELEMENTS_PER_SM = 32768 };

typedef enum mask_kind { NO_MASK, FULL_MASK, MASK_OF_ROWS, MASK_OF_COLUMNS } mask_kind;

/* A matrix with this many columns, and as many rows as keep the card busy, unless they are given.
 */
typedef struct call {
  vsum_function function;
  vsum_dtype dtype;
  int64_t rows, columns;
  uint64_t kept;    /* 1 for a result for each row, and 2 for each column */
  const char *plan; /* words that its trace must have */
  struct {
    vsum_dtype y_dtype, out_dtype; /* by default x's, and the usual result */
    int64_t step;                  /* between columns, if not 1 */
    mask_kind mask;
    bool skips_nan;
  };
} call;

/* The value of one of an output's terms. */
typedef draft (*source)(int64_t output, int64_t term, int64_t terms);

static int64_t card_elements(void) {
  return (int64_t)card_sms * ELEMENTS_PER_SM;
}

static void *matrix_of(source value, vsum_dtype dtype, const int64_t sizes[2], int64_t step,
                       uint64_t kept) {
  const size_t size = (size_t)facts[dtype].size,
               bytes = (size_t)(sizes[0] * sizes[1] * step) * size;
  char *host = calloc(bytes, 1);
  CHECK(host != NULL);
  for (int64_t i = 0; i < sizes[0] * sizes[1]; ++i) {
    const int64_t row = i / sizes[1], column = i % sizes[1];
    const uint64_t bits = encode(kept == 1   ? value(row, column, sizes[1])
                                 : kept == 2 ? value(column, row, sizes[0])
                                             : value(0, i, sizes[0] * sizes[1]),
                                 dtype);
    memcpy(host + (size_t)(i * step) * size, &bits, size);
  }
  void *memory = upload(host, bytes);
  free(host);
  return memory;
}

static void check_words(const char *wanted) {
  char trace[512], word[64];
  vsum_private_cuda_trace(trace, sizeof trace - 1);
  for (char *c = trace; *c; ++c) *c = *c == '\n' ? ' ' : *c;
  for (const char *left = wanted; *left; left += strspn(left, " ")) {
    const int length = (int)strcspn(left, " ");
    snprintf(word, sizeof word, "%.*s ", length, left);
    if (!strstr(trace, word)) fprintf(stderr, "wanted %s\nof %s\n", wanted, trace);
    CHECK(strstr(trace, word) != NULL);
    left += length;
  }
}

/* Leaves out one in three. */
static draft thirds(int64_t output, int64_t term, int64_t terms) {
  return (output * terms + term) % 3 ? (draft){TOP_DIGIT, 0, false} : (draft){0};
}

static void check_call(call c, source value, int64_t redone) {
  const int64_t step = c.step ? c.step : 1,
                columns = c.columns ? c.columns : card_elements() / c.rows;
  const int64_t sizes[] = {c.rows ? c.rows : card_elements() / columns, columns};
  const int64_t strides[] = {columns * step, step}, outputs = c.kept ? sizes[c.kept - 1] : 1;
  const int operands = c.function == VSUM_DOT ? 2 : 1;
  vsum_tensor inputs[2];
  for (int a = 0; a < operands; ++a) {
    const vsum_dtype dtype = a && c.y_dtype ? c.y_dtype : c.dtype;
    inputs[a] =
        (vsum_tensor){matrix_of(value, dtype, sizes, step, c.kept), dtype, 0, 2, sizes, strides};
  }
  const vsum_dtype result = c.out_dtype ? c.out_dtype : c.dtype == VSUM_F64 ? VSUM_F64 : VSUM_F32;
  const size_t out_bytes = (size_t)(outputs * facts[result].size);
  unsigned long long count = 0, *blank = calloc(out_bytes + sizeof count, 1);
  CHECK(blank != NULL);
  void *out = upload(blank, out_bytes), *counter = upload(blank, sizeof count);
  const int64_t mask_strides[] = {c.mask == FULL_MASK ? columns : c.mask == MASK_OF_ROWS,
                                  c.mask != MASK_OF_ROWS};
  const vsum_tensor mask = {c.mask ? matrix_of(thirds, VSUM_BOOL, sizes, 1, 0) : NULL,
                            VSUM_BOOL,
                            0,
                            2,
                            sizes,
                            mask_strides};
  vsum_private_cuda_count_redone(counter);
  CHECK(reduce(&(vsum_reduction){.size = sizeof(vsum_reduction),
                                 .function = c.function,
                                 .inputs = inputs,
                                 .count = operands,
                                 .kept = c.kept,
                                 .out = out,
                                 .out_dtype = result,
                                 .where = c.mask ? &mask : NULL,
                                 .skip_nan = c.skips_nan}) == VSUM_OK);
  vsum_private_cuda_count_redone(NULL);
  check_words(c.plan);
  download(&count, counter, sizeof count);
  if ((int64_t)count != redone)
    fprintf(stderr, "function %d of %d columns, %s: redid %llu of %d\n", c.function, (int)columns,
            c.plan, count, (int)outputs);
  CHECK((int64_t)count == redone);
  for (int a = 0; a < operands; ++a) release((void *)inputs[a].data);
  if (c.mask) release((void *)mask.data);
  release(out);
  release(counter);
  free(blank);
}

/* Of one sign and with eight bits, so that a sum comes close to a tie only by being one. */
static draft plain(int64_t output, int64_t term, int64_t terms) {
  const uint64_t mixed = (uint64_t)(output * terms + term) * UINT64_C(0x9e3779b97f4a7c15);
  return (draft){TOP_DIGIT | mixed >> 56 << 56, (int)(mixed >> 40 & 3), false};
}

/* The first three outputs hide their other terms between 2^100 and -2^100. */
static draft giants(int64_t output, int64_t term, int64_t terms) {
  const bool giant = output < 3 && (term == 0 || term == terms - 1);
  return giant ? (draft){TOP_DIGIT, 100, term != 0} : plain(output, term, terms);
}

/* Each output's terms cancel in pairs. */
static draft balanced(int64_t output, int64_t term, int64_t terms) {
  draft value = plain(output, term / 2, terms);
  value.negative = term % 2;
  return value;
}

/* Each output's terms are one number, with all the bits of a double. */
static draft long_constant(int64_t output, int64_t term, int64_t terms) {
  (void)term;
  return (draft){UINT64_C(0xcccccccccccccccc), plain(output, 0, terms).exponent, output % 2};
}

/* Most outputs have NaNs or infinities, of one sign or of both. */
static draft specials(int64_t output, int64_t term, int64_t terms) {
  const int kind = (int)((output + 1) % 4);
  if (!kind || term % 3 != 1) return plain(output, term, terms);
  return (draft){TOP_DIGIT, kind == 1 ? DRAFT_NAN : DRAFT_INFINITY, kind == 2 && term % 2};
}

static draft zeros(int64_t output, int64_t term, int64_t terms) {
  return output % 2 && term % 2 ? plain(output, term, terms) : (draft){0};
}

/* 24 bits, of which the first 12 are the same in every term. */
static draft large_mean(int64_t output, int64_t term, int64_t terms) {
  const uint64_t mixed = (uint64_t)(output * terms + term) * UINT64_C(0x9e3779b97f4a7c15);
  return (draft){UINT64_C(0xffe) << 52 | mixed >> 52 << 40, 10, false};
}

static draft constant(int64_t output, int64_t term, int64_t terms) {
  (void)term;
  return large_mean(output, 1, terms);
}

/* Function, type, rows, columns, kept. */
static const call calls[] = {
    {VSUM_SUM, VSUM_F32, 0, 64, 0, "kernel=sum launches=1 reads=dense scratch=0", {0}},
    {VSUM_MEAN, VSUM_BF16, 0, 64, 0, "kernel=sum launches=1 reads=gathered", {.step = 2}},
    {VSUM_SUM, VSUM_F64, 0, 64, 0, "kernel=windows launches=1 reads=dense", {0}},
    {VSUM_NORM, VSUM_F16, 8, 1000, 0, "kernel=windows launches=1 term=square", {0}},
    {VSUM_NORM_1, VSUM_F32, 8, 1000, 0, "kernel=windows launches=1 term=magnitude", {0}},
    {VSUM_DOT, VSUM_F32, 8, 1000, 0, "kernel=windows launches=1 reads=paired", {0}},
    {VSUM_NORM, VSUM_F32, 1, 200, 0, "engine=groups launches=1", {0}},
    {VSUM_SUM, VSUM_F32, 32, 32, 1, "launches=1 kernel=small", {0}},
    {VSUM_SUM, VSUM_F32, 0, 1024, 1, "launches=1 reads=rows adds_in=interval", {0}},
    {VSUM_MEAN, VSUM_BF16, 0, 1001, 1, "reads=rows adds_in=interval", {0}},
    {VSUM_NORM_1, VSUM_F16, 0, 1024, 1, "term=magnitude reads=rows", {0}},
    {VSUM_NORM, VSUM_F64, 0, 1024, 1, "reads=rows adds_in=bounds", {0}},
    {VSUM_DOT, VSUM_BF16, 0, 1024, 1, "term=product reads=rows", {0}},
    {VSUM_DOT, VSUM_F32, 0, 1001, 1, "reads=rows adds_in=interval", {.y_dtype = VSUM_BOOL}},
    {VSUM_DOT, VSUM_F16, 0, 256, 2, "reads=columns adds_in=interval", {.y_dtype = VSUM_BF16}},
    {VSUM_SUM, VSUM_F32, 0, 12, 1, "reads=packed_rows", {0}},
    {VSUM_MEAN, VSUM_F32, 0, 3, 1, "reads=short_scalars", {0}},
    {VSUM_SUM, VSUM_F32, 0, 256, 2, "reads=columns adds_in=interval", {0}},
    {VSUM_NORM, VSUM_F32, 0, 101, 2, "reads=scalars adds_in=interval", {0}},
    {VSUM_MEAN, VSUM_BF16, 4, 0, 2, "reads=short_columns", {0}},
    {VSUM_SUM, VSUM_I32, 0, 1024, 1, "launches=1 adds_in=int64", {.out_dtype = VSUM_I64}},
    {VSUM_SUM, VSUM_F32, 0, 1024, 1, "launches=1 kernel=exact", {.out_dtype = VSUM_TOTAL_F32}},
    {VSUM_MEAN, VSUM_F32, 0, 1024, 0, "reads=rows adds_in=interval", {.skips_nan = true}},
    {VSUM_MEAN, VSUM_BF16, 0, 1001, 1, "reads=rows adds_in=interval", {.mask = FULL_MASK}},
    {VSUM_MEAN, VSUM_F32, 0, 1001, 1, "launches=1 reads=rows", {.mask = MASK_OF_ROWS}},
    {VSUM_SUM, VSUM_F64, 0, 256, 2, "reads=columns adds_in=bounds", {.mask = MASK_OF_ROWS}},
    {VSUM_NORM, VSUM_F16, 0, 256, 2, "reads=columns", {.mask = MASK_OF_COLUMNS}},
    {VSUM_SUM, VSUM_BF16, 2, 0, 2, "reads=short_scalars adds_in=interval", {.mask = FULL_MASK}},
    {VSUM_MEAN, VSUM_F64, 1001, 5, 1, "reads=short_scalars adds_in=bounds", {.skips_nan = true}},
    {VSUM_VAR, VSUM_F64, 0, 1024, 0, "term=moments reads=rows adds_in=bounds", {0}},
    {VSUM_VAR, VSUM_F32, 0, 768, 2, "launches=1 kernel=exact", {.out_dtype = VSUM_MOMENTS_F32}},
};

/* Their correction is 0, so many of those of few bits are ties. */
static const call variances[] = {
    {VSUM_VAR, VSUM_F32, 0, 1024, 0, "launches=2 term=moments adds_in=interval", {0}},
    {VSUM_VAR, VSUM_F32, 64, 1024, 0, "launches=2 term=moments reads=rows adds_in=interval", {0}},
    {VSUM_VAR, VSUM_F32, 0, 32, 1, "reads=rows", {0}},
    {VSUM_STD, VSUM_F32, 0, 4001, 1, "reads=rows", {.mask = FULL_MASK}},
    {VSUM_VAR, VSUM_BF16, 0, 256, 2, "reads=columns", {0}},
    {VSUM_STD, VSUM_F32, 2, 1001, 2, "reads=short_scalars", {0}},
};

/* Where fp64 is slow. */
static const call calls_in_fp32[] = {
    {VSUM_SUM, VSUM_F32, 0, 64, 0, "kernel=sum adds_in=fixed_point", {0}},
    {VSUM_MEAN, VSUM_BF16, 0, 1001, 1, "reads=rows adds_in=fp32", {0}},
    {VSUM_DOT, VSUM_F32, 0, 1024, 1, "reads=rows adds_in=fp32", {.y_dtype = VSUM_BOOL}},
    {VSUM_SUM, VSUM_F32, 0, 256, 2, "reads=columns adds_in=fp32", {0}},
    {VSUM_NORM, VSUM_F16, 0, 101, 2, "reads=scalars adds_in=fp32", {0}},
};

static void check_ordinary_data(call c) {
  check_call(c, plain, 0);
  check_call(c, zeros, 0);
  if (c.dtype != VSUM_I32) check_call(c, specials, 0);
}

void test_cuda_plans(void) {
  vsum_private_cuda_force_shape(0, 0);
  vsum_private_cuda_force_fp64(-1);
  for (size_t i = 0; i < sizeof calls_in_fp32 / sizeof *calls_in_fp32; ++i)
    check_ordinary_data(calls_in_fp32[i]);
  vsum_private_cuda_force_fp64(1);
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i) check_ordinary_data(calls[i]);
  for (size_t i = 0; i < sizeof variances / sizeof *variances; ++i) {
    check_ordinary_data(variances[i]);
    check_call(variances[i], large_mean, 0);
    check_call(variances[i], constant, 0);
  }

  check_call((call){VSUM_VAR, VSUM_F64, 0, 1000, 1, "reads=rows", {0}}, long_constant, 0);
  check_call((call){VSUM_STD, VSUM_F64, 0, 256, 2, "reads=columns", {.mask = FULL_MASK}},
             long_constant, 0);

  const call sums[] = {{VSUM_SUM, VSUM_F32, 0, 1024, 1, "reads=rows launches=1", {0}},
                       {VSUM_SUM, VSUM_F32, 0, 1024, 1, "launches=1", {.skips_nan = true}},
                       {VSUM_SUM, VSUM_F32, 0, 256, 2, "reads=columns adds_in=cells", {0}},
                       {VSUM_SUM, VSUM_BF16, 4, 0, 2, "reads=short_columns adds_in=spans", {0}}};
  for (size_t i = 0; i < sizeof sums / sizeof *sums; ++i) {
    check_call(sums[i], giants, 3);
    check_call(sums[i], balanced, 0);
  }

  /* With blocks forced, a whole tensor of any size is bounded first. */
  vsum_private_cuda_force_shape(5, 0);
  check_ordinary_data(
      (call){VSUM_NORM, VSUM_BF16, 0, 64, 0, "kernel=bounded adds_in=interval", {0}});
  const call whole = {VSUM_VAR, VSUM_F32, 0, 67, 0, "term=moments reads=tiles", {0}};
  check_ordinary_data(whole);
  check_call(whole, large_mean, 0);
  check_call(whole, constant, 0);
  vsum_private_cuda_force_fp64(-1);
  check_ordinary_data((call){VSUM_DOT, VSUM_F32, 0, 64, 0, "kernel=bounded adds_in=fp32", {0}});
  scratch_on_demand = true;
  const call halves = {VSUM_SUM, VSUM_BF16, 0, 64, 0, "kernel=bounded adds_in=fp32", {0}};
  check_ordinary_data(halves);
  check_call(halves, giants, 1);
  scratch_on_demand = false;
}
