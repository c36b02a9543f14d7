// A term as a type, so that each one gets a loop of its own.
#pragma once

#include "core/functions.h"

namespace vsum {

template <vsum_term kTerm>
struct Term {};

// Calls visit(Term<term>{}), for a term that reads this many operands.
template <int kOperands, class Visit>
__device__ __forceinline__ void with_term(vsum_term term, Visit visit) {
  if constexpr (kOperands == 2) {
    visit(Term<VSUM_TERM_PRODUCT>{});
  } else {
    switch (term) {
      case VSUM_TERM_VALUE:
        return visit(Term<VSUM_TERM_VALUE>{});
      case VSUM_TERM_MAGNITUDE:
        return visit(Term<VSUM_TERM_MAGNITUDE>{});
      case VSUM_TERM_SQUARE:
      case VSUM_TERM_PRODUCT:  // it has two operands, and so never comes here
      case VSUM_TERM_MOMENTS:  // nor do these, which have accumulators of their own
        return visit(Term<VSUM_TERM_SQUARE>{});
    }
  }
}

}  // namespace vsum
