// A handle for calling an operator through the dispatcher.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace vsum {

template <class Signature>
auto find_op(const char *name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace vsum
