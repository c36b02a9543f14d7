/* The vector loops, as the engines call them. The other files here define them once, and each
 * instruction set compiles that. All need the default floating-point mode. */
#pragma once

#include "core/band.h"
#include "core/grid.h"
#include "core/job.h"
#include "cpu/tuning.h"

enum {
  VSUM_WIDEST = 8,       /* doubles in any path's vector */
  VSUM_PEEL_UNIT = 32,   /* the loops that peel take multiples of this, in at most as many lanes */
  VSUM_SELECT_UNIT = 64, /* the loop that selects rounds its count up to a multiple of this */
  VSUM_NEVER_SETTLED = 1074 /* a precision so great that it proves no estimate exact */
};

/* How an estimate adds. */
typedef enum vsum_adding {
  VSUM_PLAIN,   /* in one double: for lines of fp32, bf16 or fp16 */
  VSUM_PRECISE, /* in two doubles: for lines of fp64 */
  VSUM_WRAPPING /* in one int64, modulo 2^64: for lines of int64, whose sum is then exact */
} vsum_adding;

/* Lines of adjacent elements, of one of those types. Only products read the second array.
 * The term VSUM_TERM_MOMENTS is (x - its output's centre)^2, or nothing if x is NaN. */
typedef struct vsum_lines {
  vsum_term term;
  vsum_dtype dtype;
  int64_t count, length; /* the length is at least VSUM_WIDEST */
  const char *data[2];
  int64_t pitch[2];      /* bytes from one line to the next */
  int64_t ahead[2];      /* bytes from an element to the one to prefetch */
  const double *centres; /* the first is that of the first estimate that is added to */
  bool skips_nan;        /* for VSUM_TERM_VALUE only: a NaN counts as zero */
  bool are_rows;         /* the loop sets this */
} vsum_lines;

/* A strip's sums, each known to be close to high + low. estimates.h says how close. */
typedef struct vsum_estimates {
  _Alignas(64) double high[VSUM_STRIP + VSUM_WIDEST];
  double low[VSUM_STRIP + VSUM_WIDEST];
  double rounded[VSUM_STRIP + VSUM_WIDEST];
  double least[VSUM_STRIP + VSUM_WIDEST];
} vsum_estimates;

/* Everything that is estimated for a strip. What is not wanted is null. */
typedef struct vsum_sums {
  vsum_estimates *terms;   /* for a variance, its elements */
  vsum_estimates *squares; /* of their distances from the centres */
  vsum_estimates *counts;  /* of the elements that are not left out; `high` is exact */
  const double *centres;   /* one for each estimate: one of its elements, or zero */
} vsum_sums;

/* What means and variances need besides the sums. Each is a whole number below 2^52. */
typedef struct vsum_census {
  double terms; /* of each output, if there are no counts */
  double repeats, correction;
  int precision; /* the most significant bits that an element has */
} vsum_census;

/* Adjacent elements, some of which are to be left out. */
typedef struct vsum_selection {
  vsum_dtype dtype; /* one that lines can have */
  bool skips_nan;
  const char *mask; /* a byte for each: 0 leaves it out */
  void *values;     /* those that are left out become zero */
  void *marked;     /* null, or gets a copy in which they are NaN */
  uint16_t *ones;   /* null, or gets an fp16 0 for them, and 1 for the others */
} vsum_selection;

/* What becomes of a strip's estimates. */
typedef struct vsum_outputs {
  vsum_result result;
  int64_t times;        /* each sum is multiplied by this first */
  int precision;        /* the most significant bits that a term has */
  char *out;            /* the strip's first output */
  int64_t stride;       /* of the outputs, in elements */
  bool trusts_specials; /* a sum that is not finite has a term that is not */
  int16_t *doubts;      /* gets the numbers of the outputs that are not written */
} vsum_outputs;

/* Bounds on the weighted sums of some targets. Each target has a sum in each of a few *lanes*.
 *
 * A processor is slow to change its rounding, so they are all added with rounding up. Each sum is
 * kept twice: as an upper bound on its value, and as one on its negative. If nothing rounds the two
 * meet, which settles ties and zeros. For fp64, a bound is the sum of a head and a tail. */
typedef struct vsum_cells {
  double *sums; /* for each target, each of the parts below, each of `pitch` lanes */
  int64_t targets, lanes;
  int64_t pitch; /* a multiple of VSUM_WIDEST */
  bool has_tails;
} vsum_cells;

