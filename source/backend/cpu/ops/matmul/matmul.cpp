#include "backend/cpu/ops/conv/linear_plans.h"
#include "backend/cpu/ops/matmul/plain_arithmetic.h"
#include "backend/cpu/product/dense_layer.h"

namespace linnet::cpu {
namespace {

/// A MatMul as a batch of products. Strides over the batch count whole matrices.
struct MatMulGeometry {
  explicit MatMulGeometry(Context& context);

  int64_t leftMatrix(int64_t index) const { return offsetOf(unflatten(index, batch), leftStrides); }
  int64_t rightMatrix(int64_t index) const {
    return offsetOf(unflatten(index, batch), rightStrides);
  }

  int64_t rows = 1;
  int64_t depth = 0;
  int64_t columns = 1;
  int64_t leftRowStride = 0;
  ConstantMatrices right;
  Dims batch;
  Dims leftStrides;
  Dims rightStrides;
};

MatMulGeometry::MatMulGeometry(Context& context)
    : depth(context.input(0).dims.back()), leftRowStride(context.input(0).rowStride) {
  const Dims& leftDims = context.input(0).dims;
  const Dims& rightDims = context.input(1).dims;
  const int leftRank = std::max(leftDims.size() - 2, 0);
  const int rightRank = std::max(rightDims.size() - 2, 0);
  const bool transposed = context.attributes().flag("transposed");
  const int64_t rightRowStride = context.input(1).rowStride;
  if (leftDims.size() > 1) {
    rows = leftDims[leftRank];
  }
  right.depthStride = right.columnStride = 1;
  if (rightDims.size() > 1) {
    columns = rightDims[transposed ? rightRank : rightRank + 1];
    (transposed ? right.columnStride : right.depthStride) = rightRowStride;
    right.matrixStride = rightDims[rightRank] * rightRowStride;
  }
  for (int input = kFurtherWeights; input < context.inputCount(); ++input) {
    right.furtherColumns.push_back(context.takeConstant(input)->blob());
  }
  columns *= 1 + std::ssize(right.furtherColumns);
  right.count = elementCount(rightDims, 0, rightRank);
  batch = context.output(0).dims.slice(0, std::max(leftRank, rightRank));
  leftStrides = broadcastStrides(leftDims.slice(0, leftRank), batch);
  rightStrides = broadcastStrides(rightDims.slice(0, rightRank), batch);

  // Matrices that share their right one are rows of one product.
  if (right.count == 1) {
    rows *= elementCount(batch);
    batch = leftStrides = rightStrides = {};
  }
}

template <typename T>
Task planPlainMatMul(const MatMulGeometry& geometry, int64_t outputStride) {
  const Loop loop{.count = elementCount(geometry.batch) * geometry.rows,
                  .flopsPerItem = 16 * static_cast<double>(geometry.depth * geometry.columns)};
  return [=](const RunContext& run) {
    const ConstantMatrices& right = geometry.right;
    run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t index = row / geometry.rows;
        const int64_t leftRow = geometry.leftMatrix(index) * geometry.rows + row % geometry.rows;
        const T* inputs = run.input<T>(0) + leftRow * geometry.leftRowStride;
        const T* weights = run.input<T>(1) + geometry.rightMatrix(index) * right.matrixStride;
        T* sums = run.output<T>(0) + row * outputStride;
        std::fill_n(sums, geometry.columns, T{0});
        for (int64_t step = 0; step < geometry.depth; ++step) {
          for (int64_t column = 0; column < geometry.columns; ++column) {
            sums[column] +=
                inputs[step] * weights[step * right.depthStride + column * right.columnStride];
          }
        }
      }
    });
  };
}

}  // namespace

Task planMatMul(Context& context) {
  const Operand& output = context.output(0);
  if (output.count() == 0) {
    return {};
  }
  const MatMulGeometry geometry(context);
  const double flops =
      2 * static_cast<double>(output.count()) * static_cast<double>(geometry.depth);

  // A product with a vector has no axis of columns, and is never stored inside another value.
  const bool byVector = context.input(1).rank() == 1;
  if (output.type != kFloat32) {
    context.describe("plain", flops);
    return dispatchSumType(output.type, [&]<typename T>(T) {
      return planPlainMatMul<T>(geometry, byVector ? 1 : output.rowStride);
    });
  }
  DenseLayer layer(
      context, {},
      {.depth = geometry.depth, .columns = geometry.columns, .runLength = geometry.depth},
      geometry.right);
  layer.reserveForThreads(context, geometry.rows);
  context.describe(layer.name(), flops);
  const Epilogue epilogue(context, {}, context.attributes());
  epilogue.allowInPlace(context);
  return [=](const RunContext& run) {
    layer.prepare(run);
    const auto productAt = [&](int64_t index) {
      const int64_t leftRow = geometry.leftMatrix(index) * geometry.rows;
      kernels::Product product{
          .input = {.data = run.input<float>(0) + leftRow * geometry.leftRowStride,
                    .rowStride = geometry.leftRowStride,
                    .runLength = geometry.depth},
          .weights = layer.weights(run, geometry.rightMatrix(index)),
          .rows = geometry.rows};
      epilogue.finishInto(product, run, byVector ? 0 : index * geometry.rows, 0);
      if (byVector) {
        product.outputStride = 1;
      }
      return product;
    };
    layer.multiplyEach(run, elementCount(geometry.batch), geometry.rows, productAt);
  };
}

}  // namespace linnet::cpu
