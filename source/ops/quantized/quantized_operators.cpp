#include "ops/quantized/quantized_operators.h"

namespace linnet {

void defineQuantizedOperators(OperatorRegistry& registry) {
  defineByteOperators(registry);
  defineQuantizedProducts(registry);
  defineQLinearOperators(registry);
  defineMatMulNBits(registry);
}

}  // namespace linnet
