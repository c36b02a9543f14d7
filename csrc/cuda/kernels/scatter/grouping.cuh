// Lists the source's rows by key, with no sort, since the order within a key's *group* is free.
//
// Three rows with keys 2, 0, 2 go through the four steps like this:
//
//   clear   ends = 0 0 0
//   count   ends = 1 0 2                         each key's rows
//   claim   ends = 0 1 1                         where its part of the list starts
//   place   ends = 1 1 3    list = 1, 2, 0       each row takes the next place in its key's part
//
// The list holds a row's offset rather than its number. A tile of keys claims its part of the list
// with one atomic addition, so tiles lie in any order, and each notes where it starts.
#pragma once

#include "cuda/kernels/scatter/maps.cuh"

namespace vsum::scatter {

struct Clear : vsum_clear {
  __device__ __forceinline__ void run() const {
    for (uint64_t i = thread_in_grid(); i < count; i += threads_in_grid())
      words[i] = uint64_t{i - kWordsOfAnyDoubts < negative} << 63;
  }
};

struct Numbers : vsum_numbers {
  __device__ __forceinline__ uint64_t operator[](uint64_t i) const {
    return wide ? static_cast<const vsum_count *>(data)[i] : static_cast<const unsigned *>(data)[i];
  }
  __device__ __forceinline__ void set(uint64_t i, uint64_t value) const {
    if (wide) static_cast<vsum_count *>(data)[i] = value;
    if (!wide) static_cast<unsigned *>(data)[i] = static_cast<unsigned>(value);
  }
  __device__ __forceinline__ uint64_t fetch_add(uint64_t i, unsigned value) const {
    return wide ? atomicAdd(static_cast<vsum_count *>(data) + i, vsum_count{value})
                : atomicAdd(static_cast<unsigned *>(data) + i, value);
  }
};

// Some neighbouring places in the list.
struct Range {
  uint64_t begin, end;
};

struct Grouping : vsum_grouping {
  __device__ __forceinline__ Numbers ends() const {
    return {vsum_grouping::ends};
  }

  __device__ __forceinline__ Numbers list() const {
    return {vsum_grouping::list};
  }

  __device__ __forceinline__ bool is_idle() const {
    return any_wanted && !*any_wanted;
  }

  __device__ __forceinline__ bool wants(uint64_t key) const {
    const uint64_t place = key - first_wanted;
    return !wanted || (place < wanted_keys && wanted[place / 32] >> place % 32 & 1);
  }

  __device__ __forceinline__ Range group(uint64_t key) const {
    return {key % kKeysInTile ? ends()[key - 1] : tile_starts[key / kKeysInTile], ends()[key]};
  }

  __device__ __forceinline__ bool is_long(Range group) const {
    return group.end - group.begin > most_short;
  }

  // Returns its number among the long groups. Only offsets that fall can make too many of those.
  __device__ __forceinline__ uint64_t note_long(uint64_t key, Range group) const {
    const vsum_count before =
        atomicAdd(&counters->long_groups_and_pieces, vsum_count{1} << 32 | pieces(group));
    if (before >> 32 < most_long_groups)
      long_groups[before >> 32] = {key, static_cast<uint32_t>(before)};
    return before >> 32;
  }

  // A piece of this long group has 2^this rows.
  __device__ __forceinline__ int piece_bits(Range group) const {
    const int group_bits = 64 - vsum_leading_zeros(group.end - group.begin - 1);
    return max(least_piece_bits, group_bits - kMostPiecesBits);
  }

