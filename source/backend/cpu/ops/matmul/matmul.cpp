/// The CPU's form of MatMul and Gemm, in every number format.
#include "backend/cpu/ops/matmul/matmul.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/creator_registry.h"
#include "ops/integer_lists.h"
#include "ops/lowering_steps.h"
#include "ops/matmul/matrix_product.h"

namespace linnet::cpu {
namespace {

/// Workers that divide the rows of a product each pack its small matrix, which few rows do not
/// repay.
constexpr int64_t kRowsToRepayPacking = 128;

/// With so many, workers can take whole products and still finish together.
constexpr int64_t kMatricesPerWorker = 4;

void fusedMatMulShapes(ShapeContext& context) {
  context.setShape(0, matMulLayerShape(context, 0, context.attributes()));
}

/// The product of a MatMul or a Gemm, of which only the latter has attributes.
ValueId addProduct(const Node& node, GraphBuilder& builder) {
  const Graph& graph = builder.graph();
  const auto transposed = [&](ValueId matrix) {
    const int rank = knownRank(builder, {matrix});
    if (rank < 2) {
      return matrix;
    }
    Integers order = firstAxes(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    return builder.transpose(matrix, order);
  };
  const auto multiply = [&](ValueId left, ValueId right, bool transposesRight) {
    return transposesRight ? builder.add(kFusedMatMul, {left, right}, {{"transposed", int64_t{1}}})
                           : builder.add(kFusedMatMul, {left, right});
  };
  const ValueId left = node.inputs[0];
  const ValueId right = node.inputs[1];
  const bool transposesLeft = node.attributes.flag("transA");
  const bool transposesRight = node.attributes.flag("transB");

  // By a single column, the product of the transposes has the same elements in the same order. It
  // needs no transpose of the left matrix, and a constant one becomes weights.
  const std::optional<SymbolicShape>& shape = graph.values[node.outputs[0]].shape;
  if (graph.rank(left) == 2 && graph.rank(right) == 2 && shape && shape->back() == 1 &&
      (transposesLeft || graph.constant(left) != nullptr)) {
    return transposed(multiply(transposesRight ? right : transposed(right), left, !transposesLeft));
  }
  return multiply(transposesLeft ? transposed(left) : left, right, transposesRight);
}

std::vector<ValueId> lowerMatMul(const Node& node, GraphBuilder& builder) {
  return {addProduct(node, builder)};
}

std::vector<ValueId> lowerGemm(const Node& node, GraphBuilder& builder) {
  const Attributes& attributes = node.attributes;
  const DataType type = builder.type(node.inputs[0]);
  const auto scaled = [&](ValueId value, float factor) {
    return factor == 1 ? value : builder.add("Mul", {value, builder.scalar(type, factor)});
  };
  const ValueId result = scaled(addProduct(node, builder), attributes.real("alpha", 1));
  const float beta = attributes.real("beta", 1);
  if (node.input(2) == kNoValue || beta == 0) {
    return {result};
  }
  return {builder.add("Add", {result, scaled(node.inputs[2], beta)})};
}

/// One layer that multiplies the node's first input, as a batch of products.
class MatMulLayer {
 public:
  MatMulLayer(Context& context, const NodeLayer& layer, DataType inputType, int64_t allColumns);

  const PackedMatrices& weights() const { return weights_; }
  int64_t productCount() const { return elementCount(batch_); }
  int64_t rows() const { return rows_; }

  Product product(const RunContext& run, const LayerData& input, int64_t index) const;

  /// For weights that each worker packs: threads take rows, whatever the sizes.
  void multiplyByWorkers(const RunContext& run, const LayerData& input,
                         const Multiplier& multiplier) const;

 private:
  int64_t rows_ = 1;
  int64_t rowStride_;
  int64_t rowBytes_;
  bool byVector_ = false;
  std::vector<int64_t> stepOffsets_;  ///< Of a transposed input, in which each step is a segment.

  /// Strides over the batch count whole matrices.
  Dims batch_;
  Dims leftStrides_;
  Dims rightStrides_;

  PackedMatrices weights_;
  LayerEpilogue epilogue_;
};

MatMulLayer::MatMulLayer(Context& context, const NodeLayer& layer, DataType inputType,
                         int64_t allColumns)
    : rowStride_(context.input(0).rowStride),
      rowBytes_(rowStride_ * sizeOf(inputType)),
      epilogue_(context, layer) {
  Dims left = context.input(0).dims;
  if (layer.attributes.flag("transposed_input")) {
    std::swap(left[0], left[1]);
    for (int64_t step = 0; step < left[1]; ++step) {
      stepOffsets_.push_back(step * rowStride_);
    }
  }
  const Dims& output = context.output(layer.output.value_or(0)).dims;
  const Operand& weights = context.input(layer.input(kProductWeights));
  const Dims right =
      hasBlockWeights(layer.attributes) ? Dims{left.back(), output.back()} : weights.dims;
  const int leftRank = std::max(left.size() - 2, 0);
  const int rightRank = std::max(right.size() - 2, 0);
  byVector_ = right.size() == 1;
  WeightInputs matrices{.values = {.depthStride = 1, .columnStride = 1},
                        .count = elementCount(right, 0, rightRank)};
  if (!byVector_) {
    MatrixInput& values = matrices.values;
    (layer.attributes.flag("transposed") ? values.columnStride : values.depthStride) =
        weights.rowStride;
    matrices.matrixStride = right[rightRank] * weights.rowStride;
  }

  // Matrices that share their right one are rows of one product.
  if (matrices.count == 1) {
    rows_ = elementCount(left, 0, left.size() - 1);
  } else {
    rows_ = left.size() > 1 ? left[leftRank] : 1;
    batch_ = output.slice(0, std::max(leftRank, rightRank));
    leftStrides_ = broadcastStrides(left.slice(0, leftRank), batch_);
    rightStrides_ = broadcastStrides(right.slice(0, rightRank), batch_);
  }
  const int64_t workers = context.workerCount();
  matrices.mayPackByWorker = allColumns == 0 && matrices.count == productCount() &&
                             (matrices.count >= kMatricesPerWorker * workers ||
                              matrices.count * rows_ >= kRowsToRepayPacking * workers);
  weights_ = packLayer(context, layer,
                       {.rows = rows_,
                        .depth = left.back(),
                        .segmentLength = stepOffsets_.empty() ? left.back() : 1,
                        .columns = allColumns},
                       byVector_ ? 1 : output.back(), matrices);
}

Product MatMulLayer::product(const RunContext& run, const LayerData& input, int64_t index) const {
  // Not `unflatten`, whose last division and result are a tenth of a tiny product's time.
  int64_t leftIndex = 0;
  int64_t rightIndex = 0;
  for (int64_t axis = batch_.size() - 1, rest = index; axis >= 0; --axis) {
    const int64_t position = axis > 0 ? rest % batch_[axis] : rest;
    leftIndex += position * leftStrides_[axis];
    rightIndex += position * rightStrides_[axis];
    rest = axis > 0 ? rest / batch_[axis] : 0;
  }
  Product product{.left = {.data = input.data + leftIndex * rows_ * rowBytes_,
                           .rowStride = rowStride_,
                           .segmentLength = weights_.layout().depth(),
                           .zeroPoint = input.zeroPoint},
                  .rows = rows_,
                  .weights = weights_.packsByWorker() ? nullptr : weights_.matrix(run, rightIndex),
                  .epilogue = epilogue_.at(run, input.scale, index * rows_, 0)};
  if (!stepOffsets_.empty()) {
    product.left.rowStride = product.left.segmentLength = 1;
    product.left.segmentCount = std::ssize(stepOffsets_);
    product.left.segmentOffsets = stepOffsets_.data();
  }
  // A product with a vector has no axis of columns, and is never stored inside another value.
  if (byVector_) {
    product.epilogue.outputStride = product.epilogue.addendStride = 1;
  }
  return product;
}

void MatMulLayer::multiplyByWorkers(const RunContext& run, const LayerData& input,
                                    const Multiplier& multiplier) const {
  Loop loop = multiplier.rowLoop(productCount() * rows_);
  loop.bytesPerItem +=
      2 * static_cast<double>(weights_.layout().bytes()) / static_cast<double>(rows_);
  if (rows_ < kRowsToRepayPacking && productCount() >= kMatricesPerWorker * run.workers().count()) {
    loop.grain = rows_;
  }
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int worker) {
    forEachGroup(begin, end, rows_, [&](int64_t index, int64_t first, int64_t last) {
      Product part = product(run, input, index);
      part.weights = weights_.matrixOfWorker(run, index, worker);
      keepRows(part, first, last);
      multiplier.multiply(run, part, worker);
    });
  });
}

Task planMatMul(Context& context) {
  return planMatMulLayers(context, {{NodeLayer{context.attributes()}}});
}

}  // namespace

