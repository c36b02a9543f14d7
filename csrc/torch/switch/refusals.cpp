#include "refusals.h"

#include <torch/library.h>

#include <string>
#include <utility>

namespace vsum::aten {
namespace {

thread_local const char *latest_refusal = "";

std::string take_refusal() {
  return std::exchange(latest_refusal, "");
}

}  // namespace

void note_refusal(const char *why) {
  latest_refusal = why;
}

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  m.def("_take_refusal() -> str", TORCH_FN(take_refusal));
}

}  // namespace vsum::aten
