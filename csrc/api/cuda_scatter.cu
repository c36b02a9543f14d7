// The C ABI's scatter sums on CUDA: check the arguments, and pass the job on.
#include "api/checks.h"
#include "cuda/hooks.h"
#include "cuda/scatter/plan.cuh"

namespace {

vsum_status prepare(const vsum_scatter *scatter, vsum_scatter_job *job, vsum::Context *context) {
  const vsum_status status = vsum_check_scatter(scatter, job);
  return status ? status : context->read_device();
}

}  // namespace

vsum_status vsum_cuda_scatter_scratch_size(const vsum_scatter *scatter, size_t *size) {
  vsum_scatter_job job;
  vsum::Context context;
  vsum_status status = prepare(scatter, &job, &context);
  if (!status) status = vsum_check_pointer(size, alignof(size_t));
  if (!status) *size = vsum::scatter::scratch_size(context, job);
  return status;
}

vsum_status vsum_cuda_scatter_add(const vsum_scatter *scatter, void *scratch, size_t scratch_size,
                                  void *stream) {
  vsum_scatter_job job;
  vsum::Context context = {nullptr, stream};
  if (const vsum_status status = prepare(scatter, &job, &context)) return status;
  return vsum::scatter::run(context, job, scratch,
                            vsum_check_pointer(scratch, 16) ? 0 : scratch_size);
}

vsum_status vsum_private_cuda_scatter_add(const vsum_scatter *scatter, vsum_strays strays,
                                          const vsum_memory *memory, void *stream) {
  vsum_scatter_job job;
  vsum::Context context = {nullptr, stream, *memory};
  const vsum_status status = prepare(scatter, &job, &context);
  job.strays = strays;
  return status ? status : vsum::scatter::run(context, job);
}

vsum_status vsum_private_cuda_scatter_plan(const vsum_scatter *scatter, char *text, size_t size) {
  vsum_scatter_job job;
  vsum::Context context;
  const vsum_status status = prepare(scatter, &job, &context);
  if (!status) vsum::scatter::print_plan(context, job, text, size);
  return status;
}
