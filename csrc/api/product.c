/* Products on the CPU. */
#include "cpu/product.h"
#include "api/entry.h"
#include "vsum_pool.h"

vsum_status vsum_private_cpu_product(const vsum_product *product, const vsum_memory *memory,
                                     const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_product_job job;
  const vsum_status status = vsum_check_product(product, &job);
  return status ? status : vsum_product_on_cpu(&job, memory, threads);
}

vsum_status vsum_cpu_product(const vsum_product *product, const vsum_threads *threads) {
  void *held = NULL;
  const vsum_memory heap = heap_memory(&held);
  const vsum_status status = vsum_private_cpu_product(product, &heap, threads);
  free(held);
  return status;
}
