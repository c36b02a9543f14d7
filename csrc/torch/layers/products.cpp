// Matrix products and convolutions, each as one or more calls of vsum_product.
#include <ATen/ExpandUtils.h>
#include <ATen/native/ConvUtils.h>
#include <ATen/ops/_convolution_ops.h>
#include <ATen/ops/addbmm_ops.h>
#include <ATen/ops/addmm_ops.h>
#include <ATen/ops/addmv_ops.h>
#include <ATen/ops/baddbmm_ops.h>
#include <ATen/ops/bmm_ops.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution_backward_ops.h>
#include <ATen/ops/convolution_ops.h>
#include <ATen/ops/linear_ops.h>
#include <ATen/ops/mm_ops.h>

#include <numeric>

#include "../backend.h"
#include "layers.h"
#include "vsum_pool.h"

namespace vsum::aten::layers {
namespace {

// Builds a vsum_product one dimension at a time. Strides and offsets are in elements.
class Product {
 public:
  struct Steps {
    int64_t x = 0, y = 0, out = 0, bias = 0;
  };

  Steps start;
  bool negated = false, bias_negated = false;

  void keep_of_x(int64_t size, Steps steps) {
    keep(size, 1, steps);
  }

  void keep_of_y(int64_t size, Steps steps) {
    keep(1, size, steps);
  }

  void keep_of_both(int64_t size, Steps steps) {
    keep(size, size, steps);
  }

  void sum(int64_t size, Steps steps) {
    add(size, size, steps);
  }

  void run(const Tensor &x, const Tensor &y, const Tensor *bias, const Tensor &out) const {
    const auto array = [](const Tensor &tensor, int64_t offset, const Layout &layout, bool minus) {
      return vsum_tensor{at_offset(tensor, offset), dtype_of(tensor.scalar_type()),
                         tensor.is_neg() != minus,  static_cast<int64_t>(layout.sizes.size()),
                         layout.sizes.data(),       layout.strides.data()};
    };
    const vsum_tensor added = bias ? array(*bias, start.bias, bias_, bias_negated) : vsum_tensor{};
    const vsum_product product = {sizeof product,
                                  dtype_of(out.scalar_type()),
                                  array(x, start.x, x_, negated),
                                  array(y, start.y, y_, false),
                                  kept_,
                                  bias ? &added : nullptr,
                                  const_cast<char *>(at_offset(out, start.out)),
                                  out_strides_.data()};
    check(run_on<vsum_private_cpu_product, vsum_private_cuda_product>(out, &product));
    if (!out.is_cuda()) return;
    const c10::DeviceGuard guard(out.device());
    if (vsum_private_cuda_has_slow_fp64()) warn_once("product", Reason::kSlowCard);
  }

 private:
  using Numbers = c10::SmallVector<int64_t, 10>;
  struct Layout {
    Numbers sizes, strides;
  };

  static const char *at_offset(const Tensor &tensor, int64_t offset) {
    const auto *data = static_cast<const char *>(tensor.const_data_ptr());
    return data ? data + offset * tensor.element_size() : nullptr;
  }

  void add(int64_t x_size, int64_t y_size, Steps steps) {
    x_.sizes.push_back(x_size);
    x_.strides.push_back(steps.x);
    y_.sizes.push_back(y_size);
    y_.strides.push_back(steps.y);
  }

  void keep(int64_t x_size, int64_t y_size, Steps steps) {
    kept_ |= uint64_t{1} << x_.sizes.size();
    add(x_size, y_size, steps);
    bias_.sizes.push_back(x_size == 1 ? y_size : x_size);
    bias_.strides.push_back(steps.bias);
    out_strides_.push_back(steps.out);
  }

