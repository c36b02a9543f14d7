// A weighted scatter sum of tensors. vsum_weighted explains the operands.
#pragma once

#include "../backend.h"
#include "../checks.h"
#include "call.h"

namespace vsum::aten {

inline bool lies_beside(const at::Tensor &other, const at::Tensor &x, at::ScalarType type) {
  return other.device() == x.device() && other.scalar_type() == type;
}

inline bool is_index_for(const at::Tensor &index, const at::Tensor &x) {
  return lies_beside(index, x, at::kLong) || lies_beside(index, x, at::kInt);
}

inline at::ScalarType type_of_weights(const at::Tensor &source) {
  return c10::toRealValueType(source.scalar_type()) == at::kDouble ? at::kDouble : at::kFloat;
}

// The tensor, or a copy at an address that the library takes.
inline at::Tensor aligned(const at::Tensor &tensor) {
  check_storage(tensor, "an input");
  return is_aligned(tensor) ? tensor : tensor.clone();
}

// For each of some terms, the last of the starts that it has reached.
at::Tensor target_of_each(int64_t terms, const at::Tensor &starts);

// Those that are undefined are absent. An index of one dimension names whole slices.
struct Weighted {
  at::Tensor source;
  int64_t dim = 0;
  at::Tensor x = {}, index = {}, offsets = {}, picks = {}, weights = {};
  bool averages = false;
  vsum_start start = VSUM_START_ADDED;
  vsum_strays strays = {};

  // Returns false, with nothing written, if torch should have the call or raise its error.
  bool write(const at::Tensor &out) const;
};

// The rows of the files of these names.
struct Row;
std::vector<Row> bag_rows();
std::vector<Row> sparse_rows();

}  // namespace vsum::aten
