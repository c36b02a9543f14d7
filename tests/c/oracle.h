/* A second implementation of vsum_reduction, slow and plain, which shares no code with vsum. It
 * adds terms into one long integer, and then divides, takes roots and rounds bit by bit. */
#pragma once

#include "check.h"
#include "vsum.h"

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 uwide;

typedef struct type_facts {
  const char *name;
  int size;                               /* in bytes */
  int exponent_bits, fraction_bits, bias; /* of a float */
  bool has_sign, has_infinity;
  int first_limb; /* of a total */
} type_facts;

enum { NUMBER_TYPES = VSUM_I64, TYPES = VSUM_MOMENTS_F64 + 1 };

static const type_facts facts[TYPES] = {
    [VSUM_F32] = {"f32", 4, 8, 23, 127, true, true, 0},
    [VSUM_F64] = {"f64", 8, 11, 52, 1023, true, true, 0},
    [VSUM_BF16] = {"bf16", 2, 8, 7, 127, true, true, 0},
    [VSUM_F16] = {"f16", 2, 5, 10, 15, true, true, 0},
    [VSUM_F8_E4M3FN] = {"e4m3fn", 1, 4, 3, 7, true, false, 0},
    [VSUM_F8_E5M2] = {"e5m2", 1, 5, 2, 15, true, true, 0},
    [VSUM_F8_E4M3FNUZ] = {"e4m3fnuz", 1, 4, 3, 8, true, false, 0},
    [VSUM_F8_E5M2FNUZ] = {"e5m2fnuz", 1, 5, 2, 16, true, false, 0},
    [VSUM_F8_E8M0FNU] = {"e8m0fnu", 1, 8, 0, 127, false, false, 0},
    [VSUM_BOOL] = {.name = "bool", .size = 1},
    [VSUM_U8] = {.name = "u8", .size = 1},
    [VSUM_I8] = {.name = "i8", .size = 1, .has_sign = true},
    [VSUM_U16] = {.name = "u16", .size = 2},
    [VSUM_I16] = {.name = "i16", .size = 2, .has_sign = true},
    [VSUM_U32] = {.name = "u32", .size = 4},
    [VSUM_I32] = {.name = "i32", .size = 4, .has_sign = true},
    [VSUM_U64] = {.name = "u64", .size = 8},
    [VSUM_I64] = {.name = "i64", .size = 8, .has_sign = true},
    [VSUM_TOTAL_F32] = {.name = "f32 total", .size = 8 * 14},
    [VSUM_TOTAL_F32_PRODUCTS] = {.name = "f32 products total", .size = 8 * 23, .first_limb = -5},
    [VSUM_TOTAL_F64] = {.name = "f64 total", .size = 8 * 71, .first_limb = -29},
    [VSUM_TOTAL_F64_PRODUCTS] = {.name = "f64 products total", .size = 8 * 137, .first_limb = -63},
    [VSUM_MOMENTS_F32] = {.name = "f32 moments", .size = 8 * 38},
    [VSUM_MOMENTS_F64] = {.name = "f64 moments", .size = 8 * 209},
};

static inline bool is_total(vsum_dtype dtype) {
  return dtype >= VSUM_TOTAL_F32;
}

static inline bool is_moments(vsum_dtype dtype) {
  return dtype >= VSUM_MOMENTS_F32;
}

/* Moments are two totals and a count. Part 0 is their sum, and part 1 their squares. Any other
 * total is its own part 0. */
static inline vsum_dtype type_of_part(vsum_dtype total, int part) {
  return is_moments(total) ? VSUM_TOTAL_F32 + 2 * (total == VSUM_MOMENTS_F64) + part : total;
}

/* Part 2 is the count. */
static inline int64_t *words_of_part(const void *total, vsum_dtype dtype, int part) {
  int64_t *words = (int64_t *)total;
  for (int i = 0; i < part; ++i) words += facts[type_of_part(dtype, i)].size / 8;
  return words;
}

