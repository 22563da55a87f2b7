/// Runs a window, and the convolutions on either side of it, on a strip of rows at a time. The wide
/// tensors between them then live only in each core's own cache.
#include <algorithm>
#include <memory>
#include <optional>

#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/conv/channel_window.h"
#include "backend/cpu/ops/conv/direct_conv.h"
#include "backend/cpu/ops/conv/linear_plans.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

/// Where a worker stopped. If its next rows follow on, its ring already holds their first lines.
struct ChainCursor {
  int64_t nextItem;
  int64_t nextLine;
};

/// Work is divided into items: one row of the window's output, for one block of channels.
class ConvChain {
 public:
  ConvChain(Context& context, bool lone);

  void run(const RunContext& run) const;

 private:
  /// One block of channels of one image, as a worker sees it.
  struct Column {
    int64_t image;
    int64_t block;
    int64_t firstChannel;
    int64_t channels;
    int worker;
  };

  /// The last block takes all that is left, which may be more than the others have.
  int64_t channelsOf(int64_t block) const {
    return block + 1 < blockCount_ ? blockChannels_
                                   : geometry_.outputChannels - block * blockChannels_;
  }

  void divideWork(Context& context);
  void computeRows(const RunContext& run, const float* input, const Column& column, int64_t begin,
                   int64_t end, int64_t& nextLine) const;
  void expandLines(const RunContext& run, const float* input, const Column& column, int64_t begin,
                   int64_t end) const;
  void computeWindowRow(const RunContext& run, const float* input, const Column& column, int64_t y,
                        float* output, int64_t outputStride) const;
  void sumLines(const float* lines, int64_t count, int64_t stride, int64_t channels, float factor,
                float* output) const;

  const kernels::Kernels* kernels_;
  std::optional<DirectConv> expand_;
  std::optional<ChannelWindow> window_;
  std::optional<DirectConv> project_;
  ConvGeometry geometry_;
  double flops_ = 0;
  int64_t outputStride_;
  bool givesMean_;
  int64_t meanStride_;

  int64_t blockChannels_ = 0;
  int64_t blockPanels_ = 1;
  int64_t blockCount_ = 1;
  int64_t stripRows_ = 1;
  int64_t ringLines_ = 0;
  int64_t ringStride_ = 0;
  Loop loop_;
  Scratch<ChainCursor> cursors_;
  Scratch<const float*> inputRows_;
  Scratch<float> ring_;

  /// The window's output: a strip for each worker, or with several blocks the whole of it.
  Scratch<float> middle_;
  Scratch<float> rowSums_;
};

ConvChain::ConvChain(Context& context, bool lone)
    : kernels_(&context.kernels()),
      outputStride_(context.output(0).rowStride),
      givesMean_(context.hasOutput(1)),
      meanStride_(givesMean_ ? context.output(1).rowStride : 0) {
  const auto attributesOf = [&](ChainStage stage) {
    return lone ? context.attributes() : stageAttributes(context.attributes(), stage);
  };
  std::string algorithm;
  Operand operand = context.input(0);
  const auto addDense = [&](ChainStage stage, std::optional<DirectConv>& conv) {
    const ProductInputs inputs = ProductInputs::of(stage);
    if (lone || !context.hasInput(inputs.weights)) {
      return;
    }
    const Attributes attributes = attributesOf(stage);
    const ConvGeometry geometry =
        ConvGeometry::ofConv(operand, context.input(inputs.weights).dims, attributes);
    const bool last = stage == ChainStage::kProject;
    conv.emplace(context, geometry, inputs,
                 last ? Epilogue(context, inputs, attributes) : Epilogue(inputs, attributes));
    operand = geometry.output();
    flops_ += geometry.flops();
    algorithm += last ? concat("+", conv->layer().name()) : concat(conv->layer().name(), "+");
  };
  addDense(ChainStage::kExpand, expand_);
  window_.emplace(context, operand, lone ? ProductInputs{} : ProductInputs::of(ChainStage::kWindow),
                  attributesOf(ChainStage::kWindow));
  geometry_ = window_->geometry();
  operand = geometry_.output();
  flops_ += geometry_.flops();
  algorithm += window_->name();
  addDense(ChainStage::kProject, project_);
  divideWork(context);
  context.describe(algorithm + (blockCount_ > 1 ? " by channels" : " by rows"), flops_);
}

