/* A libFuzzer target: the CPU entry points on arbitrary descriptions, totals and bits, against the
 * oracle. */
#include "cpu/hooks.h"
#include "oracle.h"

enum { DIMS = 4, INPUTS = 3, ELEMENTS = 1 << 12, TOTALS = 16, MOST_READ = 1 << 13, OUTPUTS = 600 };

typedef struct raw_tensor {
  int64_t sizes[DIMS], strides[DIMS];
  uint16_t first;
  uint8_t dtype, ndim, options, tame;
} raw_tensor;

enum { NEGATED = 1, CONTIGUOUS = 2, FIRST_SHAPE = 4, FIRST_TYPE = 8 };

/* The fuzzer's bytes begin with this. The rest are repeated to fill the inputs and outputs. */
typedef struct header {
  raw_tensor inputs[INPUTS], out;
  int64_t divisor;
  uint8_t function, count, kept, path, word_shift, options;
} header;

enum { NO_FLAGS = 1, EMPTY_OUT = 2, WILD = 4 | 8 /* both bits */ };

/* UNSAFE is well formed, but leaves its buffer, overlaps outputs, or is too long to read. */
typedef enum verdict { VALID, UNSAFE, INVALID } verdict;

static verdict worse(verdict a, verdict b) {
  return a > b ? a : b;
}

static int64_t capacity(vsum_dtype dtype, bool is_out) {
  return is_total(dtype) ? TOTALS : is_out ? OUTPUTS : ELEMENTS;
}

static verdict judge_tensor(const vsum_tensor *view, int64_t first, bool is_out) {
  wide count = 1;
  for (int64_t d = 0; d < view->ndim; ++d) {
    if (view->sizes[d] < 0) return INVALID;
    count = count * view->sizes[d] > INT64_MAX ? INT64_MAX : count * view->sizes[d];
  }
  if (!facts[view->dtype].size || count > VSUM_MAX_ELEMENTS) return INVALID;
  if (count == 0) return VALID;
  wide low = first, high = view->strides ? first : first + count - 1;
  for (int64_t d = 0; view->strides && d < view->ndim; ++d) {
    *(view->strides[d] < 0 ? &low : &high) += (wide)view->strides[d] * (view->sizes[d] - 1);
  }
  if ((high - low + 1) * facts[view->dtype].size > INT64_MAX) return INVALID;
  if (low < 0 || high >= capacity(view->dtype, is_out) || count > MOST_READ) return UNSAFE;
  bool taken[OUTPUTS] = {0};
  for (int64_t i = 0; is_out && i < count; ++i) {
    bool *mark = &taken[first + offset_of(view, UINT64_MAX, i) / facts[view->dtype].size];
    if (*mark) return UNSAFE;
    *mark = true;
  }
  return VALID;
}

/* The rules of vsum.h for how well-formed inputs, the function and the result go together. */
static bool agrees(const vsum_reduction *r) {
  const vsum_tensor *x = r->inputs;
  if ((r->function < VSUM_SUM || r->function > VSUM_DOT) && r->function != NORM_1) return false;
  vsum_dtype total = VSUM_TOTAL_F32 + multiplies(r->function);
  for (int i = 0; i < r->count; ++i) {
    if (x[i].dtype == VSUM_F64) total = VSUM_TOTAL_F64 + multiplies(r->function);
    if (is_total(x[i].dtype) && r->count > 1) return false;
  }
  bool single = r->count == 1;
  if (single && is_total(x->dtype)) {
    total = x->dtype;
    if (r->divisor < 0 || count_of(x, UINT64_MAX) != count_of(x, r->kept)) return false;
  } else if (r->function == VSUM_DOT) {
    single = r->count == 2 && x[0].ndim == x[1].ndim &&
             memcmp(x[0].sizes, x[1].sizes, (size_t)x->ndim * sizeof(int64_t)) == 0;
    if (!single) return false;
  }
  if (r->kept >> (single ? x->ndim : 0)) return false;
  if (r->out_dtype == VSUM_I64) {
    return r->function == VSUM_SUM && single && x->dtype >= VSUM_BOOL && x->dtype <= VSUM_I64;
  }
  return r->out_dtype >= total || (r->out_dtype >= VSUM_F32 && r->out_dtype <= VSUM_F16);
}

