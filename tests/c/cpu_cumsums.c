#include "cumsums.h"

static void run_last_first(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i),
                           void *argument) {
  (void)pool;
  while (tasks--) task(argument, tasks);
}

vsum_status running_sum(const vsum_cumsum *cumsum) {
  static unsigned calls;
  const vsum_threads threads = {(int32_t)(++calls % 4), run_last_first, NULL};
  return vsum_cpu_cumsum(cumsum, threads.count ? &threads : NULL);
}