  Layout x_, y_, bias_;
  Numbers out_strides_;
  uint64_t kept_ = 0;
};

Tensor aligned(const Tensor &tensor) {
  return is_aligned(tensor) ? tensor : tensor.clone();
}

enum class Form { kVector, kMatrices, kBatch, kSumOfBatch };

// The result's sizes, if the factors fit together.
std::optional<at::DimVector> sizes_of(Form form, const Tensor &x, const Tensor &y) {
  const int64_t ndim = form == Form::kBatch || form == Form::kSumOfBatch ? 3 : 2;
  if (x.dim() != ndim || y.dim() != (form == Form::kVector ? 1 : ndim) ||
      x.size(-1) != y.size(ndim - 2) || (ndim == 3 && x.size(0) != y.size(0))) {
    return std::nullopt;
  }
  if (form == Form::kVector) return at::DimVector{x.size(0)};
  if (form == Form::kBatch) return at::DimVector{x.size(0), x.size(1), y.size(2)};
  return at::DimVector{x.size(-2), y.size(-1)};
}

void multiply_into(const Tensor &out, Form form, const Tensor &x, const Tensor &y,
                   const Tensor *bias, Product product) {
  const auto bias_step = [&](int64_t from_end) {
    return bias && bias->dim() >= -from_end && bias->size(from_end) > 1 ? bias->stride(from_end)
                                                                        : 0;
  };
  const int64_t rows = form == Form::kVector ? -1 : -2;
  if (form == Form::kBatch)
    product.keep_of_both(x.size(0), {x.stride(0), y.stride(0), out.stride(0), bias_step(-3)});
  if (form == Form::kSumOfBatch) product.sum(x.size(0), {x.stride(0), y.stride(0)});
  product.keep_of_x(x.size(-2), {x.stride(-2), 0, out.stride(rows), bias_step(rows)});
  if (form != Form::kVector)
    product.keep_of_y(y.size(-1), {0, y.stride(-1), out.stride(-1), bias_step(-1)});
  product.sum(x.size(-1), {x.stride(-1), y.stride(rows)});
  product.run(x, y, bias, out);
}

// beta * self + alpha * x y, as `type`. There may be no `self`.
Tensor multiply(const TensorCall &call, Form form, const Tensor *self, const Tensor &x,
                const Tensor &y, at::ScalarType type, const at::Scalar &beta,
                const at::Scalar &alpha) {
  const std::optional<at::DimVector> sizes = sizes_of(form, x, y);
  const bool widens = type == at::kFloat && x.element_size() == 2 && x.is_cuda();
  if (!sizes || !is_rounded(x.scalar_type()) || !is_like(y, x) || !may_write(call, x, type) ||
      (type != x.scalar_type() && !widens) || alpha.isComplex() || beta.isComplex()) {
    return refuse(call, x);
  }
  // In place, only addbmm resizes `self`.
  const bool must_fit = self && call.out && call.out->is_same(*self) && form != Form::kSumOfBatch;
  if (self &&
      ((!is_like(*self, x) && (self->scalar_type() != type || self->device() != x.device())) ||
       !at::is_expandable_to(self->sizes(), *sizes) ||
       (must_fit && !self->sizes().equals(*sizes)))) {
    return refuse(call, x);
  }
  const double a = alpha.toDouble(), b = self ? beta.toDouble() : 0;
  if (a == 0 || !x.numel() || !y.numel()) return call.torchs();  // which adds nothing up

  if (std::abs(a) != 1 || (b != 0 && std::abs(b) != 1)) {
    const Tensor wide = On(x)->empty(*sizes, wide_type(x));
    multiply_into(wide, form, aligned(x), aligned(y), nullptr, {});
    const Tensor result = wide.to(at::kDouble).mul_(a);
    if (self && b != 0) result.add_(self->to(at::kDouble).mul(b));
    return deliver(call, result.to(type));
  }
  const Tensor result = On(x)->empty(*sizes, type);
  const Tensor bias =
      !self || b == 0 ? Tensor() : aligned(self->scalar_type() == type ? *self : self->to(type));
  Product product;
  product.negated = a < 0;
  product.bias_negated = b < 0;
  multiply_into(result, form, aligned(x), aligned(y), b == 0 ? nullptr : &bias, std::move(product));
  return deliver(call, result);
}

template <Form form>
Tensor product_as(const TensorCall &call, const Tensor &x, const Tensor &y, at::ScalarType type) {
  return multiply(call, form, nullptr, x, y, type, 0, 1);
}

template <Form form>
Tensor product(const TensorCall &call, const Tensor &x, const Tensor &y) {
  return product_as<form>(call, x, y, x.scalar_type());
}

template <Form form>
Tensor add_product_as(const TensorCall &call, const Tensor &self, const Tensor &x, const Tensor &y,
                      at::ScalarType type, const at::Scalar &beta, const at::Scalar &alpha) {
  return multiply(call, form, &self, x, y, type, beta, alpha);
}

template <Form form>
Tensor add_product(const TensorCall &call, const Tensor &self, const Tensor &x, const Tensor &y,
                   const at::Scalar &beta, const at::Scalar &alpha) {
  return add_product_as<form>(call, self, x, y, x.scalar_type(), beta, alpha);
}

// torch adds the bias apart unless the input is contiguous, and a batch of one more often is.
Tensor linear(const TensorCall &call, const Tensor &x, const Tensor &weight, Optional bias) {
  const auto is_plain = [&](const Tensor &each) {
    return is_like(each, x) && each.layout() == at::kStrided && !each.is_nested();
  };
  if (!bias || !(x.is_cpu() || x.is_cuda()) || !is_rounded(x.scalar_type()) || !is_plain(x) ||
      !is_plain(weight) || !is_plain(*bias) || !x.dim() || weight.dim() != 2 || bias->dim() != 1) {
    return call.torchs();
  }
  if (x.dim() == 2) return bias->addmm(x, weight.t());
  c10::SymDimVector sizes(x.sym_sizes());
  c10::SymInt rows = 1;
  for (size_t d = 0; d + 1 < sizes.size(); ++d) rows *= sizes[d];
  const Tensor result = bias->addmm(x.reshape_symint({rows, sizes.back()}), weight.t());
  sizes.back() = weight.sym_size(0);
  return result.view_symint(sizes);
}

using Sizes = c10::SymIntArrayRef;

// A convolution takes an *image* to its *features*, and a transposed one takes features to an
// image. Either way the weight is [the features' channels, a group of the image's, taps...].
class Convolution {
 public:
  Convolution(const Tensor &weight, Sizes stride, Sizes padding, Sizes dilation, bool transposed,
              Sizes output_padding, const c10::SymInt &groups)
      : weight_(aligned(weight)), groups_(groups.expect_int()), transposed_(transposed) {
    const int64_t count = weight.dim() - 2;
    const auto at = [&](Sizes list, int64_t a) {  // or a number that `result_sizes` refuses
      return list.size() == 1                            ? list[0].expect_int()
             : list.size() == static_cast<size_t>(count) ? list[a].expect_int()
                                                         : -1;
    };
    for (int64_t a = 0; a < count; ++a) {
      axes_.push_back({a + 2, weight.size(a + 2), at(stride, a), at(padding, a), at(dilation, a),
                       transposed ? at(output_padding, a) : 0});
    }
  }

