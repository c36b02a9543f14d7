/* Chooses the instruction set whose loops are used. */
#include <stdatomic.h>

#include "cpu/hooks.h"
#include "cpu/loops/loops.h"
#include "cpu/product.h"

static const vsum_loops *const best_first[] = {
#ifdef __x86_64__
    &vsum_avx512_loops, &vsum_avx2_loops,
#endif
    &vsum_portable_loops, NULL};

static _Atomic(const vsum_loops *) current;

int vsum_private_cpu_use_path(const char *name) {
  for (const vsum_loops *const *loops = best_first; *loops; ++loops) {
    if ((!name || strcmp(name, (*loops)->path) == 0) && (*loops)->is_supported()) {
      current = *loops;
      return 1;
    }
  }
  return 0;
}

const vsum_loops *vsum_current_loops(void) {
  if (!current) vsum_private_cpu_use_path(NULL);
  return current;
}

const vsum_product_loops *vsum_current_product_loops(void) {
#ifdef __x86_64__
  if (vsum_current_loops() == &vsum_avx512_loops) return &vsum_avx512_products;
  if (vsum_current_loops() == &vsum_avx2_loops) return &vsum_avx2_products;
#endif
  return &vsum_portable_products;
}
