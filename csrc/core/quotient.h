/* The last step of a weighted mean, for host and device. */
#pragma once

#include "core/bounds.h"

/* torch narrows a double by way of fp32. */
VSUM_INLINE void vsum_store_quotient(double sum, double weight, vsum_dtype dtype, void *out) {
  const vsum_result result = {VSUM_ENDING_NONE, dtype, 0};
  const vsum_test test = vsum_test_for(result, 1);
  const double mean = sum / weight;
  vsum_store_bits(isnan(mean)         ? test.nan
                  : dtype == VSUM_F64 ? vsum_bits_of(mean)
                                      : vsum_narrow((float)mean, test.format),
                  out, test.format.size);
}
