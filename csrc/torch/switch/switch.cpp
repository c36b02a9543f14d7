// Puts the table's kernels in the dispatcher and takes them out again.
#include <torch/library.h>

#include <mutex>
#include <string>
#include <vector>

#include "row.h"

namespace vsum::aten {
namespace {

// torch offers an operator's present kernel only in a form that takes a stack of arguments.
struct StackKernel : c10::OperatorKernel {
  explicit StackKernel(c10::SafeKernelFunction kernel) : kernel(std::move(kernel)) {}

  void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys, c10::Stack *stack) {
    kernel.callBoxed(op, keys, stack);
  }

  c10::SafeKernelFunction kernel;
};

// torch warns when a kernel is overridden, which here is the point.
struct NoWarnings : c10::WarningHandler {
  void process(const c10::Warning &) override {}
};

std::string full_name(const Row &row) {
  return c10::str(row.name, *row.overload ? "." : "", row.overload);
}

std::pair<c10::OperatorHandle, c10::KernelFunction> operator_and_kernel(const Row &row) {
  const auto op = c10::Dispatcher::singleton().findSchema({row.name, row.overload});
  if (op && row.kernel) return {*op, *row.kernel};
  C10_THROW_ERROR(Error,
                  c10::str("vsum: the switch cannot go on, because this torch's ", full_name(row),
                           " is missing or has new arguments; upgrade vsum, or call its own ",
                           "functions, such as vsum.sum"));
}

// An old record is never freed, since a call may be using it. So it is kept while it holds true.
void record_kernel(const c10::OperatorHandle &op, const std::string &registrations,
                   c10::DispatchKey key, std::atomic<const Displaced *> &record) {
  const Displaced *old = record;
  if (old && old->lasts && old->registrations == registrations) return;
  auto kernel = std::make_unique<StackKernel>(op.getComputedKernelForDispatchKey(key));
  const bool lasts = kernel->kernel.debug().find(".cpp:") != std::string::npos;
  record = new Displaced{op, c10::KernelFunction::makeFromBoxedFunctor(std::move(kernel)),
                         registrations, lasts};
}

// Each handle removes its kernel when it is destroyed, so a failure part way changes nothing.
std::vector<c10::RegistrationHandleRAII> register_table(bool on_cuda) {
  NoWarnings no_warnings;
  const c10::WarningUtils::WarningHandlerGuard quiet(&no_warnings);
  std::vector<c10::RegistrationHandleRAII> handles;
  for (const Row &row : table()) {
    if (!row.displaced) continue;
    const auto [op, kernel] = operator_and_kernel(row);
    const std::string registrations = op.dumpState();
    for (int cuda = 0; cuda <= on_cuda; ++cuda) {
      const c10::DispatchKey key = cuda ? c10::DispatchKey::CUDA : c10::DispatchKey::CPU;
      record_kernel(op, registrations, key, row.displaced[cuda]);
      handles.push_back(c10::Dispatcher::singleton().registerImpl(
          op.operator_name(), key, kernel, row.signature, nullptr,
          "registered by vsum.use_exact_reductions"));
    }
  }
  return handles;
}

void set_switch(bool on, bool on_cuda) {
  static std::mutex mutex;
  static auto &handles = *new std::vector<c10::RegistrationHandleRAII>;  // outlives every thread
  const std::scoped_lock lock(mutex);
  if (!on) {
    handles.clear();
  } else if (handles.empty()) {
    handles = register_table(on_cuda);
  }
}

std::vector<std::string> switched_operators() {
  std::vector<std::string> names;
  for (const Row &row : table()) names.push_back(full_name(row));
  return names;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  m.def("_set_switch(bool on, bool on_cuda) -> ()", TORCH_FN(set_switch));
  m.def("_switched_operators() -> str[]", TORCH_FN(switched_operators));
}

}  // namespace vsum::aten
