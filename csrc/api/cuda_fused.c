/* The calls of vsum_fused.h. */
#include "api/entry.h"
#include "cuda/plan/fused.h"
#include "cuda/runtime/run.h"

vsum_status vsum_private_cuda_differences(const vsum_differences *job, const vsum_memory *memory,
                                          void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_differences(&call.setting, *job, vsum_runner(&call));
}

vsum_status vsum_private_cuda_row_dots(const vsum_row_dots *dots, const vsum_memory *memory,
                                       void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_row_dots(&call.setting, *dots, vsum_runner(&call));
}

vsum_status vsum_private_cuda_norms(const vsum_norms *norms, const vsum_memory *memory,
                                    void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_norms(norms, vsum_runner(&call));
}

vsum_status vsum_private_cuda_loss(const vsum_loss *loss, const vsum_memory *memory, void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_loss(&call.setting, *loss, vsum_runner(&call));
}

vsum_status vsum_private_cuda_bags(const vsum_bags *bags, const vsum_memory *memory, void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_bags(&call.setting, *bags, vsum_runner(&call));
}

vsum_status vsum_private_cuda_vary_complex(const vsum_reduction *reduction,
                                           const vsum_memory *memory, void *stream) {
  vsum_job job;
  vsum_call call;
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_complex_variance(&call.setting, &job, vsum_runner(&call));
}
