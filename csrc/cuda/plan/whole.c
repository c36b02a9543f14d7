/* Plans one output that is read in tiles: its source, its accumulator, and whether bounds go
 * first. */
#include "cuda/plan/planner.h"
#include "cuda/plan/walk.h"

static const vsum_family
    sum_family = {"sum", "whole/any_sum.cuh",
                  "sum_kernel<SourceOf<%d, TypeOf<%d>, %d>, SumSink, %d>"},
    windows_family = {"windows", "whole/windows.cuh",
                      "windows_kernel<SourceOf<%d, TypeOf<%d>, %d>, TermOf<%d>, %d>"},
    bounded_family = {"bounded", "whole/bounded.cuh",
                      "bounded_kernel<SourceOf<%d, TypeOf<%d>, %d>, TermOf<%d>, %d, %d>"};

static const char *const source_names[] = {[kDense] = "dense",   [kLongDense] = "dense",
                                           [kPaired] = "paired", [kList] = "list",
                                           [kMasked] = "masked", [kGathered] = "gathered"};

enum { kWindowsSharedKib = 20 }; /* for the widest total */

/* The terms of one output: a layout's, or else those of some inputs of a list. */
typedef struct terms {
  vsum_term term;
  vsum_dtype dtype;
  int64_t count;
  const vsum_layout *layout;
  const vsum_inputs *inputs;
} terms;

/* How far the first element is into its vector. */
static int64_t first_offset(const vsum_layout *layout) {
  return (int64_t)((uintptr_t)layout->data[VSUM_X] % kVectorBytes) /
         size_of(layout->dtypes[VSUM_X]);
}

/* The most vectors that a run of the first dimension touches. */
static int64_t vectors_per_run(const vsum_layout *layout) {
  const vsum_dims *dims = &layout->reduced;
  const int per_vector = kVectorBytes / size_of(layout->dtypes[VSUM_X]);
  /* Every run starts at the same place in a vector, modulo `period`. */
  int64_t steps = per_vector;
  for (int d = 1; d < dims->ndim; ++d) steps |= dims->dims[d].strides[VSUM_X];
  const int64_t period = steps & -steps;
  const int64_t latest = per_vector - period + first_offset(layout) % period;
  return divide_up(latest + dims->dims[0].size, per_vector);
}

/* Loading 16-bit elements one by one takes too many instructions, where fp32 is faster that way. */
static vsum_source source_for(const terms *all) {
  const vsum_layout *layout = all->layout;
  if (!layout) return kList;
  if (vsum_is_dense(layout)) return layout->operands == 2 ? kPaired : kDense;
  const vsum_dim *run = &layout->reduced.dims[0];
  const bool well_filled =
      256 * run->size * size_of(all->dtype) >= kWellFilled * kVectorBytes * vectors_per_run(layout);
  return all->dtype != VSUM_F32 && run->strides[VSUM_X] == 1 && well_filled ? kMasked : kGathered;
}

/* Each of these three returns its tiles. */
static int64_t make_masked(const vsum_layout *layout, vsum_masked *masked) {
  const int size = size_of(layout->dtypes[VSUM_X]);
  const int64_t vectors = vectors_per_run(layout);
  vsum_dims dims;
  vsum_copy_dims(&layout->reduced, &dims);
  masked->begin = first_offset(layout);
  masked->aligned = layout->data[VSUM_X] - masked->begin * size;
  masked->end = masked->begin + 1;
  for (int d = 0; d < dims.ndim; ++d)
    masked->end += (dims.dims[d].size - 1) * dims.dims[d].strides[VSUM_X];
  masked->length = dims.dims[0].size;
  dims.count = dims.count / masked->length * vectors;
  dims.dims[0] = (vsum_dim){vectors, {[VSUM_Y] = kVectorBytes / size}};
  masked->axes.count = 0;
  masked->walk = vsum_make_folded_walk(&dims, vsum_best_fold(&dims, kWalkedLoads), &masked->axes);
  return divide_up((int64_t)masked->walk.slots, kThreads);
}

static int64_t make_gathered(const vsum_layout *layout, vsum_gathered *gathered) {
  enum { kPerVector = 4, kPerBatch = kWalkedLoads * kPerVector }; /* each takes a word */
  vsum_fold fold = vsum_best_fold(&layout->reduced, kPerBatch);
  if (fold.fill < kWellFilled) fold = vsum_best_fold(&layout->reduced, kPerVector);
  gathered->data = layout->data[VSUM_X];
  gathered->slots_per_batch = kPerBatch / fold.parts;
  gathered->axes.count = 0;
  gathered->walk = vsum_make_folded_walk(&layout->reduced, fold, &gathered->axes);
  return divide_up((int64_t)gathered->walk.slots, kThreads * gathered->slots_per_batch);
}

