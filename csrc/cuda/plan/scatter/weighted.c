/* Plans a weighted scatter sum, by the method of rows.
 *
 *   terms are found by   launches
 *   an index             clear, count, claim, place, gather, redo
 *   offsets              mark, gather, redo
 *   a grid's taps        as for an index; then the grid's own gradient
 *   a grid's corners     the same, and mark before gather
 *
 * Two kinds of job need no list: few samples of each image, and scalars whose index alone finds
 * them. Those take scan.c's images and scatter.c's bounds. */
#include <stdlib.h>
#include <string.h>

#include "cuda/plan/scatter/scatter.h"

#define TERMS "scatter::TermsOf<%d, %d, %d>"
#define REACHED "scatter::ReachedTerms<%d, %d, %d, %d, %d>"
static const vsum_family
    count_taps_family = {"count", "scatter/terms.cuh",
                         "scatter::count_kernel<false, %d, scatter::Taps<%d, %d, %d, false>>"},
    place_taps_family = {"place", "scatter/terms.cuh",
                         "scatter::count_kernel<true, %d, scatter::Taps<%d, %d, %d, true>>"},
    count_corners_family = {"count", "scatter/samples.cuh",
                            "scatter::count_kernel<false, %d, scatter::Corners<%d, %d, %d, %d>>"},
    place_corners_family = {"place", "scatter/samples.cuh",
                            "scatter::count_kernel<true, %d, scatter::Corners<%d, %d, %d, %d>>"},
    mark_family = {"mark", "scatter/terms.cuh", "scatter::mark_kernel<%d, scatter::Places>"},
    mark_reach_family = {"mark", "scatter/samples.cuh",
                         "scatter::mark_kernel<%d, scatter::Reach<%d, %d>>"},
    gather_family = {"gather", "scatter/weighted.cuh",
                     "scatter::weighted_kernel<%d, %d, %d, %d, %d, " TERMS ">"},
    gather_reach_family = {"gather", "scatter/weighted.cuh",
                           "scatter::weighted_kernel<%d, %d, %d, %d, %d, " REACHED ">"},
    redo_family = {"redo", "scatter/weighted.cuh", "scatter::weighted_redo_kernel<" TERMS ">"},
    redo_reach_family = {"redo", "scatter/weighted.cuh",
                         "scatter::weighted_redo_kernel<" REACHED ">"},
    grid_family = {"grid", "grid.cuh", "grid_gradient_kernel<%d, %d, %d>"};

/* These were measured on an H100, and none can change a result. */
enum {
  kLeastJointBytes = 1 << 16,
  kLeastShortRows = 32,
  kShortGroupsPerThread = 4,
  kMostColumnsEach = 64,
  kColours = 3,
  kMostChannelsOfCorners = 8,
  kWavesOfColumns = 4,
  /* Groups differ in length, and a block holds its registers until its longest ends. */
  kBlock = 64,
  kRoundsOfBlock = 4,
  kBlocksOfFp32 = 12,
  kBlocksOfOthers = 10 /* on an SM; more would spill the sums */
};

static bool reflects(const vsum_weighted_job *job) {
  return job->sampling.grid.outside == VSUM_OUTSIDE_REFLECTED;
}

/* A tap takes its place in the list, its weight, and a share of the joints. */
static int64_t tap_scratch(const vsum_weighted_job *job) {
  const vsum_scatter_job *scatter = &job->scatter;
  return scatter->batch.count * scatter->sources * (job->kind.dtype == VSUM_F64 ? 14 : 10);
}

/* Whether to list a grid's samples by their corners. A cubic sample's taps lie within reach of its
 * corner unless they are reflected, or their places are too large for fp32. */
static bool lists_corners(const vsum_setting *setting, const vsum_weighted_job *job,
                          const vsum_scatter_arguments *all) {
  const vsum_grid *grid = &job->sampling.grid;
  const vsum_grid_kind kind = job->kind;
  if (!kind.axes || !grid->samples || setting->forced_scatter == VSUM_WIDE_NUMBERS) return false;
  const int64_t entries = grid->members * most_of(grid->samples, grid->pixels) + kKeysInTile,
                reach = llabs(grid->sample_stride) * (grid->samples - 1) +
                        llabs(grid->axis_stride) * (kind.axes - 1);
  if ((entries | reach | llabs(all->weighted.slice_bytes)) > INT32_MAX) return false;
  if (kind.mode == VSUM_SAMPLE_CUBIC &&
      (reflects(job) || most_of(grid->sizes[0], grid->sizes[1]) > 1 << 23))
    return false;
  const int64_t channels = job->scatter.row.count;
  const int64_t bytes = grid->members * size_of(kind.dtype) *
                        (grid->samples * (channels + kind.axes) + grid->pixels * channels);
  return channels <= kMostChannelsOfCorners || tap_scratch(job) > bytes;
}

/* Rows that are picked take no memory, so joints could outgrow the arguments. Groups are therefore
 * short up to a length that bounds the long ones, and up to a part of a thread's usual work. */
