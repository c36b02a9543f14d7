// Scatter sums of single elements, where to list a row would cost more than to add it. Each term
// goes straight to its key, by atomic additions: to exact cells in shared memory if keys are few,
// and otherwise to bounds in global memory. Keys have 32 bits here, to save registers.
#pragma once

#include "cuda/kernels/scatter/cells.cuh"

namespace vsum::scatter {

template <class Type>
__device__ __forceinline__ AtomicBounds<Type> bounds_of(const vsum_scalars &scalars, uint64_t key) {
  return {reinterpret_cast<double *>(scalars.words) + key, scalars.keys};
}

// Calls visit(keys, words) for the thread's part of each of the block's tiles.
template <class Type, class Visit>
__device__ __forceinline__ void each_tile(const Sources &sources, Visit visit) {
  const auto *data = reinterpret_cast<const typename Type::Element *>(sources.data);
#pragma unroll 1
  for (uint64_t tile = blockIdx.x; tile < sources.tiles(kScalarsAtOnce); tile += gridDim.x) {
    uint32_t keys[kScalarsAtOnce];
    typename Type::Word words[kScalarsAtOnce];
    sources.read(tile, keys, words, [&](int64_t offset) { return __ldcs(data + offset); });
    visit(keys, words);
    __syncwarp();
  }
}

// The first level starts as -0.0, which shows that no index has named the key. Adding +0.0 to a
// term keeps it from being -0.0, and no sum with any other term is.
template <class Type, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    add_to_bounds_kernel(const __grid_constant__ vsum_scalars scalars,
                         const __grid_constant__ Sources sources) {
  wait_for_last_kernel();
  const vsum_vector &weights = scalars.weighting.weights;
  const double weight = weights.dtype ? vsum_double_at(weights.data, 0, weights.dtype) : 1;
  each_tile<Type>(sources, [&](const auto &keys, const auto &words) {
    const auto term = [&](int i) { return fma(weight, double{unpack_one<Type>(words[i])}, 0.0); };
    const auto place = [&](int i) { return keys[i] - scalars.first; };  // kNoKey is past them all
    double before[kScalarsAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kScalarsAtOnce; ++i) {
      if (place(i) < scalars.keys)
        before[i] = bounds_of<Type>(scalars, place(i)).start_adding(term(i));
    }
#pragma unroll
    for (int i = 0; i < kScalarsAtOnce; ++i) {
      if (place(i) >= scalars.keys) continue;
      if (scalars.weighting.averages) atomicAdd(scalars.counts + place(i), 1U);
      bounds_of<Type>(scalars, place(i)).finish_adding(term(i), before[i]);
    }
  });
}

// A thread for each key. Keys in doubt are left unwritten, for the kernels of rows to redo.
template <class Type>
__global__ void __launch_bounds__(kThreads)
    finish_bounds_kernel(const __grid_constant__ vsum_scalars scalars,
                         const __grid_constant__ Outputs<Type> outputs) {
  wait_for_last_kernel();
  for (uint64_t key = thread_in_grid(); key - key % kWarp < scalars.keys;
       key += threads_in_grid()) {
    bool in_doubt = false;
    if (key < scalars.keys) {
      const Output output = outputs.element(outputs.locate(scalars.first + key, 0), 0);
      if (scalars.words[key] == vsum_bits_of(-0.0)) {
        outputs.leave_unchanged(output);
      } else {
        const vsum_weighting &how = scalars.weighting;
        in_doubt = !bounds_of<Type>(scalars, key)
                        .finish(output, vsum_adds_x(&how),
                                vsum_weighted_result(&how, how.averages, Type::kDtype,
                                                     how.averages ? scalars.counts[key] : 0));
      }
    }
    const unsigned doubts = __ballot_sync(kAllLanes, in_doubt);
    if (key % kWarp) continue;
    scalars.doubts[key / kWarp] = doubts;
    if (doubts) *scalars.any_doubts = 1;
  }
}

// The blocks at one blockIdx.y read all the terms, and add those of one slice of the keys.
//
// Cells are laid out by word, then key, then copy. A slice of 100 keys with 8 copies has 800 cells
// in a row, and lane 13 adds limb 3 of key 2 to cell 3 * 800 + 2 * 8 + 13 % 8.
template <class Type, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    add_to_cells_kernel(const __grid_constant__ vsum_scalars scalars,
                        const __grid_constant__ Sources sources) {
  __shared__ uint32_t cells[kCells];
  using Marked = MarkedCells<Type>;
  const int thread = static_cast<int>(threadIdx.x), copies = 1 << scalars.copy_bits,
            row = scalars.slice * copies;
  const unsigned first = blockIdx.y * scalars.slice;
  Marked::clear(cells, row);
  __syncthreads();
  wait_for_last_kernel();
  each_tile<Type>(sources, [&](const auto &keys, const auto &words) {
#pragma unroll
    for (int i = 0; i < kScalarsAtOnce; ++i) {
      const unsigned place = keys[i] - first;  // kNoKey is past every slice
      if (place >= static_cast<unsigned>(scalars.slice)) continue;
      Marked(cells + place * copies + (thread & (copies - 1)), row).add_word(words[i]);
    }
  });
  __syncthreads();
  for (int place = thread; place < scalars.slice; place += kThreads) {
    const uint32_t *own = cells + place * copies;
    vsum_count marks = 0;
    for (int c = 0; c < copies; ++c) marks |= own[Marked::kLimbs * row + c];
    if (!marks) continue;
    vsum_count *total = reinterpret_cast<vsum_count *>(scalars.words) + first + place;
    atomicOr(total + Marked::kLimbs * scalars.keys, marks);
#pragma unroll 1
    for (int w = 0; w < Marked::kLimbs; ++w) {
      const int64_t word = word_of_copies(own + w * row, copies);
      if (word) atomicAdd(total + w * scalars.keys, word);
    }
  }
}

// A thread for each key.
template <class Type>
__global__ void __launch_bounds__(kThreads)
    finish_cells_kernel(const __grid_constant__ vsum_scalars scalars,
                        const __grid_constant__ Outputs<Type> outputs) {
  wait_for_last_kernel();
  for (uint64_t key = thread_in_grid(); key < scalars.keys; key += threads_in_grid()) {
    const auto word = [own = scalars.words + key, keys = scalars.keys](int w) {
      return static_cast<int64_t>(own[w * keys]);
    };
    finish_marked<Type>(outputs, outputs.element(outputs.locate(key, 0), 0),
                        static_cast<unsigned>(word(MarkedCells<Type>::kLimbs)), word);
  }
}

}  // namespace vsum::scatter
