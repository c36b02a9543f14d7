/* The inner loops on doubles, as the engines call them. vector_loops.h defines them once, and each
 * instruction set compiles that. All need the default floating-point mode. */
#pragma once

#include "core/job.h"

enum {
  VSUM_WIDEST = 8,            /* doubles in any path's vector */
  VSUM_PEEL_UNIT = 32,        /* measure and peel take whole multiples of this */
  VSUM_TILE = 512,            /* outputs that are estimated together */
  VSUM_LINES_AT_ONCE = 8,     /* of columns; more would crowd one set of the cache */
  VSUM_PREFETCH_BYTES = 16384 /* pages ahead, where the hardware's own prefetcher does not go */
};

static inline void vsum_prefetch(const void *address, int64_t bytes_ahead) {
  /* Through an integer, as the target may lie outside the array. */
  __builtin_prefetch((const void *)((uintptr_t)address + (uintptr_t)bytes_ahead), 0, 2);
}

/* Lines of adjacent elements, of fp64, fp32, bf16 or fp16. Only products read the second array. */
typedef struct vsum_block {
  vsum_term term;
  vsum_dtype dtype;
  int64_t lines, length; /* the length is at least VSUM_WIDEST */
  const char *data[2];
  int64_t pitch[2]; /* bytes from one line to the next */
  int64_t ahead[2]; /* bytes from an element to the one to prefetch */
} vsum_block;

/* A tile's sums, each known to be close to high + low. vector_estimates.h says how close. */
typedef struct vsum_estimates {
  _Alignas(64) double high[VSUM_TILE + VSUM_WIDEST];
  double low[VSUM_TILE + VSUM_WIDEST];
  double slack[VSUM_TILE + VSUM_WIDEST];
  double least[VSUM_TILE + VSUM_WIDEST];
} vsum_estimates;

/* What becomes of a tile's estimates. */
typedef struct vsum_verdicts {
  vsum_result result;
  int64_t times;   /* each sum is multiplied by this first */
  int precision;   /* the most significant bits that a term has */
  char *out;       /* the tile's first output */
  int64_t stride;  /* of the outputs, in elements */
  int16_t *unsure; /* gets the numbers of the outputs that are not written */
} vsum_verdicts;

typedef struct vsum_loops {
  /* Converts adjacent numbers of any type. An integer that a double might round becomes NaN. The
   * two arrays may overlap if they end together. */
  void (*widen)(const char *elements, vsum_dtype dtype, int64_t count, int64_t ahead,
                double *values);

  /* For estimates. Blocks of fp64 get twice the precision of the others. */
  void (*clear)(vsum_estimates *estimates, int64_t count);
  /* Adds all of line i to estimate first + i. */
  void (*add_rows)(const vsum_block *block, vsum_estimates *estimates, int64_t first);
  /* Adds element i of every line to estimate first + i. */
  void (*add_columns)(const vsum_block *block, vsum_estimates *estimates, int64_t first);
  /* Adds others' estimate first + i to estimate i, for whole vectors of i. */
  void (*merge)(vsum_estimates *estimates, const vsum_estimates *others, int64_t first,
                int64_t count);
  /* Writes each output whose bits are certain, and returns how many are not. Spoils the estimates.
   */
  int64_t (*certify)(vsum_estimates *estimates, int64_t count, const vsum_verdicts *verdicts);

  /* For exact totals. These work in at most VSUM_PEEL_UNIT lanes. */
  /* x *= y. Unless `errors` is null, it gets what rounding lost, or NaN if a double cannot hold
   * that. It may be y. */
  void (*multiply)(double *x, const double *y, int64_t count, double *errors);
  /* The greatest of the lanes' sums of magnitudes. It is not finite if any value is not. */
  double (*measure)(const double *values, int64_t count);
  /* Adds the values to lanes that start at `bias`, and leaves in each value what that addition
   * lost. Sets *units to how far the lanes' bits moved in all, and measures what is left. */
  double (*peel)(double *values, int64_t count, double bias, int64_t *units);
} vsum_loops;

/* The most significant bits that a term can have. */
static inline int vsum_precision_of(const vsum_layout *layout, vsum_term term) {
  int bits = 0;
  for (int a = 0; a < (term == VSUM_TERM_VALUE ? 1 : 2); ++a) {
    const vsum_format format = vsum_format_of(layout->dtypes[a]);
    bits += vsum_is_integer(layout->dtypes[a]) ? 8 * format.size : format.fraction_bits + 1;
  }
  return bits;
}
