// Softmax, the norm layers and attention, by the formulas of docs/layers.md.
//
// Their sums are exact. Each other step is one operation of torch's on every element, with nothing
// fused, so it gives the same bits wherever the element lies.
#include <ATen/core/Tensor.h>  // which the operators' headers rely on
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_log_softmax_backward_data_ops.h>
#include <ATen/ops/_log_softmax_ops.h>
#include <ATen/ops/_native_batch_norm_legit_ops.h>
#include <ATen/ops/_safe_softmax_ops.h>
#include <ATen/ops/_softmax_backward_data_ops.h>
#include <ATen/ops/_softmax_ops.h>
#include <ATen/ops/cat_ops.h>
#include <ATen/ops/cudnn_batch_norm_backward_ops.h>
#include <ATen/ops/cudnn_batch_norm_ops.h>
#include <ATen/ops/dropout_ops.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/glu_ops.h>
#include <ATen/ops/native_batch_norm_backward_ops.h>
#include <ATen/ops/native_batch_norm_ops.h>
#include <ATen/ops/native_group_norm_backward_ops.h>
#include <ATen/ops/native_group_norm_ops.h>
#include <ATen/ops/native_layer_norm_backward_ops.h>
#include <ATen/ops/native_layer_norm_ops.h>
#include <ATen/ops/rms_norm_ops.h>
#include <ATen/ops/scaled_dot_product_attention_ops.h>

#include <cfloat>

#include "layers.h"

namespace vsum::aten::layers {
namespace {

using Three = std::tuple<Tensor, Tensor, Tensor>;
using Wanted = std::array<bool, 3>;
using Dims = at::IntArrayRef;

// These keep their dimensions, and are rounded once to the wide type. With no dimensions, there is
// one term in each sum.
Tensor reduced(vsum_function function, const Tensor &x, Dims dims, Optional y = {}) {
  if (dims.empty()) return y ? x.mul(*y) : x.clone();
  return reduce(x, function, dtype_of(wide_type(x)), dims, /*keepdim=*/true,
                y ? std::optional(*y) : std::nullopt);
}

Tensor widened(const Tensor &x) {
  return x.to(wide_type(x));
}

at::DimVector dims_from(int64_t first, int64_t end) {
  at::DimVector dims;
  for (int64_t d = first; d < end; ++d) dims.push_back(d);
  return dims;
}

bool has_terms(const Tensor &x) {
  return is_rounded(x.scalar_type()) && x.numel();
}

bool has_dim(const Tensor &x, int64_t dim) {
  return dim >= -x.dim() && dim < x.dim();
}

enum class Softmax { kPlain, kLog, kSafe };  // the last gives zeros where every element is -inf

template <Softmax kind>
Tensor softmax_as(const TensorCall &call, const Tensor &input, int64_t dim, at::ScalarType type) {
  if (!input.dim()) return call.torchs();
  if (!has_terms(input) || !has_dim(input, dim) || !may_write(call, input, type))
    return refuse(call, input);
  const Tensor x = input.contiguous(), greatest = widened(x.amax(dim, /*keepdim=*/true));
  if (kind == Softmax::kSafe) greatest.clamp_min_(type == at::kDouble ? -DBL_MAX : -FLT_MAX);
  const Tensor result = x.sub(greatest);
  if (kind == Softmax::kLog) {
    result.sub_(reduced(VSUM_SUM, result.exp(), dim).log_());
  } else {
    const Tensor sum = reduced(VSUM_SUM, result.exp_(), dim);
    result.div_(kind == Softmax::kSafe ? sum.clamp_min_(1) : sum);
  }
  return deliver(call, result.to(type));
}

template <Softmax kind>
Tensor softmax(const TensorCall &call, const Tensor &x, int64_t dim, bool half_to_float) {
  if (half_to_float && !(x.is_cuda() && x.scalar_type() == at::kHalf)) return refuse(call, x);
  return softmax_as<kind>(call, x, dim, half_to_float ? at::kFloat : x.scalar_type());
}

Tensor safe_softmax(const TensorCall &call, const Tensor &x, int64_t dim,
                    std::optional<at::ScalarType> dtype) {
  const at::ScalarType type = dtype.value_or(x.scalar_type());
  return softmax_as<Softmax::kSafe>(call, x.to(type), dim, type);
}

template <Softmax kind>
Tensor softmax_backward(const TensorCall &call, const Tensor &gradient, const Tensor &output,
                        int64_t dim, at::ScalarType input_type) {
  const bool to_half =
      output.is_cuda() && output.scalar_type() == at::kFloat && input_type == at::kHalf;
  const at::ScalarType type = to_half ? at::kHalf : output.scalar_type();
  if (!output.dim()) return call.torchs();
  if (!has_terms(output) || !has_dim(output, dim) || !is_like(gradient, output) ||
      gradient.sizes() != output.sizes() || !may_write(call, output, type)) {
    return refuse(call, output);
  }
  const Tensor g = gradient.contiguous(), y = output.contiguous();
  const Tensor result = kind == Softmax::kLog
                            ? g.sub(widened(y).exp().mul_(reduced(VSUM_SUM, g, dim)))
                            : g.sub(reduced(VSUM_DOT, g, dim, y)).mul_(y);
  return deliver(call, result.to(type));
}

// A norm layer, on a view of its input against which the parameters and statistics broadcast.
struct Norm {
  Tensor x;
  at::DimVector dims;    // that each mean covers
  at::DimVector spread;  // that each parameter covers

