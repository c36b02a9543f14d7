#include "products.h"

/* It uses the default stream, which waits for the suite's and is waited for. */
vsum_status product(const vsum_product *given) {
  size_t size = 0;
  const vsum_status sized = vsum_cuda_product_scratch_size(given, &size);
  char *garbage = memset(allocate(size), 0xa5, size), *scratch = upload(garbage, size);
  if (size) CHECK(vsum_cuda_product(given, scratch, size - 1, NULL) == VSUM_ERROR_SCRATCH);
  CHECK(vsum_cuda_product(given, scratch, size, NULL) == sized);
  download(garbage, scratch, size != 0);
  release(scratch);
  free(garbage);
  return sized;
}