static int64_t most_short(const vsum_setting *setting, const vsum_scatter_job *job,
                          const vsum_outputs *outputs, int64_t spare_bytes) {
  const int64_t terms = job->sources * job->batch.count, columns = (int64_t)outputs->columns.slots;
  const int64_t joints =
      divide_up(kLeastJointBytes + spare_bytes, joint_words_for(job, outputs) * 8);
  const int64_t brief = terms / busy_threads(setting) * columns / kShortGroupsPerThread;
  return clamp(most_of(terms / joints, brief), kLeastShortRows, 1 << 30);
}

static void add_mark(const vsum_setting *setting, vsum_kernel kernel, vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const int64_t blocks = divide_up((int64_t)all->grouping.keys, kThreads);
  add_step(setting,
           (vsum_launch){.kernel = kernel,
                         .blocks = one_wave(setting, kLightBlocksPerSm, blocks),
                         .arguments = {&all->weighted, &all->grouping}},
           plan);
}

static void add_grid_grouping(const vsum_setting *setting, const vsum_weighted_job *job,
                              bool corners, vsum_plan *plan) {
  vsum_weighted_gather *own = &plan->scatter.weighted;
  const vsum_grid_kind kind = job->kind;
  const vsum_grid *grid = &job->sampling.grid;
  const int64_t entries = grid->members * grid->samples << (corners ? 0 : own->tap_bits);
  vsum_reader reader = {{corners ? &count_corners_family : &count_taps_family,
                         {kScatterBlocksPerSm, kind.dtype, kind.axes, kind.mode, reflects(job)}},
                        {corners ? &place_corners_family : &place_taps_family,
                         {kScatterBlocksPerSm, kind.dtype, kind.axes, kind.mode, reflects(job)}},
                        &own->taps,
                        entries,
                        entries};
  if (corners) {
    plan->scatter.grouping.reach_bits = own->tap_bits;
    own->taps.samples = divider_for(grid->samples);
    for (int a = 0; a < kind.axes; ++a) own->taps.sizes[a] = divider_for(grid->sizes[a]);
  } else {
    own->member_bytes -= grid->samples * own->slice_bytes;
    vsum_reserve(plan, (void *)&own->taps.weights,
                 (entries + kGroupingAtOnce) * (kind.dtype == VSUM_F64 ? 8 : 4));
  }
  vsum_add_grouping(setting, reader, plan);
}

/* Returns how many groups may be long. */
static int64_t add_groups(const vsum_setting *setting, const vsum_weighted_job *job, bool corners,
                          vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  vsum_grouping *grouping = &all->grouping;
  const vsum_grid_kind kind = job->kind;
  const int64_t keys = (int64_t)all->outputs.keys.slots,
                terms = job->scatter.sources * job->scatter.batch.count;
  const int64_t spare_bytes = corners
                                  ? terms >> all->weighted.tap_bits
                                  : terms + keys * job->scatter.row.count * size_of(kind.dtype) / 2;
  const int64_t longest = most_short(setting, &job->scatter, &all->outputs, spare_bytes);
  const int64_t long_groups =
      job->scatter.sources > longest ? least_of(keys, terms / (longest + 1)) : 0;
  *grouping = (vsum_grouping){
      .keys = (uint64_t)keys,
      .most_short = (uint64_t)longest,
      .least_piece_bits = usual_piece_bits(setting, terms * (int64_t)all->outputs.columns.slots)};
  if (kind.axes) {
    add_grid_grouping(setting, job, corners, plan);
    if (long_groups && grouping->reach_bits)
      add_mark(setting,
               (vsum_kernel){&mark_reach_family, {kLightBlocksPerSm, kind.axes, kind.mode}}, plan);
  } else if (!job->weighting.offsets.dtype) {
    vsum_add_grouping(setting, vsum_index_reader(&all->sources), plan);
  } else if (long_groups) {
    vsum_reserve(plan, (void *)&grouping->counters, sizeof(vsum_counters));
    plan->outline.cleared = plan->scratch_used;
    add_mark(setting, (vsum_kernel){&mark_family, {kLightBlocksPerSm}}, plan);
  }
  if (long_groups) vsum_reserve_joints(&job->scatter, long_groups, plan);
  return long_groups;
}

/* The list holds a term's number; or in a batch or a redo, which have no picks, its row's offset.
 */
