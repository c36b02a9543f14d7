// The kernels of twins, which stand for the switch's operators in compiled graphs.
//
// A twin takes its operator's arguments, and then the form that each result was traced with: types,
// sizes, and the dimensions' order in memory, which gives the strides. Compiled code reads a
// result's bytes by that form, so the kernel enforces it. A twin that returns nothing works in
// place, on its first argument.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>

#include "row.h"

namespace vsum::aten {
namespace {

struct Form {
  std::vector<int64_t> types;  // codes of dtypes.h, one for each result
  at::DimVector sizes, strides;

  at::Tensor impose(const at::Tensor &result, size_t i) const {
    const at::ScalarType type = type_of(types.at(i));
    TORCH_CHECK(result.sizes() == at::IntArrayRef(sizes), "vsum: torch traced a result of shape ",
                at::IntArrayRef(sizes), " and its kernel gave ", result.sizes(),
                "; make this call outside torch.compile");
    if (result.scalar_type() == type && result.strides() == at::IntArrayRef(strides) &&
        !result.storage_offset() && !result.is_conj() && !result.is_neg()) {
      return result;
    }
    return at::empty_strided(sizes, strides, result.options().dtype(type)).copy_(result);
  }
};

// Whether the first of the switch's kernels that the operator calls is the one to make its result.
bool ends_in_its_first_kernel(const c10::OperatorHandle &op) {
  return std::none_of(table().begin(), table().end(), [&](const Row &row) {
    return row.kind == Kind::kComposed && !row.displaced && op.operator_name().name == row.name;
  });
}

class Twin : public c10::OperatorKernel {
 public:
  explicit Twin(c10::OperatorHandle op)
      : op_(std::move(op)), asks_for_type_(ends_in_its_first_kernel(op_)) {}

  void operator()(const c10::OperatorHandle &twin, c10::DispatchKeySet, c10::Stack *stack) {
    // The trace has been through autocast, and has its casts.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const at::AutoDispatchBelowAutograd no_autograd;
    const size_t results = twin.schema().returns().size();
    results ? make_results(results, *stack) : write_in_place(*stack);
  }

 private:
  void make_results(size_t count, c10::Stack &stack) const {
    Form form;
    const at::DimVector order = torch::jit::pop(stack).toDimVector();
    form.strides = form.sizes = torch::jit::pop(stack).toDimVector();
    int64_t stride = 1;
    for (auto d = order.rbegin(); d != order.rend(); ++d) {
      form.strides[*d] = stride;
      stride *= std::max<int64_t>(form.sizes[*d], 1);
    }
    form.types = torch::jit::pop(stack).toIntVector();
    const at::ScalarType type = type_of(form.types.at(0));
    if (asks_for_type_ && is_rounded(type)) twins_type = type;
    const auto reset = c10::make_scope_exit([] { twins_type.reset(); });
    op_.callBoxed(stack);
    for (size_t i = 0; i < count; ++i) {
      c10::IValue &result = stack[stack.size() - count + i];
      if (result.isTensor()) {
        result = form.impose(result.toTensor(), i);
        continue;
      }
      std::vector<at::Tensor> list = result.toTensorVector();
      for (size_t j = 0; j < list.size(); ++j) list[j] = form.impose(list[j], j);
      result = list;
    }
  }

  // Inductor may have merged the target with another argument that had its values.
  void write_in_place(c10::Stack &stack) const {
    const size_t first = stack.size() - op_.schema().arguments().size();
    for (size_t i = first + 1; i < stack.size(); ++i) {
      if (stack[i].isTensor() && stack[i].toTensor().is_alias_of(stack[first].toTensor())) {
        stack[i] = stack[i].toTensor().clone();
      }
    }
    op_.callBoxed(stack);
    stack.resize(first);
  }

  c10::OperatorHandle op_;
  bool asks_for_type_;
};

// For a twin that has been defined. It keeps its kernel, as compiled code may outlast the switch.
void implement_twin(const std::string &name, const std::string &overload) {
  static auto &twins =
      *new torch::Library(torch::Library::IMPL, "vsum_twins",
                          c10::DispatchKey::CompositeExplicitAutograd, __FILE__, __LINE__);
  const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(("aten::" + name).c_str(), overload.c_str());
  twins.impl((overload.empty() ? name : name + "." + overload).c_str(),
             torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Twin>(op)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  m.def("_implement_twin(str name, str overload) -> ()", TORCH_FN(implement_twin));
}

}  // namespace vsum::aten
