// index_put with accumulate, as an index_add: the indexed dimensions become one, and so do their
// indices. Every form of index_put, and the gradient of indexing, comes through this kernel.
#include <ATen/ExpandUtils.h>
#include <ATen/native/IndexingUtils.h>
#include <ATen/ops/arange.h>

#include "kernels.h"
#include "scatters.h"

namespace vsum::aten {
namespace {

using Indices = c10::List<std::optional<at::Tensor>>;

bool add_slices(const at::Tensor &x, int64_t dim, const at::Tensor &index,
                const at::Tensor &source) {
  const std::optional<Scatter> scatter = checked_scatter(Names::kSlices, x, dim, index, source);
  return scatter && try_to_write(*scatter, x, x);
}

// On the CPU the library refuses a negative index before it writes, so one vector of indices can be
// tried as it stands.
bool add_slices_on_cpu(const at::Tensor &x, const std::vector<at::Tensor> &indices,
                       const at::Tensor &values) {
  const auto dim = static_cast<int64_t>(indices.size()) - 1;
  if (!x.is_cpu() || dim < 0 || !indices[dim].defined() || indices[dim].dim() != 1) return false;
  for (int64_t d = 0; d < dim; ++d) {
    if (indices[d].defined()) return false;
  }
  bool fits = values.dim() == x.dim();
  for (int64_t d = 0; d < x.dim() && fits; ++d) {
    fits = values.size(d) == (d == dim ? indices[dim].numel() : x.size(d));
  }
  return fits && add_slices(x, dim, indices[dim], values);
}

// For each place that the indices name, its number among the places of `dims`, in row-major order.
// torch's own indexing does the look-up, so it wraps negative indices and checks their range.
at::Tensor numbers_of_places(const at::Tensor &x, at::IntArrayRef dims,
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
  return numbers;
}

// `indices` has no masks, and an undefined tensor for a dimension that is taken whole. Returns
// false, with nothing written, if torch must make the call.
bool accumulate_into(const at::Tensor &x, std::vector<at::Tensor> indices,
                     const at::Tensor &values) {
  if (static_cast<int64_t>(indices.size()) > x.dim()) return false;
  if (add_slices_on_cpu(x, indices, values)) return true;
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
  const auto count = static_cast<int64_t>(indexed.size());
  const int64_t dim = indexed.back() - indexed.front() == count - 1 ? indexed.front() : 0;
  const auto slice_with = [&](at::IntArrayRef middle) {
    c10::DimVector sizes = slice;
    sizes.insert(sizes.begin() + dim, middle.begin(), middle.end());
    return sizes;
  };
  if (!at::is_expandable_to(values.sizes(), slice_with(places))) return false;
  at::Tensor index;
  try {
    index = numbers_of_places(x, indexed, indices).reshape(-1);
  } catch (const c10::IndexError &) {
    return false;
  }
  if (!index.numel()) return true;
  const at::Tensor source = values.expand(slice_with(places)).reshape(slice_with(index.numel()));

  whole.insert(whole.begin() + dim, indexed.begin(), indexed.end());
  const at::Tensor ordered = x.permute(whole), joined = ordered.reshape(slice_with(-1));
  if (!add_slices(joined, dim, index, source)) return false;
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
  std::vector<at::Tensor> expanded = at::native::expandTensors(x, indices);
  const at::Tensor nearby = values.device() == x.device() ? values : values.to(x.device());
  return accumulate_into(x, std::move(expanded), nearby) ? x : call.refuse(Refusal::kArguments);
}

}  // namespace vsum::aten
