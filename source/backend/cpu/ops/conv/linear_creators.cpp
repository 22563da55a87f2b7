#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/conv/linear_plans.h"

namespace linnet::cpu {

void addLinearCreators(CreatorRegistry& registry) {
  registry.add(kChannelsLastConv, {.plan = planConv,
                                   .types = {kFloat32, kFloat64, kInt32},
                                   .stridedRows = true,
                                   .flushesDenormals = true});
  registry.add(
      kConvChain,
      {.plan = planConvChain, .types = {kFloat32}, .stridedRows = true, .flushesDenormals = true});
  registry.add(kFusedMatMul, {.plan = planMatMul,
                              .types = {kFloat32, kFloat64, kInt32, kInt64, kUInt32, kUInt64},
                              .stridedRows = true,
                              .flushesDenormals = true});
  registry.add(
      "GroupedMatMul",
      {.plan = planGroupedMatMul, .types = {kFloat32, kFloat64}, .flushesDenormals = true});
  registry.add(kPackedGather, {.plan = planPackedGather, .types = {kFloat32}});
  registry.add(kChannelsLastPool, {.plan = planPool, .types = {kFloat32}, .stridedRows = true});
  registry.add(kIndexedMaxPool, {.plan = planIndexedMaxPool, .types = {kFloat32, kFloat64}});
  registry.add("MaxUnpool", {.plan = planMaxUnpool});
}

}  // namespace linnet::cpu
