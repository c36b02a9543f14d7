// What an operator needs to record one of torch's own backward nodes, or a tangent.
#pragma once

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/generated/Functions.h>

#include <memory>
#include <type_traits>

namespace vsum {

namespace nodes = torch::autograd::generated;
using torch::autograd::compute_requires_grad;
using torch::autograd::isFwGradDefined;
using torch::autograd::SavedVariable;

// Which smart pointer holds a node depends on the torch version.
template <class Node>
auto make_node() {
  using Pointer = decltype(torch::autograd::Edge::function);
  if constexpr (std::is_same_v<Pointer, std::shared_ptr<torch::autograd::Node>>) {
    return std::make_shared<Node>();
  } else {
    return c10::make_intrusive<Node>();
  }
}

inline at::Tensor tangent_of(const at::Tensor &input) {
  return input._fw_grad(0).to(input.scalar_type());
}

}  // namespace vsum
