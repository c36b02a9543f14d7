/* Seeded data for one output of a reduction, aimed at the places where an engine could go wrong. */
#pragma once

#include "oracle.h"

static uint64_t random_state;

/* If a fuzzer sets this, it stands for random_state, and each of its bytes leads one draw. */
extern struct script {
  const uint8_t *next, *end;
  uint64_t state;
} script;

static inline uint64_t random_bits(void) {
  uint64_t bits = *(script.end ? &script.state : &random_state) +=
      0x9e3779b97f4a7c15U; /* SplitMix64 */
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  bits ^= bits >> 31;
  return script.next == script.end ? bits : (uint64_t)*script.next++ << 56 | bits >> 8;
}

/* In [0, end). */
static inline int64_t below(int64_t end) {
  const int64_t pick = (int64_t)((uwide)random_bits() * (uint64_t)end >> 64);
  if (pick < 0 || pick >= end) abort(); /* there is no such number */
  return pick;
}

static inline int between(int least, int most) {
  return least + (int)below(most - least + 1);
}

static inline bool one_in(int64_t n) {
  return below(n) == 0;
}

/* In [1, most], with each number of digits as likely as another. */
static inline int64_t any_size(int64_t most) {
  if (most <= 1) return 1;
  const int64_t least = INT64_C(1) << below(64 - __builtin_clzll((uint64_t)most));
  return least + below(2 * least <= most ? least : most - least + 1);
}

/* A value of no type yet: digits / 2^63 * 2^exponent. `digits` is 0 or has its top bit set. */
typedef struct draft {
  uint64_t digits;
  int exponent;
  bool negative;
} draft;

enum { DRAFT_INFINITY = 10000, DRAFT_NAN };
#define TOP_DIGIT (UINT64_C(1) << 63)

/* The exponents of a type's least and greatest powers of two. */
static inline int least_exponent(vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  return type->exponent_bits ? type->has_sign - type->bias - type->fraction_bits : 0;
}

static inline int most_exponent(vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  if (type->exponent_bits) return (1 << type->exponent_bits) - 2 - type->bias;
  return dtype == VSUM_BOOL ? 0 : 8 * type->size - 1 - type->has_sign;
}

/* Drops the digits that the type lacks, and keeps the exponent within its range. */
static inline uint64_t encode(draft x, vsum_dtype dtype) {
  const type_facts *type = &facts[dtype];
  const uint64_t sign = x.negative && type->has_sign ? TOP_DIGIT >> (64 - 8 * type->size) % 64 : 0;
  if (type->exponent_bits && x.exponent >= DRAFT_INFINITY) {
    const uint64_t payload = x.digits % (UINT64_C(1) << type->fraction_bits);
    if (!type->has_infinity) return sign | nan_bits(dtype);
    const uint64_t infinity = (uint64_t)(2 * type->bias + 1) << type->fraction_bits;
    return sign | infinity | (x.exponent == DRAFT_NAN ? payload | !payload : 0);
  }
  const int least = least_exponent(dtype), most = most_exponent(dtype);
  const int exponent = x.exponent < least ? least : x.exponent > most ? most : x.exponent;
  if (!type->exponent_bits) {
    if (exponent > 63) abort(); /* no integer type is that long */
    const uint64_t whole = x.digits >> (dtype == VSUM_BOOL ? 56 : 63 - exponent);
    return sign ? 0 - whole : whole;
  }
  if (!x.digits) return type->has_infinity ? sign : 0;
  if (exponent < least + type->fraction_bits) return sign | x.digits >> (63 - exponent + least);
  return sign | (uint64_t)(exponent + type->bias) << type->fraction_bits |
         x.digits << 1 >> 1 >> (63 - type->fraction_bits);
}

typedef enum recipe {
  NOISE,     /* as measurements are */
  FEW_BITS,  /* short values and zeros, which often tie or cancel by chance */
  SPREAD,    /* over a few binades, or thousands */
  JUMPS,     /* noise whose scale changes along the way */
  BRIMFUL,   /* the greatest digits with one sign, to fill every counter, and a few smaller ones */
  CANCELLED, /* pairs that cancel, with little or nothing left */
  TIED,      /* a result exactly between two floats, or just beside that */
  CREEPING,  /* up to a tie and just past it, by steps that an fp64 sum would lose */
  SPECIALS,
  TINY,
  VAST,
  ZEROS,
  RECIPES,
  /* These are drawn only for statistics. */
  CONSTANT = RECIPES, /* one value, and perhaps one other */
  OFFSET,             /* noise far from zero */
  INTEGERS,           /* a few neighbouring ones, whose variance often ties */
  PADDED,             /* noise, with zeros before or after it */
  ALL_RECIPES
} recipe;

static const char *const recipe_names[ALL_RECIPES] = {
    "noise",    "few bits", "spread", "jumps", "brimful",  "cancelled", "tied",     "creeping",
    "specials", "tiny",     "vast",   "zeros", "constant", "offset",    "integers", "padded"};