int matMulLayerCount(const Node& node) {
  if (node.op == kSiblingMatMuls) {
    return static_cast<int>(node.outputs.size());
  }
  return node.op == kFusedMatMul || node.op == kQuantizedMatMul || multipliesNarrowWeights(node)
             ? 1
             : 0;
}

Attributes matMulLayerAttributes(const Node& node, int layer) {
  return matMulLayerCount(node) > 1 ? layerAttributes(node.attributes, layer) : node.attributes;
}

Task planMatMulLayers(Context& context, std::span<const NodeLayer> given) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const LayerInput input(context, given[0], context.input(0).type);
  std::vector<MatMulLayer> layers;
  std::vector<PanelLayout> layouts;
  int64_t allColumns = 0;
  for (size_t index = 0; given.size() > 1 && index < given.size(); ++index) {
    allColumns += context.output(given[index].output.value_or(0)).dims.back();
  }
  double outputs = 0;
  for (const NodeLayer& layer : given) {
    layers.emplace_back(context, layer, input.type(), allColumns);
    layouts.push_back(layers.back().weights().layout());
    outputs += static_cast<double>(context.output(layer.output.value_or(0)).count());
  }
  context.describe(layouts[0].kernel().name, 2 * outputs * static_cast<double>(layouts[0].depth()));
  Multiplier multiplier(context, std::move(layouts));
  if (layers[0].weights().packsByWorker()) {
    multiplier.reserveForWorkers(context, layers[0].rows());
  } else {
    multiplier.reserveForThreads(context, layers[0].productCount(), layers[0].rows());
  }
  return [input, layers = std::move(layers),
          multiplier = std::move(multiplier)](const RunContext& run) {
    for (const MatMulLayer& layer : layers) {
      layer.weights().prepare(run);
    }
    const LayerData data = input.read(run, run.input(0));
    if (layers[0].weights().packsByWorker()) {
      layers[0].multiplyByWorkers(run, data, multiplier);
      return;
    }
    multiplier.multiplyEach(run, layers[0].productCount(), layers[0].rows(),
                            [&layers, run, data](int64_t index, int sibling) {
                              return layers[sibling].product(run, data, index);
                            });
  };
}

void addMatMuls(CreatorRegistry& registry) {
  registry.lower("MatMul", lowerMatMul);
  registry.lower("Gemm", lowerGemm);
  for (const std::string_view op : {kFusedMatMul, kQuantizedMatMul, kBlockMatMul, kHalfMatMul}) {
    registry.define(op, {.inputs = {2, kProductInputCount},
                         .types = op == kFusedMatMul ? matrixProductTypes : layerTypes,
                         .shapes = fusedMatMulShapes});
  }
  registry.add(kFusedMatMul, {.plan = planMatMul,
                              .types = {kFloat32, kFloat64, kInt32, kInt64, kUInt32, kUInt64},
                              .stridedRows = true,
                              .flushesDenormals = true});
  registry.add(kQuantizedMatMul, {.plan = planMatMul});
  for (const std::string_view op : {kBlockMatMul, kHalfMatMul}) {
    registry.add(op, {.plan = planMatMul, .stridedRows = true, .flushesDenormals = true});
  }
}

}  // namespace linnet::cpu
