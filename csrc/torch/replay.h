// What compiled autograd needs of a backward node that is vsum's own.
#pragma once

#include <torch/csrc/dynamo/compiled_autograd.h>

#include <vector>

namespace vsum {

using torch::autograd::variable_list;

// Puts a call of `replay` in the graph. It takes the gradients and `saved`, which has these types.
inline variable_list record_replay(
    const torch::autograd::Node &node, torch::dynamo::autograd::SwapSavedVariables &proxies,
    variable_list (*replay)(const variable_list &, const std::vector<c10::IValue> &),
    const variable_list &grads, const std::vector<c10::IValue> &saved,
    const std::vector<at::TypePtr> &types) {
  namespace compiled = torch::dynamo::autograd;
  const auto &python = compiled::getPyCompilerInterface();
  const std::string bound = python->bind_function(proxies.get_py_compiler(), node.name(), replay,
                                                  types, /*is_custom_function=*/true);
  const auto inputs = compiled::get_input_metadata(node.next_edges());
  return python->call_function(
      proxies.get_py_compiler(), "apply_functional", bound, grads, saved,
      compiled::IValuePacker<std::remove_const_t<decltype(inputs)>>::pack(inputs));
}

}  // namespace vsum