  __device__ __forceinline__ unsigned pieces(Range group) const {
    return static_cast<unsigned>((group.end - group.begin - 1) >> piece_bits(group)) + 1;
  }
};

constexpr int kEntriesEach = 2 * kGroupingAtOnce, kEntries = kEntriesEach * kThreads;

// In shared memory.
struct TileCounts {
  vsum_count entries[kEntries];  // the winning key, and later its first place
  unsigned counts[kEntries];
};

// Adds 1 to `ends` for each row, and if kPlacing, lists the row at the place that this returns.
//
// Atomic additions to one address wait for each other, and real keys are sorted or skewed. So a
// tile first counts in a table in shared memory. Of the keys that hash to an entry, one wins it,
// and its rows share one addition. A frequent key is the likely winner. The losers' rows add for
// themselves. The Reader is like Sources.
template <bool kPlacing, class Reader>
__device__ __forceinline__ void count_rows(const Grouping &grouping, const Reader &sources,
                                           TileCounts *table) {
  vsum_count *const entries = table->entries;
  unsigned *const counts = table->counts;
  for (uint64_t tile = blockIdx.x; tile < sources.tiles(kGroupingAtOnce); tile += gridDim.x) {
    uint64_t keys[kGroupingAtOnce], offsets[kGroupingAtOnce];
    sources.read(tile, keys, offsets, [](int64_t offset) { return offset; });
    bool any = false;
#pragma unroll
    for (uint64_t &key : keys) {
      if (!grouping.wants(key)) key = kNoKey<uint64_t>;
      any |= key != kNoKey<uint64_t>;
    }
    if (!__syncthreads_or(any)) continue;  // this also waits until the last tile's table is free
#pragma unroll
    for (int i = 0; i < kEntriesEach; ++i) counts[i * kThreads + threadIdx.x] = 0;
#pragma unroll
    for (const uint64_t key : keys) {
      if (key != kNoKey<uint64_t>) atomicExch(&entries[key % kEntries], key);
    }
    __syncthreads();

    uint64_t places[kGroupingAtOnce] = {};  // for a winner's row, from the winner's first place
    bool won[kGroupingAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kGroupingAtOnce; ++i) {
      if (keys[i] == kNoKey<uint64_t>) continue;
      won[i] = entries[keys[i] % kEntries] == keys[i];
      places[i] = won[i] ? atomicAdd(&counts[keys[i] % kEntries], 1U)
                         : grouping.ends().fetch_add(keys[i], 1);
    }
    __syncthreads();
    uint64_t firsts[kEntriesEach];
#pragma unroll
    for (int i = 0; i < kEntriesEach; ++i) {
      const unsigned entry = i * kThreads + threadIdx.x;
      firsts[i] = counts[entry] ? grouping.ends().fetch_add(entries[entry], counts[entry]) : 0;
    }
    if constexpr (kPlacing) {
#pragma unroll
      for (int i = 0; i < kEntriesEach; ++i) entries[i * kThreads + threadIdx.x] = firsts[i];
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kGroupingAtOnce; ++i) {
        if (won[i]) places[i] += entries[keys[i] % kEntries];
        if (keys[i] != kNoKey<uint64_t>) grouping.list().set(places[i], offsets[i]);
      }
    }
  }
  if constexpr (kPlacing) {
    const uint64_t long_groups = grouping.counters->long_groups_and_pieces >> 32;
    Clear{{grouping.joints, long_groups * grouping.joint_words, 0}}.run();
  }
}

// Turns each key's count into its start, and notes the long groups. Thread 7 of tile 2 has keys
// 2,076 to 2,079.
__device__ __forceinline__ void claim_places(const Grouping &grouping) {
  __shared__ uint64_t warp_starts[kWarps];
  const unsigned lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  for (uint64_t tile = blockIdx.x; tile * kKeysInTile < grouping.keys; tile += gridDim.x) {
    const uint64_t first = tile * kKeysInTile + uint64_t{threadIdx.x} * kGroupingAtOnce;
    uint64_t counts[kGroupingAtOnce];
    vsum_count mine = 0;
#pragma unroll
    for (int i = 0; i < kGroupingAtOnce; ++i)
      counts[i] = first + i < grouping.keys ? grouping.ends()[first + i] : 0;
#pragma unroll
    for (const uint64_t count : counts) mine += count;
    vsum_count so_far = mine;  // in the warp, up to and with this lane
#pragma unroll
    for (unsigned gap = 1; gap < kWarp; gap *= 2) {
      const vsum_count below = __shfl_up_sync(kAllLanes, so_far, gap);
      if (lane >= gap) so_far += below;
    }
    if (lane == kWarp - 1) warp_starts[warp] = so_far;
    __syncthreads();
    if (threadIdx.x == 0) {
      vsum_count all = 0;
      for (const uint64_t count : warp_starts) all += count;
      uint64_t next = grouping.tile_starts[tile] = atomicAdd(&grouping.counters->claimed, all);
      for (uint64_t &start : warp_starts) {
        next += start;
        start = next - start;
      }
    }
    __syncthreads();
    Range group = {0, warp_starts[warp] + so_far - mine};
#pragma unroll
    for (int i = 0; i < kGroupingAtOnce; ++i) {
      group = {group.end, group.end + counts[i]};
      if (first + i < grouping.keys) grouping.ends().set(first + i, group.begin);
      if (!grouping.is_long({0, counts[i] << grouping.reach_bits})) continue;
      if (grouping.reach_bits) {
        grouping.counters->crowded = 1;
      } else {
        grouping.note_long(first + i, group);
      }
    }
    __syncthreads();
  }
}

template <int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    clear_kernel(Clear clear) {
  wait_for_last_kernel();
  clear.run();
}

template <bool kPlacing, int kBlocksPerSm, class Reader>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    count_kernel(const __grid_constant__ Grouping grouping,
                 const __grid_constant__ Reader sources) {
  __shared__ TileCounts table;
  wait_for_last_kernel();
  if (!grouping.is_idle()) count_rows<kPlacing>(grouping, sources, &table);
}

template <int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    claim_kernel(const __grid_constant__ Grouping grouping) {
  wait_for_last_kernel();
  if (!grouping.is_idle()) claim_places(grouping);
}

}  // namespace vsum::scatter
