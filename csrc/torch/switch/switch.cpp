// Puts the table's kernels in the dispatcher and takes them out again.
#include <pthread.h>
#include <torch/library.h>

#include <map>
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

constexpr const char *kSignature = "registered by vsum.use_exact_reductions";

// One row's kernels in the dispatcher. Each handle removes its kernel when it is destroyed.
class Registration {
 public:
  Registration(const Row &row, bool on_cuda) : row_(row), op_(operator_and_kernel(row).first) {
    NoWarnings no_warnings;
    const c10::WarningUtils::WarningHandlerGuard quiet(&no_warnings);
    const std::string registrations = op_.dumpState();
    const bool composite = row.kind == Kind::kComposite;
    for (int cuda = 0; cuda <= (on_cuda || composite); ++cuda) {
      if (row.on_device[cuda]) record_kernel(op_, registrations, key_of(cuda), row.displaced[cuda]);
    }
    for (int cuda = 0; cuda <= (on_cuda && !composite); ++cuda) {
      if (!row.on_device[cuda]) continue;
      handles_[cuda] = c10::Dispatcher::singleton().registerImpl(
          op_.operator_name(),
          composite ? c10::DispatchKey::CompositeImplicitAutograd : key_of(cuda),
          operator_and_kernel(row).second, row.signature, nullptr, kSignature);
    }
    registrations_ = op_.dumpState();
  }

  // Whether another kernel lies on top of vsum's, or the one beneath may have been removed.
  bool is_stale() const {
    if (row_.kind == Kind::kComposite || op_.dumpState() == registrations_) return false;
    for (int cuda = 0; cuda < 2; ++cuda) {
      if (!handles_[cuda]) continue;
      const bool on_top = op_.getComputedKernelForDispatchKey(key_of(cuda)).debug() == kSignature;
      if (!on_top || !row_.displaced[cuda].load()->lasts) return true;
    }
    return false;
  }

 private:
  c10::DispatchKey key_of(bool cuda) const {
    using c10::BackendComponent;
    return c10::toRuntimePerBackendFunctionalityKey(
        row_.layout, cuda ? BackendComponent::CUDABit : BackendComponent::CPUBit);
  }

  const Row &row_;
  c10::OperatorHandle op_;
  std::optional<c10::RegistrationHandleRAII> handles_[2];
  std::string registrations_;
};

struct State {
  std::mutex mutex;
  bool on = false, on_cuda = false;
  std::map<std::pair<std::string, c10::DispatchKey>, Registration>
      registrations;  // by full name and layout

  const std::vector<Row> *layer_rows = nullptr;

  void register_missing() {
    for (const std::vector<Row> *rows : {&table(), layer_rows}) {
      if (!rows) continue;
      for (const Row &row : *rows) {
        if (row.displaced) registrations.try_emplace({full_name(row), row.layout}, row, on_cuda);
      }
    }
  }
};

State &state() {
  static auto *const only = new State;  // it outlives every thread
  return *only;
}

// A fork waits for a change to end, or the child would inherit its lock and the dispatcher's.
[[gnu::constructor]] void guard_forks() {
  const auto unlock = [] { state().mutex.unlock(); };
  pthread_atfork([] { state().mutex.lock(); }, unlock, unlock);
}

void set_switch(bool on, bool on_cuda) {
  const std::scoped_lock lock(state().mutex);
  state().on = on;
  state().on_cuda = on_cuda;
  on ? state().register_missing() : state().registrations.clear();
}

// Uncovers the kernels beneath vsum's, until the next keep_on_top.
void lift(const std::string &name) {
  const std::scoped_lock lock(state().mutex);
  auto &all = state().registrations;
  all.erase(all.lower_bound({name, c10::DispatchKey::Undefined}),
            all.lower_bound({name, c10::DispatchKey::EndOfRuntimeBackendKeys}));
}

void keep_on_top() {
  const std::scoped_lock lock(state().mutex);
  if (!state().on) return;
  for (auto each = state().registrations.begin(); each != state().registrations.end();) {
    each = each->second.is_stale() ? state().registrations.erase(each) : std::next(each);
  }
  state().register_missing();
}

template <Kind kind>
std::vector<std::string> names_of() {
  std::vector<std::string> names;
  for (const Row &row : table()) {
    if (row.kind == kind) names.push_back(full_name(row));
  }
  return names;
}

}  // namespace

std::string full_name(const Row &row) {
  return c10::str(row.name, *row.overload ? "." : "", row.overload);
}

void set_layer_rows(const std::vector<Row> *rows) {
  const std::scoped_lock lock(state().mutex);
  if (const auto *before = std::exchange(state().layer_rows, rows)) {
    for (const Row &row : *before) state().registrations.erase({full_name(row), row.layout});
  }
  if (state().on) state().register_missing();
}

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  m.def("_set_switch(bool on, bool on_cuda) -> ()", TORCH_FN(set_switch));
  m.def("_lift(str name) -> ()", TORCH_FN(lift));
  m.def("_keep_on_top() -> ()", TORCH_FN(keep_on_top));
  m.def("_switched_operators() -> str[]", TORCH_FN(names_of<Kind::kSum>));
  m.def("_weighted_operators() -> str[]", TORCH_FN(names_of<Kind::kWeighted>));
  m.def("_sparse_operators() -> str[]", TORCH_FN(names_of<Kind::kSparse>));
  m.def("_composed_operators() -> str[]", TORCH_FN(names_of<Kind::kComposed>));
  m.def("_composite_operators() -> str[]", TORCH_FN(names_of<Kind::kComposite>));
}

}  // namespace vsum::aten