  // Empty unless the input and the settings fit together, and there is something to add up.
  std::optional<at::DimVector> result_sizes(const Tensor &input) const {
    if (!is_rounded(input.scalar_type()) || !is_like(weight_, input) || axes_.empty() ||
        axes_.size() > 3 || input.dim() != weight_.dim() || !input.numel() || !weight_.numel() ||
        groups_ < 1 || weight_.size(0) % groups_) {
      return std::nullopt;
    }
    const int64_t channels[] = {weight_.size(1) * groups_, weight_.size(0)};
    at::DimVector sizes = {input.size(0), channels[!transposed_]};
    bool fits = input.size(1) == channels[transposed_];
    for (const Axis &axis : axes_) {
      if (axis.stride < 1 || axis.dilation < 1 || axis.padding < 0 || axis.extra < 0 ||
          axis.extra >= std::max(axis.stride, axis.dilation)) {
        return std::nullopt;
      }
      const int64_t size = input.size(axis.dim), beyond = axis.reach() - 2 * axis.padding;
      sizes.push_back(transposed_ ? (size - 1) * axis.stride + beyond + axis.extra + 1
                                  : (size - 1 - beyond) / axis.stride + 1);
      fits &= transposed_ ? sizes.back() > 0 : size > beyond;
    }
    return fits ? std::optional(sizes) : std::nullopt;
  }

