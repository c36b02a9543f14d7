/* Chooses a scatter sum's method, and plans those for scalars.
 *
 *   method   serves                       launches
 *   scan     little data                  scan
 *   lines    a batch of scalars           lines
 *   chains   few rows, large x in place   clear, link, add
 *   rows     anything                     clear, count, claim, place, gather, redo
 *   cells    scalars, to few keys         clear, add, finish
 *   bounds   scalars, to many keys        clear, add, finish; then those of rows, for keys in doubt
 *
 * A narrow row counts as scalars, with a key for each element. If the bounds of all keys would take
 * too much memory, or not stay in L2, there is a plan for each of a few parts of them. */
#include "cuda/plan/scatter/scatter.h"

static const vsum_family add_to_cells_family = {"add", "scatter/scalars.cuh",
                                                "scatter::add_to_cells_kernel<TypeOf<%d>, %d>"},
                         finish_cells_family = {"finish", "scatter/scalars.cuh",
                                                "scatter::finish_cells_kernel<TypeOf<%d>>"},
                         add_to_bounds_family = {"add", "scatter/scalars.cuh",
                                                 "scatter::add_to_bounds_kernel<TypeOf<%d>, %d>"},
                         finish_bounds_family = {"finish", "scatter/scalars.cuh",
                                                 "scatter::finish_bounds_kernel<TypeOf<%d>>"};

/* These were measured on an H100, and none can change a result. */
enum {
  kMostNarrowRow = 4,          /* elements */
  kMostSlices = 6,             /* of keys in cells; each slice reads all the terms */
  kMostParts = 4,              /* of keys in bounds; likewise */
  kMostCachedParts = 6,        /* with more, rereading the terms costs more than missing L2 */
  kLeastTermsOfPart = 1 << 18, /* with fewer, its launches take longer than the method of rows */
  kCachedKeysPerMib = 52000,
  kLeastWeightedKeys = 4096, /* the atomic additions to fewer would wait for each other */
  kManyTargetsPerRow = 8,
  kTimeOfOtherMethods = 19, /* µs beyond one launch, at their quickest */
  kTimeOfChains = 8         /* the same, where chains can serve */
};

void vsum_start_scatter(vsum_plan *plan, const char *method) {
  vsum_start_plan(plan, "scatter", VSUM_TERM_VALUE);
  plan->outline.method = method;
  plan->scatter.grouping.any_wanted = NULL;
  plan->scatter.grouping.wanted = NULL;
}

/* The three launches of a method for scalars. The slices share one wave of blocks. */
static void add_scalars(const vsum_setting *setting, vsum_dtype dtype, const vsum_family *adding,
                        const vsum_family *finishing, int64_t wave, int64_t slices,
                        vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const int64_t tiles = divide_up((int64_t)all->sources.walk.slots, kScalarsAtOnce * kThreads);
  vsum_add_clear(setting, &all->clear_scalars, plan);
  add_step(setting,
           (vsum_launch){.kernel = {adding, {dtype, kScatterBlocksPerSm}},
                         .blocks = least_of(tiles, divide_up(wave, slices)),
                         .slices = slices,
                         .arguments = {&all->scalars, &all->sources}},
           plan);
  add_step(setting,
           (vsum_launch){.kernel = {finishing, {dtype}},
                         .blocks = divide_up((int64_t)all->scalars.keys, kThreads),
                         .arguments = {&all->scalars, &all->outputs}},
           plan);
}

static bool plan_cells(const vsum_setting *setting, const vsum_scatter_job *job, int64_t keys,
                       vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const int words = marked_words(job), places = kCells / words;
  const int64_t slices = divide_up(keys, places);
  if (slices > kMostSlices) return false;
  vsum_start_scatter(plan, "cells");
  const int slice = (int)divide_up(keys, slices);
  all->scalars = (vsum_scalars){.keys = (uint64_t)keys,
                                .slice = slice,
                                .copy_bits = bits_within(least_of(places / slice, kWarp))};
  all->clear_scalars = (vsum_clear){.count = (uint64_t)(keys * words)};
  vsum_reserve(plan, (void *)&all->clear_scalars.words, 0);
  vsum_reserve(plan, (void *)&all->scalars.words, keys * words * 8);
  add_scalars(setting, job->dtype, &add_to_cells_family, &finish_cells_family,
              vsum_wave(setting, kScatterBlocksPerSm, kCellsSharedKib), slices, plan);
  return true;
}

