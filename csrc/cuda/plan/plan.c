/* Builds and prints plans. */
#include <stdio.h>
#include <string.h>

#include "cuda/plan/planner.h"

int64_t vsum_wave(const vsum_setting *setting, int blocks_per_sm, int shared_kib) {
  const vsum_card *card = &setting->card;
  const int64_t fitting = least_of(card->threads_per_sm / kThreads,
                                   card->shared_kib_per_sm / (shared_kib + 1)); /* CUDA keeps 1 */
  return card->sms * clamp(fitting, 1, blocks_per_sm);
}

unsigned vsum_tile_blocks(const vsum_setting *setting, vsum_flight flight, int64_t wave,
                          unsigned tiles) {
  if (!setting->forced_blocks) return vsum_blocks_for(&setting->card, flight, wave, tiles);
  return (unsigned)least_of(least_of(setting->forced_blocks, tiles), kMaxBlocks);
}

vsum_sink vsum_sink_for(void *out, vsum_result result, int64_t times) {
  const bool plain = result.ending == VSUM_ENDING_NONE && (times == 1 || times == -1) &&
                     (result.dtype == VSUM_F32 || result.dtype == VSUM_F64);
  return (vsum_sink){out, result, times, plain};
}

void vsum_start_plan(vsum_plan *plan, const char *engine, vsum_term term) {
  vsum_outline *outline = &plan->outline;
  outline->engine = engine;
  outline->method = NULL;
  outline->term = term;
  outline->scratch = outline->cleared = plan->scratch_used = 0;
  outline->count = plan->pointer_count = 0;
}

void vsum_add_launch(vsum_plan *plan, const vsum_launch *launch) {
  assert(plan->outline.count < kMostLaunches);
  vsum_launch *added = &plan->outline.launches[plan->outline.count++];
  *added = *launch;
  if (!added->slices) added->slices = 1;
  if (!added->threads) added->threads = kThreads;
}

void vsum_reserve(vsum_plan *plan, void *pointer, int64_t bytes) {
  assert(plan->pointer_count < kMostScratchPointers);
  plan->pointers[plan->pointer_count].pointer = pointer;
  plan->pointers[plan->pointer_count++].offset = plan->scratch_used;
  plan->scratch_used += (size_t)divide_up(bytes, kVectorBytes) * kVectorBytes;
  if (plan->outline.scratch < plan->scratch_used) plan->outline.scratch = plan->scratch_used;
}

static vsum_status note_scratch(void *size, vsum_plan *plan) {
  *(size_t *)size = plan->outline.scratch;
  return VSUM_OK;
}

vsum_taker vsum_measurer(size_t *size) {
  return (vsum_taker){note_scratch, size};
}

void vsum_give_scratch(vsum_plan *plan, char *scratch) {
  for (int i = 0; i < plan->pointer_count; ++i) {
    const char *address = scratch + plan->pointers[i].offset;
    memcpy(plan->pointers[i].pointer, (const void *)&address, sizeof address);
  }
}

vsum_status vsum_take_later_part(vsum_plan *plan, char *scratch, vsum_taker taker) {
  vsum_give_scratch(plan, scratch);
  plan->outline.scratch = 0;
  return taker.take(taker.owner, plan);
}

void vsum_describe_kernel(const vsum_kernel *kernel, char text[kMostKernelText]) {
  static_assert(kMostConstants == 14, "each is passed below");
  const int *c = kernel->constants;
  const int used = snprintf(text, kMostKernelText, "cuda/kernels/%s ", kernel->family->header);
  snprintf(text + used, (size_t)(kMostKernelText - used), kernel->family->pattern, c[0], c[1], c[2],
           c[3], c[4], c[5], c[6], c[7], c[8], c[9], c[10], c[11], c[12], c[13]);
}

void vsum_print_outline(const vsum_outline *outline, int launches, char *text, size_t size) {
  size_t used = (size_t)snprintf(
      text, size, "engine=%s %s=%s scratch=%zu launches=%d\n",
      outline->engine ? outline->engine : "none", outline->method ? "method" : "term",
      outline->method ? outline->method : vsum_traits_of(outline->term).name, outline->scratch,
      launches);
  for (int i = 0; i < outline->count && used < size; ++i) {
    const vsum_launch *launch = &outline->launches[i];
    used += (size_t)snprintf(
        text + used, size - used, "kernel=%s reads=%s adds_in=%s blocks=%dx%d team=%d\n",
        launch->kernel.family->name, launch->reads ? launch->reads : "elements",
        launch->adds_in ? launch->adds_in : "none", (int)launch->blocks, (int)launch->slices,
        launch->team);
  }
}
