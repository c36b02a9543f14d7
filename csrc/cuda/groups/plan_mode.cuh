// Chooses how the first pass reads a layout of the common types. It runs on the host.
#pragma once

#include <functional>

#include "cuda/groups/reader.cuh"

namespace vsum {

class ModeChoice {
 public:
  // `per_vector` is the Elements' kPerVector. `busy_threads` are enough to keep the card busy.
  ModeChoice(const vsum_layout &layout, int per_vector, int64_t busy_threads)
      : layout_(layout), per_vector_(per_vector), busy_threads_(busy_threads) {}

  static bool has_at_most(const vsum_layout &layout, int terms) {
    return layout.reduced.ndim == 1 && layout.reduced.count <= terms;
  }

  static Mode for_scalars(const vsum_layout &layout) {
    return has_at_most(layout, kMostShortTerms) ? Mode::kShortScalars : Mode::kScalars;
  }

  // Sets *ends if the mode is kRows, and they are ragged. Short columns and packed rows have
  // kernels only if it is `plain`: one operand, with nothing to count.
  Mode choose(RowEnds *ends, bool plain) const {
    const vsum_dims &kept = layout_.kept, &reduced = layout_.reduced;
    if (!reduced.count) return for_scalars(layout_);
    // With more terms, a thread takes them all only if that leaves threads enough.
    const bool many = kept.count / per_vector_ >= busy_threads_;
    if (plain && has_at_most(layout_, many ? kMostShortColumnTerms : kMostShortTerms) &&
        has_loads_along(kept, reduced, per_vector_)) {
      return Mode::kShortColumns;
    }
    if (has_loads_along(kept, reduced, std::min(per_vector_, kMostTeamOutputs)))
      return Mode::kColumns;
    if (has_at_most(layout_, kMostShortTerms - 1)) return Mode::kShortScalars;

    const bool aligned = has_loads_along(reduced, kept, per_vector_);
    const bool rows = reduced.ndim == 1 && is_contiguous(reduced);
    const bool back_to_back = kept.ndim == 1 && kept.dims[0].strides[VSUM_X] == reduced.count;
    if (rows && plain && back_to_back && index_of(VSUM_X) % per_vector_ == 0 &&
        reduced.count * size_of(VSUM_X) <=
            (aligned ? kMostPackedAlignedBytes : kMostPackedRaggedBytes)) {
      return Mode::kPackedRows;
    }
    if (aligned) return Mode::kRows;
    // Ragged rows of x and y must be equally far from a vector's boundary.
    if (!rows || reduced.count < int64_t{kLeastRaggedVectors} * per_vector_ ||
        (index_of(VSUM_X) - index_of(second(reduced))) % per_vector_ ||
        !strides_divide(kept, 0, second(reduced), per_vector_, std::minus<>())) {
      return for_scalars(layout_);
    }
    // Rows of 1,001 floats have up to 3 before their first boundary, so all have 249 whole vectors.
    const int64_t body = (reduced.count - (per_vector_ - 1)) / per_vector_ * per_vector_;
    *ends = {static_cast<int>(reduced.count - body), body};
    return Mode::kRows;
  }

 private:
  int size_of(int operand) const {
    return vsum_format_of(layout_.dtypes[operand]).size;
  }

  // The operand's address, in elements.
  uintptr_t index_of(int operand) const {
    return reinterpret_cast<uintptr_t>(layout_.data[operand]) >> bits_for(size_of(operand));
  }

  // The operand that is loaded in vectors beside x, along the first of these dimensions; or else x
  // again. A mask that is the same all along it is read a byte at a time, and so may lie anywhere.
  int second(const vsum_dims &along) const {
    return layout_.masked && !along.dims[0].strides[VSUM_Y] ? VSUM_X : layout_.operands - 1;
  }

  bool is_contiguous(const vsum_dims &along) const {
    return along.dims[0].strides[VSUM_X] == 1 && along.dims[0].strides[second(along)] == 1;
  }

  // Whether combine(x's stride, y's) is a multiple of `count` in these dimensions, from `first` on.
  template <class Combine>
  static bool strides_divide(const vsum_dims &dims, int first, int y, int count, Combine combine) {
    int64_t bits = 0;
    for (int d = first; d < dims.ndim && dims.count > 1; ++d)
      bits |= combine(dims.dims[d].strides[VSUM_X], dims.dims[d].strides[y]);
    return bits % count == 0;
  }

  // Whether the first of the dimensions `along` is all aligned loads of `count` elements.
  bool has_loads_along(const vsum_dims &along, const vsum_dims &other, int count) const {
    const int y = second(along);
    return (index_of(VSUM_X) | index_of(y)) % count == 0 && is_contiguous(along) &&
           along.dims[0].size % count == 0 && strides_divide(along, 1, y, count, std::bit_or<>()) &&
           strides_divide(other, 0, y, count, std::bit_or<>());
  }

  const vsum_layout &layout_;
  const int per_vector_;
  const int64_t busy_threads_;
};

}  // namespace vsum