  // A parameter, or a statistic, with size 1 in the dimensions that it covers.
  Tensor shaped(const Tensor &values, Dims covered) const {
    at::DimVector sizes(x.sizes());
    for (const int64_t d : covered) sizes[d] = 1;
    return widened(values).reshape(sizes);
  }

  int64_t count_in(Dims covered) const {
    int64_t count = 1;
    for (const int64_t d : covered) count *= x.size(d);
    return count;
  }

  // Whether these may be the layer's parameters. torch takes fp32 ones beside 16-bit input.
  bool takes(std::initializer_list<const Tensor *> parameters, bool may_be_wide) const {
    const Tensor *first = nullptr;
    for (const Tensor *each : parameters) {
      if (!each) continue;
      if (!first) first = each;
      const bool is_wide = may_be_wide && each->scalar_type() == wide_type(x);
      if (each->device() != x.device() || each->numel() * count_in(spread) != x.numel() ||
          !(is_like(*each, x) || is_wide) || (x.is_cpu() && !is_like(*each, *first))) {
        return false;
      }
    }
    return true;
  }

  // The variance and the mean.
  std::tuple<Tensor, Tensor> moments() const {
    return variance(x, VSUM_VAR, dtype_of(wide_type(x)), dims, /*keepdim=*/true, std::nullopt,
                    /*correction=*/0, /*with_mean=*/true);
  }

  Tensor normalized(const Tensor &mean, const Tensor &scale) const {
    return x.sub(mean).mul_(scale);
  }

  Tensor forward(const Tensor &mean, const Tensor &scale, Optional weight, Optional bias) const {
    const Tensor result = normalized(mean, scale);
    if (weight) result.mul_(shaped(*weight, spread));
    if (bias) result.add_(shaped(*bias, spread));
    return result.to(x.scalar_type());
  }

