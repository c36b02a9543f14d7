// What an operator needs to record a backward node, or a tangent.
#pragma once

#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/generated/Functions.h>

#include <memory>
#include <type_traits>

#include "find_op.h"
#include "kernels.h"
#include "vsum.h"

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

inline at::Tensor primal_of(const at::Tensor &input) {
  return isFwGradDefined(input) ? input._fw_primal(0) : input;
}

inline const auto &reduce_op() {
  static const auto op = find_op<decltype(reduce)>("vsum::_reduce");
  return op;
}

// A dot in fp64, where it overflows last. Two complex tensors count as vectors of their parts.
inline at::Tensor real_dot(const at::Tensor &left, const at::Tensor &right,
                           at::OptionalIntArrayRef dim, bool keepdim) {
  const auto dot = [&](const at::Tensor &x, const at::Tensor &y) {
    return reduce_op().call(x, VSUM_DOT, VSUM_F64, dim, keepdim, y);
  };
  if (!left.is_complex()) return dot(left, right);
  return dot(at::real(left), at::real(right)).add(dot(at::imag(left), at::imag(right)));
}

}  // namespace vsum
