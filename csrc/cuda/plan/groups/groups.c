/* Plans the passes over many outputs. */
#include "cuda/plan/groups/groups.h"

#include <stdlib.h>

static const vsum_family
    first_family = {"first_pass", "groups/first_pass.cuh",
                    "first_kernel<Reader<Input<TermOf<%d>, TypeOf<%d>, TypeOf<%d>, %d, %d>, "
                    "%d, %d, %d, %d>, %d, %d, %d, %d>"},
    packed_family = {"first_pass", "groups/packed.cuh",
                     "packed_kernel<TermOf<%d>, TypeOf<%d>, %d>"},
    small_family = {"small", "groups/small.cuh", "small_kernel<TermOf<%d>, TypeOf<%d>, %d>"},
    variance_family = {"first_pass", "whole/variance.cuh", "variance_kernel<%d, %d, %d>"};

static const char *const mode_names[] = {[kRows] = "rows",
                                         [kColumns] = "columns",
                                         [kScalars] = "scalars",
                                         [kShortColumns] = "short_columns",
                                         [kShortScalars] = "short_scalars",
                                         [kPackedRows] = "packed_rows"};
static const char *const adder_names[] = {
    [kInInterval] = "interval", [kInBounds] = "bounds", [kInFp32] = "fp32", [kInInt64] = "int64"};

static bool is_long_integer(vsum_dtype dtype) {
  return dtype == VSUM_I64 || dtype == VSUM_U64;
}

void vsum_describe_groups(const vsum_setting *setting, const vsum_task *task, vsum_groups *groups) {
  const vsum_layout *layout = task->layout;
  memset(groups, 0, offsetof(vsum_groups, axes.axes));
  for (int a = 0; a < 2; ++a) {
    groups->data[a] = layout->data[a];
    groups->formats[a] = vsum_format_of(layout->dtypes[a]);
  }
  groups->faithful =
      !is_long_integer(layout->dtypes[VSUM_X]) && !is_long_integer(layout->dtypes[VSUM_Y]);
  groups->masked = layout->masked;
  groups->skips_nan = layout->skips_nan;
  groups->variance = task->variance;
  groups->out = layout->out;
  groups->out_size = vsum_format_of(task->result.dtype).size;
  groups->workspace = setting->workspace;
  groups->words = vsum_exact_words(task);
  groups->kept = vsum_make_walk(&layout->kept, &groups->axes);
}

/* Adds a first pass whose launch has its kernel and its names. Each thread has sums of this size.
 */
static void add_first_launch(const vsum_layout *layout, vsum_launch launch,
                             const vsum_sharing *sharing, int sums_size, vsum_plan *plan) {
  vsum_groups *groups = &plan->groups.first_groups;
  groups->teams = sharing->teams;
  groups->splits = (unsigned)sharing->splits;
  if (sharing->splits > 1) {
    groups->splits_first = layout->reduced.ndim == 1 && !vsum_lies_across(layout);
    const int64_t places = sharing->groups * (kThreads >> sharing->teams.bits);
    vsum_reserve(plan, (void *)&groups->partials, places * sharing->splits * sums_size);
  }
  launch.blocks = groups->splits_first ? sharing->splits : sharing->groups;
  launch.slices = groups->splits_first ? sharing->groups : sharing->splits;
  launch.arguments[0] = groups;
  launch.arguments[1] = &plan->groups.first;
  launch.team = 1 << sharing->teams.bits;
  vsum_add_launch(plan, &launch);
}

/* A whole variance of much dense fp32 is read as a whole norm is, which is faster than as a row. */
static bool add_tiled_variance(const vsum_setting *setting, const vsum_task *task,
                               const vsum_first_kernel *kernel, vsum_plan *plan) {
  const vsum_layout *layout = task->layout;
  const int64_t terms = layout->reduced.count;
  if (layout->term != VSUM_TERM_MOMENTS || vsum_selects(layout) || layout->kept.count != 1 ||
      layout->dtypes[VSUM_X] != VSUM_F32 || kernel->adder != kInInterval ||
      !vsum_is_dense(layout) || (terms < kLeastBoundedTerms && !setting->forced_blocks)) {
    return false;
  }
  const vsum_flight flight = vsum_bounded_flight(&setting->card);
  const unsigned tiles = vsum_tiles_in(
      vsum_dense_of(layout->data[VSUM_X], (uint64_t)terms, sizeof(float), kBoundedLoads));
  const int64_t wave = vsum_wave(setting, kVarianceBlocksPerSm, kThreads * kernel->sum_size / 1024);
  const vsum_sharing sharing = {
      {0, kThreadBits, kLaneBits}, 1, vsum_tile_blocks(setting, flight, wave, tiles), 1};
  const vsum_launch launch = {
      .kernel = {&variance_family, {kBoundedLoads, kVarianceBlocksPerSm, kernel->sum_size}},
      .reads = "tiles",
      .adds_in = adder_names[kInInterval]};
  plan->groups.first.tiled_terms = terms;
  add_first_launch(layout, launch, &sharing, kernel->sum_size, plan);
  return true;
}

/* A walk has an axis for each dimension but the first, and one more if it is folded. */
static bool has_room_for_a_walk(const vsum_groups *groups, const vsum_layout *layout) {
  return groups->axes.count + layout->reduced.ndim <= VSUM_MAX_DIMS;
}

/* A task is small if the card takes it all at once, and each thread has little to read. A second
 * launch would be much of its time, so it takes the small kernel, which does both passes. */
