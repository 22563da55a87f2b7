/// The one list of the files that define operators. Each has a function that adds its own to the
/// registry. No other file names those functions, so a family is left out by leaving out its lines.
#include "ops/operator_registry.h"

namespace linnet {

static OperatorRegistry defineAllOperators() {
  OperatorRegistry registry;

  // elementwise/
  LINNET_REGISTER(defineBinaryOperators);
  LINNET_REGISTER(defineCasts);
  LINNET_REGISTER(defineLogicOperators);
  LINNET_REGISTER(defineUnaryOperators);

  // reduce/
  LINNET_REGISTER(defineChannelNorms);
  LINNET_REGISTER(defineLosses);
  LINNET_REGISTER(defineOperatorsAlongAxis);
  LINNET_REGISTER(defineReductions);
  LINNET_REGISTER(defineRowNorms);

  // movement/
  LINNET_REGISTER(defineConcatAndSplit);
  LINNET_REGISTER(defineGenerators);
  LINNET_REGISTER(defineIndexing);
  LINNET_REGISTER(definePads);
  LINNET_REGISTER(defineRandomOperators);
  LINNET_REGISTER(defineReshapes);
  LINNET_REGISTER(defineSearches);
  LINNET_REGISTER(defineSlice);
  LINNET_REGISTER(defineTransposes);

  // control/
  LINNET_REGISTER(defineControlFlow);
  LINNET_REGISTER(defineExpectation);
  LINNET_REGISTER(defineShapeCheck);

  // sequence/
  LINNET_REGISTER(defineSequenceOperators);

  // conv/
  LINNET_REGISTER(defineCol2Im);
  LINNET_REGISTER(defineConvTranspose);
  LINNET_REGISTER(defineConvolutions);

  // pool/
  LINNET_REGISTER(definePools);

  // matmul/
  LINNET_REGISTER(defineDeterminant);
  LINNET_REGISTER(defineEinsum);
  LINNET_REGISTER(defineMatrixProducts);

  // attention/
  LINNET_REGISTER(defineAttention);
  LINNET_REGISTER(defineRotaryEmbedding);
  LINNET_REGISTER(defineStateSpaceOperators);

  // recurrent/
  LINNET_REGISTER(defineRecurrentOperators);

  // vision/
  LINNET_REGISTER(defineDetectionOperators);
  LINNET_REGISTER(defineGridOperators);
  LINNET_REGISTER(defineResize);

  // signal/
  LINNET_REGISTER(defineSpectra);

  // quantized/
  LINNET_REGISTER(defineBlockOperators);
  LINNET_REGISTER(defineIntegerProducts);
  LINNET_REGISTER(definePacking);
  LINNET_REGISTER(defineQuantization);

  // ml/
  LINNET_REGISTER(defineForest);
  LINNET_REGISTER(defineLinearModels);
  LINNET_REGISTER(definePreprocessing);
  LINNET_REGISTER(defineTreeEnsembles);

  // microsoft/
  LINNET_REGISTER(defineFusedLayers);
  LINNET_REGISTER(defineFusedNorms);
  LINNET_REGISTER(defineGatherBlockQuantized);
  LINNET_REGISTER(defineMatMulNBits);
  LINNET_REGISTER(defineMicrosoftAttention);
  LINNET_REGISTER(defineProjectingAttention);
  LINNET_REGISTER(defineQLinearOperators);
  LINNET_REGISTER(defineQuantizedLayers);

  return registry;
}

const OperatorRegistry& builtinOperators() {
  static const OperatorRegistry registry = defineAllOperators();
  return registry;
}

}  // namespace linnet
