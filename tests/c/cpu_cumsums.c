#include "cpu_calls.h"
#include "cumsums.h"

vsum_status running_sum(const vsum_cumsum *cumsum) {
  static unsigned calls;
  const vsum_threads threads = {(int32_t)(++calls % 4), run_last_first, NULL};
  return vsum_cpu_cumsum(cumsum, threads.count ? &threads : NULL);
}
