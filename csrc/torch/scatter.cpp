// index_add and scatter_add, into a new tensor or in place.
#include "scatter.h"

#include <ATen/ops/empty.h>

namespace vsum {

template <Names names>
at::Tensor scattered(const at::Tensor &x, int64_t dim, const at::Tensor &index,
                     const at::Tensor &source) {
  const Scatter scatter(names, x, dim, index, source);
  if (x.is_meta()) return at::empty_symint(x.sym_sizes(), x.options());
  at::Tensor out = On(x)->empty(x.sizes(), x.scalar_type());
  scatter.write(x.is_neg() || x.is_conj() ? out.copy_(x) : x, out);
  return out;
}

template <Names names>
void scatter_into(const at::Tensor &x, int64_t dim, const at::Tensor &index,
                  const at::Tensor &source) {
  const Scatter scatter(names, x, dim, index, source);
  scatter.check_writing();
  if (x.is_meta()) return;
  if (x.is_neg() || x.is_conj()) {
    x.copy_(scattered<names>(x, dim, index, source));
  } else {
    scatter.write(x, x);
  }
}

template at::Tensor scattered<Names::kSlices>(const at::Tensor &, int64_t, const at::Tensor &,
                                              const at::Tensor &);
template at::Tensor scattered<Names::kElements>(const at::Tensor &, int64_t, const at::Tensor &,
                                                const at::Tensor &);
template void scatter_into<Names::kSlices>(const at::Tensor &, int64_t, const at::Tensor &,
                                           const at::Tensor &);
template void scatter_into<Names::kElements>(const at::Tensor &, int64_t, const at::Tensor &,
                                             const at::Tensor &);

}  // namespace vsum