  // The parameters' gradients come in the wide type, and the input's in its own.
  Three backward(const Tensor &gradient, const Tensor &mean, const Tensor &given_scale,
                 Optional weight, bool has_own_statistics, Wanted wanted) const {
    const Tensor g = widened(gradient), scale = shaped(given_scale, dims);
    const Tensor z = normalized(shaped(mean, dims), scale);
    // Where a weight covers what a mean does, it can wait, and the input needs the same two sums.
    const bool shares = dims == spread, needs_sums = wanted[0] && has_own_statistics;
    Tensor of_x, of_weight, of_bias;
    if (wanted[1] || (shares && needs_sums)) of_weight = reduced(VSUM_DOT, g, spread, z);
    if (wanted[2] || (shares && needs_sums)) of_bias = reduced(VSUM_SUM, g, spread);
    if (wanted[0]) {
      const Tensor w = weight ? shaped(*weight, spread) : Tensor();
      const Tensor h = w.defined() && !shares ? g.mul(w) : g;
      const Tensor factor = w.defined() && shares ? scale.mul(w) : scale;
      if (needs_sums) {
        const int64_t n = count_in(dims);
        const Tensor slope = (shares ? of_weight : reduced(VSUM_DOT, h, dims, z)).div(-n);
        const Tensor offset = shares ? of_bias.div(n) : reduced(VSUM_MEAN, h, dims);
        of_x = z.mul_(slope).add_(h).sub_(offset).mul_(factor);
      } else {
        of_x = h.mul(factor);
      }
      of_x = of_x.to(x.scalar_type());
    }
    return {of_x, wanted[1] ? of_weight : Tensor(), wanted[2] ? of_bias : Tensor()};
  }
};

Tensor scale_of(const Tensor &variance, double epsilon) {
  return variance.add(epsilon).rsqrt_();
}

Tensor formed(const Tensor &values, at::IntArrayRef sizes, at::ScalarType type) {
  return values.defined() ? values.reshape(sizes).to(type) : values;
}

// The type of the first of these parameters that is given, or else the input's.
at::ScalarType type_among(std::initializer_list<const Tensor *> parameters, const Tensor &x) {
  for (const Tensor *each : parameters) {
    if (each) return each->scalar_type();
  }
  return x.scalar_type();
}

bool fits(const Tensor &gradient, const Tensor &x) {
  return is_like(gradient, x) && gradient.sizes() == x.sizes();
}

std::optional<Norm> layer_norm_of(const Tensor &x, c10::SymIntArrayRef shape, Optional weight,
                                  Optional bias) {
  const int64_t first = x.dim() - static_cast<int64_t>(shape.size());
  if (!has_terms(x) || shape.empty() || first < 0 || x.sym_sizes().slice(first) != shape ||
      (weight && weight->sym_sizes() != shape) || (bias && bias->sym_sizes() != shape)) {
    return std::nullopt;
  }
  Norm norm = {x.contiguous(), dims_from(first, x.dim()), dims_from(0, first)};
  if (!norm.takes({weight, bias}, x.is_cpu())) return std::nullopt;
  return norm;
}

Three layer_norm(const Call<Three> &call, const Tensor &x, c10::SymIntArrayRef shape,
                 Optional weight, Optional bias, double epsilon) {
  const std::optional<Norm> norm = layer_norm_of(x, shape, weight, bias);
  if (!norm) return refuse(call, x);
  const auto [variance, mean] = norm->moments();
  const Tensor scale = scale_of(variance, epsilon);
  const at::ScalarType type = x.is_cuda() ? wide_type(x) : type_among({weight, bias}, x);
  return {norm->forward(mean, scale, weight, bias), mean.to(type), scale.to(type)};
}

Three layer_norm_backward(const Call<Three> &call, const Tensor &gradient, const Tensor &x,
                          c10::SymIntArrayRef shape, const Tensor &mean, const Tensor &scale,
                          Optional weight, Optional bias, Wanted wanted) {
  const std::optional<Norm> norm = layer_norm_of(x, shape, weight, bias);
  if (!norm || !fits(gradient, x)) return refuse(call, x);
  const auto [of_x, of_weight, of_bias] =
      norm->backward(gradient.contiguous(), mean, scale, weight, true, wanted);
  const at::ScalarType type = type_among({weight, bias}, x);
  const at::IntArrayRef sizes = C10_AS_INTARRAYREF_SLOW(shape);
  return {of_x, formed(of_weight, sizes, type), formed(of_bias, sizes, type)};
}

// Its view is [batch, group, channel in the group, ...].
std::optional<Norm> group_norm_of(const Tensor &x, Optional weight, Optional bias,
                                  const c10::SymInt &batch, const c10::SymInt &channels,
                                  const c10::SymInt &places, int64_t groups) {
  if (!has_terms(x) || x.dim() < 2 || batch != x.size(0) || channels != x.size(1) ||
      batch * channels * places != x.numel() || groups < 1 || x.size(1) % groups) {
    return std::nullopt;
  }
  Norm norm = {x.contiguous(x.suggest_memory_format()).unflatten(1, {groups, -1}),
               dims_from(2, x.dim() + 1), dims_from(2, x.dim() + 1)};
  norm.spread[0] = 0;
  if (!norm.takes({weight, bias}, x.is_cpu())) return std::nullopt;
  return norm;
}

Three group_norm(const Call<Three> &call, const Tensor &x, Optional weight, Optional bias,
                 const c10::SymInt &batch, const c10::SymInt &channels, const c10::SymInt &places,
                 int64_t groups, double epsilon) {
  const std::optional<Norm> norm = group_norm_of(x, weight, bias, batch, channels, places, groups);
  if (!norm) return refuse(call, x);
  const auto [variance, mean] = norm->moments();
  const Tensor scale = scale_of(variance, epsilon);
  const at::ScalarType type = type_among({weight, bias}, x);
  return {norm->forward(mean, scale, weight, bias).flatten(1, 2),
          formed(mean, {x.size(0), groups}, type), formed(scale, {x.size(0), groups}, type)};
}

Three group_norm_backward(const Call<Three> &call, const Tensor &gradient, const Tensor &x,
                          const Tensor &mean, const Tensor &scale, Optional weight,
                          const c10::SymInt &batch, const c10::SymInt &channels,
                          const c10::SymInt &places, int64_t groups, Wanted wanted) {
  const std::optional<Norm> norm = group_norm_of(x, weight, {}, batch, channels, places, groups);
  if (!norm || !fits(gradient, x)) return refuse(call, x);
  const auto [of_x, of_weight, of_bias] =
      norm->backward(gradient.unflatten(1, {groups, -1}), mean, scale, weight, true, wanted);
  const at::ScalarType type = type_among({weight}, x);
  return {wanted[0] ? of_x.flatten(1, 2) : of_x, formed(of_weight, x.size(1), type),
          formed(of_bias, x.size(1), type)};
}

std::optional<Norm> batch_norm_of(const Tensor &x, Optional weight, Optional bias,
                                  Optional running_mean, Optional running_variance, bool training) {
  if (!has_terms(x) || x.dim() < 2 || !running_mean != !running_variance ||
      !(training || running_mean)) {
    return std::nullopt;
  }
  at::DimVector dims = dims_from(1, x.dim());
  dims[0] = 0;
  Norm norm = {x.contiguous(x.suggest_memory_format()), dims, dims};
  if (!norm.takes({weight, bias, running_mean, running_variance}, true)) return std::nullopt;
  return norm;
}

void move_towards(const Tensor &running, const Tensor &value, double momentum, double factor) {
  running.copy_(widened(running).mul(1 - momentum).add_(value.flatten().mul(momentum * factor)));
}

// The saved mean and scale are flat and wide.
Three run_batch_norm(const Norm &norm, Optional weight, Optional bias, Optional running_mean,
                     Optional running_variance, bool training, double momentum, double epsilon) {
  const auto [variance, mean] = training
                                    ? norm.moments()
                                    : std::tuple(norm.shaped(*running_variance, norm.dims),
                                                 norm.shaped(*running_mean, norm.dims).clone());
  if (training && running_mean) {
    const auto n = static_cast<double>(norm.count_in(norm.dims));
    move_towards(*running_mean, mean, momentum, 1);
    move_towards(*running_variance, variance, momentum, n / (n - 1));
  }
  const Tensor scale = scale_of(variance, epsilon);
  return {norm.forward(mean, scale, weight, bias), mean.flatten(), scale.flatten()};
}

Three batch_norm(const Call<Three> &call, const Tensor &x, Optional weight, Optional bias,
                 Optional running_mean, Optional running_variance, bool training, double momentum,
                 double epsilon) {
  const auto norm = batch_norm_of(x, weight, bias, running_mean, running_variance, training);
  if (!norm) return refuse(call, x);
  const auto [result, mean, scale] = run_batch_norm(*norm, weight, bias, running_mean,
                                                    running_variance, training, momentum, epsilon);
  if (x.is_cuda())
    return {result.strides() == x.strides() ? result : at::empty_like(x).copy_(result), mean,
            scale};
  const at::ScalarType type = type_among({weight, bias, running_mean}, x);
  const auto saved = [&](const Tensor &each) {
    return (training ? each : each.new_empty(0)).to(type);
  };
  return {result, saved(mean), saved(scale)};
}

Three batch_norm_without_statistics(const Call<Three> &call, const Tensor &x, Optional weight,
                                    Optional bias, bool training, double momentum, double epsilon) {
  return batch_norm(call, x, weight, bias, {}, {}, training, momentum, epsilon);
}

using Four = std::tuple<Tensor, Tensor, Tensor, Tensor>;

Four cudnn_batch_norm(const Call<Four> &call, const Tensor &x, const Tensor &weight, Optional bias,
                      Optional running_mean, Optional running_variance, bool training,
                      double momentum, double epsilon) {
  const auto norm = batch_norm_of(x, weight, bias, running_mean, running_variance, training);
  if (!norm) return refuse(call, x);
  const auto [result, mean, scale] = run_batch_norm(*norm, weight, bias, running_mean,
                                                    running_variance, training, momentum, epsilon);
  return {result, training ? mean : mean.new_empty(0), training ? scale : scale.new_empty(0),
          x.new_empty(0, x.options().dtype(at::kByte))};
}

Three batch_norm_backward(const Call<Three> &call, const Tensor &gradient, const Tensor &x,
                          Optional weight, Optional running_mean, Optional running_variance,
                          Optional mean, Optional scale, bool training, double epsilon,
                          Wanted wanted) {
  const auto norm = batch_norm_of(x, weight, {}, running_mean, running_variance, training);
  const bool has_saved = mean && scale && mean->numel() && scale->numel();
  if (!norm || !fits(gradient, x) || (training && !has_saved)) return refuse(call, x);
  const auto [of_x, of_weight, of_bias] =
      training
          ? norm->backward(gradient, *mean, *scale, weight, true, wanted)
          : norm->backward(gradient, *running_mean, scale_of(widened(*running_variance), epsilon),
                           weight, false, wanted);
  const at::ScalarType type = type_among({weight}, x);
  at::MemoryFormat format = x.suggest_memory_format();
  if (x.is_cuda() && !(training && x.is_contiguous(format))) format = at::MemoryFormat::Contiguous;
  return {wanted[0] ? of_x.contiguous(format) : of_x, formed(of_weight, x.size(1), type),
          formed(of_bias, x.size(1), type)};
}

Three cudnn_batch_norm_backward(const Call<Three> &call, const Tensor &x, const Tensor &gradient,
                                const Tensor &weight, Optional, Optional, Optional mean,
                                Optional scale, double epsilon, const Tensor &) {
  return batch_norm_backward(call, gradient, x, weight, {}, {}, mean, scale, true, epsilon,
                             {true, true, true});
}

// The rest are above autograd, which differentiates their steps. Their sizes may be symbols.

bool is_ordinary(const Tensor &x) {
  return (x.is_cpu() || x.is_cuda()) && x.layout() == at::kStrided && !x.is_nested() &&
         is_rounded(x.scalar_type());
}

Tensor rms_norm(const TensorCall &call, const Tensor &x, c10::SymIntArrayRef shape, Optional weight,
                std::optional<double> epsilon) {
  const int64_t first = x.dim() - static_cast<int64_t>(shape.size());
  if (!is_ordinary(x) || shape.empty() || first < 0 || x.sym_sizes().slice(first) != shape ||
      (weight && weight->sym_sizes() != shape)) {
    return call.torchs();
  }
  const Tensor wide = widened(x), square = wide.mul(wide).mean(dims_from(first, x.dim()), true);
  const double least = x.scalar_type() == at::kDouble ? DBL_EPSILON : FLT_EPSILON;
  const Tensor result = wide.mul(square.add(epsilon.value_or(least)).rsqrt());
  return (weight ? result.mul(*weight) : result)
      .to(x.scalar_type())
      .contiguous(x.suggest_memory_format());
}

struct Attention {
  Tensor keys, values;  // the keys are transposed
  const Tensor *mask;
  double dropout;
  bool is_causal;

