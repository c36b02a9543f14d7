// A total in shared memory that many threads add to, at much the same speed for any values.
//
// Shared memory has a fast atomic addition only for 32 bits. So each limb is a 32-bit *cell*. The
// addition returns the cell's old value, from which the thread sees whether the cell wrapped, and
// it then adds that carry to the next cell.
//
// A cell starts at 2^31, and stands for its value less that. Starting at 0, a total that went from
// 1 to -1 would borrow through every cell above. The top cell never wraps, since one launch's total
// is less than one of its units.
#pragma once

#include "cuda/kernels/sums/exact.cuh"

namespace vsum {

constexpr uint32_t kEmptyCell = 1U << 31;

// One copy of a total. Threads of a warp should use different copies, in different banks.
struct Cells {
  uint32_t *cells;  // a cell for each word, flags too
  int stride;
  int first, limbs;  // as in vsum_format

  __device__ __forceinline__ int unit() const {
    return vsum_limb_exponent(first);
  }

  // Adds count * 2^exponent. The exponent is at least unit().
  __device__ __forceinline__ void add(int64_t count, int exponent) const {
    add_magnitude<64>(count < 0 ? 0 - static_cast<uint64_t>(count) : count, count < 0, exponent);
  }

  __device__ __forceinline__ void set_flag(int flag) const {
    atomicOr(cells + (limbs + flag) * stride, 1U);
  }

  // The magnitude is cut into 32-bit parts, one for each cell that it covers. A negative term adds
  // the parts' complements and a first carry of 1, as in two's complement, which needs no branch.
  // Parts that lie past the top limb add zero to the flags.
  template <int kBits>
  __device__ __forceinline__ void add_magnitude(vsum_u128 magnitude, bool negative,
                                                int exponent) const {
    const auto place = static_cast<unsigned>(exponent - unit());
    uint32_t *cell = cells + static_cast<int>(place / VSUM_LIMB_BITS) * stride;
    const uint32_t flip = negative ? ~0U : 0;
    uint32_t carry = negative;
#pragma unroll
    for (int i = 0; i < kParts<kBits>; ++i, cell += stride) {
      const uint32_t part = part_of<kBits>(magnitude, place, i) ^ flip;
      carry = static_cast<uint32_t>((uint64_t{atomicAdd(cell, part + carry)} + part + carry) >> 32);
    }
    // The next cell is owed -1, 0 or 1. The last part is short, so that is nearly always 0.
    const uint32_t left = carry + flip;
    if (__builtin_expect(left, 0)) {
#pragma unroll 1
      while (atomicAdd(cell, left) == ~flip) cell += stride;
    }
  }
};

// Adds up the copies of one cell, which lie side by side, and whose number is a power of two. Each
// thread starts at another copy, to keep out of its neighbours' banks.
__device__ __forceinline__ int64_t word_of_copies(const uint32_t *cells, unsigned copies) {
  int64_t word = 0;
#pragma unroll 2
  for (unsigned c = 0; c < copies; ++c) {
    word += static_cast<int32_t>(cells[(c + threadIdx.x) & (copies - 1)] - kEmptyCell);
  }
  return word;
}

}  // namespace vsum