unsigned vsum_make_list(const vsum_inputs *inputs, int loads, vsum_list *list) {
  const unsigned size = (unsigned)size_of(inputs->dtype);
  unsigned tiles = 0;
  for (int i = 0; i < inputs->size; ++i) {
    const vsum_entry entry = list->entries[i] = inputs->entries[i];
    list->first_tiles[i] = tiles;
    tiles += vsum_tiles_in(vsum_dense_of(entry.data, entry.count, size, (unsigned)loads));
  }
  list->size = inputs->size;
  return list->first_tiles[list->size] = tiles;
}

/* Each thread loads this many vectors at once, over all operands. */
static void make_tiles(const terms *all, vsum_source source, int loads, struct vsum_tiles *tiles) {
  const vsum_layout *layout = all->layout;
  if (!layout) {
    tiles->count = vsum_make_list(all->inputs, loads, &tiles->source.list);
  } else if (source == kMasked) {
    tiles->count = (unsigned)make_masked(layout, &tiles->source.masked);
  } else if (source == kGathered) {
    tiles->count = (unsigned)make_gathered(layout, &tiles->source.gathered);
  } else {
    const int size = size_of(all->dtype);
    const vsum_dense x = vsum_dense_of(layout->data[VSUM_X], (uint64_t)all->count, (unsigned)size,
                                       (unsigned)(loads / layout->operands));
    tiles->count = vsum_tiles_in(x);
    if (source == kPaired) {
      tiles->source.paired = (vsum_paired){x, layout->data[VSUM_Y] + x.head * size};
    } else {
      tiles->source.dense = x;
    }
  }
}

/* Values of fp32 or 16 bits, in bins. */
static void add_sum(const vsum_setting *setting, const terms *all, vsum_plan *plan) {
  const vsum_card *card = &setting->card;
  vsum_whole_arguments *whole = &plan->whole;
  vsum_source source = source_for(all);
  vsum_flight flight = {kWalkedLoads, kBusyKibPerSm, true};
  if (source == kDense) {
    const int64_t bytes = all->count * size_of(all->dtype);
    flight = vsum_dense_flight(card, (uint64_t)bytes, setting->forced_loads);
    if (!flight.evict_first) source = kLongDense;
  }
  make_tiles(all, source, flight.loads, &whole->exact);
  const int64_t wave = (int64_t)card->sms * card->blocks_per_sm;
  vsum_add_launch(
      plan,
      &(vsum_launch){.kernel = {&sum_family, {source, all->dtype, flight.loads, card->slow_fp64}},
                     .blocks = vsum_tile_blocks(setting, flight, wave, whole->exact.count),
                     .arguments = {&whole->exact.source, &whole->exact.count, &whole->sink,
                                   (void *)&whole->workspace},
                     .reads = source_names[source],
                     .adds_in = card->slow_fp64 ? "fixed_point" : "fp64"});
}

vsum_flight vsum_bounded_flight(const vsum_card *card) {
  return (vsum_flight){kBoundedLoads, card->kib_per_sm * kBoundedPercentOfKib / 1600 * 16, true};
}

static void add_bounded(const vsum_setting *setting, const terms *all, vsum_plan *plan) {
  vsum_whole_arguments *whole = &plan->whole;
  const vsum_source source = source_for(all);
  const bool in_fp32 = setting->card.slow_fp64;
  vsum_flight flight = vsum_bounded_flight(&setting->card);
  if (source == kList) flight.kib_per_sm = kBusyKibPerSm;
  if (in_fp32) flight = (vsum_flight){kFp32BoundedLoads, kFp32BoundedKibPerSm, true};
  /* Long tiles take more registers, and fewer blocks hold the same bytes in flight. */
  const int blocks_per_sm = in_fp32 ? 2 : kMostBlocksPerSm;
  make_tiles(all, source, flight.loads, &whole->first);
  whole->bounds.count =
      vsum_tile_blocks(setting, flight, vsum_wave(setting, blocks_per_sm, 1), whole->first.count);
  vsum_reserve(plan, (void *)&whole->bounds.sums,
               whole->bounds.count * (int64_t)sizeof(vsum_interval));
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&bounded_family,
                                                  {source, all->dtype, flight.loads, all->term,
                                                   in_fp32 ? kInFp32 : kInInterval, blocks_per_sm}},
                                       .blocks = whole->bounds.count,
                                       .arguments = {&whole->first.source, &whole->first.count,
                                                     &whole->bounds, (void *)&whole->workspace},
                                       .reads = source_names[source],
                                       .adds_in = in_fp32 ? "fp32" : "interval"});
}

