/* Weighted scatter sums and samplings on CUDA. */
#include "api/entry.h"
#include "cuda/runtime/run.h"

static vsum_status measure(const vsum_weighted_job *job, size_t *size) {
  vsum_call call;
  vsum_status status = vsum_check_pointer(size, _Alignof(size_t));
  if (!status) status = vsum_start_call(&call, NULL, &(vsum_memory){0}, NULL);
  return status ? status : vsum_plan_weighted(&call.setting, job, vsum_measurer(size));
}

static vsum_status run(const vsum_weighted_job *job, const vsum_memory *memory, void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_weighted(&call.setting, job, vsum_runner(&call));
}

vsum_status vsum_cuda_weighted_scratch_size(const vsum_weighted *sum, size_t *size) {
  vsum_weighted_job job;
  const vsum_status status = vsum_check_weighted(sum, &job);
  return status ? status : measure(&job, size);
}

vsum_status vsum_private_cuda_weighted_add(const vsum_weighted *sum, vsum_strays strays,
                                           const vsum_memory *memory, void *stream) {
  vsum_weighted_job job;
  const vsum_status status = vsum_check_weighted(sum, &job);
  job.scatter.strays = strays;
  return status ? status : run(&job, memory, stream);
}

vsum_status vsum_cuda_weighted_add(const vsum_weighted *sum, void *scratch, size_t scratch_size,
                                   void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_weighted_add(sum, (vsum_strays){0}, &memory, stream);
}

vsum_status vsum_cuda_sampling_scratch_size(const vsum_sampling *sampling, size_t *size) {
  vsum_weighted_job job;
  const vsum_status status = vsum_check_sampling(sampling, &job);
  return status ? status : measure(&job, size);
}

vsum_status vsum_private_cuda_sampling(const vsum_sampling *sampling, const vsum_memory *memory,
                                       void *stream) {
  vsum_weighted_job job;
  const vsum_status status = vsum_check_sampling(sampling, &job);
  return status ? status : run(&job, memory, stream);
}

vsum_status vsum_cuda_sampling(const vsum_sampling *sampling, void *scratch, size_t scratch_size,
                               void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_sampling(sampling, &memory, stream);
}
