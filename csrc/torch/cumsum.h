// Running sums, for vsum's operator and the switch.
#pragma once

#include "backend.h"

namespace vsum {

// Writes the running sums of x to an aligned tensor of its sizes and device, which is x itself or
// shares no memory with it. Both or neither are complex, and neither has a lazy sign.
VSUM_API vsum_status write_cumsum(const at::Tensor &x, int64_t dim, const at::Tensor &out,
                                  bool reverse = false);

}  // namespace vsum