static bool is_readable(const vsum_tensor *view) {
  const int64_t limit = INT64_C(1) << 61;
  for (int64_t i = is_total(view->dtype) ? count_of(view, UINT64_MAX) : 0; i-- > 0;) {
    const int64_t *words = (const int64_t *)element_of(view, UINT64_MAX, i, 0);
    for (int w = 0; w < limbs_of(view->dtype) + 3; ++w) {
      if (words[w] > limit || words[w] < (w < limbs_of(view->dtype) ? -limit : 0)) return false;
    }
  }
  return true;
}

/* Most raw numbers would be refused, so the header's options shrink some. */
static void tame(raw_tensor *raw, const raw_tensor *first) {
  const int type = raw->dtype % 24; /* each type, and two that are not */
  raw->dtype = (uint8_t)(type <= NUMBER_TYPES + 1 ? type : type - 20 + VSUM_TOTAL_F32);
  if (raw->options & FIRST_TYPE && raw != first) raw->dtype = first->dtype;
  raw->ndim %= DIMS + 1;
  raw->first %= (uint16_t)(is_total(raw->dtype) ? TOTALS / 2 : OUTPUTS / 2);
  int64_t room = capacity(raw->dtype, false) / 2;
  for (int d = 0; d < DIMS; ++d) {
    if (!(raw->tame >> d & 1)) {
      raw->sizes[d] = ((uint16_t)raw->sizes[d] + 1) % (1 + (d % 2 || room < 12 ? room : 12));
      room /= raw->sizes[d] + !raw->sizes[d];
    }
    if (!(raw->tame >> (DIMS + d) & 1)) raw->strides[d] %= d % 2 ? 3 : 200;
  }
  if (raw->options & FIRST_SHAPE) {
    raw->ndim = first->ndim;
    memmove(raw->sizes, first->sizes, sizeof raw->sizes);
  }
}

/* Few raw descriptions would be valid, so most are made to follow the rules of vsum.h. */
static void make_plausible(header *h) {
  raw_tensor *x = h->inputs;
  h->function = (uint8_t)(VSUM_SUM + h->function % 5);
  h->count = h->function == VSUM_DOT ? 2 : h->count < 200 ? 1 : h->count;
  h->kept =
      (uint8_t)(h->count == 1 || h->function == VSUM_DOT ? h->kept % (1 << x->ndim % (DIMS + 1))
                                                         : 0);
  const uint8_t types[] = {VSUM_F32, VSUM_F64, VSUM_BF16, VSUM_F16, VSUM_I64, 20, 21, 22, 23};
  h->out.dtype = types[h->out.dtype % sizeof types];
  h->out.tame = 0;
  for (int i = 0; i < INPUTS; ++i) x[i].tame = 0;
  if (h->function == VSUM_DOT) x[1].options |= FIRST_SHAPE;
  if (x->dtype % 24 >= 20) { /* totals */
    h->count = 1;
    h->kept = (uint8_t)((1 << x->ndim % (DIMS + 1)) - 1);
  }
}

/* Just large enough, so that the sanitizer sees any access past it. */
static char *filled(const header *h, vsum_dtype dtype, size_t length, const uint8_t *bytes,
                    size_t given) {
  char *buffer = allocate(length);
  for (size_t at = 0; at < length; at += given) {
    memcpy(buffer + at, bytes, given < length - at ? given : length - at);
  }
  for (size_t i = 0; is_total(dtype) && i < length / 8; ++i) {
    const bool flag = (int)i % (limbs_of(dtype) + 3) >= limbs_of(dtype);
    int64_t *word = (int64_t *)buffer + i;
    *word = flag && h->options & NO_FLAGS ? 0 : *word >> h->word_shift % 64;
  }
  return buffer;
}