static inline int limbs_of(vsum_dtype total) {
  return facts[total].size / 8 - 3;
}

static inline uint64_t nan_bits(vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  if (dtype == VSUM_F8_E4M3FNUZ || dtype == VSUM_F8_E5M2FNUZ) return 0x80;
  if (!type->has_infinity) return type->has_sign ? 0x7f : 0xff;
  return ((UINT64_C(2) << type->exponent_bits) - 1) << (type->fraction_bits - 1);
}

/* An element: whole * 2^exponent, unless it is special. */
typedef struct number {
  uint64_t whole;
  int exponent;
  bool negative, nan, infinite;
} number;

static inline number read_number(const char *element, vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): it cannot see the table of sizes */
  const uint64_t top = UINT64_C(1) << (8 * type->size - 1);
  uint64_t bits = 0;
  memcpy(&bits, element, (size_t)type->size);
  number x = {bits, 0, type->has_sign && bits >= top, false, false};
  if (dtype == VSUM_BOOL) x.whole = bits != 0;
  if (x.negative) x.whole = type->exponent_bits ? bits - top : 2 * top - bits;
  if (!type->exponent_bits) return x;

  const uint64_t one = UINT64_C(1) << type->fraction_bits;
  const uint64_t infinity = top - one;
  x.infinite = type->has_infinity && x.whole == infinity;
  x.nan = type->has_infinity ? x.whole > infinity
                             : (dtype == VSUM_F8_E4M3FN ? x.whole : bits) == nan_bits(dtype);
  const int field = (int)(x.whole >> type->fraction_bits);
  const bool subnormal = !field && dtype != VSUM_F8_E8M0FNU;
  x.whole = (x.whole & (one - 1)) + (subnormal ? 0 : one);
  x.exponent = field + subnormal - type->bias - type->fraction_bits;
  return x;
}

enum { LOWEST_LIMB = -63, LOWEST_BIT = 32 * LOWEST_LIMB - 150, DIGITS = 142 };

/* digits[i] counts 2^(32 i + LOWEST_BIT). */
typedef struct exact {
  wide digits[DIGITS];
  bool nan, infinity[2]; /* plus, minus */
} exact;

static inline void add_whole(exact *sum, uint64_t whole, int exponent, bool negative) {
  const wide part = (wide)whole << (exponent - LOWEST_BIT) % 32;
  sum->digits[(exponent - LOWEST_BIT) / 32] += negative ? -part : part;
}

static inline void add_product(exact *sum, number x, number y, bool negated) {
  const bool negative = (x.negative != y.negative) != negated;
  if (x.nan || y.nan || (x.infinite && !y.whole) || (y.infinite && !x.whole)) {
    sum->nan = true;
  } else if (x.infinite || y.infinite) {
    sum->infinity[negative] = true;
  } else {
    const uwide product = (uwide)x.whole * y.whole;
    add_whole(sum, (uint64_t)product, x.exponent + y.exponent, negative);
    add_whole(sum, (uint64_t)(product >> 64), x.exponent + y.exponent + 64, negative);
  }
}

static inline void add_total(exact *sum, const void *total, vsum_dtype dtype, bool negated) {
  const int64_t *words = (const int64_t *)total, *flags = words + limbs_of(dtype);
  wide *digits = &sum->digits[facts[dtype].first_limb - LOWEST_LIMB];
  for (int i = 0; i < limbs_of(dtype); ++i) digits[i] += negated ? -words[i] : words[i];
  sum->nan |= flags[0] != 0;
  sum->infinity[negated] |= flags[1] != 0;
  sum->infinity[!negated] |= flags[2] != 0;
}