static void describe_terms(const vsum_weighted_job *job, bool is_redo,
                           vsum_scatter_arguments *all) {
  const vsum_scatter_job *scatter = &job->scatter;
  vsum_weighted_gather *own = &all->weighted;
  own->weighting = job->weighting;
  own->source = scatter->source;
  const int size = size_of(scatter->dtype);
  own->slice_bytes = scatter->strides[VSUM_SCATTER_SOURCE] * size;
  if (job->kind.axes) {
    own->taps.grid = job->sampling.grid;
    own->tap_bits = job->kind.axes * vsum_tap_bits(job->kind.mode);
    own->member_bytes = scatter->batch.dims[0].strides[VSUM_SCATTER_SOURCE] * size;
  } else if (scatter->batch.count > 1 || is_redo) {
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
         (!weights.dtype                ? 0
          : size_of(weights.dtype) == 2 ? kHalfWeights
                                        : kWeightedTerms) |
         (picks.dtype == VSUM_I64 ? kLongPicks
          : picks.dtype           ? kShortPicks
                                  : 0);
}

/* Whole blocks of pieces leave the keys aligned. */
static void deal_out_threads(const vsum_setting *setting, int64_t pieces, bool narrow,
                             vsum_scatter_arguments *all) {
  all->weighted.piece_units = (uint64_t)(divide_up(pieces, kBlock) * kBlock);
  const int64_t units = (int64_t)(all->weighted.piece_units + all->grouping.keys);
  const vsum_walk *columns = &all->outputs.columns;
  const bool shares = !narrow && all->outputs.unit == 1 &&
                      columns->first_axis == columns->end_axis &&
                      vsum_takes_keys_first(&all->outputs);
  const int64_t each = units * (int64_t)columns->slots / (kWavesOfColumns * busy_threads(setting));
  all->weighted.columns_each = shares ? (int)clamp(each, 1, kMostColumnsEach) : 1;
  all->weighted.threads = vsum_walk_of_threads(units, all->weighted.columns_each, &all->outputs);
}

/* Adds the constants of the terms to a kernel's first few. */
static vsum_kernel with_terms(vsum_kernel kernel, int first, const vsum_weighted_job *job,
                              bool corners, int elements, int form) {
  const vsum_grid_kind kind = job->kind;
  const int listed[5] = {kind.dtype, elements, form},
            reached[5] = {kind.dtype, elements, kind.axes, kind.mode, corners && reflects(job)};
  memcpy(kernel.constants + first, corners ? reached : listed, sizeof listed);
  return kernel;
}

/* A thread's sums: a vector's worth, or fewer for single elements and for colours. */
static int elements_for(vsum_dtype dtype, int form, const vsum_outputs *outputs) {
  const int whole = kVectorBytes / size_of(dtype);
  if (form & kAnyTerms || outputs->per_vector > kColours) return whole;
  return outputs->per_vector == 1 ? 1 : (int)least_of(whole, kColours);
}

void vsum_add_weighted_rows(const vsum_setting *setting, const vsum_weighted_job *job,
                            vsum_plan *plan) {
  vsum_scatter_arguments *all = &plan->scatter;
  const vsum_dtype dtype = job->kind.dtype;
  vsum_make_maps(setting, &job->scatter, false, all);
  const bool is_redo = plan->outline.count;
  describe_terms(job, is_redo, all);
  const bool corners = lists_corners(setting, job, all), aligned = all->outputs.unit != 1;
  const int64_t long_groups = add_groups(setting, job, corners, plan);
  const int64_t terms = job->scatter.sources * job->scatter.batch.count;
  const int form = form_of(setting, job, &all->weighted);
  const int whole = kVectorBytes / size_of(dtype),
            elements = elements_for(dtype, form, &all->outputs);
  deal_out_threads(setting, most_pieces(&all->grouping, terms, long_groups), elements < whole, all);

  const bool single = elements == 1 && !corners, has_eight = elements == 8;
  const int at_once = single ? 8 : has_eight && !aligned ? 2 : 4;
  const int blocks_per_sm = dtype == VSUM_F64 || has_eight ? kBlocksOfOthers : kBlocksOfFp32;
  const int64_t blocks = divide_up((int64_t)all->weighted.threads.slots, kBlock);
  const vsum_kernel gather = {corners ? &gather_reach_family : &gather_family,
                              {aligned, job->weighting.averages, at_once, kBlock, blocks_per_sm}};
  const int64_t rounded = is_redo ? 0 : single ? blocks : blocks / kRoundsOfBlock;
  vsum_launch launch = {
      .kernel = with_terms(gather, 5, job, corners, elements, form),
      .blocks = most_of(rounded, least_of(blocks, busy_threads(setting) / kBlock)),
      .threads = kBlock,
      .arguments = {&all->weighted, &all->grouping, &all->outputs},
      .reads = aligned ? "vectors" : "elements"};
  add_step(setting, launch, plan);
  if (!long_groups) return;
  const vsum_kernel redo = {corners ? &redo_reach_family : &redo_family, {0}};
  launch.kernel = with_terms(redo, 0, job, corners, whole, (form & kSampledTerms) | kAnyTerms);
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
  if (job->scatter.targets && !vsum_plan_images(setting, job, &plan) &&
      !vsum_plan_weighted_bounds(setting, job, &plan)) {
    vsum_start_scatter(&plan, "weighted");
    vsum_add_weighted_rows(setting, job, &plan);
  }
  if (kind.axes && job->sampling.out) {
    const vsum_grid *grid = &job->sampling.grid;
    plan.scatter.sampling = job->sampling;
    add_step(setting,
             (vsum_launch){.kernel = {&grid_family, {kind.dtype, kind.axes, kind.mode}},
                           .blocks = divide_up(grid->members * grid->samples, kThreads),
                           .arguments = {&plan.scatter.sampling}},
             &plan);
  }
  return vsum_take_scatter(setting, &job->scatter, job, &plan, taker);
}
