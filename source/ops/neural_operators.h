/// The definitions of the neural family, one function for each file.
#pragma once

#include "ops/operator_registry.h"

namespace linnet {

void defineAttention(OperatorRegistry& registry);
void defineConvTranspose(OperatorRegistry& registry);
void defineDeformConv(OperatorRegistry& registry);
void defineDetectionOperators(OperatorRegistry& registry);
void defineDeterminant(OperatorRegistry& registry);
void defineEinsum(OperatorRegistry& registry);
void defineGridOperators(OperatorRegistry& registry);
void defineIntegerProducts(OperatorRegistry& registry);
void definePacking(OperatorRegistry& registry);
void defineQuantization(OperatorRegistry& registry);
void defineRecurrentOperators(OperatorRegistry& registry);
void defineResize(OperatorRegistry& registry);
void defineRotaryEmbedding(OperatorRegistry& registry);
void defineSignalOperators(OperatorRegistry& registry);
void defineStateSpaceOperators(OperatorRegistry& registry);

}  // namespace linnet