  void write_features(const Tensor &features, const Tensor &unpadded, const Tensor *bias) const {
    const Tensor image = padded(unpadded, &Convolution::image_padding);
    const int64_t inputs = weight_.size(1), outputs = weight_.size(0) / groups_;
    const Product::Steps channel = {0, weight_.stride(0), features.stride(1), step_of(bias)};
    Product product;
    product.keep_of_both(groups_, {inputs * image.stride(1), outputs * channel.y,
                                   outputs * channel.out, outputs * channel.bias});
    product.keep_of_x(image.size(0), {image.stride(0), 0, features.stride(0)});
    product.keep_of_y(outputs, channel);
    product.sum(inputs, {image.stride(1), weight_.stride(1)});
    for (const Axis &axis : axes_) {
      const int64_t d = axis.dim;
      product.keep_of_x(features.size(d), {axis.stride * image.stride(d), 0, features.stride(d)});
      product.sum(axis.taps, {axis.dilation * image.stride(d), weight_.stride(d)});
    }
    product.run(image, weight_, bias, features);
  }

  // The places of an image that are a stride apart share their taps: each such *phase* is a
  // product.
  void write_image(const Tensor &image, const Tensor &unpadded, const Tensor *bias) const {
    const Tensor features = padded(unpadded, [&](const Axis &axis) {
      const int64_t last = (image.size(axis.dim) - 1 + axis.padding) / axis.stride;
      return std::pair(axis.features_before(),
                       std::max<int64_t>(last + 1 - unpadded.size(axis.dim), 0));
    });
    const int64_t inputs = weight_.size(0) / groups_, outputs = weight_.size(1);
    const Product::Steps channel = {0, weight_.stride(1), image.stride(1), step_of(bias)};
    int64_t phases = 1;
    for (const Axis &axis : axes_) phases *= std::min(axis.stride, image.size(axis.dim));
    while (phases--) {
      Product product;
      product.keep_of_both(groups_, {inputs * features.stride(1), inputs * weight_.stride(0),
                                     outputs * channel.out, outputs * channel.bias});
      product.keep_of_x(image.size(0), {features.stride(0), 0, image.stride(0)});
      product.keep_of_y(outputs, channel);
      product.sum(inputs, {features.stride(1), weight_.stride(0)});
      int64_t rest = phases;
      for (const Axis &axis : axes_) {
        const int64_t count = std::min(axis.stride, image.size(axis.dim));
        add_phase(product, axis, rest % count, image, features);
        rest /= count;
      }
      product.run(features, weight_, bias, image);
    }
  }

  void write_weight(const Tensor &weight, const Tensor &unpadded, const Tensor &features) const {
    const Tensor image = padded(unpadded, &Convolution::image_padding);
    const int64_t inputs = weight.size(1), outputs = weight.size(0) / groups_;
    Product product;
    product.keep_of_both(groups_, {inputs * image.stride(1), outputs * features.stride(1),
                                   outputs * weight.stride(0)});
    product.keep_of_x(inputs, {image.stride(1), 0, weight.stride(1)});
    product.keep_of_y(outputs, {0, features.stride(1), weight.stride(0)});
    product.sum(image.size(0), {image.stride(0), features.stride(0)});
    for (const Axis &axis : axes_) {
      const int64_t d = axis.dim;
      product.keep_of_x(axis.taps, {axis.dilation * image.stride(d), 0, weight.stride(d)});
      product.sum(features.size(d), {axis.stride * image.stride(d), features.stride(d)});
    }
    product.run(image, features, nullptr, weight);
  }

 private:
  // Feature f meets the image at f * stride + tap * dilation - padding.
  struct Axis {
    int64_t dim, taps, stride, padding, dilation, extra;

    int64_t reach() const {
      return (taps - 1) * dilation;
    }

    // How far before the first feature the image's first place would look.
    int64_t features_before() const {
      return std::max<int64_t>(reach() - padding, 0) / stride;
    }
  };

  static int64_t step_of(const Tensor *bias) {
    return bias ? bias->stride(0) : 0;
  }

  static std::pair<int64_t, int64_t> image_padding(const Axis &axis) {
    return {axis.padding, axis.padding};
  }

