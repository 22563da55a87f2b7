#include "backend/cpu/product/layer.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/fusions/exact_halves.h"
#include "backend/cpu/fusions/quantization/byte_operators.h"
#include "backend/cpu/kernels/coded_panels.h"
#include "base/arithmetic.h"
#include "ops/quantized/block_operators.h"

namespace linnet::cpu {
namespace {

using kernels::WeightFormat;
using kernels::WeightsLie;

bool hasIntegerSums(const Context& context, const NodeLayer& layer) {
  return multipliesBytes(context.input(layer.input(kProductWeights)).type, layer.attributes);
}

/// For the blocks of a MatMulNBits that lets rows be rounded, if they are whole groups.
bool describeCodedBlocks(const Context& context, const WeightInputs& matrices,
                         const Attributes& attributes, kernels::ProductShape& shape) {
  using enum kernels::BlockCoding::Scaling;
  const int64_t blockSize = std::gcd(matrices.blockLength, shape.depth);
  if (blockSize % kernels::kGroupLength != 0) {
    return false;
  }
  const bool keepsHalves = (context.input(matrices.blockScales.input).type == kFloat16 ||
                            attributes.flag("half_scales")) &&
                           !context.hasInput(matrices.scales.input);
  shape.format = WeightFormat::kCodedBlocks;
  shape.blockSize = blockSize;
  shape.coding = {static_cast<uint8_t>(attributes.integer("bits")),
                  context.hasInput(matrices.blockZeroPoints.input) ? kFloatAndZero
                  : keepsHalves                                    ? kHalf
                                                                   : kFloat};
  return true;
}

void describeBlocks(const Context& context, const NodeLayer& layer, kernels::ProductShape& shape,
                    WeightInputs& matrices) {
  // Longer blocks would save little memory, and pad the depth by more.
  constexpr int64_t kLongestBlock = 128;
  const Attributes& attributes = layer.attributes;
  matrices.matrixStride = 0;  // There is only one.
  if (attributes.has("format")) {
    kernels::describeGgufBlocks(blockTraitsOf(attributes).format, shape);
    matrices.values = {matrices.values.input, 1, context.input(matrices.values.input).dims[1]};
    return;
  }
  const auto matrixOf = [&](ProductInput input, const char* name) {
    const std::span<const int64_t> strides = attributes.integers(name);
    return MatrixInput{layer.input(input), strides[0], strides[1]};
  };
  matrices.values = matrixOf(kProductWeights, "weight_strides");
  matrices.blockScales = matrixOf(kBlockScales, "scale_strides");
  matrices.blockZeroPoints = matrixOf(kBlockZeroPoints, "zero_point_strides");
  matrices.blockLength = attributes.integer("block_size");
  const int64_t bits = attributes.integer("bits");
  if (attributes.flag("quantize_input") &&
      describeCodedBlocks(context, matrices, attributes, shape)) {
    return;
  }
  shape.format = bits == 4 ? WeightFormat::kInt4Blocks : WeightFormat::kInt8Blocks;
  shape.blockSize = matrices.blockLength >= shape.depth
                        ? std::min(roundUp(shape.depth, kernels::kGroupLength), kLongestBlock)
                        : std::gcd(matrices.blockLength, kLongestBlock);
}

/// Shorter segments belong to first layers and small groups, whose weights are few.
void narrowIfAsked(const Context& context, const Constant* weights, kernels::ProductShape& shape) {
  constexpr int64_t kLeastSegment = 8;
  kernels::ProductShape narrow = shape;
  narrow.format = context.settings().constantFloats;
  narrow.mayRoundRows = true;
  if (narrow.format != shape.format && shape.segmentLength >= kLeastSegment && weights != nullptr &&
      chooseKernel(context.settings(), narrow) != nullptr && !holdsOnlyIntegers(*weights)) {
    shape = narrow;
  }
}

}  // namespace

WeightFormat formatOf(DataType type) {
  return type == kFloat32    ? WeightFormat::kFloat32
         : type == kFloat64  ? WeightFormat::kFloat64
         : type == kFloat16  ? WeightFormat::kFloat16
         : type == kBFloat16 ? WeightFormat::kBFloat16
         : sizeOf(type) == 4 ? WeightFormat::kInt32
                             : WeightFormat::kInt64;
}

PackedMatrices packLayer(Context& context, const NodeLayer& layer, kernels::ProductShape shape,
                         int64_t columns, WeightInputs matrices) {
  const int weights = matrices.values.input = layer.input(kProductWeights);
  if (hasIntegerSums(context, layer)) {
    shape.format = WeightFormat::kInt8;
    shape.hasWeightZeroPoints = context.hasInput(layer.input(kWeightZeroPoints));
    matrices.zeroPoints = shape.hasWeightZeroPoints ? layer.input(kWeightZeroPoints) : -1;
    shape.hasUnsignedWeights = context.input(weights).type == kUInt8;
  } else {
    const DataType type = context.input(weights).type;
    matrices.scales.input = layer.input(kProductScale);
    if (hasBlockWeights(layer.attributes)) {
      describeBlocks(context, layer, shape, matrices);
    } else if (type == kFloat32 || sizeOf(type) == 2) {
      narrowIfAsked(context, context.constant(weights), shape);
      if (shape.format == WeightFormat::kFloat32) {
        shape.format = type == kFloat32 ? exactFormatOf(context.node()) : formatOf(type);
      }
    } else {
      shape.format = formatOf(type);
    }
  }
  shape.columns = std::max(shape.columns, columns);
  const bool isScaled = matrices.scales.input >= 0 && context.hasInput(matrices.scales.input);
  if (context.constant(weights) != nullptr || matrices.taps > 1 || isScaled) {
    return {context, PanelLayout(context.settings(), shape, columns), matrices};
  }

  const MatrixInput& values = matrices.values;
  const bool byColumns = values.depthStride == 1 && (columns == 1 || values.columnStride > 1);
  shape.weightsLie = byColumns ? WeightsLie::kByColumns : WeightsLie::kByRows;
  shape.weightStride = byColumns ? values.columnStride : values.depthStride;
  PanelLayout layout(context.settings(), shape, columns);

  // One tile of rows reads each weight once, so packing them in each run would only add a copy.
  const kernels::ProductKernel& kernel = layout.kernel();
  if (kernel.readsUnpacked == shape.weightsLie &&
      (byColumns || (shape.rows <= kernel.tileRows && columns % kernel.lanes == 0))) {
    // A row's kernel streams best through wide panels, but each thread needs one.
    constexpr int64_t kLeastColumns = 256;
    if (!byColumns && kernel.lanes == 1 && columns >= 2 * kLeastColumns) {
      layout.cutInto(
          std::min(roundUp(layout.panelCount(), context.workerCount()), columns / kLeastColumns));
    }
    layout.readUnpacked(shape.weightStride);
  }
  return {context, layout, matrices};
}

LayerInput::LayerInput(Context& context, const NodeLayer& layer, DataType given)
    : layer_(layer.index), type_(given) {
  if (given == kFloat32 && hasIntegerSums(context, layer)) {
    type_ = kUInt8;
    quantizer_.emplace(context);
    quantized_ = context.scratch<uint8_t>(context.input(0).count());
  }
}

LayerData LayerInput::read(const RunContext& run, const std::byte* data) const {
  if (quantizer_) {
    const QuantizedData quantized = quantizer_->quantize(run, run.scratch(quantized_));
    return {reinterpret_cast<const std::byte*>(quantized.bytes), quantized.scale,
            quantized.zeroPoint};
  }
  const auto* scale = run.input<float>(layerInput(layer_, kInputScale));
  const auto* zeroPoint = run.input<uint8_t>(layerInput(layer_, kInputZeroPoint));
  return {data, scale != nullptr ? *scale : 1, zeroPoint != nullptr ? *zeroPoint : 0};
}

LayerEpilogue::LayerEpilogue(Context& context, const NodeLayer& layer)
    : layer_(layer.index),
      output_(layer.output.value_or(0)),
      scalesSums_(hasIntegerSums(context, layer)),
      epilogue_{.activation = fusedActivation(layer.attributes),
                .type = storedTypeOf(context.input(layer.input(kProductWeights)).type,
                                     layer.attributes)} {
  const Attributes& attributes = layer.attributes;
  if (type() == kUInt8) {
    requantization_.range = byteRangeOf(attributes);
  }
  if (layer.output) {
    epilogue_.outputStride = context.output(output_).rowStride;
  }
  const int addend = layer.input(kProductAddend);
  if (!context.hasInput(addend)) {
    return;
  }
  epilogue_.addendStride = context.input(addend).rowStride;
  // An addend that is also the input is still being read, and so may any of a later layer be.
  if (layer.index == 0 && context.node().input(addend) != context.node().input(kProductInput)) {
    context.allowInPlace(output_, addend);
  }
  if (type() == kUInt8) {
    requantization_.addendZeroPoint = byteTermOf(attributes, 1).zeroPoint;
    requantization_.addendFactor = byteTermOf(attributes, 1).factor;
    requantization_.resultFactor = byteTermOf(attributes, 0).factor;
    requantization_.sumRange = byteRangeOf(attributes, "sum_range");
  }
}

kernels::Epilogue LayerEpilogue::whole(const RunContext& run, void* output) const {
  kernels::Epilogue epilogue = epilogue_;
  epilogue.output = output;
  epilogue.bias = run.input(layerInput(layer_, kProductBias));
  epilogue.addend = run.input(layerInput(layer_, kProductAddend));
  if (scalesSums_) {
    epilogue.scales = run.input<float>(layerInput(layer_, kProductScale));
    epilogue.weightZeroPoints = run.input<int32_t>(layerInput(layer_, kWeightZeroPoints));
    epilogue.requantization = &requantization_;
  }
  return epilogue;
}

kernels::Epilogue LayerEpilogue::at(const RunContext& run, float inputScale, int64_t row,
                                    int64_t column) const {
  kernels::Epilogue epilogue = whole(run, run.output(output_));
  epilogue.inputScale = inputScale;
  epilogue.moveWithin(epilogue, row, column);
  return epilogue;
}

kernels::Epilogue LayerEpilogue::into(const RunContext& run, void* target, int64_t stride,
                                      int64_t column) const {
  kernels::Epilogue epilogue = whole(run, target);
  epilogue.moveWithin(epilogue, 0, column);
  epilogue.output = target;
  epilogue.outputStride = stride;
  return epilogue;
}

}  // namespace linnet::cpu