enum { VSUM_PLUS, VSUM_MINUS, VSUM_TAILS, VSUM_MOST_PARTS = 2 * VSUM_TAILS };

/* Tap k of target t adds its weight times the row at data + t * shift + source * step. Those count
 * elements, as does the stride between lanes. Rows of type 0 are cells like those that they go to.
 */
typedef struct vsum_taps {
  const vsum_span *spans;
  bool shared; /* every target has the first span */
  bool fresh;  /* the sums start from zero */
  const vsum_tap *taps;
  int64_t ahead; /* 0, or how many taps later the row to prefetch is */
  const char *data;
  vsum_dtype dtype;
  int64_t shift, step, stride;
  int64_t first_source; /* is taken from each tap's source */
} vsum_taps;

/* Where cells go, once rounded. */
typedef struct vsum_cell_outputs {
  const int64_t *divisors; /* for each target; 0 leaves it out */
  char *out;
  vsum_dtype dtype;
  int64_t step, stride; /* between targets and between lanes, in elements */
  /* Writes an output that is in doubt. It still has its old value. */
  void (*redo)(const void *owner, int64_t target, int64_t lane, char *out);
  const void *owner;
} vsum_cell_outputs;

static inline int64_t vsum_cell_size(const vsum_cells *cells) {
  return cells->pitch * (cells->has_tails ? VSUM_MOST_PARTS : VSUM_TAILS);
}

/* Cells for as many targets as this many doubles hold. */
static inline vsum_cells vsum_cells_in(double *sums, int64_t room, int64_t lanes,
                                       vsum_dtype dtype) {
  vsum_cells cells = {sums, 0, lanes, (lanes + VSUM_WIDEST - 1) / VSUM_WIDEST * VSUM_WIDEST,
                      dtype == VSUM_F64};
  cells.targets = room / vsum_cell_size(&cells);
  return cells;
}

/* The two bounds of a narrow cell, side by side, for sums that take their terms in any order. */
typedef double vsum_pair __attribute__((vector_size(16), aligned(8), may_alias));

static inline vsum_pair vsum_pair_of(double x) {
  return (vsum_pair){x, -x};
}

/* Plain running sums of adjacent floats, in lines of one length. */
typedef struct vsum_prefixes {
  const char *x;
  vsum_dtype dtype; /* narrow, or fp64 */
  int64_t count, length;
  double start; /* zero unless there is one line */
  double *sums; /* has room for whole vectors */
} vsum_prefixes;

/* Some values' sum of magnitudes. They are all multiples of any power of two up to the grain. */
typedef struct vsum_extent {
  double size, grain;
} vsum_extent;

/* One tap along one axis, for each of a few samples of an image. All offsets here are in bytes. */
typedef struct vsum_axis_tap {
  _Alignas(64) int64_t offsets[VSUM_SLOPES_AT_ONCE]; /* 0 if it lies outside */
  int64_t within[VSUM_SLOPES_AT_ONCE];               /* all ones, or 0 */
  double weights[VSUM_SLOPES_AT_ONCE], slopes[VSUM_SLOPES_AT_ONCE];
} vsum_axis_tap;

typedef struct vsum_slopes {
  vsum_axis_tap taps[VSUM_GRID_AXES][4];
  double results[VSUM_GRID_AXES][VSUM_SLOPES_AT_ONCE]; /* they start as the spots' slopes */
  int64_t samples[VSUM_SLOPES_AT_ONCE];                /* their offsets in the gradient */
  const char *image, *gradient;
  int64_t channels, image_pitch, gradient_pitch;
  vsum_grid_kind kind;
} vsum_slopes;

typedef void vsum_add_lines(const vsum_lines *lines, vsum_estimates *estimates, int64_t first);

