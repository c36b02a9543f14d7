// How a thread of the exact pass reads and adds its terms.
#pragma once

#include <type_traits>

#include "cuda/kernels/groups/groups.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/kernels/sums/bounds.cuh"
#include "cuda/kernels/sums/exact.cuh"

namespace vsum {

// Adds a finite double that is a multiple of the total's unit.
template <class Total>
__device__ __forceinline__ void add_exact_double(Total &total, double sum) {
  vsum_value value = decode(sum);
  const int below = total.unit() - value.exponent;  // these bits are all zeros
  if (below > 0)
    value = {value.magnitude >> min(below, 63), total.unit(), value.negative, false, false};
  add_value<F64::kPrecision>(total, value);
}

// The calling thread's share of one output's terms. `Type` is that of every operand. With kSelects,
// elements may be left out.
template <class Term, class Type, bool kSelects = false>
class ExactTerms {
 public:
  __device__ __forceinline__ ExactTerms(const Groups &groups, const vsum_walk &walk,
                                        uint64_t output)
      : groups_(groups),
        walk_(walk),
        start_(locate<kInputArrays<kArrays>>(groups.kept, groups.axes, output)) {}

  __device__ __forceinline__ vsum_format format(int operand) const {
    return format_of<Type>(groups_.formats[operand]);
  }

  // sums/exact.cuh says what a Total offers. Its unit() is the exponent of its lowest bit.
  template <class Total>
  __device__ __forceinline__ uint32_t add_to(Total &total) const {
    Exactly<Type::kPrecision, Total> exactly = {total};
    return each_batch([&](const auto &batch) {
      if (add_together(total, batch)) return;
#pragma unroll
      for (const auto &bits : batch) {
        Term{}(exactly, vsum_decode(bits[0], format(0)),
               vsum_decode(bits[kOperands - 1], format(kOperands - 1)));
      }
    });
  }

  // Closer bounds than the first pass's interval, for a sum of fp32 or 16-bit values.
  __device__ __forceinline__ BoundsSum close_bounds() const {
    BoundsSum sum = {};
    each_batch([&](const auto &batch) {
#pragma unroll
      for (const auto &bits : batch) sum.add(unpack_one<Type>(static_cast<uint32_t>(bits[0])));
    });
    return sum;
  }

  // Calls visit(batch), where batch[i][a] is the bits of an element of operand a. A batch of a
  // common type may have zeros for elements that it lacks. With kSelects, returns how many terms
  // there were.
  template <class Visit>
  __device__ __forceinline__ uint32_t each_batch(Visit visit) const {
    // Products and unknown formats take many instructions, so their batches are short.
    constexpr int kAtOnce = std::is_same_v<Type, AnyFormat> ? 1 : kOperands == 1 ? kExactSteps : 2;
    const vsum_walk &walk = walk_;
    const int sizes[] = {format(0).size, kSelects ? 1 : format(1).size};
    uint32_t count = 0;
#pragma unroll 1
    for (uint64_t slot = groups_.first_slot(); slot < walk.slots; slot += groups_.slot_stride()) {
      const vsum_offsets at = locate<kFoldedArrays<kArrays>>(walk, groups_.axes, slot);
      const int room = room_at(walk, at);
      const char *next[kArrays];
#pragma unroll
      for (int a = 0; a < kArrays; ++a)
        next[a] = groups_.data[a] + (start_.of[a] + at.of[a]) * sizes[a];
#pragma unroll 1
      for (int first = 0; first < kExactSteps && has_element(walk, room, first); first += kAtOnce) {
        uint64_t batch[kAtOnce][kOperands] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
          for (int a = 0; a < kOperands; ++a) {
            if (has_element(walk, room, first + i)) batch[i][a] = load_any(next[a], sizes[a]);
            next[a] += walk.step.of[a] * sizes[a];
          }
        }
        if constexpr (kSelects) {
          const int staying = select(batch, room, first, &next[VSUM_MASK]);
          count += staying;
          if (!staying) continue;
        }
        visit(batch);
      }
    }
    return count;
  }

 private:
  static constexpr int kOperands = Term::kOperands, kArrays = kOperands + kSelects;

  // Zeroes the elements that are left out of a batch, which starts at element `first` of its slot.
  // Returns how many stay, and moves *mask on to the next batch.
  template <int kAtOnce>
  __device__ __forceinline__ int select(uint64_t (&batch)[kAtOnce][1], int room, int first,
                                        const char **mask) const {
    if (!groups_.masked && !groups_.skips_nan) return min(steps_in(walk_, room) - first, kAtOnce);
    int staying = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i, *mask += walk_.step.of[VSUM_MASK]) {
      const bool stays = has_element(walk_, room, first + i) &&
                         (!groups_.masked || load_any(*mask, 1)) &&
                         !(groups_.skips_nan && vsum_decode(batch[i][0], format(0)).nan);
      staying += stays;
      if (!stays) batch[i][0] = 0;
    }
    return staying;
  }

  // Even where an output is in doubt, most batches have an exact sum in fp64, which is one term.
  template <class Total, class Batch>
  static __device__ __forceinline__ bool add_together(Total &total, const Batch &batch) {
    if constexpr (Term::kFactors == 1 && Type::kPrecision <= F32::kPrecision) {
      IntervalSum bounded = {};
#pragma unroll
      for (const auto &bits : batch) {
        const double x = unpack_one<Type>(static_cast<uint32_t>(bits[0]));
        Term{}(bounded, x, x);
      }
      if (bounded.sum.low != bounded.sum.high) return false;
      add_exact_double(total, bounded.sum.high);
      return true;
    } else {
      return false;
    }
  }

  const Groups &groups_;
  const vsum_walk &walk_;
  const vsum_offsets start_;
};

}  // namespace vsum
