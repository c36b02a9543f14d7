// How a thread of the exact kernel reads and adds its terms.
#pragma once

#include <type_traits>

#include "core/bounds.h"
#include "core/window.h"
#include "cuda/groups/groups.cuh"
#include "cuda/join/terms.cuh"
#include "cuda/sources/types.cuh"

namespace vsum {

constexpr int kExactSteps = 8;  // the elements in a slot

// The calling thread's share of one output's terms.
template <int kOperands>
class ExactTerms {
 public:
  // `dtype` is that of every operand, or 0 if they differ.
  __device__ __forceinline__ ExactTerms(const Groups &groups, vsum_dtype dtype, uint64_t output)
      : groups_(groups),
        dtype_(dtype),
        start_(groups.kept.locate<kInputArrays<kOperands>>(groups.axes, output)) {}

  // terms.cuh says what a Total offers. Its unit() is the exponent of its lowest bit.
  template <class Total>
  __device__ __forceinline__ void add_to(Total &total) const {
    with_formats([&](auto type, vsum_format x_format, vsum_format y_format) {
      using Type = decltype(type);
      each_batch<Type>(x_format, y_format, [&](const auto &batch) {
        if (kOperands == 2 || groups_.squared) {
#pragma unroll
          for (const auto &bits : batch) {
            add_product<Type::kPrecision>(
                total, vsum_decode(bits[0], x_format),
                vsum_decode(bits[kOperands - 1], kOperands == 2 ? y_format : x_format));
          }
        } else if (!add_together<Type>(total, batch)) {
#pragma unroll
          for (const auto &bits : batch)
            add_value<Type::kPrecision>(total, vsum_decode(bits[0], x_format));
        }
      });
    });
  }

  // For an output of at most VSUM_BATCH_TERMS fp32 or 16-bit values, all of which this thread has.
  // They go to a window over the whole range of fp32, which is quicker than limbs in memory.
  // Its levels are exact, and the bounds on their sum nearly so.
  __device__ __forceinline__ vsum_bounds sum_in_registers() const {
    constexpr int kLevels = 7, kUnit = VSUM_UNIT_EXPONENT;
    static_assert(kUnit + kLevels * VSUM_LEVEL_BITS >= 128, "the window holds every fp32 value");
    double levels[kLevels];
#pragma unroll
    for (int level = 0; level < kLevels; ++level)
      levels[level] = vsum_double_of(vsum_level_bias(kUnit, level));
    with_formats([&](auto type, vsum_format format, vsum_format) {
      using Type = decltype(type);
      if constexpr (kIsNarrow<Type>) {
        each_batch<Type>(format, format, [&](const auto &batch) {
#pragma unroll
          for (const auto &bits : batch)
            vsum_window_add(levels, kLevels - 1, unpack_one<Type>(static_cast<uint32_t>(bits[0])));
        });
      }
    });
    vsum_bounds sum = {0, 0, 0};
#pragma unroll
    for (int level = kLevels - 1; level >= 0; --level) {
      vsum_bounds_add(&sum, levels[level] - vsum_double_of(vsum_level_bias(kUnit, level)));
    }
    return sum;
  }

 private:
  struct AnyFormat {
    static constexpr int kPrecision = 64;
  };

  template <class Type>
  static constexpr bool kIsNarrow = kOperands == 1 && Type::kPrecision <= F32::kPrecision;

  // The common types have loops of their own, in which the format is a constant.
  template <class Visit>
  __device__ __forceinline__ void with_formats(Visit visit) const {
    const auto visit_as = [&](auto type, vsum_dtype dtype) {
      visit(type, vsum_format_of(dtype), vsum_format_of(dtype));
    };
    switch (dtype_) {
      case VSUM_F32:
        return visit_as(F32{}, VSUM_F32);
      case VSUM_BF16:
        return visit_as(BF16{}, VSUM_BF16);
      case VSUM_F16:
        return visit_as(F16{}, VSUM_F16);
      case VSUM_F64:
        return visit_as(F64{}, VSUM_F64);
      default:
        return visit(AnyFormat{}, groups_.formats[VSUM_X], groups_.formats[VSUM_Y]);
    }
  }

  // Calls visit(batch), where batch[i][a] is the bits of an element of operand a. A batch of a
  // common type may end in zeros.
  template <class Type, class Visit>
  __device__ __forceinline__ void each_batch(vsum_format x_format, vsum_format y_format,
                                             Visit visit) const {
    // Products and unknown formats take many instructions, so their batches are short.
    constexpr int kAtOnce = std::is_same_v<Type, AnyFormat> ? 1 : kOperands == 1 ? kExactSteps : 2;
    const Walk &walk = groups_.reduced;
    const int sizes[] = {x_format.size, y_format.size};
#pragma unroll 1
    for (uint64_t slot = groups_.first_slot(); slot < walk.slots; slot += groups_.slot_stride()) {
      const Offsets at = walk.locate<kFoldedArrays<kOperands>>(groups_.axes, slot);
      const int room = walk.room(at);
      const char *next[kOperands];
#pragma unroll
      for (int a = 0; a < kOperands; ++a)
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
        visit(batch);
      }
    }
  }

  // Even where an output is in doubt, most batches have an exact sum in fp64, which is one term.
  template <class Type, class Total, class Batch>
  static __device__ __forceinline__ bool add_together(Total &total, const Batch &batch) {
    if constexpr (kIsNarrow<Type>) {
      vsum_interval sum = {0, 0};
#pragma unroll
      for (const auto &bits : batch) {
        const double x = unpack_one<Type>(static_cast<uint32_t>(bits[0]));
        vsum_interval_add(&sum, x, x);
      }
      if (sum.low != sum.high) return false;
      vsum_value value = decode(sum.high);
      const int below = total.unit() - value.exponent;  // these bits are all zeros
      if (below > 0)
        value = {value.magnitude >> min(below, 63), total.unit(), value.negative, false, false};
      add_value<F64::kPrecision>(total, value);
      return true;
    } else {
      return false;
    }
  }

  const Groups &groups_;
  const vsum_dtype dtype_;
  const Offsets start_;
};

}  // namespace vsum
