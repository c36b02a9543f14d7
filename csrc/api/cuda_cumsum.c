/* Running sums in the C ABI, on CUDA. */
#include "api/cumsum.h"
#include "api/entry.h"
#include "cuda/plan/cumsum.h"
#include "cuda/runtime/run.h"

vsum_status vsum_cuda_cumsum_scratch_size(const vsum_cumsum *cumsum, size_t *size) {
  vsum_cumsum_job job;
  vsum_call call;
  vsum_status status = vsum_check_cumsum(cumsum, &job);
  if (!status) status = vsum_check_pointer(size, _Alignof(size_t));
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  return status ? status : vsum_plan_cumsum(&call.setting, &job, vsum_measurer(size));
}

vsum_status vsum_private_cuda_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                     void *stream) {
  vsum_cumsum_job job;
  vsum_call call;
  vsum_status status = vsum_check_cumsum(cumsum, &job);
  if (!status) status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_cumsum(&call.setting, &job, vsum_runner(&call));
}

vsum_status vsum_cuda_cumsum(const vsum_cumsum *cumsum, void *scratch, size_t scratch_size,
                             void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_cumsum(cumsum, &memory, stream);
}

/* The rows and the long columns of a matrix, in place. */
void vsum_list_cumsums(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker) {
  static _Alignas(kVectorBytes) char nowhere[kVectorBytes];
  const int64_t sizes[] = {1 << 16, 64};
  for (int dim = 0; dim < 2; ++dim) {
    const vsum_cumsum cumsum = {sizeof cumsum, dim,   {nowhere, dtype, 0, 2, sizes, NULL},
                                nowhere,       dtype, NULL};
    vsum_cumsum_job job;
    if (!vsum_check_cumsum(&cumsum, &job)) vsum_plan_cumsum(setting, &job, taker);
  }
}
