// Every source of tiles.
#pragma once

#include "cuda/kernels/sources/gathered.cuh"
#include "cuda/kernels/sources/list.cuh"
#include "cuda/kernels/sources/masked.cuh"
#include "cuda/kernels/sources/paired.cuh"
#include "cuda/kernels/sources/types.cuh"

namespace vsum {

// By its vsum_source. Each thread loads kLoads vectors at once, over all operands.
template <int kSource, class Type, int kLoads>
using SourceOf = Choice<kSource, Dense<Type, kLoads>, Dense<Type, kLoads, false>,
                        Paired<Type, kLoads / 2>, List<Type, kLoads>, Masked<Type>, Gathered<Type>>;

}  // namespace vsum
