/* Running sums in the C ABI, on the CPU. */
#include "api/cumsum.h"

#include "api/entry.h"
#include "cpu/cumsum.h"

vsum_status vsum_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_threads *threads) {
  if (are_unusable(threads)) return VSUM_ERROR_POINTER;
  vsum_cumsum_job job;
  const vsum_status status = vsum_check_cumsum(cumsum, &job);
  if (!status && job.lines.count) vsum_cumsum_on_cpu(&job, threads);
  return status;
}

vsum_status vsum_private_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                    const vsum_threads *threads) {
  (void)memory;
  return vsum_cpu_cumsum(cumsum, threads);
}