/* Leaves the digits below `top` in [0, 2^32), and the rest of the sum in that one. */
static inline void carry_up_to(exact *sum, int top) {
  for (int i = 0; i < top; ++i) {
    if (!sum->digits[i]) continue;
    sum->digits[i + 1] += sum->digits[i] >> 32;
    sum->digits[i] &= UINT32_MAX;
  }
}

/* Of a carried sum: the bit that counts 2^exponent. */
static inline unsigned bit_at(const exact *sum, int exponent) {
  const int i = exponent - LOWEST_BIT;
  return i >= 0 && sum->digits[i / 32] >> i % 32 & 1;
}

static inline bool has_bits_below(const exact *sum, int exponent) {
  const int end = exponent - LOWEST_BIT;
  bool any = end > 0 && (uint32_t)sum->digits[end / 32] % (UINT32_C(1) << end % 32);
  for (int i = 0; i < end / 32; ++i) any |= sum->digits[i] != 0;
  return any;
}

/* Carries the sum as a total of this type. If it has outgrown that, it becomes NaN. */
static inline void make_normal(exact *sum, vsum_dtype dtype) {
  const int top = facts[dtype].first_limb - LOWEST_LIMB + limbs_of(dtype) - 1;
  const wide limit = (wide)1 << 40;
  carry_up_to(sum, top);
  sum->nan |= sum->infinity[0] || sum->infinity[1]
                  ? sum->infinity[0] && sum->infinity[1]
                  : sum->digits[top] < -limit || sum->digits[top] >= limit;
}

static inline void write_total(exact *sum, void *out, vsum_dtype dtype) {
  add_total(sum, out, dtype, false);
  make_normal(sum, dtype);
  const int first = facts[dtype].first_limb - LOWEST_LIMB, limbs = limbs_of(dtype);
  const bool nan = sum->nan, infinite = sum->infinity[0] || sum->infinity[1];
  int64_t *words = (int64_t *)out;
  /* NOLINTBEGIN(clang-analyzer-security.ArrayBound): it cannot see that `out` is a total */
  for (int i = 0; i < limbs; ++i) words[i] = nan || infinite ? 0 : (int64_t)sum->digits[first + i];
  words[limbs] = nan;
  for (int i = 0; i < 2; ++i) words[limbs + 1 + i] = !nan && sum->infinity[i];
  /* NOLINTEND(clang-analyzer-security.ArrayBound) */
}

/* Rounds sum / divisor, or its square root, for a carried sum that is not negative. Both are worked
 * as in school, from the top, one bit of the answer at a time. */
static inline uint64_t round_magnitude(const exact *sum, bool root, uwide divisor,
                                       const type_facts *type) {
  int top = DIGITS;
  while (top > 0 && !sum->digits[top - 1]) --top;
  const int step = root ? 2 : 1, least = 1 - type->bias - type->fraction_bits;
  int place = (32 * top + LOWEST_BIT) / step; /* of the last bit of the answer so far */
  if (place < least) return 0;
  uwide rest = 0, left = 0; /* of the division, and of the root */
  uint64_t answer = 0;      /* ends one bit below the result's last */
  while (answer / 2 >> type->fraction_bits == 0 && place >= least) {
    --place;
    for (int i = step - 1; i >= 0; --i) {
      rest = 2 * rest + bit_at(sum, step * place + i);
      left = 2 * left + (rest >= divisor);
      if (rest >= divisor) rest -= divisor;
    }
    const uwide trial = root ? 4 * (uwide)answer + 1 : 1;
    answer = 2 * answer + (left >= trial);
    if (left >= trial) left -= trial;
  }
  const bool up = answer & 1 && (answer & 2 || rest || left || has_bits_below(sum, step * place));
  const uwide bits = ((uwide)(place + 1 - least) << type->fraction_bits) + answer / 2 + up;
  const uint64_t infinity = (uint64_t)(2 * type->bias + 1) << type->fraction_bits;
  return bits < infinity ? (uint64_t)bits : infinity;
}

