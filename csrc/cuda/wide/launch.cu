// Picks a source for the wide kernel, and launches it.
#include "cuda/engines.cuh"
#include "cuda/wide/kernel.cuh"

namespace vsum {
namespace {

template <bool kProducts, class Source>
vsum_status run(const Launch &launch, const Source &source, int kib_per_sm, Sink sink) {
  const unsigned blocks =
      source.tiles() <= kMostTilesForOneBlock ? 1 : launch.grid(source, kib_per_sm);
  return launch_kernel(wide_kernel<Source, kProducts>, {blocks}, launch.stream, source,
                       source.tiles(), sink, launch.workspace);
}

// Squares of any type, or else fp64 values. make(type) returns the source.
template <class Make>
vsum_status run_one_input(const Launch &launch, vsum_term term, vsum_dtype dtype, int kib_per_sm,
                          Sink sink, Make make) {
  if (term == VSUM_TERM_VALUE) return run<false>(launch, make(F64{}), kib_per_sm, sink);
  return with_type(dtype,
                   [&](auto type) { return run<true>(launch, make(type), kib_per_sm, sink); });
}

}  // namespace

bool wide_takes(const vsum_layout &layout) {
  const auto gap = reinterpret_cast<uintptr_t>(layout.data[VSUM_X]) -
                   reinterpret_cast<uintptr_t>(layout.data[VSUM_Y]);
  return vsum_is_dense(&layout) && has_own_kernels(layout.dtypes[VSUM_X]) &&
         layout.dtypes[VSUM_X] == layout.dtypes[VSUM_Y] && gap % sizeof(uint4) == 0;
}

vsum_status wide_sum(const Launch &launch, const vsum_layout &layout, Sink sink) {
  const void *x = layout.data[VSUM_X], *y = layout.data[VSUM_Y];
  const uint64_t count = layout.reduced.count;
  const int kib_per_sm = launch.plan.kib_per_sm / 8 * 8;  // whole blocks, the same on each SM
  if (layout.operands == 2) {
    return with_type(layout.dtypes[VSUM_X], [&](auto type) {
      return run<true>(launch, Paired<decltype(type), 1>(x, y, count), kib_per_sm, sink);
    });
  }
  const bool halves = vsum_format_of(layout.dtypes[VSUM_X]).size == 2;
  return run_one_input(launch, layout.term, layout.dtypes[VSUM_X],
                       halves ? kBusyKibPerSm : kib_per_sm, sink,
                       [&](auto type) { return Dense<decltype(type), 2>(x, count); });
}

vsum_status wide_sum(const Launch &launch, vsum_term term, const Members &members, Sink sink) {
  return run_one_input(launch, term, members.dtype, kBusyKibPerSm, sink,
                       [&](auto type) { return List<decltype(type), 4>(members); });
}

}  // namespace vsum