static bool add_small(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  static_assert(kLeastTurnsToSplit > 2, "a small task has no splits");
  const vsum_layout *layout = task->layout;
  vsum_groups *groups = &plan->groups.first_groups;
  /* A thread's second slot takes about as long as a second launch. It pays only in fp64, whose
   * other kernels are slower to finish. */
  const int most_turns = layout->operands == 1 && layout->dtypes[VSUM_X] == VSUM_F64 ? 2 : 1;
  const int64_t most_terms = busy_threads(setting) * kExactSteps * most_turns;
  if (setting->forced_blocks || is_counted(layout) || task->result.dtype == VSUM_I64 ||
      layout->reduced.count > most_terms / layout->kept.count ||
      !has_room_for_a_walk(groups, layout)) {
    return false;
  }
  const int axes = groups->axes.count;
  const vsum_walk walk = vsum_exact_walk(task, &groups->axes);
  const int joining_kib = kThreads * (int)sizeof(vsum_bounds) / 1024;
  const vsum_wants wants = {
      .slots = (int64_t)walk.slots,
      .outputs_per_place = 1,
      .strip_bits = kSmallStripBits,
      .slots_per_thread = 1,
      .least_team_bits = vsum_least_exact_team_bits(task),
      .wave = vsum_wave(setting, kSmallBlocksPerSm, kExactSharedKib + joining_kib)};
  const bool alone = walk.slots <= 1 && llabs(layout->times) == 1;
  const vsum_sharing sharing =
      alone ? vsum_one_thread_each(layout, &walk) : vsum_share(setting, layout, wants);
  if (sharing.turns > most_turns || sharing.groups > wants.wave) {
    groups->axes.count = axes;
    return false;
  }
  groups->reduced = walk;
  groups->line = (vsum_line){.step = walk.step};
  plan->groups.first.redoes = true;
  plan->groups.first.exact = vsum_exact_pass_for(setting, task, &walk, sharing.teams, alone);
  const vsum_launch launch = {
      .kernel = {&small_family, {layout->term, common_type_of(layout), kSmallBlocksPerSm}},
      .reads = mode_names[kScalars],
      .adds_in = adder_names[kInBounds]};
  add_first_launch(layout, launch, &sharing, 0, plan);
  return true;
}

static vsum_kernel kernel_of(const vsum_layout *layout, const vsum_first_kernel *kernel) {
  vsum_dtype x = common_type_of(layout), y = x;
  if (kernel->mode == kPackedRows)
    return (vsum_kernel){&packed_family, {layout->term, x, kernel->adder}};
  if (kernel->reading == kAsFloats) {
    x = layout->dtypes[VSUM_X];
    y = layout->masked ? x : layout->dtypes[VSUM_Y];
  }
  return (vsum_kernel){&first_family,
                       {layout->term, x, y, kernel->reading, is_counted(layout), kernel->mode,
                        kernel->per_load, kernel->steps, kernel->outputs, kernel->adder,
                        kernel->can_redo, kernel->sum_size, kernel->blocks_per_sm}};
}

static void add_first_pass(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  const vsum_layout *layout = task->layout;
  const vsum_first_kernel kernel = vsum_choose_first_kernel(setting, task);
  vsum_groups *groups = &plan->groups.first_groups;
  vsum_first_pass *first = &plan->groups.first;
  vsum_describe_groups(setting, task, groups);
  *first = (vsum_first_pass){.ends = kernel.ends,
                             .exact.test = vsum_test_for(task->result, layout->times)};
  if (add_tiled_variance(setting, task, &kernel, plan)) return;
  /* A kernel for rows can be one launch too, and is faster than the small one if they are plain. */
  const bool plain_rows = kernel.mode == kRows && layout->reduced.ndim == 1 &&
                          layout->reduced.count >= kLeastPlainRowTerms && !kernel.ends.count;
  if (!plain_rows && add_small(setting, task, plan)) return;

  const vsum_sharing sharing =
      vsum_is_short(kernel.mode) || kernel.mode == kPackedRows
          ? vsum_share_few_terms(setting, layout, &kernel, groups, &first->packed_rows)
          : vsum_share_by_teams(setting, layout, &kernel, groups);
  /* A block that has all of its outputs' terms can redo them itself. */
  first->redoes = kernel.can_redo && sharing.splits == 1 &&
                  sharing.teams.bits >= vsum_least_exact_team_bits(task) &&
                  has_room_for_a_walk(groups, layout);
  if (first->redoes) {
    const vsum_walk walk = vsum_exact_walk(task, &groups->axes);
    first->exact = vsum_exact_pass_for(setting, task, &walk, sharing.teams, false);
  } else if (plain_rows && add_small(setting, task, plan)) {
    return;
  }
  if (layout->masked && (kernel.mode == kRows || kernel.mode == kColumns)) {
    const vsum_dims *along = kernel.mode == kRows ? &layout->reduced : &layout->kept;
    groups->mask_stride = (int)along->dims[0].strides[VSUM_MASK];
  }
  const vsum_launch launch = {.kernel = kernel_of(layout, &kernel),
                              .reads = mode_names[kernel.mode],
                              .adds_in = adder_names[kernel.adder]};
  add_first_launch(layout, launch, &sharing, kernel.outputs * kernel.sum_size, plan);
}

void vsum_plan_groups(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  const vsum_dtype result = task->result.dtype;
  vsum_start_plan(plan, "groups", task->layout->term);
  if (vsum_is_total(result)) {
    /* Moments are added at the output's width, which makes them much faster to merge with it. */
    const vsum_task kept = {.layout = task->layout,
                            .total = vsum_is_moments(result) ? result : task->total,
                            .result = task->result};
    vsum_add_exact_pass(setting, &kept, plan);
    return;
  }
  add_first_pass(setting, task, plan);
  /* An int64 sum wraps, and is never in doubt. */
  if (!plan->groups.first.redoes && result != VSUM_I64) vsum_add_exact_pass(setting, task, plan);
}