static inline bool is_finite(const exact *sum) {
  return !sum->nan && !sum->infinity[0] && !sum->infinity[1];
}

/* Carries a finite sum, drops its sign, and returns whether it was negative. */
static inline bool make_positive(exact *sum) {
  carry_up_to(sum, DIGITS - 1);
  if (sum->digits[DIGITS - 1] >= 0) return false;
  for (int i = 0; i < DIGITS; ++i) sum->digits[i] = -sum->digits[i];
  carry_up_to(sum, DIGITS - 1);
  return true;
}

static inline uint64_t result_bits(exact *sum, vsum_function function, int64_t terms,
                                   vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  carry_up_to(sum, DIGITS - 1);
  if (dtype == VSUM_I64) {
    uint64_t bits = 0;
    for (int i = 0; i < 64; ++i) bits |= (uint64_t)bit_at(sum, i) << i;
    return bits;
  }
  const bool infinite = sum->infinity[0] || sum->infinity[1];
  const bool negative = infinite ? sum->infinity[1] : sum->digits[DIGITS - 1] < 0;
  if (sum->nan || (sum->infinity[0] && sum->infinity[1]) || (function == VSUM_MEAN && !terms) ||
      (function == VSUM_NORM && negative)) {
    return nan_bits(dtype);
  }
  const uint64_t sign = (uint64_t)negative << (8 * type->size - 1);
  /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): it cannot see the table of types */
  if (infinite) return sign | (uint64_t)(2 * type->bias + 1) << type->fraction_bits;
  make_positive(sum);
  return sign | round_magnitude(sum, function == VSUM_NORM,
                                function == VSUM_MEAN ? (uwide)terms : 1, type);
}

static inline bool varies(vsum_function function) {
  return function == VSUM_VAR || function == VSUM_STD;
}

/* Of some elements. Complex numbers have a sum for each of their parts. */
typedef struct moments {
  exact sums[2], squares;
  int64_t count;
  bool impossible; /* no numbers have these */
} moments;

static inline uint64_t variance_bits(moments *m, const vsum_reduction *r) {
  const type_facts *type = &facts[r->out_dtype];
  if (m->impossible || !m->count || !is_finite(m->sums) || !is_finite(m->sums + 1) ||
      !is_finite(&m->squares)) {
    return nan_bits(r->out_dtype);
  }
  exact *spread = &m->squares; /* becomes count * squares - sum^2 */
  carry_up_to(spread, DIGITS - 1);
  for (int i = 0; i < DIGITS; ++i) spread->digits[i] *= m->count;
  for (exact *sum = m->sums; sum < m->sums + 2; ++sum) {
    make_positive(sum);
    for (int i = 0; i < DIGITS; ++i) {
      for (int j = i; sum->digits[i] && j < DIGITS; ++j) {
        const uint64_t product = (uint64_t)(sum->digits[i] * sum->digits[j]);
        if (product) add_whole(spread, product, 32 * (i + j) + 2 * LOWEST_BIT + (i != j), true);
      }
    }
  }
  if (make_positive(spread)) return nan_bits(r->out_dtype);
  if (m->count <= r->correction) {
    const bool differ = has_bits_below(spread, 32 * (DIGITS - 1) + LOWEST_BIT);
    return differ ? (uint64_t)(2 * type->bias + 1) << type->fraction_bits : nan_bits(r->out_dtype);
  }
  return round_magnitude(spread, r->function == VSUM_STD,
                         (uwide)m->count * (uwide)(m->count - r->correction), type);
}

static inline void write_moments(moments *m, void *out, vsum_dtype dtype) {
  int64_t *count = words_of_part(out, dtype, 2);
  *count += m->count;
  if (*count > VSUM_MAX_COUNT) {
    *count = VSUM_MAX_COUNT;
    m->sums->nan = m->squares.nan = true;
  }
  write_total(m->sums, out, type_of_part(dtype, 0));
  write_total(&m->squares, words_of_part(out, dtype, 1), type_of_part(dtype, 1));
}

