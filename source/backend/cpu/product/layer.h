/// Where a node meets the engine: the weights, input and epilogue of one convolution or matrix
/// product, in whichever number format the node has.
#pragma once

#include <optional>

#include "backend/cpu/ops/quantized/dynamic_quantizer.h"
#include "backend/cpu/product/multiplier.h"
#include "backend/cpu/product/product_node.h"

namespace linnet::cpu {

/// One of a node's layers. Most nodes have only one, but a fusion may have several.
struct NodeLayer {
  const Attributes& attributes;
  int index = 0;

  /// The node's output that it writes, or none if the node keeps its result to itself.
  std::optional<int> output = 0;

  int input(ProductInput which) const { return layerInput(index, which); }
};

/// The data of a layer's left matrix in one run.
struct LayerData {
  const std::byte* data = nullptr;
  float scale = 1;
  int32_t zeroPoint = 0;
};

/// Reads the zero point and the scale that go with uint8 data. Where integer weights meet a float32
/// input, it first quantises that.
class LayerInput {
 public:
  LayerInput(Context& context, const NodeLayer& layer, DataType given);

  /// Of the data that `read` gives.
  DataType type() const { return type_; }

  LayerData read(const RunContext& run, const std::byte* data) const;

 private:
  int layer_;
  DataType type_;
  std::optional<DynamicQuantizer> quantizer_;
  Scratch<uint8_t> quantized_;
};

class LayerEpilogue {
 public:
  LayerEpilogue(Context& context, const NodeLayer& layer);

  DataType type() const { return epilogue_.type; }

  /// For a layer that writes an output of the node, from one of its rows and columns.
  kernels::Epilogue at(const RunContext& run, float inputScale, int64_t row, int64_t column) const;

  /// For one that does not, and so has no addend: `target` is where `column` of its first row goes.
  kernels::Epilogue into(const RunContext& run, void* target, int64_t stride, int64_t column) const;

 private:
  kernels::Epilogue whole(const RunContext& run, void* output) const;

  int layer_;
  int output_;
  bool scalesSums_;
  kernels::Epilogue epilogue_;  ///< Without its addresses.
  kernels::Requantization requantization_;
};

/// Packs a layer's weights for the best kernel of their format: their own, or the 16 bits that the
/// session asks for. The caller gives the sizes in `shape`, and in `matrices` how the values lie.
PackedMatrices packLayer(Context& context, const NodeLayer& layer, kernels::ProductShape shape,
                         int64_t columns, WeightInputs matrices);

/// For the plain types, whose weights are multiplied as they are.
kernels::WeightFormat formatOf(DataType type);

}  // namespace linnet::cpu