void ConvChain::divideWork(Context& context) {
  const WindowAxis& height = geometry_.height();
  const WindowAxis& width = geometry_.width();
  const int64_t channels = geometry_.outputChannels;
  const int64_t cacheFloats = context.settings().level2CacheBytes / int64_t{sizeof(float)};

  // By rows, each thread reads all the weights and repeats the lines at the edge of its share. By
  // channels it does neither, but the last stage must fetch its input from the other threads.
  const int64_t weightCount = (expand_ ? expand_->layer().layout().size() : 0) +
                              (project_ ? project_->layer().layout().size() : 0);
  const int64_t rows = geometry_.images * height.output;
  const int64_t repeatedLines = expand_ ? height.extent() - height.stride : 0;
  const int64_t edges = context.workerCount() - 1;
  const bool byRows =
      weightCount <= cacheFloats / 2 && rows >= context.workerCount() &&
      (edges == 0 || checkedMultiply(rows, height.stride) / edges >= 6 * repeatedLines);
  blockChannels_ = std::max<int64_t>(channels, 1);
  if (!byRows) {
    const int64_t panelWidth = expand_ ? expand_->layer().layout().panelWidth() : kernels_->lanes;
    blockPanels_ = std::max<int64_t>(kernels_->gemm.panelWidth / panelWidth, 1);
    blockChannels_ = blockPanels_ * panelWidth;
    blockCount_ = ceilDivide(
        expand_ ? expand_->layer().layout().panelCount() : ceilDivide(channels, panelWidth),
        blockPanels_);
  }
  ringStride_ = roundUp(std::max(channelsOf(0), channelsOf(blockCount_ - 1)), kernels_->lanes);

  // Strips are long enough to make good products, if the cache has room.
  constexpr int64_t kGoodStripPixels = 96;
  const int64_t lineSize = checkedMultiply(width.input, ringStride_);
  const int64_t rowSize = checkedAdd(checkedMultiply(lineSize, height.stride),
                                     checkedMultiply(width.output, ringStride_));
  stripRows_ = std::min(ceilDivide(kGoodStripPixels, width.output),
                        cacheFloats / 4 / std::max<int64_t>(rowSize, 1));
  stripRows_ = std::clamp<int64_t>(stripRows_, 1, height.output);

  cursors_ = context.workerScratch<ChainCursor>(1);
  inputRows_ = context.workerScratch<const float*>(std::min(height.kernel, height.input));
  if (expand_) {
    ringLines_ =
        std::clamp<int64_t>(height.span(stripRows_), 1, std::max<int64_t>(height.input, 1));
    ring_ = context.workerScratch<float>(checkedMultiply(ringLines_, lineSize));
    expand_->reserveForWorkers(context, ringLines_ * width.input, blockCount_ > 1);
  }
  if (project_) {
    if (blockCount_ > 1) {
      project_->reserveForThreads(context);
    } else {
      project_->reserveForWorkers(context, stripRows_ * width.output, false);
    }
    middle_ = blockCount_ == 1 ? context.workerScratch<float>(stripRows_ * width.output * channels)
                               : context.scratch<float>(geometry_.output().count());
  }
  if (givesMean_) {
    rowSums_ = context.scratch<float>(rows * channels);
  }
  loop_.count = rows * blockCount_;
  loop_.grain = blockCount_ > 1 && blockCount_ >= 2 * context.workerCount() ? height.output : 1;
  loop_.flopsPerItem = (flops_ + geometry_.flops()) / static_cast<double>(loop_.count);
  loop_.bytesPerItem = expand_ ? 0 : sizeof(float) * static_cast<double>(rowSize);
}

void ConvChain::expandLines(const RunContext& run, const float* input, const Column& column,
                            int64_t begin, int64_t end) const {
  const int64_t width = geometry_.width().input;
  const DenseLayer& layer = expand_->layer();
  const int64_t firstPanel = column.block * blockPanels_;
  while (begin < end) {
    const int64_t slot = begin % ringLines_;
    const int64_t lines = std::min(end - begin, ringLines_ - slot);
    kernels::Product product = expand_->pixels(run, input, column.image, begin * width,
                                               lines * width, column.firstChannel);
    product.output = run.scratch(ring_, column.worker) + slot * width * ringStride_;
    product.outputStride = ringStride_;
    if (blockCount_ == 1) {
      layer.multiply(run, product, column.worker);
    } else {
      layer.multiplier().multiplyPanels(
          product, firstPanel, std::min(firstPanel + blockPanels_, layer.layout().panelCount()));
    }
    begin += lines;
  }
}