/* The short form that does the same as the reduction, if there is one; otherwise the reduction. */
static vsum_status run_short(const vsum_reduction *r) {
  const vsum_tensor *x = r->inputs;
  const bool adds = r->out_dtype == VSUM_TOTAL_F32 && r->count;
  const bool rounds = (r->out_dtype == VSUM_F32 || r->out_dtype == VSUM_F64) && r->count == 1;
  if (r->function != VSUM_SUM || r->kept || !(adds || rounds)) return vsum_cpu_reduce(r, NULL);
  if (r->count == 1 && x->dtype == VSUM_TOTAL_F32 && !x->ndim && !x->negated && r->divisor >= 0) {
    return adds ? vsum_cpu_merge(r->out, x->data) : vsum_cpu_round(x->data, r->out, r->out_dtype);
  }
  for (int i = 0; i < r->count; ++i) {
    if (x[i].dtype == VSUM_F64 || x[i].dtype > VSUM_F16) return vsum_cpu_reduce(r, NULL);
  }
  return adds ? vsum_cpu_add(r->out, x, r->count) : vsum_cpu_sum(x, r->out, r->out_dtype);
}

static void check_reduction(const header *h, vsum_reduction r, verdict expected, char *right,
                            size_t length) {
  const size_t first = h->out.first * (size_t)facts[r.out_dtype].size;
  r.out = right + first;
  if (expected != INVALID && !agrees(&r)) expected = INVALID;
  if (expected != INVALID) {
    int64_t sizes[DIMS];
    const vsum_tensor out = out_of(&r, sizes);
    expected = worse(expected, judge_tensor(&out, h->out.first, true));
    if (expected == VALID && count_of(&out, UINT64_MAX) &&
        !(is_readable(&out) && (!r.count || is_readable(r.inputs)))) {
      expected = INVALID;
    }
  }
  if (expected == UNSAFE) return;
  char *got = allocate(length);
  memcpy(got, right, length);
  if (expected == VALID) oracle_reduce(&r);
  r.out = got + first;
  CHECK((run_short(&r) == VSUM_OK) == (expected == VALID));
  CHECK(memcmp(got, right, length) == 0);
  free(got);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  header h;
  if (size <= sizeof h) return 0;
  memcpy(&h, bytes, sizeof h);
  bytes += sizeof h;
  size -= sizeof h;
  const char *const paths[] = {"portable", "avx2", "avx512"};
  if (!vsum_private_cpu_use_path(paths[h.path % 3])) vsum_private_cpu_use_path(NULL);

  if ((h.options & WILD) != WILD) make_plausible(&h);
  const int count = h.count % (INPUTS + 1);
  vsum_tensor inputs[INPUTS] = {0};
  char *buffers[INPUTS] = {0};
  verdict expected = VALID;
  for (int i = 0; i < count; ++i) {
    raw_tensor *raw = &h.inputs[i];
    tame(raw, h.inputs);
    const int64_t element = facts[raw->dtype].size;
    const size_t skip = (size_t)i * size / INPUTS;
    buffers[i] = filled(&h, raw->dtype, (size_t)(capacity(raw->dtype, false) * element),
                        bytes + skip, size - skip);
    inputs[i] = (vsum_tensor){buffers[i] + raw->first * element,
                              raw->dtype,
                              raw->options & NEGATED,
                              raw->ndim,
                              raw->sizes,
                              raw->options & CONTIGUOUS ? NULL : raw->strides};
    expected = worse(expected, judge_tensor(&inputs[i], raw->first, false));
  }
  tame(&h.out, &h.out);
  const size_t length = (size_t)(capacity(h.out.dtype, true) * facts[h.out.dtype].size);
  char *out = filled(&h, h.out.dtype, length, bytes, size);
  if (h.options & EMPTY_OUT) memset(out, 0, length);
  const vsum_function functions[] = {0, VSUM_SUM, VSUM_MEAN, VSUM_NORM, VSUM_DOT, NORM_1, 5};
  const vsum_function function = functions[h.function % 7];
  const vsum_reduction r = {
      sizeof r,    function, inputs,      count,
      h.kept % 32, NULL,     h.out.dtype, h.out.options & CONTIGUOUS ? NULL : h.out.strides,
      h.divisor};
  check_reduction(&h, r, expected, out, length);
  free(out);
  for (int i = 0; i < count; ++i) free(buffers[i]);
  return 0;
}
