#include "cpu_calls.h"
#include "products.h"

vsum_status product(const vsum_product *given) {
  static unsigned calls;
  const vsum_threads threads = {(int32_t)(++calls % 4), run_last_first, NULL};
  return vsum_cpu_product(given, threads.count ? &threads : NULL);
}