  template <class Padding>
  Tensor padded(const Tensor &tensor, Padding padding_of) const {
    at::DimVector widths;
    for (const Axis &axis : axes_) {
      const auto [before, after] = padding_of(axis);
      widths.insert(widths.begin(), {before, after});
    }
    const bool pads = std::any_of(widths.begin(), widths.end(), [](int64_t n) { return n > 0; });
    return pads ? at::constant_pad_nd(tensor, widths) : aligned(tensor);
  }

  void add_phase(Product &product, const Axis &axis, int64_t first_place, const Tensor &image,
                 const Tensor &features) const {
    const int64_t d = axis.dim, common = std::gcd(axis.stride, axis.dilation);
    const int64_t tap_step = axis.stride / common, place = first_place + axis.padding;
    int64_t tap = 0;
    while (tap < axis.taps && (place - tap * axis.dilation) % axis.stride) ++tap;
    product.keep_of_x((image.size(d) - first_place + axis.stride - 1) / axis.stride,
                      {features.stride(d), 0, axis.stride * image.stride(d)});
    product.sum((axis.taps - tap + tap_step - 1) / tap_step,
                {-axis.dilation / common * features.stride(d), tap_step * weight_.stride(d)});
    product.start.out += first_place * image.stride(d);
    if (tap == axis.taps) return;
    const int64_t feature = (place - tap * axis.dilation) / axis.stride + axis.features_before();
    product.start.x += feature * features.stride(d);
    product.start.y += tap * weight_.stride(d);
  }

