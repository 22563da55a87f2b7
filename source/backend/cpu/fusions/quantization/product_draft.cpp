
#include <algorithm>

#include "backend/cpu/fusions/quantization/product_draft.h"
#include "ops/conv/window.h"

namespace linnet::cpu {

ProductDraft::ProductDraft(GraphBuilder& builder)
    : builder_(&builder), inputs_(kWeightZeroPoints + 1, kNoValue) {}

std::optional<ProductDraft> ProductDraft::of(GraphBuilder& builder, const Node& node,
                                             ValueId weights, ValueId weightZeroPoints,
                                             bool transposed) {
  const Graph& graph = builder.graph();
  const std::optional<SymbolicShape> left = builder.value(node.inputs[0]).shape;
  const std::optional<SymbolicShape> right = builder.value(weights).shape;
  if (!left || !right || !kByteTypes.contains(builder.type(weights))) {
    return std::nullopt;
  }
  ProductDraft draft(builder);
  if (node.op.starts_with("Conv")) {
    if (graph.constant(weights) == nullptr) {
      return std::nullopt;
    }
    draft.convRank_ = right->size();
    draft.readsSingleChannels_ = node.attributes.integer("group", 1) > 1 && (*right)[1] == 1;
    draft.attributes_ = convAttributes(node);
  } else {
    if (right->size() < 2) {
      return std::nullopt;
    }
    draft.channelAxis_ = right->size() - (transposed ? 2 : 1);
    draft.attributes_.set("transposed", int64_t{transposed ? 1 : 0});
  }

  // Weights that are not constant may declare any size.
  constexpr int64_t kMostChannels = int64_t{1} << 22;
  const Dim channels = (*right)[draft.channelAxis_];
  if (weightZeroPoints != kNoValue && graph.rank(weightZeroPoints).value_or(2) > 1) {
    return std::nullopt;
  }
  draft.inputs_[kProductWeights] = weights;
  draft.channels_ = channels.known() && channels.value() <= kMostChannels ? channels.value() : 0;
  auto zeroPoints = constantNumbers(graph, weightZeroPoints, draft.channels_);
  if (draft.channels_ == 0 || !zeroPoints) {
    // The other operators have scales, which must be constant lists.
    if (node.op != "MatMulInteger") {
      return std::nullopt;
    }
    draft.computeZeroPoints(weightZeroPoints);
    return draft;
  }
  for (double& zeroPoint : *zeroPoints) {
    zeroPoint -= builder.type(weights) == kUInt8 ? kSignOffset : 0;
  }
  if (std::ranges::any_of(*zeroPoints, [](double zeroPoint) { return zeroPoint != 0; })) {
    draft.setList(kWeightZeroPoints, kInt32, *zeroPoints);
  }
  return draft;
}

void ProductDraft::computeZeroPoints(ValueId given) {
  GraphBuilder& builder = *builder_;
  const ValueId weights = inputs_[kProductWeights];
  const double offset = builder.type(weights) == kUInt8 ? kSignOffset : 0;
  const ValueId own = given != kNoValue ? builder.cast(given, kInt32) : builder.scalar(kInt32, 0);
  const ValueId shifted = builder.add("Sub", {own, builder.scalar(kInt32, offset)});
  inputs_[kWeightZeroPoints] =
      builder.add("Expand", {shifted, builder.add("Shape", {weights}, {{"start", int64_t{-1}}})});
}

void ProductDraft::setList(int index, DataType type, const std::vector<double>& values) {
  const size_t size = byteSize(type, channels_);
  AlignedBytes bytes = allocateAligned(size);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    writeReal(type, bytes.get(), channel, values[channel]);
  }
  inputs_[index] = builder_->constant({type, {channels_}, Blob::adopt(std::move(bytes), size)});
}

ValueId ProductDraft::add(ValueId input, DataType outputType) {
  attributes_.set("output_type", static_cast<int64_t>(outputType));
  inputs_[kProductInput] = input;
  if (!convolves()) {
    return builder_->add(kQuantizedMatMul, inputs_, attributes_);
  }
  return addWithChannelsLast(*builder_, kQuantizedConv, convRank_, inputs_, attributes_);
}

}  // namespace linnet::cpu
