// A few rows into a large x, in place: three launches, whose cost does not depend on x's size.
//
// A hash table has an entry for each key that is named. The entry counts the key's rows and chains
// them together. A chain has at most kMostInChain rows, so a key with more has further entries,
// one for each later *piece*. The first row to arrive in a chain *leads* it: its threads add the
// chain up, one for each column. The pieces of one key meet in a joint, as in gather.cuh.
//
// Rows 0, 1 and 2 with keys 70, 5 and 70, arriving in that order, leave this:
//
//   entries   key 70: count 2, chain 2 -> 0      key 5: count 1, chain 1
//   leaders   row 0 for key 70, and row 1 for key 5
#pragma once

#include "cuda/kernels/scatter/gather.cuh"

namespace vsum::scatter {

struct Chains : vsum_chains {
  static constexpr vsum_count kLater = vsum_count{1} << 63;

  // Finds the tag's entry, or takes a free one. An odd step reaches them all.
  __device__ __forceinline__ unsigned entry_for(vsum_count tag) const {
    constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio
    const uint64_t once = tag * kGolden, mixed = (once ^ once >> 32) * kGolden;
    const unsigned step = static_cast<unsigned>(once >> 32) | 1, mask = (1U << entry_bits) - 1;
#pragma unroll 1
    for (auto at = static_cast<unsigned>(mixed >> (64 - entry_bits));; at = (at + step) & mask) {
      vsum_count found =
          __ldcg(&entries[at].tag);  // a popular key's atomics would wait for each other
      if (!found) found = atomicCAS(&entries[at].tag, vsum_count{0}, tag);
      if (!found || found == tag) return at;
    }
  }

  __device__ __forceinline__ unsigned entry_of_piece(unsigned first, unsigned piece) const {
    return piece ? entry_for(kLater | vsum_count{piece} << 32 | first) : first;
  }

  // Calls visit(offset) for each row of the chain that ends in `last`.
  template <class Visit>
  __device__ __forceinline__ void follow(unsigned last, Visit visit) const {
#pragma unroll 1
    while (last) {
      const vsum_link link = links[last - 1];
      visit(static_cast<int64_t>(link.offset));
      last = link.before;
    }
  }
};

template <int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    link_kernel(const __grid_constant__ Chains chains, const __grid_constant__ Sources sources) {
  wait_for_last_kernel();
#pragma unroll 1
  for (uint64_t tile = blockIdx.x; tile < sources.tiles(1); tile += gridDim.x) {
    uint64_t key[1], offset[1];
    sources.read(tile, key, offset, [](int64_t found) { return found; });
    const auto row = static_cast<unsigned>(tile * kThreads + threadIdx.x);
    vsum_link link = {offset[0], 0, 0};
    if (key[0] != kNoKey<uint64_t>) {
      const unsigned first = chains.entry_for(key[0] + 1);
      const unsigned rank = atomicAdd(&chains.entries[first].count, 1U);
      const unsigned own = chains.entry_of_piece(first, rank / kMostInChain);
      if (rank == kMostInChain) chains.entries[own].count = atomicAdd(chains.joints_taken, 1U);
      link.before = atomicExch(&chains.entries[own].last, row + 1);
      link.leads = rank % kMostInChain ? 0 : own + 1;
    }
    if (row < sources.walk.slots) chains.links[row] = link;
  }
}

// Writes element e of the output at `at` from an exact total of all its key's pieces. One thread
// does that, since a launch for it would cost every call more than doubts cost the few.
template <class Type>
__device__ __noinline__ void redo_chains(const Chains &chains, const Outputs<Type> &outputs,
                                         unsigned first, vsum_offsets at, int e) {
  LocalTotal<Type> total;
#pragma unroll 1
  for (unsigned piece = 0; piece * kMostInChain < chains.entries[first].count; ++piece) {
    chains.follow(chains.entries[chains.entry_of_piece(first, piece)].last, [&](int64_t row) {
      total.add(load_any(chains.source + outputs.bytes_to(kInSource, row + at.of[kInSource], e),
                         Outputs<Type>::kSize));
    });
  }
  total.finish(outputs.element(at, e));
  if (outputs.redone) atomicAdd(outputs.redone, 1);
}

template <class Type, bool kAligned>
__device__ __forceinline__ void add_chain(const Chains &chains, const Outputs<Type> &outputs,
                                          unsigned own, uint64_t column) {
  using Unit = typename Vectors<Type, kAligned>::Unit;
  constexpr int64_t kBytes = sizeof(Unit);
  const vsum_chain_entry entry = chains.entries[own];
  const unsigned first = entry.tag & Chains::kLater ? static_cast<unsigned>(entry.tag) : own;
  const vsum_chain_entry keys = first == own ? entry : chains.entries[first];
  const vsum_offsets at = outputs.locate(keys.tag - 1, column);
  const Vectors<Type, kAligned> vectors = {kAligned ? Type::kPerVector
                                                    : outputs.elements_in(column)};
  const auto load = [&](const char *data, int array, int64_t row) {
    return vectors.load(data + (at.of[array] + row) * kBytes, outputs.step.of[array],
                        [](const Unit *from) { return *from; });
  };
  const bool is_whole = keys.count <= kMostInChain;
  uint4 vector = is_whole ? load(outputs.x, kInX, 0) : uint4{};
  ColumnSums<Type> sums;
  chains.follow(entry.last, [&](int64_t row) { sums.add(load(chains.source, kInSource, row)); });
  if (is_whole) {
    sums.add(vector);
    if (sums.certify_quickly(&vector))
      return vectors.store(outputs.out + at.of[kInOut] * kBytes, outputs.step.of[kInOut], vector);
    return sums.hand_out(vectors.elements, [&](int e, auto sum) {
      if (!write_if_certain<Type>(outputs.element(at, e), sum))
        redo_chains(chains, outputs, first, at, e);
    });
  }
  const unsigned number = chains.entries[chains.entry_of_piece(first, 1)].count;
  const JointBounds<Type> joint(chains.joints + number * chains.joint_words + column,
                                outputs.columns.slots);
  sums.hand_out(vectors.elements, [&](int e, auto sum) { joint.bounds(e).join(sum); });
  if (!joint.arrives_last((keys.count - 1) / kMostInChain + 1)) return;
#pragma unroll 1
  for (int e = 0; e < vectors.elements; ++e) {
    if (!joint.bounds(e).finish(outputs.element(at, e))) redo_chains(chains, outputs, first, at, e);
  }
}

template <class Type, bool kAligned, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    add_chains_kernel(const __grid_constant__ Chains chains,
                      const __grid_constant__ Outputs<Type> outputs) {
  wait_for_last_kernel();
#pragma unroll 1
  for (uint64_t thread = thread_in_grid(); thread < chains.threads.slots;
       thread += threads_in_grid()) {
    const vsum_offsets at = locate<3>(chains.threads, outputs.axes, thread);
    const unsigned leads = chains.links[at.of[kOwnUnit]].leads;
    if (leads) add_chain<Type, kAligned>(chains, outputs, leads - 1, at.of[kOwnColumn]);
  }
}

}  // namespace vsum::scatter
