// From one of a plan's numbers to a type.
#pragma once

namespace vsum {

template <int kIndex, class First, class... Others>
struct Chosen : Chosen<kIndex - 1, Others...> {};

template <class First, class... Others>
struct Chosen<0, First, Others...> {
  using Type = First;
};

// Choice<1, A, B, C> is B.
template <int kIndex, class... Types>
using Choice = typename Chosen<kIndex, Types...>::Type;

}  // namespace vsum
