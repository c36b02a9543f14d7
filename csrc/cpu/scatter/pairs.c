/* Adds narrow elements with no sort, into a pair of bounds for each of a task's outputs. Threads
 * share a task by its targets: each reads all the terms, and adds those of its own. */
#include "cpu/scatter/groups.h"

#define ALWAYS static inline __attribute__((always_inline))

typedef struct work {
  const vsum_groups *groups;
  atomic_bool in_doubt;
} work;

/* Some targets in every lane. Their pairs follow the order of the outputs, in runs. */
typedef struct share {
  int64_t first, targets;
  vsum_pair *pairs;
  int64_t target_step, lane_step; /* in pairs */
  char *out;
  int64_t runs, length, pitch, stride; /* the last two in elements of out */
} share;

static share share_of(const vsum_groups *groups, int32_t part, int32_t parts) {
  const vsum_scatter_plan *plan = groups->plan;
  const int64_t all = plan->job->targets, lanes = groups->lanes;
  const int64_t along = plan->along.strides[VSUM_OUT], across = plan->lanes.strides[VSUM_OUT];
  const int64_t first = vsum_share(all, VSUM_SHARE_UNIT, part, parts);
  const int64_t targets = vsum_share(all, VSUM_SHARE_UNIT, part + 1, parts) - first;
  vsum_pair *pairs = (vsum_pair *)groups->bounds + first * lanes;
  char *out = plan->job->out + (groups->place.offsets[VSUM_OUT] + first * along) * plan->size;
  share s = lanes > 1 && llabs(across) < llabs(along)
                ? (share){first, targets, pairs, lanes, 1, out, targets, lanes, along, across}
                : (share){first, targets, pairs, 1, targets, out, lanes, targets, across, along};
  if (s.pitch == s.length * s.stride) {
    s.length *= s.runs;
    s.runs = 1;
  }
  return s;
}

/* Some terms that follow each other. Term i goes to pair lane + i * lane_step of its target's. */
typedef struct run {
  const char *indices, *source;
  int64_t length, index_step, source_step, lane, lane_step;
} run;

/* Adding +0.0 leaves -0.0 only in a pair that has no terms, whose output so keeps its bits. */
static const volatile double hidden_zero = 0;

ALWAYS vsum_pair term_of(run r, int64_t i, vsum_dtype dtype, double zero) {
  return vsum_pair_of(vsum_double_at(r.source, i * r.source_step, dtype)) + zero;
}

ALWAYS void add_run(share s, run r, vsum_dtype dtype, vsum_dtype index_type, double zero) {
  vsum_pair *pairs = s.pairs + r.lane;
#pragma GCC unroll 4
  for (int64_t i = 0; i < r.length; ++i) {
    const int64_t target = vsum_load_index(r.indices, i * r.index_step, index_type);
    pairs[target * s.target_step + i * r.lane_step] += term_of(r, i, dtype, zero);
  }
}

/* A branch could not foresee which terms are this thread's, so a few are listed at a time. That
 * also lets pairs that are not cached be prefetched. */
ALWAYS void add_shared_run(share s, run r, vsum_dtype dtype, vsum_dtype index_type, double zero) {
  for (int64_t i = 0; i < r.length;) {
    int64_t numbers[VSUM_SORTED_AT_ONCE], slots[VSUM_SORTED_AT_ONCE], count = 0;
    for (; i < r.length && count < VSUM_SORTED_AT_ONCE; ++i) {
      const int64_t target = vsum_load_index(r.indices, i * r.index_step, index_type) - s.first;
      numbers[count] = i;
      slots[count] = target * s.target_step + r.lane + i * r.lane_step;
      count += (uint64_t)target < (uint64_t)s.targets;
    }
    for (int64_t k = 0; k < count; ++k) __builtin_prefetch(s.pairs + slots[k], 1);
    for (int64_t k = 0; k < count; ++k) s.pairs[slots[k]] += term_of(r, numbers[k], dtype, zero);
  }
}