void ConvChain::computeWindowRow(const RunContext& run, const float* input, const Column& column,
                                 int64_t y, float* output, int64_t outputStride) const {
  const WindowAxis& height = geometry_.height();
  const WindowAxis::Taps taps = height.tapsInside(y);
  kernels::WindowRow row = window_->blankRow();
  if (expand_) {
    input = run.scratch(ring_, column.worker);
    row.inputStride = ringStride_;
  } else {
    input += column.image * height.input * row.inputWidth * row.inputStride + column.firstChannel;
  }
  const float** inputRows = run.scratch(inputRows_, column.worker);
  for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
    const int64_t line = height.start(y) + tap * height.dilation;
    inputRows[tap - taps.begin] =
        input + (expand_ ? line % ringLines_ : line) * row.inputWidth * row.inputStride;
  }
  row.inputRows = inputRows;
  row.inputRowCount = taps.end - taps.begin;
  row.channels = column.channels;
  row.output = output;
  row.outputStride = outputStride;
  window_->compute(run, row, column.firstChannel, taps.begin, height.paddedTapCount(y));
  if (givesMean_) {
    const int64_t sumRow = column.image * height.output + y;
    sumLines(output, row.outputWidth, outputStride, column.channels, 1,
             run.scratch(rowSums_) + sumRow * geometry_.outputChannels + column.firstChannel);
  }
}

void ConvChain::sumLines(const float* lines, int64_t count, int64_t stride, int64_t channels,
                         float factor, float* output) const {
  const float one = 1;
  kernels_->window.sumRow({.inputRows = &lines,
                           .inputRowCount = 1,
                           .inputWidth = count,
                           .inputStride = stride,
                           .kernelWidth = count,
                           .channels = channels,
                           .output = output,
                           .outputWidth = 1},
                          factor, &one);
}

void ConvChain::computeRows(const RunContext& run, const float* input, const Column& column,
                            int64_t begin, int64_t end, int64_t& nextLine) const {
  const WindowAxis& height = geometry_.height();
  const int64_t width = geometry_.width().output;
  const bool projectsStrips = project_ && blockCount_ == 1;
  const int64_t stride = project_ ? geometry_.outputChannels : outputStride_;
  for (int64_t first = begin; first < end; first += stripRows_) {
    const int64_t rows = std::min(stripRows_, end - first);
    if (expand_) {
      const int64_t endLine = std::min(height.start(first) + height.span(rows), height.input);
      expandLines(run, input, column, std::max(nextLine, height.start(first)), endLine);
      nextLine = std::max(nextLine, endLine);
    }
    const int64_t firstPixel = (column.image * height.output + first) * width;
    float* strip = project_ ? run.scratch(middle_, column.worker) : run.output<float>(0);
    if (!projectsStrips) {
      strip += firstPixel * stride + column.firstChannel;
    }
    for (int64_t row = 0; row < rows; ++row) {
      computeWindowRow(run, input, column, first + row, strip + row * width * stride, stride);
    }
    if (projectsStrips) {
      project_->layer().multiply(run, project_->outputPixels(run, strip, firstPixel, rows * width),
                                 column.worker);
    }
  }
}

void ConvChain::run(const RunContext& run) const {
  const float* input = run.input<float>(0);
  if (expand_) {
    input = expand_->prepare(run, input);
  }
  for (int worker = 0; worker < run.workers().count(); ++worker) {
    run.scratch(cursors_, worker)->nextItem = -1;
  }
  const int64_t height = geometry_.height().output;
  const int64_t channels = geometry_.outputChannels;
  run.parallelFor(loop_, [&](int64_t begin, int64_t end, int worker) {
    ChainCursor& cursor = *run.scratch(cursors_, worker);
    while (begin < end) {
      const int64_t row = begin % height;
      const int64_t rows = std::min(height - row, end - begin);
      const int64_t block = begin / height % blockCount_;
      const Column column{.image = begin / height / blockCount_,
                          .block = block,
                          .firstChannel = block * blockChannels_,
                          .channels = channelsOf(block),
                          .worker = worker};
      if (row == 0 || cursor.nextItem != begin) {
        cursor.nextLine = 0;
      }
      computeRows(run, input, column, row, row + rows, cursor.nextLine);
      begin += rows;
      cursor.nextItem = begin;
    }
  });
  if (project_ && blockCount_ > 1) {
    project_->run(run, run.scratch(middle_));
  }
  for (int64_t image = 0; givesMean_ && image < geometry_.images; ++image) {
    sumLines(run.scratch(rowSums_) + image * height * channels, height, channels, channels,
             1 / static_cast<float>(height * geometry_.width().output),
             run.output<float>(1) + image * meanStride_);
  }
}

Task planChain(Context& context, bool lone) {
  if (context.output(0).count() == 0) {
    return {};
  }
  return [chain = std::make_shared<const ConvChain>(context, lone)](const RunContext& run) {
    chain->run(run);
  };
}

}  // namespace

Task planConvChain(Context& context) {
  return planChain(context, false);
}

Task planLoneWindow(Context& context) {
  return planChain(context, true);
}

}  // namespace linnet::cpu
