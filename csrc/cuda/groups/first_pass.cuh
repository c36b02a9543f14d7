// The first pass over many outputs: it writes each one that its bounds decide, and puts the rest in
// doubt.
#pragma once

#include "cuda/groups/doubts.cuh"
#include "cuda/groups/reader.cuh"

namespace vsum {

struct Certify {
  vsum_test test;
  RowEnds ends;
  int packed_rows;  // for each team of packed_kernel
};

// Finishes output first + v * gap from sums[v]. With kColumns they are neighbours in one dimension.
template <bool kColumns, class Sum, int kOutputs>
__device__ __forceinline__ void finish_outputs(const Groups &groups, const vsum_test &test,
                                               Sum (&sums)[kOutputs], uint64_t first,
                                               unsigned gap) {
  if (first >= groups.outputs()) return;
  uint64_t bits[kOutputs];
  unsigned unsure = 0;
#pragma unroll
  for (int v = 0; v < kOutputs; ++v) unsure |= !sums[v].certify_quickly(test, &bits[v]) << v;
  char *const out = groups.out_at(first);
  // Short columns write nearly as much as they read, so their stores are vectors if they can be.
  if constexpr (kColumns) {
    if (!unsure && groups.out_size * kOutputs == sizeof(uint4) &&
        groups.kept.strides.of[VSUM_OUT] == 1 &&
        reinterpret_cast<uintptr_t>(out) % sizeof(uint4) == 0) {
      const auto word = [&](int w) {
        return static_cast<uint32_t>(bits[w * kOutputs / 4] >> 32 * (w % (4 / kOutputs)));
      };
      *reinterpret_cast<uint4 *>(out) = make_uint4(word(0), word(1), word(2), word(3));
      return;
    }
  }
#pragma unroll
  for (int v = 0; v < kOutputs; ++v) {
    if (unsure >> v & 1 || first + v * gap >= groups.outputs()) continue;
    vsum_store_bits(bits[v], v ? groups.out_at(first + v * gap) : out, groups.out_size);
  }
  // Outputs that failed the quick test get the full one. That test is long, so this loop is not
  // unrolled, and each round shifts the next sum into sums[0].
#pragma unroll 1
  for (; unsure && first < groups.outputs(); unsure >>= 1, first += gap) {
    if (unsure & 1) {
      if (sums[0].certify(test, &bits[0])) {
        vsum_store_bits(bits[0], groups.out_at(first), groups.out_size);
      } else {
        put_in_doubt(groups, first);
      }
    }
#pragma unroll
    for (int v = 1; v < kOutputs; ++v) sums[v - 1] = sums[v];
  }
}

// Joins the sums of a team's members that are in one warp. The whole warp calls this.
template <class Sum, int kOutputs>
__device__ __forceinline__ void join_lanes(Teams teams, Sum (&sums)[kOutputs]) {
#pragma unroll 1
  for (int bit = 0; bit < teams.lane_bits; ++bit) {
#pragma unroll
    for (Sum &sum : sums) sum.join(from_lane_xor(sum, 1 << (teams.first_bit + bit)));
  }
}

// Leaves each team's sums in its first member. The whole block calls this.
template <class Sum, int kOutputs>
__device__ __forceinline__ void join_team(Teams teams, Sum (&sums)[kOutputs]) {
  __shared__ Sum shared[kOutputs][kThreads];
  const int lane_bits = teams.lane_bits;
  join_lanes(teams, sums);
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

// How many other splits' sums a thread loads together, if it has this many outputs.
__host__ __device__ constexpr int splits_joined_at_once(int outputs) {
  return outputs > 1 ? 2 : 4;
}

// Returns true in the threads that are left with the whole sums of some outputs.
template <class Sum, int kOutputs>
__device__ __forceinline__ bool join_all(const Groups &groups, Sum (&sums)[kOutputs]) {
  const Teams teams = groups.teams;
  // With splits this runs twice. First each block joins its teams and leaves their sums in scratch
  // memory. Then the last block to arrive shares those out among its teams, and joins again.
#pragma unroll 1
  for (bool whole = groups.splits == 1;; whole = true) {
    join_team(teams, sums);
    if (whole) return teams.member() == 0;
    const auto partials_of = [&](unsigned split) {
      return reinterpret_cast<Sum *>(groups.scratch + groups.joined_bytes) +
             ((groups.group() * groups.splits + split) * teams.places() + teams.place()) * kOutputs;
    };
#pragma unroll
    for (int v = 0; v < kOutputs; ++v) {
      if (teams.member() == 0) partials_of(groups.split())[v] = sums[v];
      sums[v] = {};
    }
    if (!arrives_last(&groups.workspace->arrivals[groups.group()], groups.splits)) return false;
    constexpr int kAtOnce = splits_joined_at_once(kOutputs);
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
  }
}

template <class Read, class Sum>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<Read::kBlocksPerSm>)
    first_kernel(const __grid_constant__ Groups groups, const __grid_constant__ Certify certify) {
  Sum sums[Read::kOutputs] = {};
  Read::read(groups, certify.ends, sums);

  if constexpr (!Read::kAlone) {
    if (!join_all(groups, sums)) return;
  }
  const uint64_t first = Read::output_of(groups, 0);
  finish_outputs<Read::kColumns>(groups, certify.test, sums, first,
                                 static_cast<unsigned>(Read::output_of(groups, 1) - first));
}

}  // namespace vsum