ALWAYS void add_terms(const vsum_groups *groups, share s, vsum_dtype dtype, vsum_dtype index_type) {
  const double zero = hidden_zero;
  const vsum_scatter_plan *plan = groups->plan;
  const bool across = groups->lanes > 1 && vsum_lies_across(plan);
  const vsum_dim inner = across ? plan->lanes : plan->along;
  const vsum_dim outer = across ? plan->along : plan->lanes;
  for (int64_t i = 0, runs = across ? outer.size : groups->lanes; i < runs; ++i) {
    const vsum_place at = vsum_step(groups->place, &outer, i);
    run r = {plan->job->index + at.offsets[VSUM_INDEX] * vsum_format_of(index_type).size,
             plan->job->source + at.offsets[VSUM_SOURCE] * vsum_format_of(dtype).size,
             across ? groups->lanes : inner.size,
             inner.strides[VSUM_INDEX],
             inner.strides[VSUM_SOURCE],
             across ? 0 : i * s.lane_step,
             across ? s.lane_step : 0};
    if (across) vsum_prefetch_run(plan, at, runs - i, r.length);
    if (s.targets < plan->job->targets || s.targets > VSUM_CACHED_PAIRS) {
      add_shared_run(s, r, dtype, index_type, zero);
    } else if (r.index_step == 1 && r.source_step == 1 && !across && s.target_step == 1) {
      add_run((share){.pairs = s.pairs, .target_step = 1},
              (run){r.indices, r.source, r.length, 1, 1, r.lane, 0}, dtype, index_type, zero);
    } else {
      add_run(s, r, dtype, index_type, zero);
    }
  }
}

ALWAYS void bound_as(const vsum_groups *groups, share s, vsum_dtype dtype) {
  if (groups->plan->job->index_dtype == VSUM_I64) add_terms(groups, s, dtype, VSUM_I64);
  if (groups->plan->job->index_dtype == VSUM_I32) add_terms(groups, s, dtype, VSUM_I32);
}

static __attribute__((noinline)) void bound(const vsum_groups *groups, const share *s) {
  if (groups->plan->job->dtype == VSUM_F32) bound_as(groups, *s, VSUM_F32);
  if (groups->plan->job->dtype == VSUM_BF16) bound_as(groups, *s, VSUM_BF16);
  if (groups->plan->job->dtype == VSUM_F16) bound_as(groups, *s, VSUM_F16);
}

/* A lane's terms, with its outputs. */
ALWAYS run run_of_lane(const vsum_groups *groups, int64_t lane, char **out) {
  const vsum_scatter_plan *plan = groups->plan;
  const vsum_place at = vsum_step(groups->place, &plan->lanes, lane);
  *out = plan->job->out + at.offsets[VSUM_OUT] * plan->size;
  return (run){
      plan->job->index + at.offsets[VSUM_INDEX] * vsum_format_of(plan->job->index_dtype).size,
      plan->job->source + at.offsets[VSUM_SOURCE] * plan->size, plan->along.size,
      plan->along.strides[VSUM_INDEX], .source_step = plan->along.strides[VSUM_SOURCE]};
}

/* With few terms, the lanes take turns at one pair for each target, and touch only those that they
 * need. Each term then keeps a copy of its target's pair, which becomes its result. */
ALWAYS void bound_few_as(const vsum_groups *groups, vsum_dtype dtype, vsum_dtype index_type) {
  const int64_t stride = groups->plan->along.strides[VSUM_OUT];
  const double zero = hidden_zero;
  vsum_pair *copies = (vsum_pair *)groups->bounds,
            *pairs = copies + groups->plan->pairs - groups->plan->job->targets;
  for (int64_t lane = 0; lane < groups->lanes; ++lane) {
    char *out = NULL;
    const run r = run_of_lane(groups, lane, &out);
    for (int64_t i = 0; i < r.length; ++i) {
      const int64_t target = vsum_load_index(r.indices, i * r.index_step, index_type);
      pairs[target] = vsum_pair_of(vsum_double_at(out, target * stride, dtype));
    }
    add_run((share){.pairs = pairs, .target_step = 1}, r, dtype, index_type, zero);
    for (int64_t i = 0; i < r.length; ++i)
      *copies++ = pairs[vsum_load_index(r.indices, i * r.index_step, index_type)];
  }
}