/* The number of indices of the dimensions in `mask`. */
static inline int64_t count_of(const vsum_tensor *tensor, uint64_t mask) {
  uint64_t count = 1; /* may wrap on the way to a size of zero */
  for (int d = 0; d < tensor->ndim; ++d) count *= mask >> d & 1 ? (uint64_t)tensor->sizes[d] : 1;
  return (int64_t)count;
}

/* How many bytes it is to index number i of the dimensions in `mask`. */
static inline int64_t offset_of(const vsum_tensor *tensor, uint64_t mask, int64_t i) {
  int64_t offset = 0, dense = 1;
  for (int64_t d = tensor->ndim - 1; d >= 0 && i; dense *= tensor->sizes[d--]) {
    if (!(mask >> d & 1)) continue;
    const int64_t rest = i < tensor->sizes[d] ? 0 : i / tensor->sizes[d];
    offset += (i - rest * tensor->sizes[d]) * (tensor->strides ? tensor->strides[d] : dense);
    i = rest;
  }
  return offset * facts[tensor->dtype].size;
}

static inline const char *element_of(const vsum_tensor *x, uint64_t kept, int64_t output,
                                     int64_t term) {
  return (const char *)x->data + offset_of(x, kept, output) + offset_of(x, ~kept, term);
}

/* The outputs, as a tensor. `sizes` has room for each kept dimension. */
static inline vsum_tensor out_of(const vsum_reduction *r, int64_t *sizes) {
  vsum_tensor out = {r->out, r->out_dtype, 0, 0, sizes, r->out_strides};
  for (int d = 0; d < 64; ++d) {
    if (r->kept >> d & 1) sizes[out.ndim++] = r->inputs->sizes[d];
  }
  return out;
}

static inline bool is_masked_out(const vsum_reduction *r, int64_t output, int64_t term) {
  return r->where && !*element_of(r->where, r->kept, output, term);
}

/* Adds up the terms of one output, and returns how many they stand for. */
static inline int64_t add_terms(exact *sum, const vsum_reduction *r, int64_t output) {
  if (r->count && is_total(r->inputs->dtype)) {
    add_total(sum, element_of(r->inputs, r->kept, output, 0), r->inputs->dtype,
              r->inputs->negated != 0);
    if (r->inputs->negated) make_normal(sum, r->inputs->dtype);
    return r->divisor;
  }
  const bool dot = r->function == VSUM_DOT;
  int64_t terms = 0;
  for (int64_t member = 0; member < r->count - dot; ++member) {
    const vsum_tensor *x = &r->inputs[member];
    const vsum_tensor *y = dot ? x + 1 : r->function == VSUM_NORM ? x : NULL;
    const int64_t count = count_of(x, ~r->kept);
    for (int64_t i = 0; i < count; ++i) {
      number a = read_number(element_of(x, r->kept, output, i), x->dtype);
      if (is_masked_out(r, output, i) || (r->skip_nan && a.nan)) continue;
      ++terms;
      if (r->function == VSUM_NORM_1) a.negative = x->negated != 0; /* the two signs cancel */
      number b = y ? a : (number){.whole = 1};
      if (dot) b = read_number(element_of(y, r->kept, output, i), y->dtype);
      add_product(sum, a, b, (x->negated != 0) != (y && y->negated));
    }
  }
  return terms;
}

static inline bool multiplies(vsum_function function) {
  return function == VSUM_NORM || function == VSUM_DOT;
}

