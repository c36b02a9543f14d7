/* The one table of functions, for host and device.
 *
 * A function adds up a *term* of each element, and then applies an *ending* to that sum. Engines
 * see only the term, and only the finish sees the ending. Switch on either with no default, so that
 * a new one fails to compile wherever it needs code. */
#pragma once

#include "core/formats.h"

typedef enum vsum_term {
  VSUM_TERM_VALUE,     /* x */
  VSUM_TERM_MAGNITUDE, /* |x| */
  VSUM_TERM_SQUARE,    /* x * x */
  VSUM_TERM_PRODUCT,   /* x * y */
  VSUM_TERM_MOMENTS    /* x and x * x, with their count. The ending applies to their variance. */
} vsum_term;

typedef enum vsum_ending {
  VSUM_ENDING_NONE,
  VSUM_ENDING_DIVIDE, /* by the number of terms */
  VSUM_ENDING_ROOT
} vsum_ending;

typedef struct vsum_recipe {
  bool known;
  vsum_term term;
  vsum_ending ending;
} vsum_recipe;

VSUM_INLINE vsum_recipe vsum_recipe_of(vsum_function function) {
  const struct {
    vsum_function function;
    vsum_recipe recipe;
  } table[] = {{VSUM_SUM, {true, VSUM_TERM_VALUE, VSUM_ENDING_NONE}},
               {VSUM_MEAN, {true, VSUM_TERM_VALUE, VSUM_ENDING_DIVIDE}},
               {VSUM_NORM, {true, VSUM_TERM_SQUARE, VSUM_ENDING_ROOT}},
               {VSUM_DOT, {true, VSUM_TERM_PRODUCT, VSUM_ENDING_NONE}},
               {VSUM_NORM_1, {true, VSUM_TERM_MAGNITUDE, VSUM_ENDING_NONE}},
               {VSUM_VAR, {true, VSUM_TERM_MOMENTS, VSUM_ENDING_NONE}},
               {VSUM_STD, {true, VSUM_TERM_MOMENTS, VSUM_ENDING_ROOT}}};
  vsum_recipe recipe = {false, VSUM_TERM_VALUE, VSUM_ENDING_NONE};
  for (unsigned i = 0; i < sizeof table / sizeof *table; ++i) {
    if (table[i].function == function) recipe = table[i].recipe;
  }
  return recipe;
}

typedef struct vsum_term_traits {
  const char *name;
  int operands;   /* the inputs that it reads */
  int factors;    /* the numbers that it multiplies */
  bool has_signs; /* it follows its operands' signs; if not, it is never negative */
} vsum_term_traits;

VSUM_CONSTEXPR vsum_term_traits vsum_traits_of(vsum_term term) {
  const vsum_term_traits value = {"value", 1, 1, true}, magnitude = {"magnitude", 1, 1, false},
                         square = {"square", 1, 2, false}, product = {"product", 2, 2, true},
                         moments = {"moments", 1, 2, true};
  switch (term) {
      /* clang-format off */
    case VSUM_TERM_VALUE:     break;
    case VSUM_TERM_MAGNITUDE: return magnitude;
    case VSUM_TERM_SQUARE:    return square;
    case VSUM_TERM_PRODUCT:   return product;
    case VSUM_TERM_MOMENTS:   return moments;
      /* clang-format on */
  }
  return value;
}

/* The narrowest total that holds this term, of fp64 elements or of any others. */
VSUM_CONSTEXPR vsum_dtype vsum_total_for(vsum_term term, bool of_doubles) {
  if (term == VSUM_TERM_MOMENTS) return of_doubles ? VSUM_MOMENTS_F64 : VSUM_MOMENTS_F32;
  if (vsum_traits_of(term).factors == 1) return of_doubles ? VSUM_TOTAL_F64 : VSUM_TOTAL_F32;
  return of_doubles ? VSUM_TOTAL_F64_PRODUCTS : VSUM_TOTAL_F32_PRODUCTS;
}
