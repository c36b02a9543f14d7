// A row of the switch's table: one of aten's operators, with vsum's kernel in the dispatcher's
// form.
//
// The dispatcher does not make its callers wait while a kernel is replaced. So a call may start
// with one kernel's function and the other's functor, or run on after its kernel has been removed.
// Both are harmless here: neither torch's C++ kernels nor these keep anything in their functors,
// and nothing that a call reads is ever freed.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "call.h"

namespace vsum::aten {

// The kernel that an operator had for one device when the switch went on.
struct Displaced {
  c10::OperatorHandle op;
  c10::KernelFunction kernel;
  std::string registrations;  // all of the operator's, at that time
  bool lasts;                 // as a kernel from C++ does; one from Python may be removed
};

enum class Kind {
  kSum,        // vsum gives the true value, rounded once
  kWeighted,   // the same, for a sum of weighted terms
  kComposed,   // torch's kernel calls sums among other steps
  kComposite,  // the same, above autograd, so that compiled code sees those steps
  kSparse,     // as kWeighted, for the operator's sparse layouts only
};

struct Row {
  const char *name, *overload;
  Kind kind;
  // These are empty if torch builds the operator from others in the table.
  std::atomic<const Displaced *> *displaced = nullptr;  // for the CPU, then CUDA
  std::optional<c10::KernelFunction> kernel = {};       // also empty if the arguments have changed
  std::optional<c10::impl::CppSignature> signature = {};
  bool on_device[2] = {true, true};  // the CPU, and CUDA
  c10::DispatchKey layout = c10::DispatchKey::Dense;
};

template <class Op, auto kKernel, class Schema = typename Op::schema>
class Adapter;

template <class Op, auto kKernel, class Return, class... Args>
class Adapter<Op, kKernel, Return(Args...)> {
 public:
  static Row row(Kind kind) {
    Row row = {Op::name, Op::overload_name, kind, displaced};
    if constexpr (fits(Shared())) {
      row.kernel = c10::KernelFunction::makeFromUnboxedFunction(TORCH_FN(kernel));
      row.signature = c10::impl::CppSignature::make<Return(Args...)>();
    }
    return row;
  }

 private:
  using Result = std::decay_t<Return>;
  template <size_t i>
  using Arg = std::tuple_element_t<i, std::tuple<Args...>>;
  // The arguments of the functional form: all but an out= at the end.
  static constexpr bool kHasOut = std::is_same_v<Arg<sizeof...(Args) - 1>, at::Tensor &>;
  using Shared = std::make_index_sequence<sizeof...(Args) - kHasOut>;

  static inline std::atomic<const Displaced *> displaced[2];

  template <size_t... i>
  static constexpr bool fits(std::index_sequence<i...>) {
    return std::is_invocable_r_v<Result, decltype(kKernel), Call<Result>, Arg<i>...>;
  }

  template <size_t... i>
  static Result run(const Call<Result> &call, std::tuple<Args &...> args,
                    std::index_sequence<i...>) {
    return kKernel(call, std::get<i>(args)...);
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the schema says how each is passed
  static Return kernel(c10::DispatchKeySet keys, Args... args) {
    const auto torchs = [&]() -> Result {
      const Displaced &before = *displaced[keys.has_backend(c10::BackendComponent::CUDABit)];
      return before.kernel.template call<Return, Args...>(before.op, keys, args...);
    };
    [[maybe_unused]] const auto rounds_to = std::exchange(twins_type, std::nullopt);
    if constexpr (std::is_reference_v<Return>) {
      at::Tensor &out = std::get<at::Tensor &>(std::tie(args...));
      run({Op::name, &out, torchs, std::nullopt}, {args...}, Shared());
      return out;
    } else {
      return run({Op::name, nullptr, torchs, rounds_to}, {args...}, Shared());
    }
  }
};

template <class Op, auto kKernel>
Row replace(Kind kind = Kind::kSum) {
  return Adapter<Op, kKernel>::row(kind);
}

inline Row follows(const char *name, const char *overload = "", Kind kind = Kind::kSum) {
  return {name, overload, kind};
}

// switch.cpp. While the switch is on, these rows join the table's. They are never freed.
[[gnu::visibility("default")]] void set_layer_rows(const std::vector<Row> *rows);
[[gnu::visibility("default")]] std::string full_name(const Row &row);

// table.cpp
const std::vector<Row> &table();
// The rows of the files of these names.
std::vector<Row> cumsum_rows();
std::vector<Row> weighted_rows();
std::vector<Row> indexed_rows();
std::vector<Row> composed_rows();
std::vector<Row> map_rows();

}  // namespace vsum::aten
