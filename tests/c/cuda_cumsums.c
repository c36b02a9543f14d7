#include "cumsums.h"

/* With just the scratch that it asks for, full of garbage. The default stream keeps in order with
 * that of the copies. */
vsum_status running_sum(const vsum_cumsum *cumsum) {
  size_t size = 0;
  const vsum_status sized = vsum_cuda_cumsum_scratch_size(cumsum, &size);
  char *garbage = allocate(size);
  void *scratch = size ? upload(memset(garbage, 0x5a, size), size) : NULL;
  if (scratch) CHECK(vsum_cuda_cumsum(cumsum, scratch, size - 1, NULL) == VSUM_ERROR_SCRATCH);
  const vsum_status status = vsum_cuda_cumsum(cumsum, scratch, size, NULL);
  CHECK(status == sized);
  if (scratch) {
    download(garbage, scratch, 1); /* which waits for the work */
    release(scratch);
  }
  free(garbage);
  return status;
}
