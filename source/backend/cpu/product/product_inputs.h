#pragma once

#include "backend/cpu/product/panels.h"
#include "backend/cpu/product/product_node.h"

namespace linnet::cpu {

/// Where a convolution or product finds the inputs of ProductInput among its node's.
struct ProductInputs {
  int weights = kProductWeights;

  static ProductInputs of(ChainStage stage) { return {chainInput(stage, kProductWeights)}; }

  int bias() const { return weights + kProductBias - kProductWeights; }
  int scale() const { return weights + kProductScale - kProductWeights; }
  int addend() const { return weights + kProductAddend - kProductWeights; }

  /// Null if there is no scale.
  BlobPtr takeScales(Context& context) const;
};

/// What is done to the sums of a convolution or product, and where they go.
class Epilogue {
 public:
  Epilogue() = default;

  /// For a result that is the node's first output.
  Epilogue(const Context& context, ProductInputs inputs, const Attributes& attributes);

  /// For one that a ConvChain keeps to itself, and so has no addend.
  Epilogue(ProductInputs inputs, const Attributes& attributes);

  /// Sets the bias and the activation of a product whose first column is `column`.
  void finish(kernels::Product& product, const RunContext& run, int64_t column) const;

  /// Also points it at the output and the addend, from `row`.
  void finishInto(kernels::Product& product, const RunContext& run, int64_t row,
                  int64_t column) const;

  /// Lets the output take the place of the addend.
  void allowInPlace(Context& context) const;

 private:
  ProductInputs inputs_;
  Activation activation_;
  int64_t outputStride_ = 0;
  int64_t addendStride_ = 0;
};

/// The right matrices of a node: packed once if they are constant, and otherwise in each run.
class ProductWeights {
 public:
  ProductWeights() = default;

  /// `matrices` gives their arrangement within the input. Its blobs are not needed.
  ProductWeights(Context& context, ProductInputs inputs, const PanelLayout& layout,
                 ConstantMatrices matrices);

  /// For any input, with no scale.
  ProductWeights(Context& context, const PanelLayout& layout, ConstantMatrices matrices, int input);

  /// Call once in each run, before `data`.
  void prepare(const RunContext& run) const;

  const float* data(const RunContext& run, int64_t matrix = 0) const;

 private:
  PanelLayout layout_;
  ConstantMatrices matrices_;
  int input_ = 0;
  PackedWeightsPtr packed_;
  Scratch<float> scratch_;
};

}  // namespace linnet::cpu
