#include "backend/cpu/creator_registry.h"
#include "backend/cpu/ops/vision/neural_plans.h"
#include "ops/attention/attention.h"
#include "ops/conv/conv_transpose.h"

namespace linnet::cpu {

void addNeuralCreators(CreatorRegistry& registry) {
  constexpr TypeSet kSingle{kFloat32};
  constexpr TypeSet kSingleAndDouble{kFloat32, kFloat64};

  registry.add(kFusedAttention,
               {.plan = planAttention, .types = kSingle, .flushesDenormals = true});
  registry.add("FloatLinearAttention",
               {.plan = planLinearAttention, .types = kSingle, .flushesDenormals = true});
  registry.add("RotaryEmbedding", {.plan = planRotaryEmbedding, .types = kSingle});
  for (const char* op : {"GRU", "LSTM", "RNN"}) {
    registry.add(op, {.plan = planRecurrent, .types = kSingle, .flushesDenormals = true});
  }

  registry.add(kChannelsLastConvTranspose,
               {.plan = planConvTranspose, .types = kSingle, .flushesDenormals = true});
  registry.add("Resize", {.plan = planResize});
  registry.add("GridSample", {.plan = planGridSample, .types = kSingle});
  registry.add("AffineGrid", {.plan = planAffineGrid, .types = kSingleAndDouble});
  registry.add("DeformedPatches", {.plan = planDeformedPatches, .types = kSingle});

  registry.add("RoiAlign", {.plan = planRoiAlign, .types = kSingle});
  registry.add("MaxRoiPool", {.plan = planMaxRoiPool, .types = kSingle});
  registry.add("NonMaxSuppression", {.plan = planNonMaxSuppression, .types = kSingle});

  registry.add("DFT", {.plan = planDft, .types = kSingleAndDouble});
  registry.add("STFT", {.plan = planStft, .types = kSingleAndDouble});
  for (const char* op : {"BlackmanWindow", "HammingWindow", "HannWindow"}) {
    registry.add(op, {.plan = planTaperWindow});
  }
  registry.add("MelWeightMatrix", {.plan = planMelWeightMatrix});

  registry.add("QuantizeLinear", {.plan = planQuantize});
  registry.add("DequantizeLinear", {.plan = planDequantize, .types = kAllTypes});
  registry.add("Pack", {.plan = planPack});
  registry.add("Unpack", {.plan = planUnpack});
  registry.add("DequantizePacked", {.plan = planDequantizePacked});
  registry.add("Det", {.plan = planDeterminant, .types = kSingleAndDouble});
}

}  // namespace linnet::cpu
