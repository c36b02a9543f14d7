/* Adds blocks of fp32 values to a total, exactly. Needs the default floating-point mode. */
#pragma once

#include "cpu/path.h"

typedef struct vsum_adder {
  _Alignas(64) vsum_bin_table bins;
  int64_t total[VSUM_WORDS];
  const vsum_cpu_path *path;
  size_t binned;   /* additions to each lane of the bins; at 0 they are not set up */
  int deposits;    /* into the total since its last carry */
  int wide_blocks; /* in a row that needed the bins */
} vsum_adder;

void vsum_adder_start(vsum_adder *adder);
/* `count` is a multiple of VSUM_LANES, and at most VSUM_BLOCK. */
void vsum_adder_add(vsum_adder *adder, const float *values, size_t count);
/* Empties the bins, after which `total` is complete. */
void vsum_adder_drain(vsum_adder *adder);
