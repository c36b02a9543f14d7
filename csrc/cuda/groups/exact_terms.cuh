// How a thread of the exact pass reads and adds its terms.
#pragma once

#include <type_traits>

#include "cuda/groups/groups.cuh"
#include "cuda/groups/sums.cuh"
#include "cuda/join/terms.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {

constexpr int kExactSteps = 8;  // the elements in a slot

// Adds a finite double that is a multiple of the total's unit.
template <class Total>
__device__ __forceinline__ void add_exact_double(Total &total, double sum) {
  vsum_value value = decode(sum);
  const int below = total.unit() - value.exponent;  // these bits are all zeros
  if (below > 0)
    value = {value.magnitude >> min(below, 63), total.unit(), value.negative, false, false};
  add_value<F64::kPrecision>(total, value);
}

// The calling thread's share of one output's terms. `Known` is their type, or AnyFormat, or
// void to choose among those at run time. With kSelects, elements may be left out.
template <int kOperands, class Known, bool kSelects = false>
class ExactTerms {
 public:
  // `dtype` is that of every operand, or 0 if they differ.
  __device__ __forceinline__ ExactTerms(const Groups &groups, const Walk &walk, vsum_dtype dtype,
                                        uint64_t output)
      : groups_(groups),
        walk_(walk),
        dtype_(dtype),
        start_(groups.kept.locate<kInputArrays<kArrays>>(groups.axes, output)) {}

  // Calls visit(Type{}, batch, x's format, y's format) for each batch. With kSelects, it returns
  // how many terms there were.
  template <class Visit>
  __device__ __forceinline__ uint32_t each(Visit visit) const {
    uint32_t count = 0;
    with_formats([&](auto type, vsum_format x_format, vsum_format y_format) {
      count = each_batch<decltype(type)>(
          x_format, y_format, [&](const auto &batch) { visit(type, batch, x_format, y_format); });
    });
    return count;
  }

  // terms.cuh says what a Total offers. Its unit() is the exponent of its lowest bit.
  template <class Total>
  __device__ __forceinline__ uint32_t add_to(Total &total) const {
    return each([&](auto type, const auto &batch, vsum_format x_format, vsum_format y_format) {
      using Type = decltype(type);
      with_term<kOperands>(groups_.term, [&](auto term) {
        if (add_together<Type>(term, total, batch)) return;
#pragma unroll
        for (const auto &bits : batch) {
          add_term<Type::kPrecision>(
              term, total, vsum_decode(bits[0], x_format),
              vsum_decode(bits[kOperands - 1], kOperands == 2 ? y_format : x_format));
        }
      });
    });
  }

  // Closer bounds than the first pass's interval, for a sum of fp32 or 16-bit values.
  __device__ __forceinline__ BoundsSum close_bounds() const {
    BoundsSum sum = {};
    with_formats([&](auto type, vsum_format format, vsum_format) {
      using Type = decltype(type);
      if constexpr (Type::kPrecision <= F32::kPrecision) {
        each_batch<Type>(format, format, [&](const auto &batch) {
#pragma unroll
          for (const auto &bits : batch) sum.add(unpack_one<Type>(static_cast<uint32_t>(bits[0])));
        });
      }
    });
    return sum;
  }

 private:
  static constexpr int kArrays = kOperands + kSelects;

  // The common types have loops of their own, in which the format is a constant.
  template <class Visit>
  __device__ __forceinline__ void with_formats(Visit visit) const {
    const auto visit_as = [&](auto type) {
      visit(type, vsum_format_of(decltype(type)::kDtype), vsum_format_of(decltype(type)::kDtype));
    };
    if constexpr (!std::is_void_v<Known> && !std::is_same_v<Known, AnyFormat>) {
      visit_as(Known{});
    } else {
      if constexpr (std::is_void_v<Known>) {
        if (dtype_ == VSUM_F32) return visit_as(F32{});
        if (dtype_ == VSUM_BF16) return visit_as(BF16{});
        if (dtype_ == VSUM_F16) return visit_as(F16{});
        if (dtype_ == VSUM_F64) return visit_as(F64{});
      }
      visit(AnyFormat{}, groups_.formats[VSUM_X], groups_.formats[VSUM_Y]);
    }
  }