/* For up to `keys` keys from the first on. Scratch has one size for every part. */
static void plan_bounds(const vsum_setting *setting, const vsum_scatter_job *job,
                        const vsum_weighted_job *weighted, int64_t first, int64_t keys,
                        vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_make_maps(setting, job, true, all);
  const int64_t own = least_of(keys, (int64_t)all->outputs.keys.slots - first);
  const vsum_weighting weighting = weighted ? weighted->weighting : (vsum_weighting){.has_x = true};
  const int64_t words = divide_up(keys * (vsum_atomic_levels(job->dtype) + 1), 2) * 2,
                count_words = weighting.averages ? divide_up(keys, 2) : 0;
  vsum_start_scatter(plan, "bounds");
  all->scalars =
      (vsum_scalars){.keys = (uint64_t)own, .first = (uint32_t)first, .weighting = weighting};
  vsum_reserve(plan, (void *)&all->grouping.wanted, 0);
  vsum_reserve(plan, (void *)&all->scalars.doubts, divide_up(keys, kWarp) * 4);
  /* One launch clears any_doubts, and the bounds and counts after it. */
  all->clear_scalars = (vsum_clear){.count = (uint64_t)(kWordsOfAnyDoubts + words + count_words),
                                    .negative = (uint64_t)own};
  vsum_reserve(plan, (void *)&all->clear_scalars.words, 0);
  vsum_reserve(plan, (void *)&all->grouping.any_wanted, 0);
  vsum_reserve(plan, (void *)&all->scalars.any_doubts, kWordsOfAnyDoubts * 8);
  const size_t before_bounds = plan->scratch_used;
  vsum_reserve(plan, (void *)&all->scalars.words, words * 8);
  vsum_reserve(plan, (void *)&all->scalars.counts, count_words * 8);
  add_scalars(setting, job->dtype, &add_to_bounds_family, &finish_bounds_family,
              vsum_wave(setting, kScatterBlocksPerSm, 0), 1, plan);
  plan->scratch_used = before_bounds; /* the redo takes over their memory */
  if (weighted) {
    vsum_add_weighted_rows(setting, weighted, plan);
  } else {
    vsum_add_rows(setting, job, plan);
  }
  all->grouping.first_wanted = (uint32_t)first;
  all->grouping.wanted_keys = (uint32_t)own;
}

/* Chains and the methods for scalars are taken only if their scratch is no larger than the inputs
 * and the result. */
static bool fits(const vsum_scatter_job *job, const vsum_plan *plan) {
  const int64_t row_bytes = job->row.count * size_of(job->dtype);
  const int64_t bytes =
      job->sources * (row_bytes + size_of(job->index_dtype)) + 2 * job->targets * row_bytes;
  return plan->outline.scratch <= (size_t)(job->batch.count * bytes);
}

static int64_t elements_of(const vsum_scatter_job *job) {
  return job->batch.count * job->targets * job->row.count;
}

/* A batch's lines take their turns in L2 by themselves. */
static bool plan_first_part(const vsum_setting *setting, const vsum_scatter_job *job,
                            const vsum_weighted_job *weighted, vsum_plan *plan) {
  const int64_t keys = elements_of(job);
  if (!job->sources || keys >= UINT32_MAX) return false;
  const int64_t in_l2 = most_of(setting->card.l2_mib, 1) * kCachedKeysPerMib,
                cached = most_of((keys + in_l2 / 2) / in_l2, 1);
  const bool is_dense = job->targets < kManyTargetsPerRow * job->sources;
  int64_t parts = is_dense && job->batch.count == 1 && cached <= kMostCachedParts ? cached : 1;
  const int64_t terms = job->batch.count * job->sources * job->row.count,
                most = is_forced(setting) ? kMostParts
                                          : least_of(terms / kLeastTermsOfPart, kMostParts);
  do {
    plan_bounds(setting, job, weighted, 0, divide_up(keys, parts), plan);
    if (fits(job, plan)) return true;
  } while (is_dense && ++parts <= most);
  return false;
}