/* One output's terms. Only a dot uses the second operand. */
typedef struct row {
  vsum_function function;
  vsum_dtype dtypes[2], out_dtype;
  int64_t count;
  draft (*terms)[2];
  int64_t filled;
} row;

/* About normal noise times 2^scale: each lower binade is half as likely. */
static inline draft noise(int scale) {
  const uint64_t bits = random_bits();
  const draft x = {random_bits() | TOP_DIGIT, scale - __builtin_ctzll(bits | TOP_DIGIT),
                   bits >> 63};
  return x;
}

static inline int any_exponent(vsum_dtype dtype) {
  return between(least_exponent(dtype), most_exponent(dtype));
}

static inline int usual_exponent(vsum_dtype dtype) {
  return facts[dtype].exponent_bits && !one_in(4) ? between(-4, 6) : any_exponent(dtype);
}

static inline void fill_operand(row *r, int operand, recipe how) {
  const vsum_dtype dtype = r->dtypes[operand];
  const int least = least_exponent(dtype), most = most_exponent(dtype);
  const int width = (int)any_size(most - least + 1), few = between(1, 12);
  const int64_t stretch = any_size(r->count);
  const bool negative = one_in(2), one_sign = one_in(4);
  int scale = usual_exponent(dtype);
  if (how == TINY) scale = (one_in(2) ? least : least / 2) + between(0, 60) / between(1, 8);
  if (how == VAST) scale = (one_in(2) ? most : most / 2) - between(0, 60) / between(1, 30);
  if (how == SPREAD && scale - width < least) scale = least + width - 1;
  for (int64_t i = 0; i < r->count; ++i) {
    if (how == JUMPS && one_in(stretch)) {
      scale += between(negative ? -width : 0, width);
      if (scale < least || scale > most) scale = any_exponent(dtype);
    }
    draft x = noise(scale);
    if (how == SPREAD) x.exponent = scale - (int)below(width);
    if (how == FEW_BITS) x.digits = one_in(4) ? 0 : x.digits >> (64 - few) << (64 - few);
    if (how == BRIMFUL)
      x = one_in(stretch + 8) ? noise(scale - width % 64) : (draft){~0ULL, scale, 0};
    if (how == ZEROS) x.digits = 0;
    if (one_sign || how == BRIMFUL) x.negative = negative;
    r->terms[i][operand] = x;
  }
}

static inline void fill_for_statistics(row *r, recipe how) {
  const vsum_dtype dtype = r->dtypes[0];
  const draft centre = noise(usual_exponent(dtype));
  const int precision =
      facts[dtype].exponent_bits ? facts[dtype].fraction_bits + 1 : 8 * facts[dtype].size - 3;
  const int depth = between(1, precision), scale = one_in(2) ? 0 : centre.exponent;
  const int64_t choices = 1 + any_size(255), edge = below(r->count + 1);
  const int64_t least = one_in(2)   ? 0
                        : one_in(2) ? -choices / 2
                                    : any_size(INT64_C(1) << precision);
  const bool flag = one_in(2);
  for (int64_t i = 0; i < r->count; ++i) {
    draft x = centre;
    if (how == OFFSET || (how == CONSTANT && flag && i == edge)) x.digits ^= random_bits() >> depth;
    if (how == INTEGERS) {
      const int64_t whole = least + below(choices);
      const int zeros = __builtin_clzll((uint64_t)llabs(whole) | 1);
      x = (draft){(uint64_t)llabs(whole) << zeros, 63 - zeros + scale, whole < 0};
    }
    if (how == PADDED) x = (i < edge) == flag ? noise(centre.exponent) : (draft){0};
    r->terms[i][0] = x;
  }
}

/* Whether the function squares its terms, and whether it then takes a root. */
static inline bool squares(const row *r) {
  return r->function == VSUM_NORM || varies(r->function);
}

static inline bool roots(const row *r) {
  return r->function == VSUM_NORM || r->function == VSUM_STD;
}

/* Overwrites the terms from `filled` on with ones that add up to nothing. */
static inline void cancel_the_rest(row *r) {
  const bool zeros = squares(r) || r->function == VSUM_NORM_1 || one_in(4);
  for (int64_t i = r->filled; i < r->count; i += 2) {
    if (zeros || i + 1 == r->count) r->terms[i][0].digits = 0;
    if (i + 1 == r->count) break;
    memcpy(r->terms[i + 1], r->terms[i], sizeof *r->terms);
    r->terms[i + 1][0].negative = !r->terms[i][0].negative;
  }
  for (int64_t i = r->count - 1; i > 0; --i) { /* shuffle */
    const int64_t other = below(i + 1);
    for (int operand = 0; operand < 2; ++operand) {
      const draft x = r->terms[i][operand];
      r->terms[i][operand] = r->terms[other][operand];
      r->terms[other][operand] = x;
    }
  }
}

