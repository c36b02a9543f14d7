#include "cuda/runtime/run.h"

#include <stdatomic.h>
#include <string.h>

#include "cuda/hooks.h"
#include "cuda/runtime/driver.h"

static atomic_int forced_blocks, forced_loads, forced_scatter, forced_fp64, forced_capability;
static _Atomic(unsigned long long *) redone;

static _Thread_local struct {
  vsum_outline plan;
  int launches; /* of all the call's plans */
} last;

vsum_status vsum_start_call(vsum_call *call, void *workspace, const vsum_memory *memory,
                            void *stream) {
  *call = (vsum_call){.setting = {.workspace = workspace,
                                  .on_demand = memory->on_demand,
                                  .forced_blocks = forced_blocks,
                                  .forced_loads = forced_loads,
                                  .forced_scatter = forced_scatter,
                                  .redone = redone},
                      .memory = memory,
                      .stream = stream};
  vsum_card *card = &call->setting.card;
  const vsum_status status = vsum_find_device(&call->device, card);
  const int fp64 = forced_fp64, capability = forced_capability;
  if (fp64) card->slow_fp64 = fp64 < 0;
  if (capability) card->capability = capability;
  return status;
}

static int launch(const vsum_call *call, vsum_launch *how, void *handle) {
  /* Only code for sm_90 or later waits, and an older driver cannot put such a launch in a graph. */
  const bool early =
      how->early && call->setting.card.capability >= 90 && vsum_cuda.version >= 12030;
  vsum_launch_attribute attribute = {kProgrammaticSerialization, {1}};
  const vsum_launch_config config = {.blocks = {(unsigned)how->blocks, (unsigned)how->slices, 1},
                                     .threads = {(unsigned)how->threads, 1, 1},
                                     .stream = call->stream,
                                     .attributes = &attribute,
                                     .attribute_count = early};
  return vsum_cuda.cuLaunchKernelEx(&config, handle, how->arguments, NULL);
}

static vsum_status queue(const vsum_call *call, vsum_plan *plan) {
  vsum_outline *outline = &plan->outline;
  char *scratch = NULL;
  if (outline->scratch) {
    scratch = call->memory->scratch(call->memory->owner, outline->scratch);
    if (!scratch) return VSUM_ERROR_SCRATCH;
    vsum_give_scratch(plan, scratch);
  }
  /* Nothing is queued until every kernel is there. */
  void *handles[kMostLaunches];
  for (int i = 0; i < outline->count; ++i) {
    const vsum_status status =
        vsum_find_kernel(call->device, &outline->launches[i].kernel, call->setting.card.capability,
                         call->memory, &handles[i]);
    if (status) return status;
  }
  int error =
      outline->cleared ? vsum_cuda.cuMemsetD8Async(scratch, 0, outline->cleared, call->stream) : 0;
  for (int i = 0; i < outline->count && !error; ++i)
    error = launch(call, &outline->launches[i], handles[i]);
  return vsum_status_of(error);
}

static vsum_status run(void *owner, vsum_plan *plan) {
  const vsum_call *call = owner;
  const vsum_outline *outline = &plan->outline;
  memcpy(&last.plan, outline,
         offsetof(vsum_outline, launches) + (size_t)outline->count * sizeof(vsum_launch));
  last.launches += outline->count;
  const vsum_status status = queue(call, plan);
  /* A launch that never came did not clear up after those before it. */
  if (status && status != VSUM_ERROR_SCRATCH && call->setting.workspace)
    vsum_cuda.cuMemsetD8Async(call->setting.workspace, 0, kWorkspaceBytes, call->stream);
  return status;
}

vsum_taker vsum_runner(vsum_call *call) {
  last.plan.count = last.launches = 0;
  return (vsum_taker){run, call};
}

void vsum_private_cuda_trace(char *text, size_t size) {
  vsum_print_outline(&last.plan, last.launches, text, size);
}

void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads) {
  forced_blocks = blocks;
  forced_loads = loads;
}

void vsum_private_cuda_force_scatter(int32_t how) {
  forced_scatter = how;
}

void vsum_private_cuda_force_fp64(int32_t rate) {
  forced_fp64 = rate;
}

void vsum_private_cuda_force_capability(int32_t capability) {
  forced_capability = capability;
}

void vsum_private_cuda_count_redone(unsigned long long *count) {
  redone = count;
}
