// All that `layers` puts in the dispatcher: its kernels, the CPU's elementwise functions made
// independent of position, and warnings for the operators that it cannot take.
#include <ATen/TensorIterator.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/native/Resize.h>
#include <torch/csrc/stable/c/shim.h>
#include <torch/library.h>

#include <unordered_map>

#include "layers.h"

namespace vsum::aten::layers {
namespace {

// The CPU's kernels for these have one formula for whole vectors, and another for what is left
// over of a row or of a thread's share.
constexpr const char *kUneven[] = {"atan2",         "atanh",  "cosh",     "elu",
                                   "elu_backward",  "exp2",   "gelu",     "gelu_backward",
                                   "hypot",         "igamma", "igammac",  "logaddexp",
                                   "logaddexp2",    "logit",  "mish",     "mish_backward",
                                   "pow",           "rsqrt",  "sigmoid",  "silu",
                                   "silu_backward", "sinh",   "softplus", "softplus_backward",
                                   "special_i0e"};

constexpr std::pair<const char *, Reason> kRefused[] = {
    {"_scaled_mm", Reason::kTypes},
    {"_scaled_mm_v2", Reason::kTypes},
    {"_scaled_grouped_mm", Reason::kTypes},
    {"_weight_int4pack_mm", Reason::kTypes},
    {"_weight_int8pack_mm", Reason::kTypes},
    {"_cudnn_rnn", Reason::kRecurrent},
    {"mkldnn_rnn_layer", Reason::kRecurrent},
    {"_addmm_activation", Reason::kFused},
    {"_batch_norm_with_update", Reason::kFused},
    {"_efficient_attention_forward", Reason::kFused},
    {"_flash_attention_forward", Reason::kFused},
    {"_fused_rms_norm", Reason::kFused},
    {"_grouped_mm", Reason::kFused},
    {"_native_multi_head_attention", Reason::kFused},
    {"_scaled_dot_product_cudnn_attention", Reason::kFused},
    {"_scaled_dot_product_efficient_attention", Reason::kFused},
    {"_scaled_dot_product_flash_attention", Reason::kFused},
    {"_scaled_dot_product_flash_attention_for_cpu", Reason::kFused},
    {"_transformer_encoder_layer_fwd", Reason::kFused},
    {"batch_norm_stats", Reason::kSynchronized},
};

const char *words_for(Reason reason) {
  switch (reason) {
    case Reason::kTypes:
      return "has torch's rounding, because the layers take only real float64, float32, bfloat16 "
             "and float16; convert its arguments to one of those, on one device";
    case Reason::kRecurrent:
      return "has torch's rounding, because cuDNN and oneDNN run a recurrent layer whole; set "
             "torch.backends.cudnn.enabled and torch.backends.mkldnn.enabled to False";
    case Reason::kFused:
      return "has torch's rounding, because it is a fused kernel; call the functions of "
             "torch.nn.functional, on tensors that are not nested";
    case Reason::kSynchronized:
      return "has torch's rounding, because SyncBatchNorm joins statistics that each rank has "
             "rounded; use BatchNorm or GroupNorm";
    case Reason::kSlowCard:
      break;
  }
  return "is added up in float64, which is slow on this GPU: expect 30 or more times torch's time; "
         "for speed, leave layers=False";
}

// A row whose kernel takes a stack of arguments, and so serves any operator.
struct Boxed {
  std::atomic<const Displaced *> displaced[2] = {};
  std::optional<c10::OperatorHandle> functional;  // the form of an uneven one that writes nothing
  Reason reason = Reason::kTypes;

