// index_put with accumulate, as an index_add: the indexed dimensions become one, and so do their
// indices. Every form of index_put, and the gradient of indexing, comes through this kernel.
#include <ATen/ExpandUtils.h>
#include <ATen/native/IndexingUtils.h>
#include <ATen/ops/arange.h>
#include <c10/util/accumulate.h>

#include <algorithm>

#include "kernels.h"
#include "scatters.h"

namespace vsum::aten {
namespace {

using Indices = c10::List<std::optional<at::Tensor>>;

// A view takes as long as a tiny sum, so these make none that would change nothing.
at::Tensor expanded(const at::Tensor &x, at::IntArrayRef sizes) {
  return x.sizes() == sizes ? x : x.expand(sizes);
}

at::Tensor reshaped(const at::Tensor &x, at::IntArrayRef sizes) {
  return x.sizes() == sizes ? x : x.reshape(sizes);
}

// The next two give each place that the indices name its number among the places of `dims`, in
// row-major order. `places` is the indices' shape once broadcast. Negative indices wrap.

// Undefined if an index is out of range.
at::Tensor number_places_on_cpu(const at::Tensor &x, at::IntArrayRef dims,
                                const std::vector<at::Tensor> &indices, at::IntArrayRef places) {
  const int64_t count = c10::multiply_integers(places);
  at::Tensor result = cpu::kBackend.empty(count, at::kLong);
  auto *numbers = result.mutable_data_ptr<int64_t>();
  std::fill_n(numbers, count, 0);
  for (const int64_t d : dims) {
    check_storage(indices[d], "an index");
    const at::Tensor wide = indices[d].dtype() == at::kLong ? indices[d] : indices[d].to(at::kLong);
    const at::Tensor dense = expanded(wide.resolve_neg(), places).contiguous();
    const auto *index = dense.const_data_ptr<int64_t>();
    for (int64_t i = 0, size = x.size(d); i < count; ++i) {
      if (index[i] < -size || index[i] >= size) return {};
      numbers[i] = numbers[i] * size + (index[i] < 0 ? index[i] + size : index[i]);
    }
  }
  return result;
}

// torch's own indexing does the look-up, so an index out of range fails its assertion.
at::Tensor number_places_on_cuda(const at::Tensor &x, at::IntArrayRef dims,
                                 const std::vector<at::Tensor> &indices) {
  at::Tensor numbers;
  int64_t step = 1;
  for (auto d = dims.rbegin(); d != dims.rend(); ++d) {
    const int64_t end = step * x.size(*d);
    const at::Tensor steps = at::arange(0, end, step, x.options().dtype(at::kLong));
    const at::Tensor part = at::index(steps, Indices({indices[*d]}));
    numbers = numbers.defined() ? numbers.add(part) : part;
    step = end;
  }
  return reshaped(numbers, numbers.numel());
}

// `indices` has no masks, and an undefined tensor for a dimension that is taken whole. Returns
// false, with nothing written, if torch must make the call.
bool accumulate_into(const at::Tensor &x, std::vector<at::Tensor> indices,
                     const at::Tensor &values) {
  if (static_cast<int64_t>(indices.size()) > x.dim()) return false;
  indices.resize(x.dim());
  c10::DimVector indexed, whole, slice;
  for (int64_t d = 0; d < x.dim(); ++d) {
    (indices[d].defined() ? indexed : whole).push_back(d);
    if (!indices[d].defined()) slice.push_back(x.size(d));
  }
  c10::DimVector places;
  const bool broadcast = passes([&] {
    for (const int64_t d : indexed) places = at::infer_size_dimvector(places, indices[d].sizes());
  });
  if (indexed.empty() || !broadcast) return false;

  // In `values`, the places stand where the indexed dimensions did if those are neighbours, and
  // otherwise first. `dim` is that position.
  const bool neighbours = indexed.back() - indexed.front() < static_cast<int64_t>(indexed.size());
  const int64_t dim = neighbours ? indexed.front() : 0;
  const auto slice_with = [&](at::IntArrayRef middle) {
    c10::DimVector sizes = slice;
    sizes.insert(sizes.begin() + dim, middle.begin(), middle.end());
    return sizes;
  };
  if (!at::is_expandable_to(values.sizes(), slice_with(places))) return false;
  const at::Tensor index = x.is_cpu() ? number_places_on_cpu(x, indexed, indices, places)
                                      : number_places_on_cuda(x, indexed, indices);
  if (!index.defined() || !index.numel()) return index.defined();
  const at::Tensor source =
      reshaped(expanded(values, slice_with(places)), slice_with(index.numel()));

  c10::DimVector order = whole;
  order.insert(order.begin() + dim, indexed.begin(), indexed.end());
  const at::Tensor ordered = neighbours ? x : x.permute(order);
  const at::Tensor joined =
      reshaped(ordered, slice_with(x.numel() / c10::multiply_integers(slice)));
  const std::optional<Scatter> scatter =
      checked_scatter(Names::kSlices, joined, dim, index, source);
  if (!scatter || !try_to_write(*scatter, joined, joined)) return false;
  if (!joined.is_alias_of(x)) ordered.copy_(joined.view(ordered.sizes()));
  return true;
}

}  // namespace

at::Tensor index_put(const TensorCall &call, const at::Tensor &x, const Indices &indices,
                     const at::Tensor &values, bool accumulate, bool /*unsafe*/) {
  const at::ScalarType type = x.scalar_type();
  if (!accumulate || is_exact_already(type) || !x.numel()) return call.torchs();
  bool plain = (is_usual(type) || type == at::kComplexHalf) && values.scalar_type() == type &&
               (values.device() == x.device() || !values.dim()) &&
               at::has_internal_overlap(x) != at::MemOverlap::Yes && lie_apart(x, values) &&
               static_cast<int64_t>(indices.size()) <= x.dim();
  for (const at::OptionalTensorRef index : at::IOptTensorListRef(indices)) {
    if (index) plain &= (index->is_cpu() || index->device() == x.device()) && lie_apart(x, *index);
  }
  if (!plain) return call.refuse(Refusal::kArguments);
  // These two are the first steps of torch's kernels, with their errors and warnings.
  at::native::checkIndexTensorTypes(indices, /*allow_int=*/true);
  std::vector<at::Tensor> unmasked = at::native::expandTensors(x, indices);
  const at::Tensor nearby = values.device() == x.device() ? values : values.to(x.device());
  return accumulate_into(x, std::move(unmasked), nearby) ? x : call.refuse(Refusal::kArguments);
}

}  // namespace vsum::aten
