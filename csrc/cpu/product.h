/* Products on the CPU, and the vector loops that each instruction set compiles for them. */
#pragma once

#include "core/product.h"
#include "vsum_pool.h"

enum { VSUM_STRETCH = 128 }; /* terms that are added up apart, which keeps the bound tight */

/* Some lines of a factor, and one stretch of their terms. */
typedef struct vsum_stretch {
  const char *factor;
  int64_t lines, terms; /* the lines fill whole panels */
  int64_t *starts, offsets[VSUM_STRETCH];
  bool clears_signs, is_adjacent; /* the second, if each offset is one more than the last */
  double *panels; /* each has a few lines side by side, as doubles, term after term */
  double *magnitudes, *greatest, *units; /* of each line, as vsum_measure_line takes them */
} vsum_stretch;

/* One column of a tile's sums. The arrays have whole vectors of rows. */
typedef struct vsum_column {
  int64_t rows;
  const double *sums, *biases, *norms, *widths;
  vsum_line_measure measure;
  double sign, error_per_size;
} vsum_column;

typedef struct vsum_product_loops {
  int widths[2]; /* of a panel of rows, and of columns */
  /* Fills the panels, and adds to the lines' measures. */
  void (*pack)(const vsum_stretch *stretch, vsum_dtype dtype, int width);
  /* Adds the product of two panels to some sums, whose columns are `pitch` apart. */
  void (*multiply)(const double *rows, const double *columns, int64_t terms, double *sums,
                   int64_t pitch, bool is_first);
  /* Gives the ends of an interval for each output, with its bias. */
  void (*bound)(const vsum_column *column, double *lows, double *highs);
  /* Rounds such intervals to adjacent fp32 outputs, until it meets a vector with a zero or a doubt.
   * Returns how many it has settled. */
  int64_t (*write_floats)(const double *lows, const double *highs, int64_t count, char *out);
} vsum_product_loops;

extern const vsum_product_loops vsum_avx512_products, vsum_avx2_products, vsum_portable_products;

/* Those of the path that vsum_current_loops has. */
const vsum_product_loops *vsum_current_product_loops(void);

vsum_status vsum_product_on_cpu(const vsum_product_job *job, const vsum_memory *memory,
                                const vsum_threads *threads);