  void call_torchs(c10::DispatchKeySet keys, c10::Stack *stack) const {
    const Displaced &before = *displaced[keys.has_backend(c10::BackendComponent::CUDABit)];
    before.kernel.callBoxed(before.op, keys, stack);
  }
};

struct Table {
  std::vector<Row> rows;
  std::vector<std::string> exact, even;  // the overloads' full names
  std::unordered_map<c10::OperatorName, Boxed> boxed;
};

const Table &layer_table();

void run_and_warn(const c10::OperatorHandle &op, c10::DispatchKeySet keys, c10::Stack *stack) {
  const Boxed &row = layer_table().boxed.at(op.operator_name());
  row.call_torchs(keys, stack);
  warn_once(op.operator_name().name, row.reason);
}

// Runs an elementwise function on pieces that are whole vectors, and too short to be shared out.
class Evenly {
 public:
  // `form` has the sizes that the arguments broadcast to, and is dense.
  Evenly(const Boxed &functional, c10::ArrayRef<c10::IValue> arguments, const Tensor &form)
      : functional_(functional), arguments_(arguments.vec()), count_(form.numel()) {
    for (c10::IValue &each : arguments_) {
      if (!each.isTensor() || each.toTensor().unsafeGetTensorImpl()->is_wrapped_number() ||
          (form.dim() && !each.toTensor().dim())) {
        continue;  // a scalar stays one, for the rules of promotion
      }
      const Tensor x = each.toTensor().detach();
      const bool is_laid_out = x.sizes() == form.sizes() && x.strides() == form.strides();
      each = flat(is_laid_out ? x : x.new_empty_strided(form.sizes(), form.strides()).copy_(x));
    }
    const Tensor first = piece(0);  // on this thread, which may raise torch's errors
    result_ = first.new_empty_strided(form.sizes(), form.strides());
    flat(result_).slice(0, 0, kPiece).copy_(first);
    is_inference_ = result_.is_inference();
    TORCH_CHECK(!torch_parallel_for(1, (count_ + kPiece - 1) / kPiece, 1, do_pieces, this),
                "vsum: torch's thread pool failed");
  }

  const Tensor &result() const {
    return result_;
  }

 private:
  static constexpr int64_t kPiece = 1 << 14, kVectors = 256;

  static Tensor flat(const Tensor &dense) {
    return dense.as_strided(dense.numel(), 1);
  }

  static void do_pieces(int64_t begin, int64_t end, void *self) {
    const Evenly &all = *static_cast<const Evenly *>(self);
    const c10::InferenceMode as_the_caller(all.is_inference_);
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    for (int64_t first = begin * kPiece; first < end * kPiece; first += kPiece)
      flat(all.result_).slice(0, first, first + kPiece).copy_(all.piece(first));
  }

