#include "ops/neural_operators.h"

namespace linnet {

void defineNeuralOperators(OperatorRegistry& registry) {
  defineAttention(registry);
  defineConvTranspose(registry);
  defineDeformConv(registry);
  defineDetectionOperators(registry);
  defineDeterminant(registry);
  defineEinsum(registry);
  defineGridOperators(registry);
  defineIntegerProducts(registry);
  definePacking(registry);
  defineQuantization(registry);
  defineRecurrentOperators(registry);
  defineResize(registry);
  defineRotaryEmbedding(registry);
  defineSignalOperators(registry);
  defineStateSpaceOperators(registry);
}

}  // namespace linnet
