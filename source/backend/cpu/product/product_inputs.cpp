#include "backend/cpu/product/product_inputs.h"

#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

ConstantMatrices scaledBy(ConstantMatrices matrices, BlobPtr scales) {
  matrices.scales = std::move(scales);
  return matrices;
}

}  // namespace

BlobPtr ProductInputs::takeScales(Context& context) const {
  const Constant* scales = context.takeConstant(scale());
  return scales != nullptr ? scales->blob() : nullptr;
}

Epilogue::Epilogue(ProductInputs inputs, const Attributes& attributes)
    : inputs_(inputs), activation_(fusedActivation(attributes)) {}

Epilogue::Epilogue(const Context& context, ProductInputs inputs, const Attributes& attributes)
    : Epilogue(inputs, attributes) {
  outputStride_ = context.output(0).rowStride;
  if (context.hasInput(inputs.addend())) {
    addendStride_ = context.input(inputs.addend()).rowStride;
  }
}

void Epilogue::finish(kernels::Product& product, const RunContext& run, int64_t column) const {
  const auto* bias = run.input<float>(inputs_.bias());
  product.bias = bias != nullptr ? bias + column : nullptr;
  product.activation = activation_;
}

void Epilogue::finishInto(kernels::Product& product, const RunContext& run, int64_t row,
                          int64_t column) const {
  finish(product, run, column);
  product.output = run.output<float>(0) + row * outputStride_ + column;
  product.outputStride = outputStride_;
  if (addendStride_ != 0) {
    product.addend = run.input<float>(inputs_.addend()) + row * addendStride_ + column;
    product.addendStride = addendStride_;
  }
}

void Epilogue::allowInPlace(Context& context) const {
  // An addend that is also the input, or a view of it, is still being read.
  if (addendStride_ != 0 && context.node().input(inputs_.addend()) != context.node().input(0)) {
    context.allowInPlace(0, inputs_.addend());
  }
}

ProductWeights::ProductWeights(Context& context, ProductInputs inputs, const PanelLayout& layout,
                               ConstantMatrices matrices)
    : ProductWeights(context, layout, scaledBy(std::move(matrices), inputs.takeScales(context)),
                     inputs.weights) {}

ProductWeights::ProductWeights(Context& context, const PanelLayout& layout,
                               ConstantMatrices matrices, int input)
    : layout_(layout), matrices_(std::move(matrices)), input_(input) {
  if (const Constant* constant = context.takeConstant(input)) {
    matrices_.blob = constant->blob();
    packed_ = packMatrices(context, layout, matrices_);
  } else {
    scratch_ = context.scratch<float>(checkedMultiply(matrices_.count, layout.size()));
  }
}

void ProductWeights::prepare(const RunContext& run) const {
  if (packed_ != nullptr) {
    return;
  }
  const int64_t panels = layout_.panelCount();
  const auto panelSize = static_cast<double>(layout_.depth() * layout_.panelWidth());
  const Loop loop{.count = matrices_.count * panels, .bytesPerItem = 2 * sizeof(float) * panelSize};
  run.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t matrix = item / panels;
      layout_.packPanel({.data = run.input<float>(input_) + matrix * matrices_.matrixStride,
                         .depthStride = matrices_.depthStride,
                         .columnStride = matrices_.columnStride,
                         .taps = matrices_.taps},
                        item % panels, run.scratch(scratch_) + matrix * layout_.size());
    }
  });
}

const float* ProductWeights::data(const RunContext& run, int64_t matrix) const {
  return (packed_ != nullptr ? packed_->data<float>() : run.scratch(scratch_)) +
         matrix * layout_.size();
}

}  // namespace linnet::cpu