static bool plan_scalars(const vsum_setting *setting, const vsum_scatter_job *job,
                         vsum_plan *plan) {
  if (!job->sources || job->row.count > kMostNarrowRow) return false;
  vsum_make_maps(setting, job, true, &plan->scatter);
  return (plan_cells(setting, job, elements_of(job), plan) && fits(job, plan)) ||
         plan_first_part(setting, job, NULL, plan);
}

bool vsum_plan_weighted_bounds(const vsum_setting *setting, const vsum_weighted_job *job,
                               vsum_plan *plan) {
  const vsum_scatter_job *scatter = &job->scatter;
  const vsum_weighting *how = &job->weighting;
  const bool terms_are_doubles =
      !how->weights.dtype || (!how->weights.stride && scatter->dtype != VSUM_F64);
  return how->has_x && !how->picks.dtype && !how->offsets.dtype && terms_are_doubles &&
         scatter->row.count == 1 && scatter->sources < UINT32_MAX &&
         (elements_of(scatter) >= kLeastWeightedKeys || setting->forced_blocks) &&
         setting->forced_scatter != VSUM_WIDE_NUMBERS &&
         plan_first_part(setting, scatter, job, plan);
}

static bool plan_chains(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan) {
  vsum_start_scatter(plan, "chains");
  vsum_make_maps(setting, job, false, &plan->scatter);
  vsum_add_chains(setting, job, plan);
  return fits(job, plan);
}

static void plan_job(const vsum_setting *setting, const vsum_scatter_job *job, vsum_plan *plan) {
  vsum_start_scatter(plan, "scan");
  if (!job->targets || (!job->sources && job->in_place)) return;
  const bool sparse = job->in_place && job->targets >= kManyTargetsPerRow * job->sources &&
                      job->batch.count * job->sources <= kMostChainedRows;
  if (!is_forced(setting) &&
      vsum_add_scan(setting, job, sparse ? kTimeOfChains : kTimeOfOtherMethods, plan))
    return;
  if (setting->forced_scatter != VSUM_WIDE_NUMBERS && vsum_plan_lines(setting, job, plan)) return;
  if ((sparse && plan_chains(setting, job, plan)) || plan_scalars(setting, job, plan)) return;
  vsum_start_scatter(plan, "rows");
  vsum_make_maps(setting, job, false, &plan->scatter);
  vsum_add_rows(setting, job, plan);
}

vsum_status vsum_take_scatter(const vsum_setting *setting, const vsum_scatter_job *job,
                              const vsum_weighted_job *weighted, vsum_plan *plan,
                              vsum_taker taker) {
  vsum_status status = taker.take(taker.owner, plan);
  /* Only bounds have parts, and only if the plan was run. Their scratch starts with this array. */
  char *scratch = (char *)plan->scatter.grouping.wanted;
  if (!scratch) return status;
  const int64_t part = (int64_t)plan->scatter.scalars.keys;
  for (int64_t first = part; first < elements_of(job) && !status; first += part) {
    plan_bounds(setting, job, weighted, first, part, plan);
    status = vsum_take_later_part(plan, scratch, taker);
  }
  return status;
}

vsum_status vsum_plan_scatter(const vsum_setting *setting, const vsum_scatter_job *job,
                              vsum_taker taker) {
  vsum_plan plan;
  plan_job(setting, job, &plan);
  return vsum_take_scatter(setting, job, NULL, &plan, taker);
}