typedef struct vsum_loops {
  const char *path; /* the instruction set's name */
  bool (*is_supported)(void);
  /* Converts adjacent numbers to fp64, or integers to int64. An integer that a double might round
   * becomes NaN. The two arrays may overlap if they end together. */
  void (*widen)(const char *elements, vsum_dtype dtype, int64_t count, int64_t ahead, vsum_dtype as,
                double *values);
  void (*select)(vsum_selection selection, int64_t count);

  /* For estimates. */
  void (*clear)(vsum_estimates *estimates, int64_t count);
  vsum_add_lines *add_rows;    /* all of line i goes to estimate first + i */
  vsum_add_lines *add_columns; /* element i of every line goes to estimate first + i */
  /* As add_columns for values, but line i starts offsets[i] bytes from the data. The line of
   * offsets[i + ahead] is prefetched. */
  void (*add_listed)(const vsum_lines *lines, const int64_t *offsets, int64_t ahead,
                     vsum_estimates *estimates);
  /* Adds others' estimate first + i to estimate i, for whole vectors of i. */
  void (*merge)(vsum_estimates *estimates, const vsum_estimates *others, int64_t first,
                int64_t count, vsum_adding adding);
  /* Makes any squares variances; and, if there are counts, makes the terms means. Their precision
   * is then VSUM_NEVER_SETTLED. */
  void (*conclude)(vsum_sums sums, int64_t count, vsum_census census);
  /* Writes each output that is certain, and returns how many are not. */
  int64_t (*certify)(const vsum_estimates *estimates, int64_t count, const vsum_outputs *outputs);
  /* Adds up a few lines of narrow values, at least 4 VSUM_WIDEST long, straight into adjacent
   * narrow outputs. Returns false if any of those may be wrong. */
  bool (*write_columns)(const vsum_lines *lines, vsum_result result, char *out);
  /* Adds such lines, listed as for add_listed and at most VSUM_STRIP long, to the elements of
   * `out`, which have their type. Returns false, and changes nothing, unless every sum is exact. It
   * prefetches `out_ahead` bytes on from `out`. */
  bool (*write_listed)(const vsum_lines *lines, const int64_t *offsets, int64_t ahead, char *out,
                       int64_t out_ahead);
  /* Whether high + low of estimate 0 is finite and exact, for terms of this precision. */
  bool (*is_exact)(const vsum_estimates *estimates, int precision);

  /* For peeling. The *size* of some values is the greatest of the lanes' sums of magnitudes, and is
   * not finite if any value is not. */
  /* Replaces each x with its term. Unless `errors` is null, it gets what rounding x * y lost, or
   * NaN if a double cannot hold that; it may be y. Sets the sizes of both. */
  void (*make_terms)(vsum_term term, double *x, const double *y, int64_t count, double *errors,
                     double sizes[2]);
  /* Adds the values to lanes that start at `bias`, and leaves in each value what that addition
   * lost. Sets *units to how far the lanes' bits moved in all, and returns the size of what is
   * left. */
  double (*peel)(double *values, int64_t count, double bias, int64_t *units);

  /* For weighted sums. The first of these alone needs rounding up. */
  void (*add_taps)(const vsum_taps *taps, const vsum_cells *cells);
  void (*round_cells)(const vsum_cells *cells, const vsum_cell_outputs *outputs);

  /* For pairs. */
  void (*make_pairs)(const char *x, vsum_dtype dtype, int64_t count, int64_t stride,
                     vsum_pair *pairs);
  /* It needs rounding up. Each of `count` rows of VSUM_WIDEST doubles has some
   * taps. A tap adds its weight times the row, which must be exact, to row `source` of the sums. */
  void (*add_to_pairs)(const double *rows, int64_t count, const vsum_tap *taps, int taps_of_each,
                       double *sums);
  /* Leaves adjacent narrow results where the pairs began, and returns whether all are certain. It
   * takes whole vectors of pairs. */
  bool (*round_pairs)(vsum_pair *pairs, int64_t count, vsum_dtype dtype);
  /* Writes only the outputs that differ from their results, of 2 or 4 bytes. */
  void (*write_changes)(const char *results, int64_t count, int size, char *out, int64_t stride);

  /* For running sums. */
  vsum_extent (*add_prefixes)(const vsum_prefixes *job);
  /* Writes `count` narrow outputs, and returns whether this error leaves all of them certain. */
  bool (*round_prefixes)(const double *sums, int64_t count, double error, vsum_dtype dtype,
                         char *out);

  /* For a grid's gradient. The samples must fill whole vectors. */
  void (*add_slopes)(vsum_slopes *job, int64_t count);
} vsum_loops;

extern const vsum_loops vsum_avx512_loops, vsum_avx2_loops, vsum_portable_loops;

/* The loops of the best path that this processor supports. */
const vsum_loops *vsum_current_loops(void);

/* Whether the range of such terms can be read from their elements' bits, before widening. */
static inline bool vsum_has_ranges(vsum_dtype dtype, vsum_term term) {
  return vsum_is_f32_or_half(dtype) && vsum_traits_of(term).factors == 1;
}
