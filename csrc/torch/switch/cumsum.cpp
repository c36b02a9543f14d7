#include "row.h"

namespace vsum::aten {

std::vector<Row> cumsum_rows() {
  return {};
}

}  // namespace vsum::aten
