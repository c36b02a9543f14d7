/* How a separable map's outputs are dealt out to threads. */
#pragma once

#include "core/map.h"
#include "cuda/params/divider.h"

enum { kMostPlanesInItem = 4, kMostRounds = 32 / kMostPlanesInItem /* for a word of doubts */ };

/* An *item* is one pixel of a few planes, which share the work of finding its taps. A *slot* is
 * such a set of planes. Items are numbered as their outputs lie: by slot if channels come last,
 * then along the axes, then by slot if not, and then by batch. */
typedef struct vsum_map_items {
  uint32_t count;
  /* A thread takes an item in each *round*, always at one pixel, and so finds its taps once. */
  uint32_t in_round, outers_in_round;
  uint32_t slot_step, plane_step;         /* in channels: from slot to slot, and within one */
  uint32_t slots_with[kMostPlanesInItem]; /* how many have each plane */
  int64_t source_step, out_step;          /* from one of an item's planes to the next */
  vsum_divider inner_slots, targets[VSUM_MAP_AXES], outer_slots;
  /* 2^this lanes of a team take a row's taps in turn. The rest take other rows. */
  int row_lane_bits;
  /* A copy of the last axis's taps: each target's first, then each one's second, up to `layers`. A
   * warp of neighbouring targets reads a layer from 4 cache lines, and the table from up to 32. */
  vsum_tap *layered;
  int layers;
  /* That a whole table would have before the job's first pixel. */
  int64_t first_taps[VSUM_MAP_AXES];
} vsum_map_items;
