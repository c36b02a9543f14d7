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
  raw_tensor inputs[INPUTS], where, out;
  int64_t divisor, correction;
  uint8_t function, count, kept, path, word_shift, options;
} header;

enum {
  NO_FLAGS = 1,
  EMPTY_OUT = 2,
  WILD = 4 | 8 /* both bits */,
  MASKED = 16,
  SKIP_NAN = 32,
  MEANS = 64,
  ANY_CORRECTION = 128
};

enum { FIRST_TOTAL = NUMBER_TYPES + 2, RAW_TYPES = FIRST_TOTAL + TYPES - VSUM_TOTAL_F32 };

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

static bool have_equal_sizes(const vsum_tensor *x, const vsum_tensor *y) {
  return x->ndim == y->ndim && memcmp(x->sizes, y->sizes, (size_t)x->ndim * sizeof(int64_t)) == 0;
}

static bool options_agree(const vsum_reduction *r) {
  const bool selects = r->where || r->skip_nan;
  if ((selects || varies(r->function)) && r->count != 1) return false;
  if (selects && is_total(r->inputs->dtype)) return false;
  if (r->mean && (!varies(r->function) || is_total(r->out_dtype))) return false;
  if (r->correction < -VSUM_MAX_COUNT || r->correction > VSUM_MAX_COUNT) return false;
  return !r->where || (r->where->dtype == VSUM_BOOL && !r->where->negated &&
                       have_equal_sizes(r->where, r->inputs));
}

/* Whether the input is the moments of the two parts of complex numbers, whose variance is asked
 * for. */
static bool is_complex(const vsum_reduction *r) {
  const vsum_tensor *x = r->inputs;
  bool apart = true;
  for (int d = 0; d < x->ndim && x->strides; ++d)
    apart &= r->kept >> d & 1 || x->sizes[d] == 1 || x->strides[d];
  return varies(r->function) && !r->mean && !is_total(r->out_dtype) && apart &&
         count_of(x, ~r->kept) == 2;
}

/* The rules of vsum.h for how well-formed inputs, the function and the result go together. */
static bool agrees(const vsum_reduction *r) {
  const vsum_tensor *x = r->inputs;
  if (r->function < VSUM_SUM || r->function > VSUM_STD || !options_agree(r)) return false;
  vsum_dtype total = VSUM_TOTAL_F32 + multiplies(r->function);
  for (int i = 0; i < r->count; ++i) {
    if (x[i].dtype == VSUM_F64) total = VSUM_TOTAL_F64 + multiplies(r->function);
    if (is_total(x[i].dtype) && r->count > 1) return false;
  }
  bool single = r->count == 1;
  if (varies(r->function)) total = x->dtype == VSUM_F64 ? VSUM_MOMENTS_F64 : VSUM_MOMENTS_F32;
  if (single && is_total(x->dtype)) {
    total = x->dtype;
    if (is_moments(total) ? r->function > VSUM_MEAN && !varies(r->function) : varies(r->function))
      return false;
    if (r->divisor < 0 || (count_of(x, UINT64_MAX) != count_of(x, r->kept) && !is_complex(r)))
      return false;
  } else if (r->function == VSUM_DOT) {
    single = r->count == 2 && have_equal_sizes(x, x + 1);
    if (!single) return false;
  }
  if (r->kept >> (single ? x->ndim : 0)) return false;
  if (r->out_dtype == VSUM_I64) {
    return r->function == VSUM_SUM && single && x->dtype >= VSUM_BOOL && x->dtype <= VSUM_I64;
  }
  return (r->out_dtype >= total && is_moments(r->out_dtype) == is_moments(total)) ||
         (r->out_dtype >= VSUM_F32 && r->out_dtype <= VSUM_F16);
}

/* Of a total or moments. The other words are flags, or a count. */
static bool is_limb(vsum_dtype dtype, int word) {
  const int limbs = limbs_of(type_of_part(dtype, 0));
  return word < limbs ||
         (is_moments(dtype) && word >= limbs + 3 && word < facts[dtype].size / 8 - 4);
}

static bool is_readable(const vsum_tensor *view) {
  const int64_t limit = INT64_C(1) << 61;
  for (int64_t i = is_total(view->dtype) ? count_of(view, UINT64_MAX) : 0; i-- > 0;) {
    const int64_t *words = (const int64_t *)element_of(view, UINT64_MAX, i, 0);
    for (int w = 0; w < facts[view->dtype].size / 8; ++w) {
      if (words[w] > limit || words[w] < (is_limb(view->dtype, w) ? -limit : 0)) return false;
    }
  }
  return true;
}

