// Which form of the fp32 kernel a dense input takes.
#pragma once

#include "cuda/card.cuh"
#include "cuda/f32/batch_sum.cuh"
#include "cuda/sources/dense.cuh"

namespace vsum {

// Calls run(source, kib_per_sm, fp64). A nonzero `loads` overrides the card's.
template <class Type, class Run>
auto run_dense(Card card, const void *data, uint64_t count, int loads, Run run) {
  const auto run_at_any_rate = [&](const auto &source, int kib_per_sm) {
    return card.slow_fp64 ? run(source, kib_per_sm, Fp64Is<true>{})
                          : run(source, kib_per_sm, Fp64Is<false>{});
  };
  const uint64_t bytes = count * sizeof(typename Type::Element);
  if (!loads && bytes >> 20 > uint64_t{kLongInputL2s} * card.l2_mib) {
    return run_at_any_rate(Dense<Type, 4, false>(data, count),
                           card.kib_per_sm > kLongKibPerSm ? card.kib_per_sm : kLongKibPerSm);
  }
  // Where a longer batch makes the input one tile, that saves joining blocks.
  constexpr uint64_t kLoadBytes = kThreads * sizeof(uint4);
  if (!loads) loads = bytes <= 2 * kLoadBytes ? 2 : bytes <= 4 * kLoadBytes ? 4 : card.loads;
  // A batch costs five fp64 instructions even where they are slow, so there it is always long.
  return loads == 2 && !card.slow_fp64
             ? run(Dense<Type, 2>(data, count), card.kib_per_sm, Fp64Is<false>{})
             : run_at_any_rate(Dense<Type, 4>(data, count), card.kib_per_sm);
}

}  // namespace vsum
