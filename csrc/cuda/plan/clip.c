/* Packs the gradients to be scaled into few launches. */
#include "cuda/plan/planner.h"

static const vsum_family clip_family = {"clip", "clip.cuh", "clip_kernel<TypeOf<%d>>"};

/* Blocks would race over memory that two gradients share, so the second takes a new launch. */
static bool overlaps_any(const vsum_inputs *inputs, vsum_entry next) {
  const uint64_t size = (uint64_t)size_of(inputs->dtype);
  for (int i = 0; i < inputs->size; ++i) {
    const uintptr_t a = (uintptr_t)next.data, b = (uintptr_t)inputs->entries[i].data;
    if (a - b < inputs->entries[i].count * size || b - a < next.count * size) return true;
  }
  return false;
}

vsum_status vsum_plan_clip(const vsum_setting *setting, const vsum_clip *clip, vsum_taker taker) {
  vsum_status status = VSUM_OK;
  for (int64_t i = 0; i < clip->count && !status;) {
    vsum_inputs inputs = {.dtype = clip->dtype};
    for (; i < clip->count; ++i) {
      const vsum_entry next = {clip->gradients[i].data, (uint64_t)clip->gradients[i].count};
      if (!has_room_for(&inputs, next) || overlaps_any(&inputs, next)) break;
      append(&inputs, next);
    }
    vsum_plan plan;
    vsum_start_plan(&plan, "clip", VSUM_TERM_VALUE);
    vsum_list *list = &plan.whole.exact.source.list;
    const unsigned tiles = vsum_make_list(&inputs, kClipLoads, list);
    plan.whole.factor = clip->factor;
    vsum_add_launch(
        &plan, &(vsum_launch){.kernel = {&clip_family, {clip->dtype}},
                              .blocks = least_of(tiles, vsum_wave(setting, kMostBlocksPerSm, 0)),
                              .arguments = {list, &plan.whole.factor},
                              .reads = "list"});
    status = taker.take(taker.owner, &plan);
  }
  return status;
}
