// index_put with accumulate, as an index_add into a view of x's own memory. Every form of
// index_put, and the gradient of indexing, comes through this kernel.
#include <ATen/ExpandUtils.h>
#include <ATen/native/IndexingUtils.h>
#include <ATen/ops/arange.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <numeric>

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

at::Tensor beside(const at::Tensor &x, const at::Tensor &other) {
  return other.device() == x.device() ? other : other.to(x.device());
}

// The indexed dimensions of x as one, in which a place's number is a multiple of `stride`.
struct Joined {
  int64_t size = 1, stride = 0;

  Joined(const at::Tensor &x, at::IntArrayRef dims) {
    for (const int64_t d : dims) stride = std::gcd(stride, x.size(d) > 1 ? x.stride(d) : 0);
    stride = std::max<int64_t>(stride, 1);
    for (const int64_t d : dims) size += (x.size(d) - 1) * step(x, d);
  }

  int64_t step(const at::Tensor &x, int64_t d) const {
    return x.stride(d) / stride;
  }
};

// The next two give each place that the indices name its number in `joined`. `places` is the
// indices' shape once broadcast. Negative indices wrap.

// Undefined if an index is out of range.
at::Tensor number_places_on_cpu(const at::Tensor &x, at::IntArrayRef dims, const Joined &joined,
                                const std::vector<at::Tensor> &indices, at::IntArrayRef places) {
  const int64_t count = c10::multiply_integers(places);
  at::Tensor result = cpu::kBackend.empty(count, at::kLong);
  auto *numbers = result.mutable_data_ptr<int64_t>();
  std::fill_n(numbers, count, 0);
  for (const int64_t d : dims) {
    check_storage(indices[d], "an index");
    const bool usable = indices[d].dtype() == at::kLong && is_aligned(indices[d]);
    const at::Tensor wide = usable ? indices[d] : indices[d].to(at::kLong, false, /*copy=*/true);
    const at::Tensor dense = expanded(wide.resolve_neg(), places).contiguous();
    const auto *index = dense.const_data_ptr<int64_t>();
    for (int64_t i = 0, size = x.size(d), step = joined.step(x, d); i < count; ++i) {
      if (index[i] < -size || index[i] >= size) return {};
      numbers[i] += (index[i] < 0 ? index[i] + size : index[i]) * step;
    }
  }
  return result;
}

// torch's indexing of one expanded zero checks each index, with torch's assertion.
at::Tensor number_places_on_cuda(const at::Tensor &x, at::IntArrayRef dims, const Joined &joined,
                                 const std::vector<at::Tensor> &indices) {
  c10::DimVector sizes;
  std::vector<at::Tensor> all;
  for (const int64_t d : dims) {
    sizes.push_back(x.size(d));
    all.push_back(beside(x, indices[d]).to(at::kLong));
  }
  const at::Tensor zeros = On(x)->empty({}, at::kLong).zero_().expand(sizes);
  const at::Tensor numbers =
      at::index(zeros, at::native::toListOfOptionalTensors(at::TensorList(all)));
  for (size_t i = 0; i < dims.size(); ++i) {
    numbers.add_(all[i].remainder(sizes[i]), joined.step(x, dims[i]));
  }
  return reshaped(numbers, numbers.numel());
}

// Whether no two elements can meet, because each stride passes all the lesser ones' elements.
bool is_nested(at::IntArrayRef sizes, at::IntArrayRef strides) {
  c10::SmallVector<std::pair<int64_t, int64_t>> dims;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] > 1) dims.emplace_back(strides[d], sizes[d]);
  }
  std::sort(dims.begin(), dims.end());
  int64_t reach = 0;
  for (const auto &[stride, size] : dims) {
    if (stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

bool add_slices(const at::Tensor &view, int64_t dim, const at::Tensor &index,
                const at::Tensor &source) {
  const std::optional<Scatter> scatter = checked_scatter(Names::kSlices, view, dim, index, source);
  return scatter && try_to_write(*scatter, view, view, {/*wrap=*/true, false, 0});
}

// For a view whose slices interleave or overlap: each term gets the offset of its own element.
bool add_elements(const at::Tensor &view, int64_t dim, const at::Tensor &index,
                  const at::Tensor &source) {
  at::Tensor offsets;
  int64_t span = 1;
  for (int64_t d = 0; d < view.dim(); ++d) {
    c10::DimVector shape(view.dim(), 1);
    shape[d] = source.size(d);
    const at::Tensor along = d == dim ? index : at::arange(view.size(d), index.options());
    const at::Tensor part = along.mul(view.stride(d)).view(shape);
    offsets = d ? offsets.add(part) : part;
    span += (view.size(d) - 1) * view.stride(d);
  }
  return add_slices(view.as_strided(span, 1), 0, offsets.reshape(-1), source.reshape(-1));
}

// `indices` has no masks, and an undefined tensor for a dimension that is taken whole. Returns
// false, with nothing written, if torch must make the call.
bool accumulate_into(const at::Tensor &x, std::vector<at::Tensor> indices,
                     const at::Tensor &values) {
  if (static_cast<int64_t>(indices.size()) > x.dim()) return false;
  indices.resize(x.dim());
  c10::DimVector indexed, slice, strides;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (indices[d].defined()) {
      indexed.push_back(d);
    } else {
      slice.push_back(x.size(d));
      strides.push_back(x.stride(d));
    }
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
  const Joined joined(x, indexed);
  const c10::DimVector sizes = slice_with(joined.size);
  strides.insert(strides.begin() + dim, joined.stride);
  const bool nested = is_nested(sizes, strides);
  const auto add = [&](const at::Tensor &index) {
    if (!index.defined() || !index.numel()) return index.defined();
    const at::Tensor source =
        reshaped(expanded(values, slice_with(places)), slice_with(index.numel()));
    const bool is_x =
        x.sizes() == at::IntArrayRef(sizes) && x.strides() == at::IntArrayRef(strides);
    const at::Tensor view = is_x ? x : x.as_strided(sizes, strides);
    return (nested ? add_slices : add_elements)(view, dim, index, source);
  };
  // The scatter sum checks a single index itself. Only on CUDA does it also wrap negative ones.
  if (indexed.size() == 1 && nested) {
    const at::Tensor &index = indices[indexed[0]];
    if (add(reshaped(beside(x, index), index.numel()))) return true;
  }
  return add(x.is_cpu() ? number_places_on_cpu(x, indexed, joined, indices, places)
                        : number_places_on_cuda(x, indexed, joined, indices));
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
  return accumulate_into(x, std::move(unmasked), beside(x, values))
             ? x
             : call.refuse(Refusal::kArguments);
}

}  // namespace vsum::aten