  // For the scaled queries from `first` on. `own_mask` has their rows.
  Tensor of(const Tensor &queries, int64_t first, const Tensor &own_mask) const {
    Tensor scores = queries.matmul(keys);
    const Tensor allowed =
        is_causal ? scores.new_ones_symint(scores.sym_sizes().slice(scores.dim() - 2), at::kBool)
                        .tril(first)
                  : own_mask;
    if (allowed.defined()) {
      scores = allowed.scalar_type() == at::kBool ? scores.where(allowed, -INFINITY)
                                                  : scores.add(allowed);
    }
    scores = at::_ops::_safe_softmax::call(scores, -1, std::nullopt);
    if (dropout > 0) scores = at::_ops::dropout::call(scores, dropout, /*train=*/true);
    return scores.matmul(values);
  }

  // Where nothing is kept for a backward pass, only so many scores exist at once.
  Tensor in_pieces(const Tensor &queries) const {
    constexpr int64_t kMostScores = int64_t{1} << 26;
    const Tensor whole_mask = mask ? *mask : Tensor();
    bool is_whole = false;
    for (const Tensor &each : {queries, keys, values, whole_mask}) {
      is_whole |= each.defined() && ((at::GradMode::is_enabled() && each.requires_grad()) ||
                                     each.unsafeGetTensorImpl()->has_symbolic_sizes_strides());
    }
    if (is_whole || !queries.numel() || !keys.numel()) return of(queries, 0, whole_mask);
    const int64_t count = queries.size(-2),
                  each = queries.numel() / count / queries.size(-1) * keys.size(-1);
    const int64_t step = std::max<int64_t>(kMostScores / each, 1);
    const bool has_rows = mask && mask->dim() >= 2 && mask->size(-2) != 1;
    if (step >= count || (has_rows && mask->size(-2) != count)) return of(queries, 0, whole_mask);
    std::vector<Tensor> pieces;
    for (int64_t first = 0; first < count; first += step) {
      pieces.push_back(of(queries.slice(-2, first, first + step), first,
                          has_rows ? mask->slice(-2, first, first + step) : whole_mask));
    }
    return at::_ops::cat::call(pieces, -2);
  }
};

// Models view the result as torch's fused kernels lay it out, which is as the query is. CUDA's
// kernel for fp32 always keeps a token's heads together.
Tensor laid_out_as_if_fused(const Tensor &result, const Tensor &query) {
  std::array<int64_t, 4> order = {0, 1, 2, 3}, back = order;
  if (query.is_cuda() && query.scalar_type() == at::kFloat) {
    std::swap(order[1], order[2]);
  } else {
    for (const int d : {0, 1, 0}) {
      const c10::SymInt outer = query.sym_stride(order[d]), inner = query.sym_stride(order[d + 1]);
      if (TORCH_GUARD_OR_FALSE(outer.sym_gt(0) & outer.sym_lt(inner)))
        std::swap(order[d], order[d + 1]);
    }
  }
  for (int64_t d = 0; d < 4; ++d) back[order[d]] = d;
  return result.permute(order).contiguous().permute(back);
}

Tensor attention(const TensorCall &call, const Tensor &query, const Tensor &key,
                 const Tensor &value, Optional mask, double dropout, bool is_causal,
                 std::optional<double> scale, bool shares_heads) {
  for (const Tensor &each : {query, key, value}) {
    if (!is_ordinary(each) || !is_like(each, query) || each.dim() < 2 + shares_heads ||
        (shares_heads && (each.sym_size(-3) == 0 || query.sym_size(-3) % each.sym_size(-3) != 0))) {
      return call.torchs();
    }
  }
  if (mask && (is_causal || mask->is_nested() || mask->dim() > std::max(query.dim(), key.dim()) ||
               !(mask->scalar_type() == at::kBool || mask->scalar_type() == at::kFloat ||
                 is_like(*mask, query)))) {
    return call.torchs();
  }
  const auto for_each_head = [&](const Tensor &x) {
    const Tensor wide = widened(x);
    return shares_heads ? wide.repeat_interleave_symint(query.sym_size(-3) / x.sym_size(-3), -3)
                        : wide;
  };
  const double factor =
      scale ? *scale : 1 / std::sqrt(query.sym_size(-1).guard_int(__FILE__, __LINE__));
  const Attention layer = {for_each_head(key).contiguous().transpose(-2, -1),
                           for_each_head(value).contiguous(), mask, dropout, is_causal};
  const Tensor result = layer.in_pieces(widened(query).mul(factor)).to(query.scalar_type());
  const bool takes_it = query.is_cuda()
                            ? query.scalar_type() != at::kDouble &&
                                  !(shares_heads && query.scalar_type() == at::kFloat) &&
                                  TORCH_GUARD_OR_FALSE((query.sym_size(-1) % 4).sym_eq(0))
                            : dropout == 0;
  bool is_fused = takes_it && result.dim() == 4;
  for (const Tensor &each : {query, key, value})
    is_fused = is_fused && each.dim() == 4 && TORCH_GUARD_OR_FALSE(each.sym_stride(3).sym_eq(1));
  return is_fused ? laid_out_as_if_fused(result, query) : result;
}

// The CPU's own kernel has a sigmoid that depends on an element's position.
Tensor glu(const TensorCall &call, const Tensor &x, int64_t dim) {
  if (!has_terms(x) || !has_dim(x, dim) || x.size(dim) % 2) return call.torchs();
  const std::vector<Tensor> halves = x.chunk(2, dim);
  return halves[0].mul(widened(halves[1]).sigmoid()).to(x.scalar_type());
}

}  // namespace

std::vector<Row> formula_rows() {
  namespace ops = at::_ops;
  constexpr Kind kind = Kind::kComposed;
  return {
      replace<ops::_softmax, softmax<Softmax::kPlain>>(kind),
      replace<ops::_softmax_out, softmax<Softmax::kPlain>>(kind),
      replace<ops::_log_softmax, softmax<Softmax::kLog>>(kind),
      replace<ops::_log_softmax_out, softmax<Softmax::kLog>>(kind),
      replace<ops::_safe_softmax, safe_softmax>(kind),
      replace<ops::_softmax_backward_data, softmax_backward<Softmax::kPlain>>(kind),
      replace<ops::_softmax_backward_data_out, softmax_backward<Softmax::kPlain>>(kind),
      replace<ops::_log_softmax_backward_data, softmax_backward<Softmax::kLog>>(kind),
      replace<ops::_log_softmax_backward_data_out, softmax_backward<Softmax::kLog>>(kind),

      replace<ops::native_layer_norm, layer_norm>(kind),
      replace<ops::native_layer_norm_backward, layer_norm_backward>(kind),
      replace<ops::native_group_norm, group_norm>(kind),
      replace<ops::native_group_norm_backward, group_norm_backward>(kind),
      replace<ops::native_batch_norm, batch_norm>(kind),
      replace<ops::_native_batch_norm_legit, batch_norm>(kind),
      replace<ops::_native_batch_norm_legit_no_stats, batch_norm_without_statistics>(kind),
      follows("aten::_native_batch_norm_legit_functional", "", kind),
      follows("aten::_native_batch_norm_legit_no_training", "", kind),
      replace<ops::native_batch_norm_backward, batch_norm_backward>(kind),
      only_on(at::kCUDA, replace<ops::cudnn_batch_norm, cudnn_batch_norm>(kind)),
      only_on(at::kCUDA, replace<ops::cudnn_batch_norm_backward, cudnn_batch_norm_backward>(kind)),

      replace<ops::rms_norm, rms_norm>(Kind::kComposite),
      replace<ops::scaled_dot_product_attention, attention>(Kind::kComposite),
      only_on(at::kCPU, replace<ops::glu, glu>(kind)),
  };
}

}  // namespace vsum::aten::layers