  Tensor weight_;
  int64_t groups_;
  bool transposed_;
  c10::SmallVector<Axis, 3> axes_;
};

// Whether channels come last in the results is up to the back end that torch would have used. It
// takes one dimension as two, with an input that it has made contiguous.
template <class... Settings>
Tensor empty_result(at::IntArrayRef sizes, const Tensor &x, const Tensor &weight,
                    const Settings &...settings) {
  const bool is_1d = x.dim() == 3;
  const Tensor image = is_1d ? x.new_empty({1, 1, 1, 1}) : x;
  const Tensor taps = is_1d ? weight.unsqueeze(2) : weight;
  if (image.suggest_memory_format() == at::MemoryFormat::Contiguous &&
      taps.suggest_memory_format() == at::MemoryFormat::Contiguous) {
    return x.new_empty(sizes);
  }
  const auto backend = at::native::select_conv_backend(x, weight, {}, settings..., std::nullopt);
  const auto format = at::native::_determine_backend_memory_format(image, taps, backend);
  at::DimVector all(sizes);
  if (is_1d) all.insert(all.begin() + 2, 1);
  const Tensor result = x.new_empty(all).resize_(all, format);
  return is_1d ? result.squeeze_(2) : result;
}

Tensor convolution(const TensorCall &call, const Tensor &x, const Tensor &weight, Optional bias,
                   Sizes stride, Sizes padding, Sizes dilation, bool transposed,
                   Sizes output_padding, const c10::SymInt &groups) {
  const Convolution layer(weight, stride, padding, dilation, transposed, output_padding, groups);
  const std::optional<at::DimVector> sizes = layer.result_sizes(x);
  if (!sizes || (bias && !(is_like(*bias, x) && bias->sizes().equals({(*sizes)[1]}))))
    return refuse(call, x);
  const Tensor result = empty_result(*sizes, x, weight, stride, padding, dilation, transposed,
                                     output_padding, groups);
  const Tensor added = bias ? aligned(*bias) : Tensor();
  transposed ? layer.write_image(result, x, Optional(added))
             : layer.write_features(result, x, Optional(added));
  return result;
}

// What torch.jit.trace records. The last four choose among cuDNN's methods.
Tensor traced_convolution(const TensorCall &call, const Tensor &x, const Tensor &weight,
                          Optional bias, Sizes stride, Sizes padding, Sizes dilation,
                          bool transposed, Sizes output_padding, const c10::SymInt &groups, bool,
                          bool, bool, bool) {
  return convolution(call, x, weight, bias, stride, padding, dilation, transposed, output_padding,
                     groups);
}

using Gradients = std::tuple<Tensor, Tensor, Tensor>;

Gradients convolution_backward(const Call<Gradients> &call, const Tensor &given_gradient,
                               const Tensor &x, const Tensor &weight, at::OptionalSymIntArrayRef,
                               Sizes stride, Sizes padding, Sizes dilation, bool transposed,
                               Sizes output_padding, const c10::SymInt &groups,
                               std::array<bool, 3> wanted) {
  const Convolution layer(weight, stride, padding, dilation, transposed, output_padding, groups);
  const std::optional<at::DimVector> sizes = layer.result_sizes(x);
  if (!sizes || !is_like(given_gradient, x) || !given_gradient.sizes().equals(*sizes))
    return refuse(call, x);
  const Tensor gradient = aligned(given_gradient);
  const auto empty_like = [&](const Tensor &each) {
    return empty_result(each.sizes(), x, weight, stride, padding, dilation, transposed,
                        output_padding, groups);
  };
  Tensor of_x, of_weight, of_bias;
  if (wanted[0]) {
    of_x = empty_like(x);
    transposed ? layer.write_features(of_x, gradient, nullptr)
               : layer.write_image(of_x, gradient, nullptr);
  }
  if (wanted[1]) {
    of_weight = empty_like(weight);
    transposed ? layer.write_weight(of_weight, gradient, aligned(x))
               : layer.write_weight(of_weight, x, gradient);
  }
  if (wanted[2]) {
    at::DimVector dims = {0};
    for (int64_t d = 2; d < x.dim(); ++d) dims.push_back(d);
    of_bias = gradient.sum(dims, /*keepdim=*/false, x.scalar_type());  // even under autocast
  }
  return {of_x, of_weight, of_bias};
}

}  // namespace

std::vector<Row> product_rows() {
  namespace ops = at::_ops;
  return {
      replace<ops::mm, product<Form::kMatrices>>(),
      replace<ops::mm_out, product<Form::kMatrices>>(),
      replace<ops::bmm, product<Form::kBatch>>(),
      replace<ops::bmm_out, product<Form::kBatch>>(),
      replace<ops::addmm, add_product<Form::kMatrices>>(),
      replace<ops::addmm_, add_product<Form::kMatrices>>(),
      replace<ops::addmm_out, add_product<Form::kMatrices>>(),
      replace<ops::baddbmm, add_product<Form::kBatch>>(),
      replace<ops::baddbmm_, add_product<Form::kBatch>>(),
      replace<ops::baddbmm_out, add_product<Form::kBatch>>(),
      replace<ops::addbmm, add_product<Form::kSumOfBatch>>(),
      replace<ops::addbmm_, add_product<Form::kSumOfBatch>>(),
      replace<ops::addbmm_out, add_product<Form::kSumOfBatch>>(),
      replace<ops::addmv, add_product<Form::kVector>>(),
      replace<ops::addmv_, add_product<Form::kVector>>(),
      replace<ops::addmv_out, add_product<Form::kVector>>(),
      follows("aten::mv"),
      follows("aten::mv", "out"),
      only_on(at::kCUDA, replace<ops::mm_dtype, product_as<Form::kMatrices>>()),
      only_on(at::kCUDA, replace<ops::mm_dtype_out, product_as<Form::kMatrices>>()),
      only_on(at::kCUDA, replace<ops::bmm_dtype, product_as<Form::kBatch>>()),
      only_on(at::kCUDA, replace<ops::bmm_dtype_out, product_as<Form::kBatch>>()),
      only_on(at::kCUDA, replace<ops::addmm_dtype, add_product_as<Form::kMatrices>>()),
      only_on(at::kCUDA, replace<ops::addmm_dtype_out, add_product_as<Form::kMatrices>>()),
      only_on(at::kCUDA, replace<ops::baddbmm_dtype, add_product_as<Form::kBatch>>()),
      only_on(at::kCUDA, replace<ops::baddbmm_dtype_out, add_product_as<Form::kBatch>>()),
      replace<ops::linear, linear>(Kind::kComposite),

      replace<ops::convolution, convolution>(),
      replace<ops::_convolution, traced_convolution>(),
      replace<ops::convolution_backward, convolution_backward>(),
  };
}

}  // namespace vsum::aten::layers
