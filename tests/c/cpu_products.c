#include "products.h"

static void run_last_first(void *pool, int32_t tasks, void (*task)(void *argument, int32_t i),
                           void *argument) {
  (void)pool;
  while (tasks--) task(argument, tasks);
}

vsum_status product(const vsum_product *given) {
  static unsigned calls;
  const vsum_threads threads = {(int32_t)(++calls % 4), run_last_first, NULL};
  return vsum_cpu_product(given, threads.count ? &threads : NULL);
}
