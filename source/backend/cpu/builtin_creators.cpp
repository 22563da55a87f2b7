/// The one list of the files that execute operators. Each has a function that adds its creators to
/// the registry. No other file names those functions, so a family is left out by leaving out its
/// lines.
#include "backend/cpu/cpu_passes.h"
#include "backend/cpu/creator_registry.h"
#include "ops/control/deferred.h"
#include "ops/operator_registry.h"

namespace linnet::cpu {

static CreatorRegistry addAllCreators() {
  CreatorRegistry registry;

  // elementwise/
  LINNET_REGISTER(addElementwiseCreators);
  LINNET_REGISTER(addMaxAndMin);

  // reduce/
  LINNET_REGISTER(addExtremes);
  LINNET_REGISTER(addLpNorm);
  LINNET_REGISTER(addNorms);
  LINNET_REGISTER(addReductions);
  LINNET_REGISTER(addScans);
  LINNET_REGISTER(addSoftmaxes);

  // movement/
  LINNET_REGISTER(addConcatAndSplit);
  LINNET_REGISTER(addGathers);
  LINNET_REGISTER(addGenerators);
  LINNET_REGISTER(addPads);
  LINNET_REGISTER(addRandomOperators);
  LINNET_REGISTER(addRearrangements);
  LINNET_REGISTER(addScatters);
  LINNET_REGISTER(addSearches);
  LINNET_REGISTER(addTopK);

  // conv/
  LINNET_REGISTER(addConvs);
  LINNET_REGISTER(addCol2Im);
  LINNET_REGISTER(addConvTranspose);
  LINNET_REGISTER(addDeformedPatches);
  LINNET_REGISTER(addPlanarDepthwise);

  // pool/
  LINNET_REGISTER(addPlanarPools);
  LINNET_REGISTER(addPoolIndices);
  LINNET_REGISTER(addPools);

  // matmul/
  LINNET_REGISTER(addDeterminant);
  LINNET_REGISTER(addGroupedMatMul);
  LINNET_REGISTER(addMatMuls);

  // attention/
  LINNET_REGISTER(addAttention);
  LINNET_REGISTER(addLinearAttention);
  LINNET_REGISTER(addRotaryEmbedding);

  // recurrent/
  LINNET_REGISTER(addRecurrentOperators);

  // vision/
  LINNET_REGISTER(addGridOperators);
  LINNET_REGISTER(addNonMaxSuppression);
  LINNET_REGISTER(addResize);
  LINNET_REGISTER(addRoiPools);

  // signal/
  LINNET_REGISTER(addSignalTables);
  LINNET_REGISTER(addSpectra);

  // quantized/
  LINNET_REGISTER(addBlockGather);
  LINNET_REGISTER(addByteConversions);
  LINNET_REGISTER(addDequantizePacked);
  LINNET_REGISTER(addPackAndUnpack);
  LINNET_REGISTER(addQuantization);

  // ml/
  LINNET_REGISTER(addForest);
  LINNET_REGISTER(addIndexOf);
  LINNET_REGISTER(addPairwiseVote);

  // microsoft/
  LINNET_REGISTER(addGatherBlockQuantized);

  // Operators of ../fusions/ that are made by lowering, or by the passes of other files.
  LINNET_REGISTER(addByteArithmetic);
  LINNET_REGISTER(addBytePools);
  LINNET_REGISTER(defineFusedAttention);
  LINNET_REGISTER(addKvCache);
  LINNET_REGISTER(lowerAttentionOperators);

  registry.define(kDeferred, deferredDefinition());
  addPasses(registry);

  return registry;
}

const CreatorRegistry& builtinCreators() {
  static const CreatorRegistry registry = addAllCreators();
  return registry;
}

}  // namespace linnet::cpu
