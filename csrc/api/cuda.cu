// The C ABI on CUDA: check the arguments, and pass the job on.
#include "api/checks.h"
#include "cuda/plan.cuh"
#include "vsum.h"

namespace {

vsum_status run(const vsum_job &job, void *workspace, void *stream, vsum_memory memory = {}) {
  vsum::Context context = {static_cast<vsum::LibraryWorkspace *>(workspace), stream, memory};
  const vsum_status status = context.read_device();
  return status ? status : vsum::run_job(context, job);
}

vsum_status check_workspace(const void *workspace, size_t size) {
  return vsum_check_pointer(workspace, 16) || size < vsum::kWorkspaceBytes ? VSUM_ERROR_WORKSPACE
                                                                           : VSUM_OK;
}

vsum_status check_state(const vsum_state *state) {
  return vsum_check_pointer(state, alignof(vsum_state));
}

// A short form's sum, of arguments that have been checked.
vsum_status sum(const vsum_tensor *inputs, int64_t count, void *out, vsum_dtype dtype,
                void *workspace, void *stream) {
  vsum_job job = {};
  job.reduction.inputs = inputs;
  job.reduction.count = job.layouts = count;
  job.reduction.out = out;
  job.reduction.out_dtype = dtype;
  job.term = VSUM_TERM_VALUE;
  job.outputs = 1;
  job.of_totals = count == 1 && vsum_is_total(inputs->dtype);
  job.total = VSUM_TOTAL_F32;
  job.result = {VSUM_ENDING_NONE, dtype, 0};
  return run(job, workspace, stream);
}

vsum_status sum_state(const vsum_state *state, void *out, vsum_dtype dtype, void *stream) {
  const vsum_tensor input = {state, VSUM_TOTAL_F32, 0, 0, nullptr, nullptr};
  return sum(&input, 1, out, dtype, nullptr, stream);
}

}  // namespace

size_t vsum_cuda_workspace_size() {
  return vsum::kWorkspaceBytes;
}

vsum_status vsum_cuda_scratch_size(const vsum_reduction *reduction, size_t *size) {
  vsum_job job;
  vsum::Context context;
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = vsum_check_pointer(size, alignof(size_t));
  if (!status) status = context.read_device();
  if (status) return status;
  vsum::Plan plan;
  vsum::make_plan(context, job, &plan);
  *size = plan.scratch;
  return VSUM_OK;
}

vsum_status vsum_private_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                                     const vsum_memory *memory, void *stream) {
  vsum_job job;
  const vsum_status status = vsum_check_reduction(reduction, &job);
  return status ? status : run(job, workspace, stream, *memory);
}

vsum_status vsum_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                             size_t workspace_size, void *scratch, size_t scratch_size,
                             void *stream) {
  struct Given {
    void *memory;
    size_t size;
  } given = {scratch, vsum_check_pointer(scratch, 16) ? 0 : scratch_size};
  const auto take = [](void *owner, size_t size) {
    const Given &all = *static_cast<Given *>(owner);
    return size <= all.size ? all.memory : nullptr;
  };
  vsum_job job;
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = check_workspace(workspace, workspace_size);
  return status ? status : run(job, workspace, stream, {take, &given, nullptr, false});
}

vsum_status vsum_cuda_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype,
                          void *workspace, size_t workspace_size, void *stream) {
  vsum_status status = vsum_check_short_out(out, out_dtype);
  if (!status) status = vsum_check_short_inputs(input, 1);
  if (!status) status = check_workspace(workspace, workspace_size);
  return status ? status : sum(input, 1, out, out_dtype, workspace, stream);
}

vsum_status vsum_cuda_add(vsum_state *state, const vsum_tensor *inputs, int64_t count,
                          void *workspace, size_t workspace_size, void *stream) {
  vsum_status status = check_state(state);
  if (!status) status = vsum_check_short_inputs(inputs, count);
  if (!status) status = check_workspace(workspace, workspace_size);
  return status ? status : sum(inputs, count, state, VSUM_TOTAL_F32, workspace, stream);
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