/* Sets the moments, which start empty, from an input of moments. */
static inline void read_moments(moments *m, const vsum_reduction *r, int64_t output) {
  const vsum_tensor *x = r->inputs;
  const vsum_dtype of_sum = type_of_part(x->dtype, 0), of_squares = type_of_part(x->dtype, 1);
  for (int i = 0; i < count_of(x, ~r->kept); ++i) {
    const char *words = element_of(x, r->kept, output, i);
    add_total(&m->sums[i], words, of_sum, x->negated != 0);
    exact squares = {0};
    add_total(&squares, words_of_part(words, x->dtype, 1), of_squares, false);
    if (x->negated) make_normal(&m->sums[i], of_sum);
    if (x->negated) make_normal(&squares, of_squares);
    m->squares.nan |= squares.nan;
    add_total(&m->squares, words_of_part(words, x->dtype, 1), of_squares, false);
    if (i) make_normal(&m->squares, of_squares);
    m->impossible |= i && m->count != *words_of_part(words, x->dtype, 2);
    m->count = *words_of_part(words, x->dtype, 2);
    /* vsum does not square a sum that is far beyond that of any 2^61 elements. */
    exact size = m->sums[i];
    make_positive(&size);
    for (int bit = x->dtype == VSUM_MOMENTS_F32 ? 197 : 1093, end = bit + 64; bit < end; ++bit)
      m->impossible |= bit_at(&size, bit);
  }
}

/* For a variance, or an input of moments. */
static inline void reduce_moments(const vsum_reduction *r, int64_t output, int64_t offset) {
  moments m = {0};
  if (is_moments(r->inputs->dtype)) {
    read_moments(&m, r, output);
  } else {
    vsum_reduction norm = *r;
    norm.function = VSUM_NORM;
    m.count = add_terms(m.sums, r, output);
    add_terms(&m.squares, &norm, output);
  }
  if (is_moments(r->out_dtype)) {
    write_moments(&m, (char *)r->out + offset, r->out_dtype);
    return;
  }
  const size_t size = (size_t)facts[r->out_dtype].size;
  exact sum = m.sums[0];
  uint64_t bits =
      result_bits(&sum, r->function == VSUM_SUM ? VSUM_SUM : VSUM_MEAN, m.count, r->out_dtype);
  if (r->mean) memcpy((char *)r->mean + offset, &bits, size);
  if (varies(r->function)) bits = variance_bits(&m, r);
  memcpy((char *)r->out + offset, &bits, size);
}

/* For a valid reduction, in host memory. */
static inline void oracle_reduce(const vsum_reduction *r) {
  int64_t sizes[64];
  const vsum_tensor out = out_of(r, sizes);
  const int64_t outputs = count_of(&out, UINT64_MAX);
  for (int64_t output = 0; output < outputs; ++output) {
    if (varies(r->function) || (r->count && is_moments(r->inputs->dtype))) {
      reduce_moments(r, output, offset_of(&out, UINT64_MAX, output));
      continue;
    }
    exact sum = {0};
    const int64_t terms = add_terms(&sum, r, output);
    char *at = (char *)r->out + offset_of(&out, UINT64_MAX, output);
    if (is_total(out.dtype)) {
      write_total(&sum, at, out.dtype);
    } else {
      const uint64_t bits = result_bits(&sum, r->function, terms, out.dtype);
      memcpy(at, &bits, (size_t)facts[out.dtype].size);
    }
  }
}

/* A reduction that has no options. */
static inline vsum_reduction reduction_of(vsum_function function, const vsum_tensor *inputs,
                                          int64_t count, uint64_t kept, void *out,
                                          vsum_dtype out_dtype) {
  return (vsum_reduction){.size = sizeof(vsum_reduction),
                          .function = function,
                          .inputs = inputs,
                          .count = count,
                          .kept = kept,
                          .out = out,
                          .out_dtype = out_dtype};
}

/* What the short forms do: the sum of a list, into a float or added to a state. */
static inline void oracle_sum(const vsum_tensor *inputs, int64_t count, void *out,
                              vsum_dtype dtype) {
  const vsum_reduction r = reduction_of(VSUM_SUM, inputs, count, 0, out, dtype);
  oracle_reduce(&r);
}
