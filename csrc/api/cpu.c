/* The C ABI on the CPU. */
#include "api/entry.h"
#include "cpu/map.h"
#include "cpu/reduce.h"
#include "cpu/scatter/scatter.h"
#include "cpu/weighted/weighted.h"
#include "vsum.h"

vsum_status vsum_cpu_reduce(const vsum_reduction *reduction, const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_job job;
  const vsum_status status = vsum_check_reduction(reduction, &job);
  return status ? status : vsum_reduce_job(&job, threads);
}

vsum_status vsum_private_cpu_scatter_add(const vsum_scatter *scatter, vsum_strays strays,
                                         const vsum_memory *memory, const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_scatter_job job;
  const vsum_status status = vsum_check_scatter(scatter, &job);
  job.strays = strays;
  return status ? status : vsum_scatter_on_cpu(scatter, &job, memory, threads);
}

vsum_status vsum_cpu_scatter_add(const vsum_scatter *scatter, const vsum_threads *threads) {
  void *held = NULL;
  const vsum_memory heap = heap_memory(&held);
  const vsum_status status =
      vsum_private_cpu_scatter_add(scatter, (vsum_strays){0}, &heap, threads);
  free(held);
  return status;
}

vsum_status vsum_private_cpu_weighted_add(const vsum_weighted *sum, vsum_strays strays,
                                          const vsum_memory *memory, const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_weighted_job job;
  const vsum_status status = vsum_check_weighted(sum, &job);
  job.scatter.strays = strays;
  return status ? status : vsum_weighted_on_cpu(&job, memory, threads);
}

vsum_status vsum_cpu_weighted_add(const vsum_weighted *sum, const vsum_threads *threads) {
  void *held = NULL;
  const vsum_memory heap = heap_memory(&held);
  const vsum_status status = vsum_private_cpu_weighted_add(sum, (vsum_strays){0}, &heap, threads);
  free(held);
  return status;
}

vsum_status vsum_private_cpu_sampling(const vsum_sampling *sampling, const vsum_memory *memory,
                                      const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_weighted_job job;
  vsum_status status = vsum_check_sampling(sampling, &job);
  if (!status) status = vsum_weighted_on_cpu(&job, memory, threads);
  if (!status && job.sampling.out) vsum_grid_gradient_on_cpu(&job, threads);
  return status;
}

vsum_status vsum_cpu_sampling(const vsum_sampling *sampling, const vsum_threads *threads) {
  void *held = NULL;
  const vsum_memory heap = heap_memory(&held);
  const vsum_status status = vsum_private_cpu_sampling(sampling, &heap, threads);
  free(held);
  return status;
}

vsum_status vsum_private_cpu_map(const vsum_map *map, const vsum_memory *memory,
                                 const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_map_job job;
  const vsum_status status = vsum_check_map(map, &job);
  return status ? status : vsum_map_on_cpu(&job, memory, threads);
}

vsum_status vsum_cpu_map(const vsum_map *map, const vsum_threads *threads) {
  void *held = NULL;
  const vsum_memory heap = heap_memory(&held);
  const vsum_status status = vsum_private_cpu_map(map, &heap, threads);
  free(held);
  return status;
}

static vsum_status sum_all(const vsum_tensor *input, void *out, vsum_dtype out_dtype) {
  const vsum_reduction sum = {.size = sizeof sum,
                              .function = VSUM_SUM,
                              .inputs = input,
                              .count = 1,
                              .out = out,
                              .out_dtype = out_dtype};
  return vsum_cpu_reduce(&sum, NULL);
}

static vsum_status sum_state(const vsum_state *state, void *out, vsum_dtype out_dtype) {
  return sum_all(&(vsum_tensor){.data = state, .dtype = VSUM_TOTAL_F32}, out, out_dtype);
}

static vsum_status check_state(const vsum_state *state) {
  if (vsum_check_pointer(state, _Alignof(vsum_state))) return VSUM_ERROR_POINTER;
  return vsum_is_readable(vsum_total_at(state->words, VSUM_TOTAL_F32)) ? VSUM_OK : VSUM_ERROR_STATE;
}

vsum_status vsum_cpu_sum(const vsum_tensor *input, void *out, vsum_dtype out_dtype) {
  vsum_status status = vsum_check_short_out(out, out_dtype);
  if (!status) status = vsum_check_short_inputs(input, 1);
  return status ? status : sum_all(input, out, out_dtype);
}

vsum_status vsum_cpu_add(vsum_state *state, const vsum_tensor *inputs, int64_t count) {
  vsum_status status = check_state(state);
  if (!status) status = vsum_check_short_inputs(inputs, count);
  /* One by one, as this form does not limit the elements of all the inputs together. */
  for (int64_t i = 0; i < count && !status; ++i)
    status = sum_all(&inputs[i], state, VSUM_TOTAL_F32);
  return status;
}

vsum_status vsum_cpu_merge(vsum_state *state, const vsum_state *other) {
  const vsum_status status = check_state(state);
  return status ? status : sum_state(other, state, VSUM_TOTAL_F32);
}

vsum_status vsum_cpu_round(const vsum_state *state, void *out, vsum_dtype out_dtype) {
  vsum_status status = check_state(state);
  if (!status) status = vsum_check_short_out(out, out_dtype);
  return status ? status : sum_state(state, out, out_dtype);
}
