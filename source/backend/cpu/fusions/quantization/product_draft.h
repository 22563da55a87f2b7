#pragma once

#include <optional>
#include "backend/cpu/fusions/quantization/quantized_values.h"
#include "backend/cpu/product/product_node.h"

namespace linnet::cpu {

/// A QuantizedConv or QuantizedMatMul before it is added to the graph.
class ProductDraft {
 public:
  /// `node` is a convolution or matrix product of any kind, and `weights` its right input as bytes.
  /// Empty if the kernels cannot run it. `transposed` is for a matrix that is stored by column.
  static std::optional<ProductDraft> of(GraphBuilder& builder, const Node& node, ValueId weights,
                                        ValueId weightZeroPoints, bool transposed = false);

  /// 0 if their number is not known, which only MatMulInteger allows.
  int64_t channels() const { return channels_; }
  bool convolves() const { return convRank_ > 0; }

  /// Whether it has several groups of one input channel. Those run only from bytes to bytes, with
  /// as many output channels.
  bool readsSingleChannels() const { return readsSingleChannels_; }

  /// The axis of the stored weights that the output's channels lie along.
  int channelAxis() const { return channelAxis_; }

  Attributes& attributes() { return attributes_; }
  void setInput(int index, ValueId value) { inputs_[index] = value; }

  /// Gives a constant input an element for each channel.
  void setList(int index, DataType type, const std::vector<double>& values);

  /// Adds the node. The input and the result are in ONNX's layout.
  ValueId add(ValueId input, DataType outputType);

 private:
  explicit ProductDraft(GraphBuilder& builder);

  /// Adds nodes that give a zero point for each column, where those are known only in a run.
  void computeZeroPoints(ValueId given);

  GraphBuilder* builder_;
  std::vector<ValueId> inputs_;
  Attributes attributes_;
  int64_t channels_ = 0;
  int channelAxis_ = 0;
  int convRank_ = 0;
  bool readsSingleChannels_ = false;
};

}  // namespace linnet::cpu