  Tensor piece(int64_t first) const {
    const int64_t count = std::min(kPiece, count_ - first), spare = -count & (kVectors - 1);
    c10::Stack stack = arguments_;
    for (c10::IValue &each : stack) {
      if (!each.isTensor() || !each.toTensor().dim()) continue;
      const Tensor x = each.toTensor().narrow(0, first, count);
      each = spare ? x.new_ones(count + spare) : x;
      if (spare) each.toTensor().narrow(0, 0, count).copy_(x);
    }
    functional_.call_torchs(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
    return stack[0].toTensor().narrow(0, 0, count);
  }

  const Boxed &functional_;
  c10::Stack arguments_;
  int64_t count_;
  Tensor result_;
  bool is_inference_ = false;
};

// A tensor with the sizes and strides of torch's result; or none, if torch's kernel is to have the
// call.
Tensor form_of(c10::ArrayRef<c10::IValue> arguments) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).declare_static_dtype_and_device(at::kByte, at::kCPU);
  config.add_owned_output(Tensor());
  for (const c10::IValue &each : arguments) {
    if (!each.isTensor()) continue;
    const Tensor &x = each.toTensor();
    if (!x.is_cpu() || x.is_complex() || !x.numel()) return {};
    config.add_const_input(x);
  }
  return config.build().output();
}

void run_evenly(const c10::OperatorHandle &op, c10::DispatchKeySet keys, c10::Stack *stack) {
  const Boxed &row = layer_table().boxed.at(op.operator_name());
  const c10::OperatorHandle &functional = row.functional ? *row.functional : op;
  const size_t count = op.schema().arguments().size(),
               inputs = functional.schema().arguments().size();
  const auto arguments = torch::jit::last(*stack, count);
  const Tensor form = form_of(arguments.slice(0, inputs));
  if (!form.defined()) return row.call_torchs(keys, stack);
  Tensor result =
      Evenly(layer_table().boxed.at(functional.operator_name()), arguments.slice(0, inputs), form)
          .result();
  if (row.functional) {
    const Tensor &out = (count > inputs ? arguments.back() : arguments.front()).toTensor();
    if (!is_like(out, result) || (count == inputs && out.sizes() != result.sizes()))
      return row.call_torchs(keys, stack);
    at::native::resize_output(out, result.sizes());
    result = out.copy_(result);
  }
  torch::jit::drop(*stack, count);
  stack->emplace_back(std::move(result));
}

template <c10::KernelFunction::BoxedKernelFunction_withDispatchKeys *kKernel>
Boxed &add_boxed(Table &table, const c10::OperatorHandle &op, bool on_cpu, bool on_cuda) {
  auto &[name, boxed] = *table.boxed.try_emplace(op.operator_name()).first;
  table.rows.push_back({name.name.c_str(),
                        name.overload_name.c_str(),
                        Kind::kComposed,
                        boxed.displaced,
                        c10::KernelFunction::makeFromBoxedFunction<kKernel>(),
                        std::nullopt,
                        {on_cpu, on_cuda}});
  return boxed;
}

bool has_the_same_inputs(const c10::FunctionSchema &functional, const c10::FunctionSchema &other) {
  const auto &mine = functional.arguments(), &theirs = other.arguments();
  return std::equal(mine.begin(), mine.end(), theirs.begin(), theirs.end() - theirs.back().is_out(),
                    [](const auto &a, const auto &b) { return *a.type() == *b.type(); });
}

// Each overload that the CPU has a kernel for, with its out= and in-place forms.
void add_uneven(Table &table, const std::string &name, const std::vector<c10::OperatorName> &all) {
  std::vector<c10::OperatorHandle> forms;
  for (const c10::OperatorName &each : all) {
    if (each.name != name && each.name != name + "_") continue;
    const auto op = c10::Dispatcher::singleton().findSchema(each);
    if (op && op->hasKernelForDispatchKey(c10::DispatchKey::CPU)) forms.push_back(*op);
  }
  for (const c10::OperatorHandle &functional : forms) {
    if (functional.schema().is_mutable()) continue;
    for (const c10::OperatorHandle &op : forms) {
      if (!has_the_same_inputs(functional.schema(), op.schema())) continue;
      Boxed &boxed = add_boxed<run_evenly>(table, op, true, false);
      if (op != functional) boxed.functional = functional;
      table.even.push_back(full_name(table.rows.back()));
    }
  }
}

const Table &layer_table() {
  // Never destroyed, because another thread may be in a kernel as the process exits.
  static const Table *const only = [] {
    auto *const table = new Table{product_rows(), {}, {}, {}};
    for (const Row &row : formula_rows()) table->rows.push_back(row);
    for (const Row &row : table->rows) table->exact.push_back(full_name(row));
    const std::vector<c10::OperatorName> all = c10::Dispatcher::singleton().getAllOpNames();
    for (const char *name : kUneven) add_uneven(*table, c10::str("aten::", name), all);
    for (const auto &[name, reason] : kRefused) {
      const auto op = c10::Dispatcher::singleton().findSchema({c10::str("aten::", name), ""});
      if (!op) continue;  // not every torch has them all
      add_boxed<run_and_warn>(*table, *op, op->hasKernelForDispatchKey(c10::DispatchKey::CPU),
                              op->hasKernelForDispatchKey(c10::DispatchKey::CUDA))
          .reason = reason;
    }
    return table;
  }();
  return *only;
}

void set_layers(bool on) {
  set_layer_rows(on ? &layer_table().rows : nullptr);
}

template <std::vector<std::string> Table::*kNames>
std::vector<std::string> names_in_table() {
  return layer_table().*kNames;
}

}  // namespace

void warn_once(std::string_view op, Reason reason) {
  static std::atomic<unsigned> warned = 0;
  const unsigned bit = 1U << static_cast<int>(reason);
  if (warned.fetch_or(bit) & bit && !c10::WarningUtils::get_warnAlways()) return;
  TORCH_WARN("vsum: this ", op, " ", words_for(reason));
}

Tensor deliver(const TensorCall &call, const Tensor &result) {
  if (!call.out) return result;
  at::native::resize_output(*call.out, result.sizes());
  return call.out->copy_(result);
}

TORCH_LIBRARY_FRAGMENT(vsum, m) {
  m.def("_set_layers(bool on) -> ()", TORCH_FN(set_layers));
  m.def("_layer_operators() -> str[]", TORCH_FN(names_in_table<&Table::exact>));
  m.def("_even_operators() -> str[]", TORCH_FN(names_in_table<&Table::even>));
}

}  // namespace vsum::aten::layers
