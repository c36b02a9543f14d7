/* The C ABI on CUDA: check the arguments, plan the job, and run or measure the plan. */
#include "api/entry.h"
#include "cuda/hooks.h"
#include "cuda/runtime/run.h"
#include "vsum.h"

static vsum_status run_reduction(const vsum_job *job, void *workspace, const vsum_memory *memory,
                                 void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, workspace, memory, stream);
  return status ? status : vsum_plan_reduction(&call.setting, job, vsum_runner(&call));
}

static vsum_status check_workspace(const void *workspace, size_t size) {
  return vsum_check_pointer(workspace, 16) || size < kWorkspaceBytes ? VSUM_ERROR_WORKSPACE
                                                                     : VSUM_OK;
}

static vsum_status check_state(const vsum_state *state) {
  return vsum_check_pointer(state, _Alignof(vsum_state));
}

size_t vsum_cuda_workspace_size(void) {
  return kWorkspaceBytes;
}

vsum_status vsum_cuda_scratch_size(const vsum_reduction *reduction, size_t *size) {
  vsum_job job;
  vsum_call call;
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = vsum_check_pointer(size, _Alignof(size_t));
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  if (status) return status;
  *size = 0;
  if (job.layouts != 1) return VSUM_OK; /* a list needs none */
  return vsum_plan_reduction(&call.setting, &job, vsum_measurer(size));
}

vsum_status vsum_private_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                                     const vsum_memory *memory, void *stream) {
  vsum_job job;
  const vsum_status status = vsum_check_reduction(reduction, &job);
  return status ? status : run_reduction(&job, workspace, memory, stream);
}

vsum_status vsum_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                             size_t workspace_size, void *scratch, size_t scratch_size,
                             void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  vsum_job job;
  vsum_status status = vsum_check_reduction(reduction, &job);
  if (!status) status = check_workspace(workspace, workspace_size);
  return status ? status : run_reduction(&job, workspace, &memory, stream);
}

/* A short form's sum, of arguments that have been checked. */
static vsum_status sum(const vsum_tensor *inputs, int64_t count, void *out, vsum_dtype dtype,
                       void *workspace, void *stream) {
  const vsum_job job = {
      .reduction = {.inputs = inputs, .count = count, .out = out, .out_dtype = dtype},
      .term = VSUM_TERM_VALUE,
      .layouts = count,
      .outputs = 1,
      .of_totals = count == 1 && vsum_is_total(inputs->dtype),
      .total = VSUM_TOTAL_F32,
      .result = {VSUM_ENDING_NONE, dtype, 0}};
  return run_reduction(&job, workspace, &no_memory, stream);
}

static vsum_status sum_state(const vsum_state *state, void *out, vsum_dtype dtype, void *stream) {
  return sum(&(vsum_tensor){.data = state, .dtype = VSUM_TOTAL_F32}, 1, out, dtype, NULL, stream);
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

vsum_status vsum_cuda_scatter_scratch_size(const vsum_scatter *scatter, size_t *size) {
  vsum_scatter_job job;
  vsum_call call;
  vsum_status status = vsum_check_scatter(scatter, &job);
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  if (!status) status = vsum_check_pointer(size, _Alignof(size_t));
  return status ? status : vsum_plan_scatter(&call.setting, &job, vsum_measurer(size));
}

vsum_status vsum_private_cuda_scatter_add(const vsum_scatter *scatter, vsum_strays strays,
                                          const vsum_memory *memory, void *stream) {
  vsum_scatter_job job;
  vsum_call call;
  vsum_status status = vsum_check_scatter(scatter, &job);
  if (!status) status = vsum_start_call(&call, NULL, memory, stream);
  job.strays = strays;
  return status ? status : vsum_plan_scatter(&call.setting, &job, vsum_runner(&call));
}

vsum_status vsum_cuda_scatter_add(const vsum_scatter *scatter, void *scratch, size_t scratch_size,
                                  void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_scatter_add(scatter, (vsum_strays){0}, &memory, stream);
}

static vsum_status print_plan(void *owner, vsum_plan *plan) {
  const given *text = owner;
  vsum_print_outline(&plan->outline, plan->outline.count, text->memory, text->size);
  return VSUM_OK;
}

vsum_status vsum_private_cuda_scatter_plan(const vsum_scatter *scatter, char *text, size_t size) {
  vsum_scatter_job job;
  vsum_call call;
  vsum_status status = vsum_check_scatter(scatter, &job);
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  const vsum_taker printer = {print_plan, &(given){text, size}};
  return status ? status : vsum_plan_scatter(&call.setting, &job, printer);
}

vsum_status vsum_private_cuda_clip(const vsum_clip *clip, const vsum_memory *memory, void *stream) {
  vsum_call call;
  const vsum_status status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_clip(&call.setting, clip, vsum_runner(&call));
}

vsum_status vsum_cuda_map_scratch_size(const vsum_map *map, size_t *size) {
  vsum_map_job job;
  vsum_call call;
  vsum_status status = vsum_check_map(map, &job);
  if (!status) status = vsum_check_pointer(size, _Alignof(size_t));
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  return status ? status : vsum_plan_map(&call.setting, &job, vsum_measurer(size));
}

vsum_status vsum_private_cuda_map(const vsum_map *map, const vsum_memory *memory, void *stream) {
  vsum_map_job job;
  vsum_call call;
  vsum_status status = vsum_check_map(map, &job);
  if (!status) status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_map(&call.setting, &job, vsum_runner(&call));
}

vsum_status vsum_cuda_map(const vsum_map *map, void *scratch, size_t scratch_size, void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_map(map, &memory, stream);
}
