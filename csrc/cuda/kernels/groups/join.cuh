// Joins the sums of a team's members, and then those of a group's splits.
#pragma once

#include "cuda/kernels/groups/groups.cuh"
#include "cuda/kernels/sums/bounds.cuh"

namespace vsum {

// Joins the sums of a team's members that are in one warp. The whole warp calls this. Unrolled, it
// takes fewer instructions, and more code.
template <bool kUnrolled = true, class Sum, int kOutputs>
__device__ __forceinline__ void join_lanes(Teams teams, Sum (&sums)[kOutputs]) {
#pragma unroll(kUnrolled ? kLaneBits : 1)
  for (int bit = 0; bit < kLaneBits; ++bit) {
    if (bit == teams.lane_bits) break;
#pragma unroll
    for (Sum &sum : sums) sum.join(from_lane_xor(sum, 1 << (teams.first_bit + bit)));
  }
}

template <class Sum, int kOutputs>
__device__ __forceinline__ auto &team_memory() {
  __shared__ Sum sums[kOutputs][kThreads];
  return sums;
}

// Leaves each team's sums in its first member. The whole block calls this.
template <bool kUnrolled = true, class Sum, int kOutputs>
__device__ __forceinline__ void join_team(Teams teams, Sum (&sums)[kOutputs]) {
  auto &shared = team_memory<Sum, kOutputs>();
  const int lane_bits = teams.lane_bits;
  join_lanes<kUnrolled>(teams, sums);
  if (lane_bits == teams.bits) return;
  if ((teams.member() & ((1 << lane_bits) - 1)) == 0) {
#pragma unroll
    for (int v = 0; v < kOutputs; ++v)
      shared[v][(teams.member() >> lane_bits) * teams.places() + teams.place()] = sums[v];
  }
  __syncthreads();
  if (teams.member()) return;
#pragma unroll 1
  for (int other = teams.place() + teams.places(); other < kThreads >> lane_bits;
       other += teams.places()) {
#pragma unroll
    for (int v = 0; v < kOutputs; ++v) sums[v].join(shared[v][other]);
  }
}

// Returns true in the threads that are left with the whole sums of some outputs.
template <class Sum, int kOutputs>
__device__ __forceinline__ bool join_all(const Groups &groups, Sum (&sums)[kOutputs]) {
  const Teams teams = groups.teams();
  join_team<kOutputs == 1>(teams, sums);
  if (__builtin_expect(groups.splits == 1, 1)) return teams.member() == 0;

  // Each block leaves its sums in scratch memory. The last to arrive shares them out among its
  // teams' members, and joins those again.
  const auto partials_of = [&](unsigned split) {
    return static_cast<Sum *>(groups.partials) +
           ((groups.group() * groups.splits + split) * teams.places() + teams.place()) * kOutputs;
  };
#pragma unroll
  for (int v = 0; v < kOutputs; ++v) {
    if (teams.member() == 0) partials_of(groups.split())[v] = sums[v];
    sums[v] = {};
  }
  if (!arrives_last(&groups.workspace->arrivals[groups.group()], groups.splits)) return false;
  constexpr int kAtOnce = vsum_splits_joined_at_once(kOutputs, sizeof(Sum));
#pragma unroll 1
  for (unsigned first = teams.member(); first < groups.splits; first += kAtOnce * teams.size()) {
    Sum others[kAtOnce][kOutputs] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce * kOutputs; ++i) {
      const unsigned split = first + i / kOutputs * teams.size();
      if (split < groups.splits)
        others[i / kOutputs][i % kOutputs] = from_other_block(partials_of(split) + i % kOutputs);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * kOutputs; ++i)
      sums[i % kOutputs].join(others[i / kOutputs][i % kOutputs]);
  }
  join_team<false>(teams, sums);
  return teams.member() == 0;
}

}  // namespace vsum
