// A small scatter sum in one launch, with no scratch memory.
//
// A block owns some outputs: a *strip* of neighbouring columns, of a *slice* of the targets, of one
// member of the batch. It scans all of that member's indices, queues the rows that name its
// targets, and adds their elements to exact cells. Slices take the targets in turn, since popular
// ones are often neighbours.
//
// Say that rows are 100 long, strips 4 wide, and that there are 8 slices. Block 19 has slice 3 of
// strip 2: columns 8 to 11 of targets 3, 11, 19 and so on. Its thread 6 adds column 10 of rows 1,
// 65, 129 ... of the queue, and then finishes that column of targets 11, 523, 1,035 ...
#pragma once

#include "cuda/kernels/scatter/cells.cuh"

namespace vsum::scatter {

// One thread's part of a block's work. The grid's x is slices by strips, and its y is the batch.
template <class Type>
class Scanner {
 public:
  __device__ __forceinline__ Scanner(const vsum_scan &scan, const Outputs<Type> &outputs,
                                     uint32_t *cells, uint32_t *queue)
      : scan_(scan),
        outputs_(outputs),
        cells_(cells),
        queue_(queue),
        slice_(blockIdx.x & ((1U << scan.slice_bits) - 1)),
        in_strip_(threadIdx.x & ((1U << scan.strip_bits) - 1)),
        turn_(threadIdx.x >> scan.strip_bits),
        turns_(kThreads >> scan.strip_bits),
        column_((blockIdx.x >> scan.slice_bits << scan.strip_bits) + in_strip_),
        at_(locate<7>(outputs.columns, outputs.axes, blockIdx.y * scan.width + column_)),
        first_index_(locate<1>(scan.members, outputs.axes, blockIdx.y).of[0]) {}

  // Calls visit(output, its first cell) for each that the thread finishes.
  template <class Visit>
  __device__ __forceinline__ void each_output(Visit visit) const {
    constexpr int64_t kSize = sizeof(Element);
    const uint32_t *own = cells_ + threadIdx.x;
#pragma unroll 1
    for (unsigned target = turn_ << scan_.slice_bits | slice_;
         target < scan_.targets && column_ < scan_.width;
         target += turns_ << scan_.slice_bits, own += kThreads) {
      const int64_t x = at_.of[kInX] + target * scan_.strides[VSUM_SCATTER_X],
                    out = at_.of[kInOut] + target * scan_.strides[VSUM_SCATTER_OUT];
      visit(Output{outputs_.x + x * kSize, outputs_.out + out * kSize}, own);
    }
  }

  // Loads the indices of row `first` and of some after it, which are a block apart.
  __device__ __forceinline__ void load(unsigned first, uint64_t (&named)[kScanAtOnce]) const {
    const int64_t stride = scan_.strides[VSUM_SCATTER_INDEX];
    const auto load_as = [&](auto index) {
      const auto *next =
          reinterpret_cast<const decltype(index) *>(scan_.index) + first_index_ + first * stride;
#pragma unroll
      for (int i = 0; i < kScanAtOnce; ++i, next += kThreads * stride)
        named[i] = first + i * kThreads < scan_.rows ? __ldg(next) : 0;
    };
    scan_.index_size == 8 ? load_as(vsum_count{}) : load_as(0U);
  }

  // Queues those of these rows that are the block's. *queued counts all that ever were, and `added`
  // those that have left.
  __device__ __forceinline__ void enqueue(unsigned first, uint64_t (&named)[kScanAtOnce],
                                          unsigned *queued, unsigned added) const {
    resolve_strays(named, scan_.index_size, scan_.targets, scan_.targets, scan_.strays);
    unsigned mine = 0;
#pragma unroll
    for (int i = 0; i < kScanAtOnce; ++i) {
      const bool in_slice =
          named[i] != kNoKey<uint64_t> && (named[i] & ((1U << scan_.slice_bits) - 1)) == slice_;
      mine |= unsigned{in_slice && first + i * kThreads < scan_.rows} << i;
    }
    if (!mine) return;
    uint32_t *entry = queue_ + (atomicAdd(queued, __popc(mine)) - added);
#pragma unroll
    for (int i = 0; i < kScanAtOnce; ++i) {
      const unsigned place = static_cast<unsigned>(named[i]) >> scan_.slice_bits;
      if (mine >> i & 1) *entry++ = (first + i * kThreads) << kPlaceBits | place;
    }
  }

  // The additions are long, so their loop is not unrolled: each round shifts the next word down.
  __device__ __forceinline__ void add_queued(unsigned count) const {
    const auto *const source = reinterpret_cast<const Element *>(scan_.source) + at_.of[kInSource];
    const int64_t stride = scan_.strides[VSUM_SCATTER_SOURCE];
#pragma unroll 1
    for (unsigned e = turn_; e < count && column_ < scan_.width;) {
      typename Type::Word words[kScanAtOnce];
#pragma unroll
      for (int i = 0; i < kScanAtOnce; ++i) {
        const unsigned ahead = e + i * turns_;
        words[i] = ahead < count ? __ldg(source + (queue_[ahead] >> kPlaceBits) * stride) : 0;
      }
#pragma unroll 1
      for (int left = kScanAtOnce; left && e < count; --left, e += turns_) {
        const unsigned place = queue_[e] & ((1U << kPlaceBits) - 1);
        MarkedCells<Type>(cells_ + (place << scan_.strip_bits) + in_strip_, scan_.cells_in_row)
            .add_word(words[0]);
#pragma unroll
        for (int i = 1; i < kScanAtOnce; ++i) words[i - 1] = words[i];
      }
    }
  }

 private:
  using Element = typename Type::Element;
  const vsum_scan &scan_;
  const Outputs<Type> &outputs_;
  uint32_t *const cells_, *const queue_;
  const unsigned slice_, in_strip_;
  const unsigned turn_, turns_;  // the threads of one column take turns at rows and at targets
  const unsigned column_;
  const vsum_offsets at_;  // of that column
  const int64_t first_index_;
};

template <class Type, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksThatFit<kBlocksPerSm>)
    scan_kernel(const __grid_constant__ vsum_scan scan,
                const __grid_constant__ Outputs<Type> outputs) {
  __shared__ uint32_t cells[kScanCells], queue[kQueueSize];
  __shared__ unsigned queued;
  const Scanner<Type> scanner(scan, outputs, cells, queue);
  scanner.each_output([](Output output, const uint32_t *) { prefetch(output.x); });
  if (threadIdx.x == 0) queued = 0;
  unsigned added = 0;
#pragma unroll 1
  for (unsigned tile = 0; tile < scan.rows; tile += kScanTile) {
    uint64_t named[kScanAtOnce];
    scanner.load(tile + threadIdx.x, named);
    if (!tile) MarkedCells<Type>::clear(cells, scan.cells_in_row);  // while those are in flight
    __syncthreads();
    scanner.enqueue(tile + threadIdx.x, named, &queued, added);
    __syncthreads();
    const unsigned count = queued - added;
    if (count + kScanTile <= kQueueSize && tile + kScanTile < scan.rows) continue;
    scanner.add_queued(count);
    added += count;
  }
  __syncthreads();
  scanner.each_output([&](Output output, const uint32_t *own) {
    finish_cells(outputs, output, own, scan.cells_in_row);
  });
}

}  // namespace vsum::scatter
