// Single elements along a batch of lines, as in the gradient of `gather`: one launch, no scratch.
//
// A block owns the targets of a few whole lines, or a slice of one line's. It reads those lines'
// terms, and adds its own to bounds in shared memory. If any is in doubt, the same memory then
// serves as exact cells, for some of its *places* at a time.
#pragma once

#include "cuda/kernels/scatter/cells.cuh"

namespace vsum::scatter {

// One block's work. With kSparse, most of its one line's terms are for other blocks.
template <class Type, bool kSparse = false>
class Lines : public Slice {
 public:
  using Element = typename Type::Element;

  __device__ __forceinline__ Lines(const vsum_scan &own, const vsum_outputs &outputs,
                                   uint32_t block)
      : Slice(own.lines, own.targets, block), own_(own), outputs_(outputs) {}

  // Calls visit(place, word) for each term of the block's targets.
  template <int kAtOnce, class Visit>
  __device__ __forceinline__ void each_term(Visit visit) const {
    const unsigned terms = lines * own_.rows;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < terms; first += kAtOnce * kThreads) {
      uint64_t named[kAtOnce];
      uint32_t in_line[kAtOnce];
      typename Type::Word words[kAtOnce] = {};
      const auto term_at = [&](int i) { return min(first + i * kThreads, terms - 1); };
      const auto load = [&](uint32_t line, uint32_t j) {
        return __ldg(reinterpret_cast<const Element *>(own_.source) +
                     offset(VSUM_SCATTER_SOURCE, line, j));
      };
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        in_line[i] = kSparse ? 0 : term_at(i);
        const uint32_t j = kSparse ? term_at(i) : vsum_take(&in_line[i], own_.lines.terms);
        named[i] =
            load_any(own_.index + offset(VSUM_SCATTER_INDEX, in_line[i], j) * own_.index_size,
                     own_.index_size);
        if (!kSparse) words[i] = load(in_line[i], j);
      }
      resolve_strays(named, own_.index_size, own_.targets, own_.targets, own_.strays);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (kSparse && static_cast<unsigned>(named[i]) - first_target < width)
          words[i] = load(0, term_at(i));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const unsigned within = static_cast<unsigned>(named[i]) - first_target;  // or past it
        if (within < width && first + i * kThreads < terms)
          visit(in_line[i] * width + within, words[i]);
      }
    }
  }

  __device__ __forceinline__ Output output(unsigned place) const {
    const uint32_t target = first_target + vsum_take(&place, own_.lines.slice);
    return {outputs_.x + offset(VSUM_SCATTER_X, place, target) * Outputs<Type>::kSize,
            outputs_.out + offset(VSUM_SCATTER_OUT, place, target) * Outputs<Type>::kSize};
  }

 private:
  __device__ __forceinline__ int64_t offset(int array, uint32_t line, uint32_t along) const {
    return (first_line + line) * own_.lines.strides[array] + along * own_.strides[array];
  }

  const vsum_scan &own_;
  const vsum_outputs &outputs_;
};

// Returns a bit for each of the thread's places that is in doubt. As in scalars.cuh, a first level
// of -0.0 shows that no index has named a place.
template <class Type, bool kSparse>
__device__ __forceinline__ unsigned add_in_bounds(const Lines<Type, kSparse> &lines,
                                                  const Outputs<Type> &outputs, double *words) {
  using Bounds = AtomicBounds<Type, /*kShared=*/true>;
  using Element = typename Type::Element;
  constexpr int kPlaces = vsum_places_of_lines(Type::kDtype), kAtOnce = 4;
  static_assert(kPlaces % (kAtOnce * kThreads) == 0 && kPlaces <= 32 * kThreads);
  for (unsigned place = threadIdx.x; place < lines.places(); place += kThreads) {
#pragma unroll
    for (int w = 0; w <= Bounds::kLevels; ++w) words[w * kPlaces + place] = w ? 0.0 : -0.0;
  }
  __syncthreads();
  lines.template each_term<kSparse ? 2 * kAtOnce : kAtOnce>([&](unsigned place, auto word) {
    Bounds{words + place, kPlaces}.add(unpack_one<Type>(word) + 0.0, 0);
  });
  __syncthreads();
  unsigned doubts = 0;
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < lines.places(); first += kAtOnce * kThreads) {
    const auto is_named = [&](unsigned place) {
      return vsum_bits_of(words[place]) != vsum_bits_of(-0.0);
    };
    const auto is_written = [&](unsigned place) {
      return place < lines.places() && (outputs.copies || is_named(place));
    };
    Element x[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (is_written(first + i * kThreads))
        x[i] = Outputs<Type>::bits_of_x(lines.output(first + i * kThreads));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const unsigned place = first + i * kThreads;
      if (!is_written(place)) continue;
      SumFor<Type> sum = Bounds{words + place, kPlaces}.joined();
      sum.add(unpack_one<Type>(x[i]));
      uint64_t bits = x[i];
      if (!is_named(place) || sum.certify_quickly(rounding_test<Type>(), &bits) ||
          (Type::kDtype == VSUM_F64 && sum.certify(rounding_test<Type>(), &bits))) {
        *reinterpret_cast<Element *>(lines.output(place).out) = static_cast<Element>(bits);
      } else {
        doubts |= 1U << place / kThreads;
      }
    }
  }
  return doubts;
}

template <class Type>
__device__ __noinline__ void redo_in_cells(const vsum_scan &own, const Outputs<Type> &outputs,
                                           uint32_t block, unsigned doubts, uint32_t *cells) {
  using Marked = MarkedCells<Type>;
  constexpr unsigned kRow = kCells / (Marked::kLimbs + 1);
  const Lines<Type> lines(own, outputs, block);
#pragma unroll 1
  for (unsigned first = 0; first < lines.places(); first += kRow) {
    const auto next = [&] {
      return (__ffs(static_cast<int>(doubts)) - 1) * kThreads + threadIdx.x;
    };
    if (!__syncthreads_or(doubts && next() < first + kRow)) continue;
    Marked::clear(cells, kRow);
    __syncthreads();
    lines.template each_term<1>([&](unsigned place, auto word) {
      if (place - first < kRow) Marked(cells + (place - first), kRow).add_word(word);
    });
    __syncthreads();
#pragma unroll 1
    for (; doubts && next() < first + kRow; doubts &= doubts - 1) {
      finish_cells(outputs, lines.output(next()), cells + (next() - first), kRow);
      if (outputs.redone) atomicAdd(outputs.redone, 1);
    }
  }
}

template <class Type, bool kSparse, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    lines_kernel(const __grid_constant__ vsum_scan own,
                 const __grid_constant__ Outputs<Type> outputs) {
  __shared__ double words[kCells / 2];
  const unsigned doubts =
      add_in_bounds(Lines<Type, kSparse>(own, outputs, blockIdx.x), outputs, words);
  if (__syncthreads_or(doubts))
    redo_in_cells(own, outputs, blockIdx.x, doubts, reinterpret_cast<uint32_t *>(words));
}

}  // namespace vsum::scatter
