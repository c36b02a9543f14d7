// The type of a result, from the caller's wish and the inputs.
#pragma once

#include "checks.h"

namespace vsum {

// `type` is what the caller asked for, if anything. A complex result's may name its parts.
inline at::ScalarType result_type(at::ScalarType type, const char *name, bool complex,
                                  bool of_doubles, bool of_integers) {
  if (type == at::ScalarType::Undefined) {
    type = of_integers ? at::kLong : of_doubles ? at::kDouble : at::kFloat;
  }
  if (!complex) {
    if (!(of_integers && type == at::kLong)) check_rounded_type(type, name);
    return type;
  }
  type = c10::toRealValueType(type);
  TORCH_CHECK(type == at::kFloat || type == at::kDouble || type == at::kHalf, "vsum: ", name,
              " is ", name_of(type), ", which a complex result cannot have; use complex64 or ",
              "complex128");
  return c10::toComplexType(type);
}

inline bool holds_doubles(const at::Tensor &input) {
  return c10::toRealValueType(input.scalar_type()) == at::kDouble;
}

inline bool holds_integers(const at::Tensor &input) {
  return c10::isIntegralType(input.scalar_type(), /*includeBool=*/true);
}

}  // namespace vsum