/* Adds 2^exponent to the sum of the terms, if there is room. An odd power is two squares. */
static inline void put_power(row *r, int exponent, bool negative) {
  const int x = squares(r) || r->function == VSUM_DOT ? exponent >> 1 : exponent;
  const int copies = squares(r) ? 1 + (exponent & 1) : 1;
  for (int i = 0; i < copies && r->filled < r->count; ++i, ++r->filled) {
    r->terms[r->filled][0] = (draft){TOP_DIGIT, x, negative};
    r->terms[r->filled][1] = (draft){TOP_DIGIT, exponent - x, false};
  }
}

/* Returns the exponent of the greatest step that is lost beside the terms in fp64, or, for an fp64
 * result, in two doubles. */
static inline int put_tie(row *r) {
  const vsum_dtype out = facts[r->out_dtype].exponent_bits ? r->out_dtype : VSUM_F32;
  const int precision = facts[out].fraction_bits + 1, least = least_exponent(r->dtypes[0]);
  int top = one_in(2) ? usual_exponent(out) : any_exponent(r->dtypes[0]);
  if (top > most_exponent(out)) top = most_exponent(out);
  if (top < least + precision) top = least + precision;
  const int half =
      (top - precision < least_exponent(out) ? least_exponent(out) - 1 : top - precision);
  /* The result's bits. With the third, the float below the tie is odd. */
  const int powers[] = {top, half, half + 1}, count = between(2, 3);
  const bool negative = one_in(2);
  for (int i = 0; i < count; ++i) {
    if (roots(r)) {
      for (int j = 0; j <= i; ++j) {
        if (i != 1 || j != 1 || !one_in(4))
          put_power(r, powers[i] + powers[j] + (i != j), negative);
      }
    } else {
      const int64_t times = r->function == VSUM_MEAN ? r->count : 1;
      for (int bit = 0; times >> bit; ++bit) {
        if (times >> bit & 1) put_power(r, powers[i] + bit, negative);
      }
    }
  }
  const int degree = squares(r) || r->function == VSUM_DOT ? 2 : 1;
  const int breaker = one_in(2) ? degree * least : (roots(r) ? 2 : 1) * half - (int)any_size(200);
  if (!one_in(3)) put_power(r, breaker, one_in(2));
  return (roots(r) ? 2 : 1) * (out == VSUM_F64 ? half : top) - 53;
}

/* Takes 2^n steps back, and then just enough of 15/16 of a step to pass the start. */
static inline void creep(row *r, int step) {
  const bool negative = r->terms[0][0].negative;
  const int64_t room = (r->count - r->filled - 2) * 15 / 16;
  const int n = room > 0 ? 63 - __builtin_clzll((uint64_t)room) : 0;
  put_power(r, step + n, !negative);
  for (int64_t i = 0; i <= (INT64_C(16) << n) / 15 && r->filled < r->count; ++i) {
    put_power(r, step - 1, negative);
    r->terms[r->filled - 1][0].digits = UINT64_C(15) << 60;
  }
  for (; r->filled < r->count; ++r->filled) r->terms[r->filled][0].digits = 0;
}

static inline void fill_row(row *r, recipe how) {
  if (how >= RECIPES) {
    fill_for_statistics(r, how);
    return;
  }
  const bool built = how == CANCELLED || how == TIED;
  const recipe base = built ? (recipe)below(CANCELLED) : how;
  fill_operand(r, 0, base);
  if (r->function == VSUM_DOT) fill_operand(r, 1, one_in(2) ? base : (recipe)below(SPREAD));
  r->filled = 0;
  if (how == TIED) put_tie(r);
  if (how == CREEPING) creep(r, put_tie(r));
  if (how == CANCELLED && one_in(2)) put_power(r, any_exponent(r->dtypes[0]), one_in(2));
  if (built) cancel_the_rest(r);
  for (int n = how == SPECIALS && r->count ? between(1, 3) : 0; n > 0; --n) {
    draft *term = r->terms[one_in(4) ? r->count - 1 : below(r->count)];
    const int operand = r->function == VSUM_DOT && one_in(2);
    term[operand].exponent = one_in(4) ? DRAFT_NAN : DRAFT_INFINITY;
    if (one_in(4)) term[!operand].digits = 0;
  }
}

/* The second half of the terms are the negatives of the first. So, if the correction is 2 less than
 * their count, their variance is the sum of the first half's squares, and can be made to tie. */
static inline void fill_mirrored_row(row *r, recipe how) {
  row half = *r;
  half.count /= 2;
  fill_row(&half, how);
  if (r->count) r->terms[r->count - 1][0].digits = 0;
  for (int64_t i = 0; i < half.count; ++i) {
    draft *x = r->terms[half.count + i];
    *x = r->terms[i][0];
    x->negative = !x->negative;
  }
  if (half.count && one_in(2)) { /* so that the first term is not the greatest */
    const draft first = r->terms[0][0];
    r->terms[0][0] = r->terms[r->count - 1][0];
    r->terms[r->count - 1][0] = first;
  }
}
