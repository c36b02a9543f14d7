/* How a separable map's outputs are dealt out to threads. */
#pragma once

#include "core/map.h"

enum { kMostPlanesInItem = 4 };

/* n / size is (the high half of n * magic, plus n) >> shift, for n below 2^31. */
typedef struct vsum_divider {
  uint32_t size, magic;
  int shift;
} vsum_divider;

/* An *item* is one pixel of a few planes, which share the work of finding its taps. Those planes
 * are `slots` channels apart. Items are numbered as their outputs lie: by slot if channels come
 * last, then along the axes, then by slot if not, and then by batch. */
typedef struct vsum_map_items {
  uint32_t count, slots;
  uint32_t slots_with[kMostPlanesInItem]; /* how many have each plane */
  int64_t source_step, out_step;          /* from one of an item's planes to the next */
  vsum_divider inner_slots, targets[VSUM_MAP_AXES], outer_slots;
  int row_lane_bits; /* 2^this lanes of a team take a row's taps in turn; the rest take other rows
                      */
} vsum_map_items;
