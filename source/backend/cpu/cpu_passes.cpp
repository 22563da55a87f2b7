/// The one list of the CPU's optimisations, in the order that they run. Each line names the
/// function of a file in fusions/ that registers a pass, and any operator that the pass makes.
#include "backend/cpu/cpu_passes.h"

#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "passes/activation_patterns.h"
#include "passes/movement/simplify_movement.h"
#include "passes/rounded_up_sizes.h"
#include "passes/transposed_as_conv.h"

namespace linnet::cpu {
namespace {

/// Adapts a pass that suits any backend.
template <void (*kRewrite)(Graph&, const OperatorRegistry&)>
void portablePass(Graph& graph, const PassContext& context) {
  kRewrite(graph, context.operators);
}

}  // namespace

void addPasses(CreatorRegistry& registry) {
  // Every form of quantised graph becomes operators on bytes. What they do not fit is left to run
  // in floats, or by its exact lowering.
  LINNET_REGISTER(addQdqExpansion);
  LINNET_REGISTER(addUnsignedBytes);
  LINNET_REGISTER(addQdqFusion);
  LINNET_REGISTER(addByteLookups);
  LINNET_REGISTER(addIntegerProducts);
  LINNET_REGISTER(addCompressedWeights);

  // What exporters write as many nodes becomes one.
  registry.addPass(PassStage::kPatterns, portablePass<passes::roundSizesUp>);
  registry.addPass(PassStage::kPatterns, portablePass<passes::simplifyMovement>);
  LINNET_REGISTER(addRowNorms);
  registry.addPass(PassStage::kPatterns, portablePass<passes::recognizeActivations>);
  LINNET_REGISTER(addAttentionMatching);
  LINNET_REGISTER(addHeadsInPlace);
  LINNET_REGISTER(addSliceHoisting);
  registry.addPass(PassStage::kPatterns, portablePass<passes::rewriteTransposedConvs>);

  // Lowering has put Transposes around each convolution and pool. Most of them cancel.
  LINNET_REGISTER(addWindowLayouts);
  LINNET_REGISTER(addTransposeSinking);
  registry.addPass(PassStage::kLayout, portablePass<passes::simplifyMovement>);

  // Neighbours merge into products. Gates follow chains, which do not expect one.
  LINNET_REGISTER(addImageQuantization);
  LINNET_REGISTER(addInputFusion);
  LINNET_REGISTER(addDepthSlices);
  LINNET_REGISTER(addEpilogueFusion);
  LINNET_REGISTER(addPlanarConvs);
  LINNET_REGISTER(addConvChains);
  LINNET_REGISTER(addChannelGates);
  LINNET_REGISTER(addChannelShuffles);
  LINNET_REGISTER(addSiblingProducts);
  LINNET_REGISTER(addPackingProducts);
  LINNET_REGISTER(addMovingSlices);

  // A second pass of addRowNorms gives each norm the residual Add that no product took. The
  // elementwise nodes that are left after that run together.
  LINNET_REGISTER(addChannelAffines);
  LINNET_REGISTER(addElementwiseChains);

  // These choose where values are stored, once the nodes are settled.
  LINNET_REGISTER(addPiecesInPlace);
  LINNET_REGISTER(addExactHalves);
  LINNET_REGISTER(addPackedGathers);
}

void runPasses(Graph& graph, PassStage stage, const PassContext& context,
               FunctionRef<void(Graph&)> cleanUp) {
  if ((stage == PassStage::kQuantization || stage == PassStage::kQuantizedFusion) &&
      !isQuantized(graph)) {
    return;
  }
  for (const Pass& pass : builtinCreators().passes()) {
    if (pass.stage == stage) {
      pass.rewrite(graph, context);
      if (stage != PassStage::kStoredWeights && stage != PassStage::kFinal) {
        cleanUp(graph);
      }
    }
  }
}

}  // namespace linnet::cpu
