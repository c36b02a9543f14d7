// Moves a tile of rows between global and shared memory.
//
// A warp reads and writes its part of the tile with neighbouring elements in neighbouring lanes.
// In between, each thread has a *run* of consecutive elements, whose outputs replace them.
#pragma once

#include "cuda/kernels/cumsum/types.cuh"
#include "cuda/kernels/sources/walk.cuh"

namespace vsum::cumsum {

// Shared memory's vectors for each thread. They span all the banks once.
constexpr int kRunVectors = kCumsumTileBytes / kThreads / kVectorBytes;
static_assert(kRunVectors * kVectorBytes == 128);

template <class Types>
class Tile {
 public:
  using Word = typename Types::Word;
  static constexpr int kPerVector = kVectorBytes / sizeof(Word), kRun = kRunVectors * kPerVector;

  template <class Element>
  struct alignas(kPerVector * sizeof(Element)) Pack {
    Element of[kPerVector];
  };
  using Vector = Pack<Word>;

  __device__ __forceinline__ Tile(const vsum_cumsum_rows &rows, unsigned number)
      : rows_(rows),
        first_(int64_t{number} * rows.span),
        size_(rows.count - first_ < rows.span ? static_cast<int>(rows.count - first_) : rows.span),
        dense_(rows.dense && size_ % kPerVector == 0) {}

  __device__ __forceinline__ int64_t first() const {
    return first_;
  }

  // Vector v of the calling thread's run.
  static __device__ __forceinline__ Vector &vector(int v) {
    return slot(threadIdx.x * kRunVectors + v);
  }

  // What follows the tile's last element gets zero bits. The whole warp calls these two.
  __device__ __forceinline__ void load() const {
    const auto *x = static_cast<const In *>(rows_.arrays.x);
    if (dense_) {
      InBits loaded[kRunVectors];
#pragma unroll
      for (int v = 0; v < kRunVectors; ++v) {
        const int at = across<kRunVectors>(v) * kPerVector;
        loaded[v] =
            at < size_ ? __ldcs(reinterpret_cast<const InBits *>(x + first_ + at)) : InBits{};
      }
#pragma unroll
      for (int v = 0; v < kRunVectors; ++v) {
        Pack<In> elements;
        memcpy(&elements, &loaded[v], sizeof elements);
        slot(across<kRunVectors>(v)) = converted<Word>(elements);
      }
    } else {
      Cursor<VSUM_X> cursor;
#pragma unroll 1
      for (int begin = 0; begin < kRun; begin += kAtOnce) {
        Word loaded[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int at = across<kRun>(begin + i);
          loaded[i] = at < size_ ? x[cursor.move_to(*this, at)] : 0;
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) element(across<kRun>(begin + i)) = loaded[i];
      }
    }
    __syncwarp();
  }

  // So that memory is busy while blocks wait for their carries.
  __device__ __forceinline__ void prefetch_ahead() const {
    constexpr int kPerCacheLine = 128 / sizeof(In);
    const int within = static_cast<int>(threadIdx.x) * kPerCacheLine;
    const int64_t at = first_ + rows_.ahead + within;
    if (dense_ && within < size_ && at < rows_.count)
      prefetch(static_cast<const In *>(rows_.arrays.x) + at);
  }

  __device__ __forceinline__ void store() const {
    __syncwarp();
    auto *out = static_cast<Out *>(rows_.arrays.out);
    if (dense_) {
#pragma unroll
      for (int v = 0; v < kRunVectors; ++v) {
        const Pack<Out> elements = converted<Out>(slot(across<kRunVectors>(v)));
        OutBits bits;
        memcpy(&bits, &elements, sizeof bits);
        const int at = across<kRunVectors>(v) * kPerVector;
        if (at < size_) *reinterpret_cast<OutBits *>(out + first_ + at) = bits;
      }
    } else {
      Cursor<VSUM_OUT> cursor;
#pragma unroll 2
      for (int i = 0; i < kRun; ++i) {
        const int at = across<kRun>(i);
        if (at < size_) out[cursor.move_to(*this, at)] = static_cast<Out>(element(at));
      }
    }
  }

 private:
  using In = typename Types::In;
  using Out = typename Types::Out;
  using InBits = Bits<sizeof(Pack<In>)>;
  using OutBits = Bits<sizeof(Pack<Out>)>;
  static constexpr int kAtOnce = 8;

  // Each run's vectors are permuted in a way of its own, so that no access has bank conflicts.
  static __device__ __forceinline__ Vector &slot(unsigned number) {
    __shared__ Vector vectors[kThreads * kRunVectors];
    return vectors[number ^ (number / kRunVectors % kRunVectors)];
  }

  static __device__ __forceinline__ Word &element(unsigned number) {
    return slot(number / kPerVector).of[number % kPerVector];
  }

  // The calling lane's place at this step of its warp's, if each lane takes kSteps.
  template <int kSteps>
  static __device__ __forceinline__ int across(int step) {
    return static_cast<int>((threadIdx.x / kWarp * kSteps + step) * kWarp + threadIdx.x % kWarp);
  }

  template <class To, class From>
  static __device__ __forceinline__ Pack<To> converted(Pack<From> from) {
    Pack<To> to;
#pragma unroll
    for (int i = 0; i < kPerVector; ++i) to.of[i] = static_cast<To>(from.of[i]);
    return to;
  }

  // A lane's offsets in one array, a warp's width apart. Only a new row needs the walk.
  template <int kArray>
  class Cursor {
   public:
    __device__ __forceinline__ int64_t move_to(const Tile &tile, int at) {
      const vsum_cumsum_arrays &arrays = tile.rows_.arrays;
      offset_ += kWarp * arrays.walk.strides.of[kArray];
      if (at >= row_end_) {
        const vsum_offsets found =
            locate<1 << kArray | 1 << kInRow>(arrays.walk, arrays.axes, tile.first_ + at);
        const int64_t left = tile.rows_.straight - found.of[kInRow];
        offset_ = found.of[kArray];
        row_end_ = left < tile.size_ ? at + static_cast<int>(left) : tile.size_;
      }
      return offset_;
    }

   private:
    int64_t offset_ = 0;
    int row_end_ = 0;
  };

  const vsum_cumsum_rows &rows_;
  const int64_t first_;
  const int size_;
  const bool dense_;
};

}  // namespace vsum::cumsum
