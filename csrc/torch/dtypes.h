// The one mapping between torch's types and vsum.h's.
#pragma once

#include <c10/core/ScalarType.h>

#include "core/functions.h"

namespace vsum {

struct NumberType {
  at::ScalarType type;
  vsum_dtype dtype;
};

inline constexpr NumberType kNumberTypes[] = {
    {at::kFloat, VSUM_F32},
    {at::kBFloat16, VSUM_BF16},
    {at::kHalf, VSUM_F16},
    {at::kDouble, VSUM_F64},
    {at::kFloat8_e4m3fn, VSUM_F8_E4M3FN},
    {at::kFloat8_e5m2, VSUM_F8_E5M2},
    {at::kFloat8_e4m3fnuz, VSUM_F8_E4M3FNUZ},
    {at::kFloat8_e5m2fnuz, VSUM_F8_E5M2FNUZ},
    {at::kFloat8_e8m0fnu, VSUM_F8_E8M0FNU},
    {at::kBool, VSUM_BOOL},
    {at::kByte, VSUM_U8},
    {at::kChar, VSUM_I8},
    {at::kUInt16, VSUM_U16},
    {at::kShort, VSUM_I16},
    {at::kUInt32, VSUM_U32},
    {at::kInt, VSUM_I32},
    {at::kUInt64, VSUM_U64},
    {at::kLong, VSUM_I64},
};

// The dtype of a number, or of each part of a complex one. Zero if vsum has none.
inline vsum_dtype dtype_of(at::ScalarType type) {
  const at::ScalarType part = c10::toRealValueType(type);
  for (const NumberType &each : kNumberTypes) {
    if (each.type == part) return each.dtype;
  }
  return 0;
}

// Ahead-of-time Inductor misreads a ScalarType argument, so operators take a result type as a code:
// a vsum_dtype, its negative for a complex number of two, or zero for the default, Undefined here.
inline at::ScalarType type_of(int64_t code) {
  for (const NumberType &each : kNumberTypes) {
    if (each.dtype == code) return each.type;
    if (each.dtype == -code) return c10::toComplexType(each.type);
  }
  TORCH_CHECK(code == 0, "vsum: dtype is ", code, "; use a vsum_dtype of vsum.h");
  return at::ScalarType::Undefined;
}

// In a tensor, a total is a last dimension of int64 words, whose number tells its type.
inline bool is_total(int64_t code) {
  return code == static_cast<vsum_dtype>(code) && vsum_is_total(static_cast<vsum_dtype>(code));
}

}  // namespace vsum
