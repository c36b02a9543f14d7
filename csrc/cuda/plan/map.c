/* Plans a separable map: one launch fills in the tables, and one gathers the outputs. */
#include <stdlib.h>

#include "cuda/plan/planner.h"

static const vsum_family
    tables_family = {"tables", "map/tables.cuh", "map::tables_kernel"},
    gather_family = {
        "gather", "map/gather.cuh",
        "map::gather_kernel<TypeOf<%d>, TypeOf<%d>, map::Shape<%d, %d, %d, %d, %d, %d, %d>>"};

/* None of these can change a result. */
enum {
  kOutputsPerLayered = 64, /* that share a target of the last axis, to be worth copying its taps */
  kLeastTermsOfTeam = 256  /* for each output, if the outputs alone would leave the card idle */
};

static vsum_divider divider_for(int64_t size) {
  const int shift = bits_for(size);
  const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)size;
  return (vsum_divider){(uint32_t)size, (uint32_t)((excess << 32) / (uint64_t)size + 1), shift};
}

static int64_t usual_taps(const vsum_band *band) {
  return divide_up((int64_t)band->width * band->sources, band->targets);
}

/* Whether an item can take neighbouring channels, in one load and one store. */
static bool has_aligned_channels(const vsum_map_job *job) {
  int64_t multiples = job->planes[0] | job->source_strides[1] | job->out_strides[1] |
                      (int64_t)((uintptr_t)job->source / (size_t)size_of(job->dtype) |
                                (uintptr_t)job->out / (size_t)size_of(job->out_dtype));
  for (int a = 0; a < VSUM_MAP_AXES; ++a)
    multiples |= job->bands[a].source_stride | job->bands[a].out_stride;
  return job->source_strides[0] == 1 && job->out_strides[0] == 1 && !job->chosen &&
         multiples % kMostPlanesInItem == 0;
}

static vsum_status add_gather(const vsum_setting *setting, vsum_plan *plan) {
  const vsum_map_job *job = &plan->map.job;
  vsum_map_items *items = &plan->map.items;
  int64_t pixels = job->planes[1], terms = 1;
  int64_t source_reach = 0, out_reach = 0; /* within a plane */
  bool divides = job->divisor != 1, is_signed = false;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    const vsum_band *band = &job->bands[a];
    items->targets[a] = divider_for(band->targets);
    pixels *= band->targets;
    terms *= least_of(usual_taps(band), kLeastTermsOfTeam);
    source_reach += llabs(band->source_stride) * (band->sources - 1);
    out_reach += llabs(band->out_stride) * (band->targets - 1);
    is_signed |= band->axis.kind == VSUM_MAP_CUBIC || band->axis.kind == VSUM_MAP_CUBIC_ANTIALIASED;
    divides |= band->axis.counts != VSUM_COUNT_NOTHING;
  }
  const int64_t channels = job->planes[0];
  const bool has_work = pixels * channels >= busy_threads(setting) || setting->forced_blocks;
  const int planes =
      has_work && channels >= kMostPlanesInItem && job->dtype != VSUM_F64 ? kMostPlanesInItem : 1;
  const int team = !has_work && terms >= kLeastTermsOfTeam ? kWarp : 1;
  const int64_t slots = divide_up(channels, planes);
  if (most_of(pixels * slots, most_of(source_reach, out_reach)) > INT32_MAX)
    return VSUM_ERROR_TOO_LARGE;
  const bool channels_last = llabs(job->out_strides[0]) < llabs(job->bands[0].out_stride);
  items->count = (uint32_t)(pixels * slots);
  const bool adjacent = planes > 1 && has_aligned_channels(job);
  items->slot_step = adjacent ? kMostPlanesInItem : 1;
  items->plane_step = adjacent ? 1 : (uint32_t)slots;
  for (int p = 0; p < planes; ++p)
    items->slots_with[p] = (uint32_t)clamp(channels - p * slots, 0, slots);
  items->source_step = items->plane_step * job->source_strides[0];
  items->out_step = items->plane_step * job->out_strides[0];
  items->inner_slots = divider_for(channels_last ? slots : 1);
  items->outer_slots = divider_for(channels_last ? 1 : slots);
  items->row_lane_bits = job->axes == 1
                             ? kLaneBits
                             : (int)clamp(bits_within(usual_taps(job->bands)) - 1, 0, kLaneBits);
  const int64_t taps = usual_taps(job->bands);
  const bool layers = !channels_last && team == 1 && taps > 1 &&
                      pixels * channels >= (int64_t)kOutputsPerLayered * job->bands[0].targets;
  items->layers = layers ? (int)taps + 1 : 0;
  vsum_reserve(plan, (void *)&items->layered,
               (int64_t)items->layers * job->bands[0].targets * (int64_t)sizeof *items->layered);
  vsum_add_launch(
      plan, &(vsum_launch){.kernel = {&gather_family,
                                      {job->dtype, job->out_dtype, job->axes, planes, team, divides,
                                       job->chosen != NULL, is_signed, adjacent}},
                           .blocks = divide_up(pixels * slots * team, kThreads),
                           .early = true,
                           .arguments = {&plan->map.job, items},
                           .adds_in = job->dtype == VSUM_F64 ? "bounds" : "interval",
                           .team = team});
  return VSUM_OK;
}

vsum_status vsum_plan_map(const vsum_setting *setting, const vsum_map_job *job, vsum_taker taker) {
  vsum_plan plan;
  vsum_start_plan(&plan, "map", VSUM_TERM_PRODUCT);
  if (!job->planes[0]) return taker.take(taker.owner, &plan);
  plan.map.job = *job;
  int64_t most_targets = 0;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    vsum_band *band = &plan.map.job.bands[a];
    vsum_reserve(&plan, (void *)&band->spans, band->targets * (int64_t)sizeof *band->spans);
    vsum_reserve(&plan, (void *)&band->taps, vsum_most_taps(band) * (int64_t)sizeof *band->taps);
    most_targets = most_of(most_targets, band->targets);
  }
  vsum_add_launch(&plan, &(vsum_launch){.kernel = {&tables_family, {0}},
                                        .blocks = divide_up(most_targets, kWarp),
                                        .slices = VSUM_MAP_AXES,
                                        .threads = kWarp,
                                        .arguments = {&plan.map.job, &plan.map.items}});
  const vsum_status status = add_gather(setting, &plan);
  return status ? status : taker.take(taker.owner, &plan);
}
