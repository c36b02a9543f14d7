/* The counting sort that groups a task's terms by output. Threads share it by slots: each reads the
 * whole index, which is cheap, and counts and places only the terms of its own slots. */
#include "cpu/scatter/groups.h"

enum { NO_KEY = -1, SPARE_BOUNDS = 2 };

/* Some of a task's terms. Each step has a loop of its own over them, so that no load waits behind
 * a store whose address is still being fetched. */
typedef struct block {
  int64_t count;
  int64_t slots[VSUM_SORTED_AT_ONCE], offsets[VSUM_SORTED_AT_ONCE]; /* in elements of source */
} block;

static int64_t words_before_items(const vsum_scatter_plan *plan) {
  return plan->slots * (1 + plan->hashes) + SPARE_BOUNDS;
}

size_t vsum_groups_size(const vsum_scatter_plan *plan) {
  const int64_t items = plan->along.size * vsum_min(plan->lanes.size, 1 << plan->lane_bits);
  const int64_t bytes = 8 * words_before_items(plan) + items * (plan->by_rows ? 8 : plan->size);
  const int64_t pairs = plan->pairs * (int64_t)sizeof(vsum_pair);
  return (size_t)((bytes > pairs ? bytes : pairs) + 63) / 64 * 64;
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

static void count_block(const vsum_groups *groups, block *b) {
  int64_t *counters = groups->bounds + 2;
  for (int64_t i = 0, count = b->count; i < count; ++i) ++counters[b->slots[i]];
}

static inline void copy_items(char *items, const char *source, const block *b, int64_t size) {
  for (int64_t i = 0, count = b->count; i < count; ++i) {
    vsum_copy_element(items + b->slots[i] * size, source + b->offsets[i] * size, size);
  }
}

static void place_block(const vsum_groups *groups, block *b) {
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t count = b->count, size = plan->size;
  int64_t *counters = groups->bounds + 1, *offsets = (int64_t *)groups->items;
  const int64_t item_size = plan->by_rows ? (int64_t)sizeof *offsets : size;
  for (int64_t i = 0; i < count; ++i) {
    b->slots[i] = counters[b->slots[i]]++; /* from here on, the term's item */
    __builtin_prefetch((char *)offsets + b->slots[i] * item_size, 1);
  }
  if (plan->by_rows) {
    for (int64_t i = 0; i < count; ++i) offsets[b->slots[i]] = b->offsets[i] * size;
    return;
  }
  if (size == 2) copy_items(groups->items, plan->job->source, b, 2);
  if (size == 4) copy_items(groups->items, plan->job->source, b, 4);
  if (size == 8) copy_items(groups->items, plan->job->source, b, 8);
}

/* Adds `count` terms to the block, from `at` along `dim`. The lane grows by `lane_step` each time.
 */
static inline __attribute__((always_inline)) void read_run(const vsum_scatter_plan *plan,
                                                           vsum_place at, vsum_dim dim,
                                                           int64_t count, int64_t lane,
                                                           int64_t lane_step, vsum_dtype index_type,
                                                           block *b) {
  const char *indices = plan->job->index;
  const int lane_bits = plan->lane_bits;
  int64_t *keys = b->slots + b->count, *offsets = b->offsets + b->count;
  for (int64_t i = 0; i < count; ++i, at = vsum_step(at, &dim, 1), lane += lane_step) {
    keys[i] = vsum_load_index(indices, at.offsets[VSUM_INDEX], index_type) << lane_bits | lane;
    offsets[i] = at.offsets[VSUM_SOURCE];
  }
  b->count += count;
}

static void keep_slots(block *b, int64_t first_key, int64_t begin, int64_t end) {
  int64_t kept = 0;
  for (int64_t i = 0, count = b->count; i < count; ++i) {
    const int64_t slot = b->slots[i] - first_key;
    b->slots[kept] = slot;
    b->offsets[kept] = b->offsets[i];
    kept += (slot >= begin) & (slot < end);
  }
  b->count = kept;
}

typedef struct sort_step {
  const vsum_groups *groups;
  void (*visit)(const vsum_groups *groups, block *b);
} sort_step;

/* Takes the terms in runs along the lanes or along the sources, whichever lie closer together. */
static void visit_terms(vsum_parts *parts, int32_t part) {
  const sort_step *step = parts->work;
  const vsum_groups *groups = step->groups;
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t begin = vsum_share(plan->slots, VSUM_SHARE_UNIT, part, parts->count);
  const int64_t end = vsum_share(plan->slots, VSUM_SHARE_UNIT, part + 1, parts->count);
  const bool across = groups->lanes > 1 && vsum_lies_across(plan);
  const vsum_dim *inner = across ? &plan->lanes : &plan->along;
  const vsum_dim *outer = across ? &plan->along : &plan->lanes;
  const int64_t length = across ? groups->lanes : inner->size;
  const int64_t runs = across ? outer->size : groups->lanes;
  block b;
  for (int64_t run = 0, i = 0; run < runs && begin < end; step->visit(groups, &b)) {
    for (b.count = 0; run < runs && b.count < VSUM_SORTED_AT_ONCE;) {
      const vsum_place at = vsum_step(vsum_step(groups->place, outer, run), inner, i);
      const int64_t count = vsum_min(length - i, VSUM_SORTED_AT_ONCE - b.count);
      if (across) vsum_prefetch_run(plan, at, runs - run, count);
      if (plan->job->index_dtype == VSUM_I64) {
        read_run(plan, at, *inner, count, across ? i : run, across, VSUM_I64, &b);
      } else {
        read_run(plan, at, *inner, count, across ? i : run, across, VSUM_I32, &b);
      }
      i = i + count < length ? i + count : 0;
      run += !i;
    }
    for (int64_t k = 0; k < b.count && plan->hashes; ++k) {
      b.slots[k] = hashed_slot(groups->keys, plan->slots, b.slots[k]);
    }
    if (end - begin < plan->slots * plan->rounds) keep_slots(&b, groups->first_key, begin, end);
  }
}

/* Slot s is counted in bounds[s + 2]. Running sums then leave its start in bounds[s + 1], and
 * placing its items moves that on to its end. */
void vsum_sort_into_groups(const vsum_groups *groups, const vsum_threads *threads) {
  const int64_t slots = groups->plan->slots;
  const int64_t terms = groups->lanes * groups->plan->along.size;
  const int32_t parts = groups->plan->hashes ? 1 : vsum_parts_for(threads, terms);
  int64_t *bounds = groups->bounds;
  memset(bounds, 0, (size_t)(slots + SPARE_BOUNDS) * sizeof *bounds);
  if (groups->plan->hashes) memset(groups->keys, NO_KEY, (size_t)slots * sizeof *groups->keys);
  vsum_run_parts(threads, parts, visit_terms, &(sort_step){groups, count_block});
  for (int64_t s = 2, sum = 0; s <= slots; ++s) bounds[s] = sum += bounds[s];
  vsum_run_parts(threads, parts, visit_terms, &(sort_step){groups, place_block});
}
