/* Plans a separable map: one launch fills in the tables, and one gathers the outputs. */
#include <stdlib.h>

#include "cuda/plan/planner.h"

static const vsum_family
    tables_family = {"tables", "map/tables.cuh", "map::tables_kernel"},
    gather_family = {
        "gather", "map/gather.cuh",
        "map::gather_kernel<TypeOf<%d>, TypeOf<%d>, map::Shape<%d, %d, %d, %d, %d, %d, %d, %d>>"};

/* None of these can change a result. */
enum {
  kSmallTables = 1 << 16, /* bytes */
  kMostParts = 256,
  kWavesInRound = 4,       /* at least */
  kOutputsPerLayered = 64, /* that share a target of the last axis, to be worth copying its taps */
  kLeastTermsOfTeam = 256, /* for each output, if the outputs alone would leave the card idle */
  kSmallTeam = 4 /* if they would leave it partly so; each of its lanes takes whole rows */
};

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

/* 1, 2 or 4 if most targets have no more taps than that, and else 0. */
static int held_taps(const vsum_band *band) {
  const int64_t most =
      ((int64_t)band->width * band->sources + (int64_t)band->targets * 3 / 4) / band->targets;
  return most <= 4 ? 1 << bits_for(most) : 0;
}

static void deal_out_rounds(const vsum_setting *setting, const vsum_map_job *job,
                            vsum_map_items *items) {
  const int64_t outers = job->planes[1] * items->outer_slots.size;
  const int64_t waves = items->count / busy_threads(setting);
  const int64_t rounds = clamp(setting->forced_blocks ? 6 : waves / kWavesInRound, 1, kMostRounds);
  items->outers_in_round = (uint32_t)divide_up(outers, rounds);
  items->in_round = (uint32_t)(items->count / outers * items->outers_in_round);
}

/* Long items in very few waves leave the card partly idle for most of the last. Teams must fill
 * whole warps in every round. */
static bool splits_well(const vsum_setting *setting, const vsum_map_job *job,
                        const vsum_map_items *items) {
  return items->count < kWavesInRound * busy_threads(setting) &&
         items->count / job->planes[1] * kSmallTeam % kWarp == 0;
}

/* Layers need `spare` bytes of scratch. */
static vsum_status add_gather(const vsum_setting *setting, int64_t spare, vsum_plan *plan) {
  const vsum_map_job *job = &plan->map.job;
  vsum_map_items *items = &plan->map.items;
  int64_t pixels = job->planes[1], terms = 1;
  int64_t source_reach = 0, out_reach = 0; /* within a plane */
  bool divides = job->divisor != 1, is_signed = false;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    const vsum_band *band = &job->bands[a];
    pixels *= items->targets[a].size;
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
  const int64_t slots = divide_up(channels, planes);
  if (most_of(pixels * slots, most_of(source_reach, out_reach)) > INT32_MAX)
    return VSUM_ERROR_TOO_LARGE;
  const bool channels_last = llabs(job->out_strides[0]) < llabs(job->bands[0].out_stride);
  items->count = (uint32_t)(pixels * slots);
  const bool adjacent = planes > 1 && has_aligned_channels(job);
  const int team = terms < kLeastTermsOfTeam                                       ? 1
                   : !has_work                                                     ? kWarp
                   : adjacent && channels_last && splits_well(setting, job, items) ? kSmallTeam
                                                                                   : 1;
  items->slot_step = adjacent ? kMostPlanesInItem : 1;
  items->plane_step = adjacent ? 1 : (uint32_t)slots;
  for (int p = 0; p < planes; ++p)
    items->slots_with[p] = (uint32_t)clamp(channels - p * slots, 0, slots);
  items->source_step = items->plane_step * job->source_strides[0];
  items->out_step = items->plane_step * job->out_strides[0];
  items->inner_slots = divider_for(channels_last ? slots : 1);
  items->outer_slots = divider_for(channels_last ? 1 : slots);
  const int64_t taps = usual_taps(job->bands), in_row = team == kWarp ? taps / 2 : 1;
  items->row_lane_bits = bits_within(job->axes == 1 ? team : clamp(in_row, 1, team));
  const bool layers = !channels_last && team == 1 && taps > 1 &&
                      (taps + 1) * job->bands[0].targets * (int64_t)sizeof(vsum_tap) <= spare &&
                      pixels * channels >= (int64_t)kOutputsPerLayered * job->bands[0].targets;
  items->layers = layers ? (int)taps + 1 : 0;
  vsum_reserve(plan, (void *)&items->layered,
               (int64_t)items->layers * job->bands[0].targets * (int64_t)sizeof *items->layered);
  deal_out_rounds(setting, job, items);
  const int held = planes > 1 && team == 1 ? held_taps(job->bands) : 0;
  vsum_add_launch(
      plan, &(vsum_launch){.kernel = {&gather_family,
                                      {job->dtype, job->out_dtype, job->axes, planes, team, divides,
                                       job->chosen != NULL, is_signed, adjacent, held}},
                           .blocks = divide_up((int64_t)items->in_round * team, kThreads),
                           .early = true,
                           .arguments = {&plan->map.job, items},
                           .adds_in = job->dtype == VSUM_F64 ? "bounds" : "interval",
                           .team = team});
  return VSUM_OK;
}

