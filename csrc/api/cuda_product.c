#include "cuda/plan/plan.h"

void vsum_list_products(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker) {
  (void)setting, (void)dtype, (void)taker;
}
