/* Products on CUDA. */
#include "api/entry.h"
#include "cuda/plan/product.h"
#include "cuda/runtime/run.h"
#include "vsum_pool.h"

vsum_status vsum_cuda_product_scratch_size(const vsum_product *product, size_t *size) {
  vsum_product_job job;
  vsum_call call;
  vsum_status status = vsum_check_product(product, &job);
  if (!status) status = vsum_check_pointer(size, _Alignof(size_t));
  if (!status) status = vsum_start_call(&call, NULL, &no_memory, NULL);
  return status ? status : vsum_plan_product(&call.setting, &job, vsum_measurer(size));
}

vsum_status vsum_private_cuda_product(const vsum_product *product, const vsum_memory *memory,
                                      void *stream) {
  vsum_product_job job;
  vsum_call call;
  vsum_status status = vsum_check_product(product, &job);
  if (!status) status = vsum_start_call(&call, NULL, memory, stream);
  return status ? status : vsum_plan_product(&call.setting, &job, vsum_runner(&call));
}

vsum_status vsum_cuda_product(const vsum_product *product, void *scratch, size_t scratch_size,
                              void *stream) {
  const vsum_memory memory = given_memory(&(given){scratch, scratch_size});
  return vsum_private_cuda_product(product, &memory, stream);
}

int vsum_private_cuda_has_slow_fp64(void) {
  vsum_call call;
  return !vsum_start_call(&call, NULL, &no_memory, NULL) && call.setting.card.slow_fp64;
}

void vsum_list_products(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker) {
  static const struct {
    int64_t rows, columns, terms;
    int transposed; /* 1 for y, or 2 for both */
  } matrices[] = {{8192, 4096, 1024, 0}, {8192, 4096, 1024, 1}, {1024, 1024, 8192, 2},
                  {8192, 4096, 1023, 0}, {64, 64, 1 << 16, 0},  {16, 4096, 4096, 0},
                  {1, 4096, 1024, 0}};
  for (size_t i = 0; i < sizeof matrices / sizeof *matrices; ++i) {
    const int64_t rows = matrices[i].rows, columns = matrices[i].columns, terms = matrices[i].terms;
    const int64_t x_sizes[] = {rows, 1, terms}, y_sizes[] = {1, columns, terms};
    const int64_t *x_strides = matrices[i].transposed > 1 ? (const int64_t[]){1, 0, rows} : NULL;
    const int64_t *y_strides = matrices[i].transposed ? (const int64_t[]){0, 1, columns} : NULL;
    const vsum_product product = {.size = sizeof product,
                                  .out_dtype = dtype,
                                  .x = {setting->workspace, dtype, 0, 3, x_sizes, x_strides},
                                  .y = {setting->workspace, dtype, 0, 3, y_sizes, y_strides},
                                  .kept = 3,
                                  .out = setting->workspace};
    vsum_product_job job;
    if (!vsum_check_product(&product, &job)) vsum_plan_product(setting, &job, taker);
  }
}
