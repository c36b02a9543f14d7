/* The counting sort that groups a task's terms by output. */
#include <stdlib.h>

#include "cpu/scatter/groups.h"

enum { NO_KEY = -1, SPARE_BOUNDS = 2 };

static int64_t words_before_items(const vsum_scatter_plan *plan) {
  return plan->slots * (1 + plan->hashes) + SPARE_BOUNDS;
}

size_t vsum_groups_size(const vsum_scatter_plan *plan) {
  const int64_t items = plan->along.size * vsum_min(plan->lanes.size, 1 << plan->lane_bits);
  const int64_t bytes = 8 * words_before_items(plan) + items * (plan->by_rows ? 8 : plan->size);
  return (size_t)(bytes + 63) / 64 * 64;
}

vsum_groups vsum_groups_in(const vsum_scatter_plan *plan, char *memory) {
  int64_t *words = (int64_t *)memory;
  return (vsum_groups){.plan = plan,
                       .bounds = words,
                       .keys = words + plan->slots + SPARE_BOUNDS,
                       .items = (char *)(words + words_before_items(plan))};
}

/* Finds the key, or gives it the next free slot. At most half of the slots are ever taken. */
static inline int64_t hashed_slot(int64_t *keys, int64_t slots, int64_t key) {
  const uint64_t mixed = (uint64_t)key * 0x9e3779b97f4a7c15U; /* 2^64 over the golden ratio */
  int64_t slot = (int64_t)((vsum_u128)mixed * (uint64_t)slots >> 64);
  while (keys[slot] != key && keys[slot] != NO_KEY) slot = slot + 1 < slots ? slot + 1 : 0;
  keys[slot] = key;
  return slot;
}

typedef enum action { COUNT, PLACE_OFFSET, PLACE_ELEMENT } action;

/* Steps each term's counter on by one. To place a term is to write its item where the counter was.
 * The inner loop takes the lanes or the sources, whichever lie closer together. */
static inline __attribute__((always_inline)) void visit_terms(const vsum_groups *groups,
                                                              int64_t *counters, action what,
                                                              int64_t size, vsum_dtype index_type) {
  const vsum_scatter_plan *plan = groups->plan;
  const vsum_dim along = plan->along, lanes = plan->lanes;
  const bool across =
      groups->lanes > 1 && llabs(lanes.strides[VSUM_SOURCE]) < llabs(along.strides[VSUM_SOURCE]);
  const vsum_dim inner = across ? lanes : along, outer = across ? along : lanes;
  const int64_t inners = across ? groups->lanes : along.size;
  const int64_t outers = across ? along.size : groups->lanes;
  /* Copies, since the compiler must assume that a store to `items` changes any of these. */
  const int64_t hashed_slots = plan->hashes ? plan->slots : 0;
  const int lane_bits = plan->lane_bits;
  const char *const indices = plan->job->index, *const source = plan->job->source;
  char *const items = groups->items;
  int64_t *const keys = groups->keys;
  for (int64_t o = 0; o < outers; ++o) {
    const vsum_place start = vsum_step(groups->place, &outer, o);
    for (int64_t i = 0; i < inners; ++i) {
      const vsum_place at = vsum_step(start, &inner, i);
      const int64_t target = vsum_load_index(indices, at.offsets[VSUM_INDEX], index_type);
      const int64_t key = target << lane_bits | (across ? i : o);
      const int64_t item = counters[hashed_slots ? hashed_slot(keys, hashed_slots, key) : key]++;
      if (what == PLACE_OFFSET) ((int64_t *)items)[item] = i * inner.strides[VSUM_SOURCE] * size;
      if (what == PLACE_ELEMENT) {
        vsum_copy_element(items + item * size, source + at.offsets[VSUM_SOURCE] * size, size);
      }
    }
  }
}

/* Slot s is counted in bounds[s + 2]. Running sums then leave its start in bounds[s + 1], and
 * placing its items moves that on to its end. */
static inline __attribute__((always_inline)) void sort_by(const vsum_groups *groups,
                                                          vsum_dtype index_type) {
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t slots = plan->slots;
  int64_t *bounds = groups->bounds;
  memset(bounds, 0, (size_t)(slots + SPARE_BOUNDS) * sizeof *bounds);
  if (plan->hashes) memset(groups->keys, NO_KEY, (size_t)slots * sizeof *groups->keys);
  visit_terms(groups, bounds + 2, COUNT, 0, index_type);
  for (int64_t s = 2, sum = 0; s <= slots; ++s) bounds[s] = sum += bounds[s];
  if (plan->by_rows) {
    visit_terms(groups, bounds + 1, PLACE_OFFSET, plan->size, index_type);
    return;
  }
  if (plan->size == 2) visit_terms(groups, bounds + 1, PLACE_ELEMENT, 2, index_type);
  if (plan->size == 4) visit_terms(groups, bounds + 1, PLACE_ELEMENT, 4, index_type);
  if (plan->size == 8) visit_terms(groups, bounds + 1, PLACE_ELEMENT, 8, index_type);
}

void vsum_sort_into_groups(const vsum_groups *groups) {
  if (groups->plan->job->index_dtype == VSUM_I64) {
    sort_by(groups, VSUM_I64);
  } else {
    sort_by(groups, VSUM_I32);
  }
}