/* Any other terms, in windows. After bounds, this kernel first tries to finish by them. */
static void add_windows(const vsum_setting *setting, const terms *all, vsum_plan *plan) {
  vsum_whole_arguments *whole = &plan->whole;
  const vsum_source source = source_for(all);
  const bool busy = source == kList || (size_of(all->dtype) == 2 && source != kPaired);
  const vsum_flight flight = {source == kList ? 4 : 2,
                              busy ? kBusyKibPerSm : setting->card.kib_per_sm / 8 * 8, true};
  const int blocks_per_sm = kMostBlocksPerSm - (source == kList); /* for its longer tiles */
  make_tiles(all, source, flight.loads, &whole->exact);
  const unsigned tiles = whole->exact.count;
  const int64_t wave = vsum_wave(setting, blocks_per_sm, kWindowsSharedKib);
  vsum_add_launch(
      plan,
      &(vsum_launch){
          .kernel = {&windows_family, {source, all->dtype, flight.loads, all->term, blocks_per_sm}},
          .blocks =
              tiles <= kMostTilesForOneBlock ? 1 : vsum_tile_blocks(setting, flight, wave, tiles),
          .early = whole->bounds.count,
          .arguments = {&whole->exact.source, &whole->exact.count, &whole->sink, &whole->bounds,
                        (void *)&whole->workspace, (void *)&whole->redone},
          .reads = source_names[source],
          .adds_in = "windows"});
}

static bool suits_bins(vsum_term term, vsum_dtype dtype) {
  return term == VSUM_TERM_VALUE && vsum_is_f32_or_half(dtype);
}

/* Bounds can decide only a narrow result of narrow terms. Their second launch costs no more than
 * joining exact totals does, but on a small input the host's time for it would show. The C ABI
 * promises that a list or a sum needs no scratch, so those take it only on demand. */
static bool gains_by_bounds(const vsum_setting *setting, const terms *all, vsum_dtype result) {
  if (!vsum_is_f32_or_half(result) || all->dtype == VSUM_F64) return false;
  const bool slow = setting->card.slow_fp64;
  int64_t least = slow ? kLeastBoundedTermsIfSlow : kLeastBoundedTerms;
  if (suits_bins(all->term, all->dtype)) {
    if (!slow || !setting->on_demand || all->dtype == VSUM_F32 || source_for(all) != kDense)
      return false;
    least = kLeastBoundedHalves;
  }
  return (all->layout || setting->on_demand) && (all->count >= least || setting->forced_blocks);
}

static void plan_terms(const vsum_setting *setting, const terms *all, vsum_sink sink,
                       vsum_plan *plan) {
  vsum_start_plan(plan, "whole", all->term);
  plan->whole.sink = sink;
  plan->whole.bounds = (vsum_block_bounds){NULL, 0};
  plan->whole.workspace = setting->workspace;
  plan->whole.redone = setting->redone;
  const bool bounds_first = gains_by_bounds(setting, all, sink.result.dtype);
  if (bounds_first) add_bounded(setting, all, plan);
  if (bounds_first || !suits_bins(all->term, all->dtype)) {
    add_windows(setting, all, plan);
  } else {
    add_sum(setting, all, plan);
  }
}

/* Bins take any layout. Windows take dense operands of one type, whose vectors line up; and the
 * group engine rounds a few terms sooner. */
bool vsum_suits_whole(const vsum_task *task) {
  const vsum_layout *layout = task->layout;
  const vsum_dtype dtype = common_type_of(layout);
  if (!dtype || layout->kept.count != 1 || is_counted(layout)) return false;
  if (suits_bins(layout->term, dtype)) return true;
  const uintptr_t gap = (uintptr_t)layout->data[VSUM_X] - (uintptr_t)layout->data[VSUM_Y];
  const int few = dtype == VSUM_F64 ? kFewDoubles / layout->operands : kFewNarrowTerms;
  return vsum_is_dense(layout) && gap % kVectorBytes == 0 &&
         (vsum_is_total(task->result.dtype) || layout->reduced.count > few);
}

void vsum_plan_whole(const vsum_setting *setting, const vsum_task *task, vsum_plan *plan) {
  const vsum_layout *layout = task->layout;
  const terms all = {layout->term, layout->dtypes[VSUM_X], layout->reduced.count, layout, NULL};
  plan_terms(setting, &all, vsum_sink_for(layout->out, task->result, layout->times), plan);
}

void vsum_plan_inputs(const vsum_setting *setting, vsum_term term, const vsum_inputs *inputs,
                      vsum_sink sink, vsum_plan *plan) {
  const terms all = {term, inputs->dtype, (int64_t)inputs->elements, NULL, inputs};
  plan_terms(setting, &all, sink, plan);
}