  // Calls visit(batch), where batch[i][a] is the bits of an element of operand a. A batch of a
  // common type may have zeros for elements that it lacks.
  template <class Type, class Visit>
  __device__ __forceinline__ uint32_t each_batch(vsum_format x_format, vsum_format y_format,
                                                 Visit visit) const {
    // Products and unknown formats take many instructions, so their batches are short.
    constexpr int kAtOnce = std::is_same_v<Type, AnyFormat> ? 1 : kOperands == 1 ? kExactSteps : 2;
    const Walk &walk = walk_;
    const int sizes[] = {x_format.size, kSelects ? 1 : y_format.size};
    uint32_t count = 0;
#pragma unroll 1
    for (uint64_t slot = groups_.first_slot(); slot < walk.slots; slot += groups_.slot_stride()) {
      const Offsets at = walk.locate<kFoldedArrays<kArrays>>(groups_.axes, slot);
      const int room = walk.room(at);
      const char *next[kArrays];
#pragma unroll
      for (int a = 0; a < kArrays; ++a)
        next[a] = groups_.data[a] + (start_.of[a] + at.of[a]) * sizes[a];
#pragma unroll 1
      for (int first = 0; first < kExactSteps && walk.has(room, first); first += kAtOnce) {
        uint64_t batch[kAtOnce][kOperands] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
          for (int a = 0; a < kOperands; ++a) {
            if (walk.has(room, first + i)) batch[i][a] = load_any(next[a], sizes[a]);
            next[a] += walk.step.of[a] * sizes[a];
          }
        }
        if constexpr (kSelects) {
          const int staying = select(batch, x_format, room, first, &next[VSUM_Y]);
          count += staying;
          if (!staying) continue;
        }
        visit(batch);
      }
    }
    return count;
  }

  // Zeroes the elements that are left out of a batch, which starts at element `first` of its slot.
  // Returns how many stay, and moves *mask on to the next batch.
  template <int kAtOnce>
  __device__ __forceinline__ int select(uint64_t (&batch)[kAtOnce][1], vsum_format format, int room,
                                        int first, const char **mask) const {
    if (!groups_.masked && !groups_.skips_nan) return min(walk_.steps(room) - first, kAtOnce);
    int staying = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i, *mask += walk_.step.of[VSUM_Y]) {
      const bool stays = walk_.has(room, first + i) && (!groups_.masked || load_any(*mask, 1)) &&
                         !(groups_.skips_nan && vsum_decode(batch[i][0], format).nan);
      staying += stays;
      if (!stays) batch[i][0] = 0;
    }
    return staying;
  }

  // Even where an output is in doubt, most batches have an exact sum in fp64, which is one term.
  template <class Type, vsum_term kTerm, class Total, class Batch>
  static __device__ __forceinline__ bool add_together(Term<kTerm> term, Total &total,
                                                      const Batch &batch) {
    if constexpr (vsum_traits_of(kTerm).factors == 1 && Type::kPrecision <= F32::kPrecision) {
      IntervalSum bounded = {};
#pragma unroll
      for (const auto &bits : batch) {
        const double x = unpack_one<Type>(static_cast<uint32_t>(bits[0]));
        add_term(term, bounded, x, x);
      }
      if (bounded.sum.low != bounded.sum.high) return false;
      add_exact_double(total, bounded.sum.high);
      return true;
    } else {
      return false;
    }
  }

  const Groups &groups_;
  const Walk &walk_;
  const vsum_dtype dtype_;
  const Offsets start_;
};

}  // namespace vsum
