#include "row.h"

namespace vsum::aten {

std::vector<Row> weighted_rows() {
  return {};
}

}  // namespace vsum::aten
