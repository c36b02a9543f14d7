// The first pass over rows that follow one another in memory, but are too short or too ragged for
// vectors of their own. A block copies many to shared memory, and its teams then sum them from
// there.
#pragma once

#include "cuda/kernels/groups/first_pass.cuh"

namespace vsum {

// Every block's rows start on a 16-byte boundary, and a team is at most a warp.
template <class Term, class Type, int kAdder>
__global__ void __launch_bounds__(kThreads)
    packed_kernel(const __grid_constant__ Groups groups,
                  const __grid_constant__ vsum_first_pass pass) {
  using Adder = AdderOf<kAdder, Type::kPrecision, 1>;
  using Element = typename Type::Element;
  constexpr int kLoads = kPackedBytesPerThread / sizeof(uint4);
  __shared__ uint4 vectors[kLoads * kThreads];
  auto *const elements = reinterpret_cast<Element *>(vectors);
  const int thread = static_cast<int>(threadIdx.x), length = groups.line.count;
  const int most_rows = groups.teams().places() * pass.packed_rows;
  const uint64_t first = uint64_t{blockIdx.x} * most_rows, left = groups.outputs() - first;
  const int rows = left < static_cast<uint64_t>(most_rows) ? static_cast<int>(left) : most_rows;
  const Element *const from =
      reinterpret_cast<const Element *>(groups.data[VSUM_X]) + first * length;

  const int whole = rows * length / Type::kPerVector;
  uint4 loaded[kLoads] = {};
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    if (thread + i * kThreads < whole)
      loaded[i] = load_once(reinterpret_cast<const uint4 *>(from) + thread + i * kThreads);
  }
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    if (thread + i * kThreads < whole) vectors[thread + i * kThreads] = loaded[i];
  }
  const int last = whole * Type::kPerVector + thread;
  if (last < rows * length) elements[last] = from[last];
  __syncthreads();

  // Teams whose rows start in the same bank begin at different elements, and wrap around. Rows of
  // 32 floats all start in bank 0, so the team at place 5 adds elements 5 to 31 and then 0 to 4.
  const Teams teams = groups.teams();
  const int turn = teams.place() % kWarp * (length & -length) / kWarp;
#pragma unroll 1
  for (int row = teams.place(); row < most_rows; row += teams.places()) {
    const Element *const mine = elements + row * length;
    const int end = row < rows ? turn + length : 0;
    Adder adder = {};
    const auto add_all = [&](auto &sum) {
#pragma unroll 4
      for (int i = turn + teams.member(); i < end; i += teams.size()) {
        const double x = unpack_one<Type>(mine[i < length ? i : i - length]);
        Term{}(sum, x, x);
      }
    };
    add_all(adder);
    if constexpr (std::is_same_v<Adder, DoublesAdder>) {
      if (!vsum_is_finite_double(adder.sum.center)) add_all(adder.specials);
    }
    typename Adder::Sum sums[1] = {adder.finished()};
    join_lanes<false>(teams, sums);
    if (teams.member() == 0)
      finish_outputs<false>(groups, pass.exact.test, sums, first + row, 1,
                            [&](uint64_t output) { put_in_doubt(groups, output); });
  }
}

}  // namespace vsum
