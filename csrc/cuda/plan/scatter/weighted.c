/* Plans a weighted scatter sum, by the method of rows.
 *
 *   terms are found by   launches
 *   an index             clear, count, claim, place, gather, redo
 *   offsets              mark, gather, redo
 *   a grid               as for an index; then the grid's own gradient */
#include "cuda/plan/scatter/scatter.h"

#define TERMS "scatter::TermsOf<TypeOf<%d>, %d>"
static const vsum_family
    count_taps_family = {"count", "scatter/terms.cuh",
                         "scatter::count_kernel<false, %d, scatter::Taps<%d, %d, %d, false>>"},
    place_taps_family = {"place", "scatter/terms.cuh",
                         "scatter::count_kernel<true, %d, scatter::Taps<%d, %d, %d, true>>"},
    mark_family = {"mark", "scatter/terms.cuh", "scatter::mark_kernel<%d>"},
    gather_family = {"gather", "scatter/weighted.cuh",
                     "scatter::weighted_kernel<" TERMS ", %d, %d, %d, %d>"},
    redo_family = {"redo", "scatter/weighted.cuh", "scatter::weighted_redo_kernel<" TERMS ">"},
    grid_family = {"grid", "grid.cuh", "grid_gradient_kernel<%d, %d, %d>"};

/* These were measured on an H100, and none can change a result. */
enum {
  kLeastJointBytes = 1 << 16,
  kLeastShortRows = 32,
  kShortGroupsPerThread = 4,
  kMostColumnsEach = 64,
  kWavesOfColumns = 4,
  /* Groups differ in length, and a block holds its registers until its longest ends. */
  kBlock = 64,
  kRoundsOfBlock = 4,
  kBlocksOfFp32 = 12,
  kBlocksOfOthers = 10 /* on an SM; more would spill the sums */
};

/* Rows that are picked take no memory, so joints could outgrow the arguments. Groups are therefore
 * short up to a length that bounds the long ones, and up to a part of a thread's usual work. */
static int64_t most_short(const vsum_setting *setting, const vsum_scatter_job *job,
                          const vsum_outputs *outputs) {
  const int64_t terms = job->sources * job->batch.count, columns = (int64_t)outputs->columns.slots;
  const int64_t bytes = kLeastJointBytes + terms +
                        (int64_t)outputs->keys.slots * job->row.count * size_of(job->dtype) / 2;
  const int64_t joints = divide_up(bytes, joint_words_for(job, outputs) * 8);
  const int64_t brief = terms / busy_threads(setting) * columns / kShortGroupsPerThread;
  return clamp(most_of(terms / joints, brief), kLeastShortRows, 1 << 30);
}

/* Returns how many groups may be long. */
static int64_t add_groups(const vsum_setting *setting, const vsum_weighted_job *job,
                          vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_grouping *grouping = &all->grouping;
  const vsum_grid_kind kind = job->kind;
  const int64_t keys = (int64_t)all->outputs.keys.slots,
                terms = job->scatter.sources * job->scatter.batch.count;
  const int64_t longest = most_short(setting, &job->scatter, &all->outputs);
  const int64_t long_groups =
      job->scatter.sources > longest ? least_of(keys, terms / (longest + 1)) : 0;
  *grouping = (vsum_grouping){
      .keys = (uint64_t)keys,
      .most_short = (uint64_t)longest,
      .least_piece_bits = usual_piece_bits(setting, terms * (int64_t)all->outputs.columns.slots)};
  if (kind.axes) {
    vsum_reserve(plan, (void *)&all->weighted.taps.weights,
                 (terms + kGroupingAtOnce) * (kind.dtype == VSUM_F64 ? 8 : 4));
    vsum_add_grouping(
        setting,
        (vsum_reader){{&count_taps_family, {kScatterBlocksPerSm, kind.dtype, kind.axes, kind.mode}},
                      {&place_taps_family, {kScatterBlocksPerSm, kind.dtype, kind.axes, kind.mode}},
                      &all->weighted.taps,
                      terms,
                      terms},
        plan);
  } else if (!job->weighting.offsets.dtype) {
    vsum_add_grouping(setting, vsum_index_reader(&all->sources), plan);
  } else if (long_groups) {
    vsum_reserve(plan, (void *)&grouping->counters, sizeof(vsum_counters));
    plan->outline.cleared = plan->scratch_used;
    add_step(
        setting,
        (vsum_launch){.kernel = {&mark_family, {kLightBlocksPerSm}},
                      .blocks = one_wave(setting, kLightBlocksPerSm, divide_up(keys, kThreads)),
                      .arguments = {grouping, &all->weighted.weighting}},
        plan);
  }
  if (long_groups) vsum_reserve_joints(&job->scatter, long_groups, plan);
  return long_groups;
}

