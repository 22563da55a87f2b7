#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/quantized/quantized_plans.h"

namespace linnet::cpu {

void addQuantizedCreators(CreatorRegistry& registry) {
  registry.add(kQuantizeBytes, {.plan = planQuantizeBytes});
  registry.add(kQuantizePlanes, {.plan = planQuantizePlanes});
  registry.add(kDequantizeBytes, {.plan = planDequantizeBytes});
  registry.add(kDynamicQuantizeBytes, {.plan = planDynamicQuantizeBytes});
  registry.add(kFlipSign, {.plan = planByteLookup});
  registry.add(kByteLookup, {.plan = planByteLookup});
  registry.add(kQuantizedAdd, {.plan = planQuantizedBinary});
  registry.add(kQuantizedMul, {.plan = planQuantizedBinary});
  registry.add(kQuantizedMaxPool, {.plan = planQuantizedMaxPool});
  registry.add(kQuantizedAveragePool, {.plan = planQuantizedAveragePool});
  registry.add(kQuantizedConv, {.plan = planQuantizedConv});
  registry.add(kQuantizedMatMul, {.plan = planQuantizedMatMul});
  registry.add(kBlockMatMul, {.plan = planBlockMatMul, .flushesDenormals = true});
}

}  // namespace linnet::cpu
