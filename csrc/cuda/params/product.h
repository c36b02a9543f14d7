/* How a product's outputs and terms are dealt out to blocks. */
#pragma once

#include "core/bounds.h"
#include "core/product.h"
#include "cuda/params/block.h"

enum {
  kQuad = 4,              /* neighbouring terms of a line, which one thread loads */
  kStepTerms = 4 * kQuad, /* that a block multiplies between two barriers */
  /* A warp has this many rows, and as many columns. Twice as many outputs leave registers for only
   * two blocks on an SM, which was 10% slower. */
  kWarpLines = 32,
  kTileWarps = 4,
  kTileThreads = kTileWarps * kWarp,
  kTilesPerSm = 3
};

/* A block takes one tile of outputs, and one split of their terms. */
typedef struct vsum_product_tiles {
  uint32_t counts[2];     /* of tiles, along each factor's lines */
  int fastest;            /* the factor whose tiles neighbouring blocks step through */
  bool vectors[2];        /* each quad of the factor is adjacent and aligned */
  bool has_column_biases; /* the bias differs from one line of the second factor to another */
  int splits;
  int64_t split_terms; /* a multiple of kStepTerms */
} vsum_product_tiles;

/* Scratch memory, if the terms are split. */
typedef struct vsum_product_splits {
  vsum_interval *sums; /* by split, and then by output */
  unsigned *doubt_count;
  unsigned *doubts;    /* the outputs' numbers. If null, every output is to be redone. */
  unsigned *arrivals;  /* for each doubt: how many of its pieces are done */
  vsum_bounds *pieces; /* one for each warp that redoes */
} vsum_product_splits;

typedef struct vsum_product_arguments {
  vsum_product_job job;
  vsum_product_tiles tiles;
  vsum_product_splits splits;
  unsigned long long *redone;
} vsum_product_arguments;