/* The list holds a term's number; or in a batch, which has no picks, its row's offset. */
static void describe_terms(const vsum_weighted_job *job, vsum_scatter_arguments *all) {
  const vsum_scatter_job *scatter = &job->scatter;
  vsum_weighted_gather *own = &all->weighted;
  own->weighting = job->weighting;
  own->source = scatter->source;
  const int size = size_of(scatter->dtype);
  own->slice_bytes = scatter->strides[VSUM_SCATTER_SOURCE] * size;
  if (job->kind.axes) {
    own->taps.grid = job->sampling.grid;
    own->tap_bits = job->kind.axes * vsum_tap_bits(job->kind.mode);
    own->member_bytes = scatter->batch.dims[0].strides[VSUM_SCATTER_SOURCE] * size -
                        own->taps.grid.samples * own->slice_bytes;
  } else if (scatter->batch.count > 1) {
    own->source = all->sources.data;
    own->slice_bytes = all->outputs.unit * size;
    own->weighting.slices = all->sources.last_offset + 1;
  } else {
    all->sources.walk.strides.of[kOfRow] = 1;
    all->sources.first_offset = 0;
    all->sources.last_offset = scatter->sources;
  }
}

static int form_of(const vsum_setting *setting, const vsum_weighted_job *job,
                   const vsum_weighted_gather *own) {
  const vsum_vector picks = own->weighting.picks, weights = own->weighting.weights;
  const int64_t numbers = (job->scatter.sources * job->scatter.batch.count + kGroupingAtOnce) |
                          own->weighting.slices | own->slice_bytes;
  const int sampled = job->kind.axes ? kSampledTerms : 0;
  if ((uint64_t)numbers > INT32_MAX || (picks.dtype && picks.stride != 1) ||
      (weights.dtype && weights.stride != 1) || setting->forced_scatter == VSUM_WIDE_NUMBERS)
    return sampled | kAnyTerms;
  return sampled | (own->weighting.offsets.dtype ? 0 : kListedTerms) |
         (weights.dtype ? kWeightedTerms : 0) |
         (picks.dtype == VSUM_I64 ? kLongPicks
          : picks.dtype           ? kShortPicks
                                  : 0);
}

static void deal_out_threads(const vsum_setting *setting, int64_t units,
                             vsum_scatter_arguments *all) {
  const vsum_walk *columns = &all->outputs.columns;
  const bool shares = all->outputs.unit == 1 && columns->first_axis == columns->end_axis &&
                      vsum_takes_keys_first(&all->outputs);
  const int64_t each = units * (int64_t)columns->slots / (kWavesOfColumns * busy_threads(setting));
  all->weighted.columns_each = shares ? (int)clamp(each, 1, kMostColumnsEach) : 1;
  all->weighted.threads = vsum_walk_of_threads(units, all->weighted.columns_each, &all->outputs);
}

static void add_sum(const vsum_setting *setting, const vsum_weighted_job *job, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const vsum_grid_kind kind = job->kind;
  vsum_make_maps(setting, &job->scatter, false, all);
  describe_terms(job, all);
  const int64_t long_groups = add_groups(setting, job, plan);
  const int64_t terms = job->scatter.sources * job->scatter.batch.count;
  deal_out_threads(
      setting, (int64_t)all->grouping.keys + most_pieces(&all->grouping, terms, long_groups), all);
  const bool aligned = all->outputs.unit != 1;
  const int form = form_of(setting, job, &all->weighted);
  const int blocks_per_sm = kind.dtype == VSUM_F32 ? kBlocksOfFp32 : kBlocksOfOthers;
  const int64_t blocks = divide_up((int64_t)all->weighted.threads.slots, kBlock);
  vsum_launch launch = {
      .kernel = {&gather_family,
                 {kind.dtype, form, aligned, job->weighting.averages, kBlock, blocks_per_sm}},
      .blocks = most_of(blocks / kRoundsOfBlock, least_of(blocks, busy_threads(setting) / kBlock)),
      .threads = kBlock,
      .arguments = {&all->weighted, &all->grouping, &all->outputs},
      .reads = aligned ? "vectors" : "elements"};
  add_step(setting, launch, plan);
  if (!long_groups) return;
  launch.kernel = (vsum_kernel){&redo_family, {kind.dtype, (form & kSampledTerms) | kAnyTerms}};
  launch.blocks = one_wave(setting, 2, long_groups * (int64_t)all->outputs.columns.slots);
  launch.threads = kThreads;
  launch.reads = "elements";
  add_step(setting, launch, plan);
}

vsum_status vsum_plan_weighted(const vsum_setting *setting, const vsum_weighted_job *job,
                               vsum_taker taker) {
  const vsum_grid_kind kind = job->kind;
  vsum_plan plan;
  vsum_start_scatter(&plan, "weighted");
  if (job->scatter.targets) add_sum(setting, job, &plan);
  if (kind.axes && job->sampling.out) {
    const vsum_grid *grid = &job->sampling.grid;
    plan.scatter.sampling = job->sampling;
    add_step(setting,
             (vsum_launch){.kernel = {&grid_family, {kind.dtype, kind.axes, kind.mode}},
                           .blocks = divide_up(grid->members * grid->samples, kThreads),
                           .arguments = {&plan.scatter.sampling}},
             &plan);
  }
  return taker.take(taker.owner, &plan);
}