/* Most raw numbers would be refused, so the header's options shrink some. */
static void tame(raw_tensor *raw, const raw_tensor *first) {
  const int type = raw->dtype % RAW_TYPES; /* each type, and two that are not */
  raw->dtype = (uint8_t)(type < FIRST_TOTAL ? type : type - FIRST_TOTAL + VSUM_TOTAL_F32);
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
  h->function = (uint8_t)(VSUM_SUM + h->function % VSUM_STD);
  h->count = h->function == VSUM_DOT ? 2 : h->count < 200 || varies(h->function) ? 1 : h->count;
  h->kept =
      (uint8_t)(h->count == 1 || h->function == VSUM_DOT ? h->kept % (1 << x->ndim % (DIMS + 1))
                                                         : 0);
  const uint8_t types[] = {VSUM_F32, VSUM_F64, VSUM_BF16, VSUM_F16, VSUM_I64, 20,
                           21,       22,       23,        24,       25};
  h->out.dtype = types[h->out.dtype % sizeof types];
  h->out.tame = 0;
  for (int i = 0; i < INPUTS; ++i) x[i].tame = 0;
  if (h->function == VSUM_DOT) x[1].options |= FIRST_SHAPE;
  if (x->dtype % RAW_TYPES >= FIRST_TOTAL) { /* totals */
    h->count = 1;
    h->kept = (uint8_t)((1 << x->ndim % (DIMS + 1)) - 1);
    if (varies(h->function) && x->ndim % (DIMS + 1) && x->sizes[0] % 2) { /* of complex numbers */
      x->sizes[0] = 1;                                                    /* which becomes 2 */
      --h->kept;
    }
  }
  if (h->count != 1 || x->dtype % RAW_TYPES >= FIRST_TOTAL)
    h->options &= (uint8_t)~(MASKED | SKIP_NAN);
  if (!varies(h->function)) h->options &= (uint8_t)~MEANS;
  h->where.dtype = VSUM_BOOL;
  h->where.tame = 0;
  h->where.options = (h->where.options & CONTIGUOUS) | FIRST_SHAPE;
}

/* Just large enough, so that the sanitizer sees any access past it. */
static char *filled(const header *h, vsum_dtype dtype, size_t length, const uint8_t *bytes,
                    size_t given) {
  char *buffer = allocate(length);
  for (size_t at = 0; at < length; at += given) {
    memcpy(buffer + at, bytes, given < length - at ? given : length - at);
  }
  for (size_t i = 0; is_total(dtype) && i < length / 8; ++i) {
    const int words = facts[dtype].size / 8, place = (int)i % words;
    const bool flag = !is_limb(dtype, place) && !(is_moments(dtype) && place == words - 1);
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
  const bool has_options = r->where || r->skip_nan || r->correction || r->mean;
  if (r->function != VSUM_SUM || r->kept || has_options || !(adds || rounds))
    return vsum_cpu_reduce(r, NULL);
  if (r->count == 1 && x->dtype == VSUM_TOTAL_F32 && !x->ndim && !x->negated && r->divisor >= 0) {
    return adds ? vsum_cpu_merge(r->out, x->data) : vsum_cpu_round(x->data, r->out, r->out_dtype);
  }
  for (int i = 0; i < r->count; ++i) {
    if (x[i].dtype == VSUM_F64 || x[i].dtype > VSUM_F16) return vsum_cpu_reduce(r, NULL);
  }
  return adds ? vsum_cpu_add(r->out, x, r->count) : vsum_cpu_sum(x, r->out, r->out_dtype);
}

/* The second half of the outputs' `length` bytes is for means. */
static void check_reduction(const header *h, vsum_reduction r, verdict expected, char *right,
                            size_t length) {
  const size_t first = h->out.first * (size_t)facts[r.out_dtype].size;
  r.out = right + first;
  if (h->options & MEANS) r.mean = right + length / 2 + first;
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
  if (r.mean) r.mean = got + length / 2 + first;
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
  const bool masked = h.options & MASKED;
  vsum_tensor inputs[INPUTS + 1] = {0}; /* a mask follows them */
  char *buffers[INPUTS + 1] = {0};
  verdict expected = VALID;
  if (!count) tame(h.inputs, h.inputs); /* a mask or the output may copy its type and sizes */
  for (int i = 0; i < count + masked; ++i) {
    raw_tensor *raw = i < count ? &h.inputs[i] : &h.where;
    tame(raw, h.inputs);
    const int64_t element = facts[raw->dtype].size;
    const size_t skip = (size_t)i * size / (INPUTS + 1);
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
  const size_t length = 2 * (size_t)(capacity(h.out.dtype, true) * facts[h.out.dtype].size);
  char *out = filled(&h, h.out.dtype, length, bytes, size);
  if (h.options & EMPTY_OUT) memset(out, 0, length);
  vsum_reduction r =
      reduction_of(h.function % (VSUM_STD + 2), inputs, count, h.kept % 32, NULL, h.out.dtype);
  r.out_strides = h.out.options & CONTIGUOUS ? NULL : h.out.strides;
  r.divisor = h.divisor;
  r.where = masked ? inputs + count : NULL;
  r.skip_nan = h.options & SKIP_NAN;
  r.correction = h.options & ANY_CORRECTION ? h.correction >> h.word_shift % 64 : h.correction % 3;
  check_reduction(&h, r, expected, out, length);
  free(out);
  for (int i = 0; i < count + masked; ++i) free(buffers[i]);
  return 0;
}
