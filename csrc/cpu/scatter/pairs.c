/* Adds narrow elements with no sort, where a line has few more targets than terms.
 *
 * Each slot is a pair of doubles: upper bounds on its sum and on the negative, as in vsum_cells. */
#include "core/bounds.h"
#include "cpu/scatter/groups.h"

#define ALWAYS static inline __attribute__((always_inline))
#define WITH_TYPE(function, groups, ...)                                                \
  ((groups)->plan->job->dtype == VSUM_F32    ? function(VSUM_F32, groups, __VA_ARGS__)  \
   : (groups)->plan->job->dtype == VSUM_BF16 ? function(VSUM_BF16, groups, __VA_ARGS__) \
                                             : function(VSUM_F16, groups, __VA_ARGS__))

typedef double pair __attribute__((vector_size(16), aligned(8), may_alias));

/* Adding +0.0 leaves -0.0 only in a slot that has no terms, which so keeps its bits. */
ALWAYS void add_as(vsum_dtype dtype, const vsum_groups *groups, const vsum_block *block) {
  static const volatile double minus_one = -1, zero = 0;
  const pair signs = {1, minus_one}, zeros = {zero, zero};
  pair *pairs = (pair *)groups->bounds;
  const char *source = groups->plan->job->source;
  const int64_t count = block->count;
  pair terms[VSUM_SORTED_AT_ONCE];
  for (int64_t i = 0; i < count; ++i) {
    __builtin_prefetch(pairs + block->slots[i], 1);
    terms[i] = signs * vsum_double_at(source, block->offsets[i], dtype) + zeros;
  }
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) { /* each address is known before the stores begin */
    pair *a = pairs + block->slots[i], *b = pairs + block->slots[i + 1],
         *c = pairs + block->slots[i + 2], *d = pairs + block->slots[i + 3];
    *a += terms[i];
    *b += terms[i + 1];
    *c += terms[i + 2];
    *d += terms[i + 3];
  }
  for (; i < count; ++i) pairs[block->slots[i]] += terms[i];
}

static __attribute__((noinline)) void add_upwards(const vsum_groups *groups,
                                                  const vsum_block *block) {
  WITH_TYPE(add_as, groups, block);
}

static void add_block(const vsum_groups *groups, vsum_block *block) {
  vsum_round_up(true);
  add_upwards(groups, block);
  vsum_round_up(false);
}

/* Where the slots' outputs lie. A task's last lanes may be missing, and then repeat its first. */
typedef struct outputs {
  char *first;
  int64_t along, across, lanes; /* the first two in bytes */
  int lane_bits;
} outputs;

ALWAYS outputs outputs_of(const vsum_groups *groups) {
  const vsum_scatter_plan *plan = groups->plan;
  return (outputs){vsum_output_of_slot(groups, 0), plan->along.strides[VSUM_OUT] * plan->size,
                   plan->lanes.strides[VSUM_OUT] * plan->size, groups->lanes, plan->lane_bits};
}

ALWAYS char *output_at(outputs all, int64_t slot) {
  const int64_t lane = slot & ((1 << all.lane_bits) - 1);
  return all.first + (slot >> all.lane_bits) * all.along +
         (lane < all.lanes ? lane : 0) * all.across;
}

ALWAYS void start_as(vsum_dtype dtype, const vsum_groups *groups, outputs all) {
  pair *pairs = (pair *)groups->bounds;
  for (int64_t slot = 0, slots = groups->plan->slots; slot < slots; ++slot)
    pairs[slot] = (pair){1, -1} * vsum_double_at(output_at(all, slot), 0, dtype);
}

/* An output whose bits stay the same is not written, since it may have no terms. */
ALWAYS int64_t finish_as(vsum_dtype dtype, const vsum_groups *groups, outputs all) {
  const vsum_format format = vsum_format_of(dtype);
  const pair *pairs = (const pair *)groups->bounds;
  const int64_t slots = groups->plan->slots, last_lane = (1 << all.lane_bits) - 1;
  for (int64_t first = 0; first < slots; first += 64) {
    uint32_t results[64];
    uint64_t changed = 0;
    for (int64_t i = 0, count = vsum_min(slots - first, 64); i < count; ++i) {
      const pair sum = pairs[first + i];
      results[i] = vsum_narrow(sum[0], format);
      if (sum[0] != -sum[1] && (isnan(sum[0]) || results[i] != vsum_narrow(0 - sum[1], format)))
        return first;
      const bool differs = results[i] != vsum_load_bits(output_at(all, first + i), format.size);
      changed |= (uint64_t)(differs & (((first + i) & last_lane) < all.lanes)) << i;
    }
    for (; changed; changed &= changed - 1) {
      const int i = __builtin_ctzll(changed);
      vsum_store_bits(results[i], output_at(all, first + i), format.size);
    }
  }
  return slots;
}

/* A task of one lane gets loops of its own. */
ALWAYS int64_t add_all(vsum_dtype dtype, const vsum_groups *groups, const vsum_threads *threads) {
  const outputs all = outputs_of(groups), one = {all.first, all.along, 0, 1, 0};
  all.lane_bits ? start_as(dtype, groups, all) : start_as(dtype, groups, one);
  vsum_visit_terms(groups, threads, add_block);
  return all.lane_bits ? finish_as(dtype, groups, all) : finish_as(dtype, groups, one);
}

int64_t vsum_add_in_pairs(const vsum_groups *groups, const vsum_threads *threads) {
  return WITH_TYPE(add_all, groups, threads);
}
