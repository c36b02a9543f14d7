// The C ABI on CUDA: check the arguments, and pass the job on.
#include "api/checks.h"
#include "cuda/route.cuh"
#include "vsum.h"

namespace {

using vsum::Launch;

vsum_status start(Launch *launch, void *workspace, size_t size, void *stream) {
  if (vsum_check_pointer(workspace, 16) || size < vsum::kWorkspaceBytes)
    return VSUM_ERROR_WORKSPACE;
  launch->workspace = static_cast<vsum::LibraryWorkspace *>(workspace);
  launch->stream = stream;
  return vsum::prepare(launch);
}

vsum_status check_state(const vsum_state *state) {
  return vsum_check_pointer(state, alignof(vsum_state));
}

// A short form's sum, of arguments that have been checked.
vsum_status sum(const Launch &launch, const vsum_tensor *inputs, int64_t count, void *out,
                vsum_dtype dtype) {
  const vsum_reduction reduction = {sizeof reduction, VSUM_SUM, inputs, count, 0, out, dtype,
                                    nullptr,          0};
  const bool of_totals = count == 1 && vsum_is_total(inputs->dtype);
  return vsum::reduce(launch,
                      {&reduction,
                       VSUM_TERM_VALUE,
                       count,
                       1,
                       of_totals,
                       VSUM_TOTAL_F32,
                       {VSUM_ENDING_NONE, dtype, 0}},
                      nullptr);
}

vsum_status sum_state(const vsum_state *state, void *out, vsum_dtype dtype, void *stream) {
  const vsum_tensor input = {state, VSUM_TOTAL_F32, 0, 0, nullptr, nullptr};
  Launch launch = {};
  launch.stream = stream;
  return sum(launch, &input, 1, out, dtype);
}

}  // namespace

size_t vsum_cuda_workspace_size() {
  return vsum::kWorkspaceBytes;
}

vsum_status vsum_cuda_scratch_size(const vsum_reduction *reduction, size_t *size) {
  vsum_job job;
  Launch launch = {};
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = vsum_check_pointer(size, alignof(size_t));
  if (!status) status = vsum::prepare(&launch);
  if (!status) *size = vsum::scratch_size(launch, job);
  return status;
}

vsum_status vsum_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                             size_t workspace_size, void *scratch, size_t scratch_size,
                             void *stream) {
  vsum_job job;
  Launch launch = {};
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = start(&launch, workspace, workspace_size, stream);
  if (status) return status;
  const size_t needed = vsum::scratch_size(launch, job);
  if (needed && (vsum_check_pointer(scratch, 16) || scratch_size < needed))
    return VSUM_ERROR_SCRATCH;
  status = vsum::reduce(launch, job, scratch);
  // A launch that failed, as for want of memory to load it, did not clear up after those before it.
  if (status)
    cudaMemsetAsync(workspace, 0, vsum::kWorkspaceBytes, static_cast<cudaStream_t>(stream));
  return status;
}

vsum_status vsum_cuda_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype,
                          void *workspace, size_t workspace_size, void *stream) {
  Launch launch = {};
  vsum_status status = vsum_check_short_out(out, out_dtype);
  if (!status) status = vsum_check_short_inputs(input, 1);
  if (!status) status = start(&launch, workspace, workspace_size, stream);
  return status ? status : sum(launch, input, 1, out, out_dtype);
}

vsum_status vsum_cuda_add(vsum_state *state, const vsum_tensor *inputs, int64_t count,
                          void *workspace, size_t workspace_size, void *stream) {
  Launch launch = {};
  vsum_status status = check_state(state);
  if (!status) status = vsum_check_short_inputs(inputs, count);
  if (!status) status = start(&launch, workspace, workspace_size, stream);
  return status ? status : sum(launch, inputs, count, state, VSUM_TOTAL_F32);
}

vsum_status vsum_cuda_merge(vsum_state *state, const vsum_state *other, void *stream) {
  if (check_state(state) || check_state(other)) return VSUM_ERROR_POINTER;
  return sum_state(other, state, VSUM_TOTAL_F32, stream);
}

vsum_status vsum_cuda_round(const vsum_state *state, void *out, vsum_dtype out_dtype,
                            void *stream) {
  vsum_status status = check_state(state);
  if (!status) status = vsum_check_short_out(out, out_dtype);
  return status ? status : sum_state(state, out, out_dtype, stream);
}