static __attribute__((noinline)) void bound_few(const vsum_groups *groups) {
  const vsum_dtype dtype = groups->plan->job->dtype, index_type = groups->plan->job->index_dtype;
  if (dtype == VSUM_F32 && index_type == VSUM_I64) {
    bound_few_as(groups, VSUM_F32, VSUM_I64);
  } else if (dtype == VSUM_BF16 && index_type == VSUM_I64) {
    bound_few_as(groups, VSUM_BF16, VSUM_I64);
  } else {
    bound_few_as(groups, dtype, index_type);
  }
}

ALWAYS void write_few(const vsum_groups *groups, int64_t size) {
  const vsum_dtype index_type = groups->plan->job->index_dtype;
  const int64_t step = groups->plan->along.strides[VSUM_OUT] * size;
  const char *results = (const char *)groups->bounds;
  for (int64_t lane = 0; lane < groups->lanes; ++lane) {
    char *out = NULL;
    const run r = run_of_lane(groups, lane, &out);
    for (int64_t i = 0; i < r.length; ++i, results += size)
      memcpy(out + vsum_load_index(r.indices, i * r.index_step, index_type) * step, results,
             (size_t)size);
  }
}

static bool round_all(const vsum_scatter_plan *plan, vsum_pair *pairs, int64_t count) {
  for (int64_t i = count; i % VSUM_WIDEST; ++i) pairs[i] = vsum_pair_of(0);
  return plan->loops->round_pairs(pairs, count, plan->job->dtype);
}

static bool add_few(const vsum_groups *groups) {
  vsum_round_up(true);
  bound_few(groups);
  vsum_round_up(false);
  const vsum_scatter_plan *plan = groups->plan;
  if (!round_all(plan, (vsum_pair *)groups->bounds, groups->lanes * plan->along.size)) return false;
  if (plan->size == 2) write_few(groups, 2);
  if (plan->size == 4) write_few(groups, 4);
  return true;
}

static void add_share(vsum_parts *parts, int32_t part) {
  work *w = parts->work;
  const vsum_scatter_plan *plan = w->groups->plan;
  const share s = share_of(w->groups, part, parts->count);
  if (!s.targets) return;
  for (int64_t i = 0; i < s.runs; ++i) {
    plan->loops->make_pairs(s.out + i * s.pitch * plan->size, plan->job->dtype, s.length, s.stride,
                            s.pairs + i * s.length);
  }
  vsum_round_up(true);
  bound(w->groups, &s);
  vsum_round_up(false);
  if (!round_all(plan, s.pairs, s.runs * s.length)) w->in_doubt = true;
}

static void write_share(vsum_parts *parts, int32_t part) {
  const work *w = parts->work;
  const vsum_scatter_plan *plan = w->groups->plan;
  const share s = share_of(w->groups, part, parts->count);
  for (int64_t i = 0; i < s.runs; ++i) {
    plan->loops->write_changes((const char *)s.pairs + i * s.length * plan->size, s.length,
                               (int)plan->size, s.out + i * s.pitch * plan->size, s.stride);
  }
}

bool vsum_add_in_pairs(const vsum_groups *groups, const vsum_threads *threads) {
  if (groups->plan->has_few_terms) return add_few(groups);
  work w = {.groups = groups};
  const int32_t parts = vsum_parts_for(threads, groups->plan->slots);
  vsum_run_parts(threads, parts, add_share, &w);
  if (!w.in_doubt) vsum_run_parts(threads, parts, write_share, &w);
  return !w.in_doubt;
}
