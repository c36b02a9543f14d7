#include "cuda/plan/plan.h"

void vsum_list_cumsums(const vsum_setting *setting, vsum_dtype dtype, vsum_taker taker) {
  (void)setting, (void)dtype, (void)taker;
}