static int64_t table_bytes(const vsum_band *band) {
  return band->targets * (int64_t)sizeof *band->spans +
         vsum_most_taps(band) * (int64_t)sizeof *band->taps;
}

static int64_t tensor_bytes(const vsum_map_job *job) {
  int64_t source = size_of(job->dtype), out = size_of(job->out_dtype);
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    source *= job->bands[a].sources;
    out *= job->bands[a].targets;
  }
  return (source + out) * job->planes[0] * job->planes[1];
}

/* How an axis is cut into parts. */
typedef struct cut {
  int axis;
  int64_t targets, taps; /* the most in a part */
  int64_t spare;         /* bytes */
} cut;

/* The tables of a few long signals are larger than the signals. A part then takes about half
 * of their bytes. */
static cut cut_for(const vsum_setting *setting, const vsum_map_job *job) {
  const int64_t budget = tensor_bytes(job) + (setting->forced_blocks ? 1024 : kSmallTables);
  cut by = {.spare = budget};
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    by.spare -= table_bytes(&job->bands[a]);
    if (table_bytes(&job->bands[a]) > table_bytes(&job->bands[by.axis])) by.axis = a;
  }
  const vsum_band *band = &job->bands[by.axis];
  const int64_t parts = by.spare < 0 ? divide_up(table_bytes(band), budget / 2) : 1;
  by.targets = divide_up(band->targets, least_of(parts, kMostParts));
  for (int64_t end = 0, before = 0; end < band->targets;) {
    end = least_of(end + by.targets, band->targets);
    const int64_t after = vsum_taps_before(band, end);
    by.taps = most_of(by.taps, after - before);
    before = after;
  }
  return by;
}

static vsum_status plan_part(const vsum_setting *setting, const vsum_map_job *job, cut by,
                             int64_t first, vsum_plan *plan) {
  vsum_map_items *items = &plan->map.items;
  vsum_start_plan(plan, "map", VSUM_TERM_PRODUCT);
  plan->map.job = *job;
  plan->map.job.first.targets[by.axis] = (int32_t)first;
  int64_t most_targets = 0;
  for (int a = 0; a < VSUM_MAP_AXES; ++a) {
    vsum_band *band = &plan->map.job.bands[a];
    const int64_t targets = a == by.axis ? by.targets : band->targets,
                  taps = a == by.axis ? by.taps : vsum_most_taps(band),
                  start = plan->map.job.first.targets[a];
    items->targets[a] = divider_for(least_of(targets, band->targets - start));
    items->first_taps[a] = vsum_taps_before(band, start);
    vsum_reserve(plan, (void *)&band->spans, targets * (int64_t)sizeof *band->spans);
    vsum_reserve(plan, (void *)&band->taps, taps * (int64_t)sizeof *band->taps);
    most_targets = most_of(most_targets, targets);
  }
  vsum_add_launch(plan, &(vsum_launch){.kernel = {&tables_family, {0}},
                                       .blocks = divide_up(most_targets, kThreads),
                                       .slices = VSUM_MAP_AXES,
                                       .arguments = {&plan->map.job, items}});
  return add_gather(setting, by.spare, plan);
}

vsum_status vsum_plan_map(const vsum_setting *setting, const vsum_map_job *job, vsum_taker taker) {
  vsum_plan plan;
  vsum_start_plan(&plan, "map", VSUM_TERM_PRODUCT);
  if (!job->planes[0]) return taker.take(taker.owner, &plan);
  const cut by = cut_for(setting, job);
  vsum_status status = plan_part(setting, job, by, 0, &plan);
  if (!status) status = taker.take(taker.owner, &plan);
  /* If that plan was run, the other parts take its scratch, which starts with this table. */
  char *scratch = (char *)plan.map.job.bands[0].spans;
  for (int64_t first = by.targets; first < job->bands[by.axis].targets && scratch && !status;
       first += by.targets) {
    plan_part(setting, job, by, first, &plan); /* it is no larger than the first */
    status = vsum_take_later_part(&plan, scratch, taker);
  }
  return status;
}
