#include "backend/cpu/ops/conv/planar_depthwise.h"

#include <algorithm>

#include "backend/cpu/creator_registry.h"
#include "backend/cpu/kernels/copy.h"
#include "backend/cpu/kernels/window.h"
#include "backend/cpu/ops/conv/depthwise_transpose.h"
#include "backend/cpu/ops/conv/lone_window.h"
#include "backend/cpu/ops/conv/plane_blocks.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"
#include "ops/conv/conv_transpose.h"
#include "ops/conv/convolution.h"
#include "ops/rule_checks.h"

namespace linnet::cpu {
namespace {

/// The phases of each of the three axes. A plain convolution has one for each.
using PlanePhases = std::array<std::vector<WindowPhase>, 3>;

/// A window that holds those of all the phases, so that they can share one staged input.
WindowAxis coveringAxis(const std::vector<WindowPhase>& phases) {
  WindowAxis cover = phases[0].window;
  if (phases.size() == 1 && cover.kernel > 0) {
    return cover;
  }
  const auto padding = [](const WindowPhase& phase) { return phase.window.padBefore; };
  cover.padBefore = padding(std::ranges::max(phases, {}, [&](const WindowPhase& phase) {
    return std::pair(phase.window.kernel > 0, padding(phase));
  }));
  cover.kernel = 1;
  cover.dilation = 1;
  for (const WindowPhase& phase : phases) {
    if (phase.window.kernel > 0) {
      cover.kernel =
          std::max(cover.kernel, cover.padBefore - padding(phase) + phase.window.extent());
    }
  }
  return cover;
}

/// A tile slides down the plane, and needs its outputs and taps equally spaced. So it takes every
/// `dilation`th row, and a series every `stride`th tap. Returns 0 if that would leave the tiles
/// less than half full, or make them span a stride and a dilation at once.
int64_t slidingRowStep(const WindowAxis& height) {
  constexpr int64_t kLeastRows = 4;
  const bool suits = std::min(height.stride, height.dilation) == 1 &&
                     height.output >= kLeastRows * height.dilation;
  return suits ? height.dilation : 0;
}

class PlanarDepthwise {
 public:
  PlanarDepthwise(Context& context, const PlanePhases& phases, const Dims& kernel,
                  const Dims& outputSteps);

  void operator()(const RunContext& run) const;

 private:
  /// The convolution that computes one phase of each axis.
  struct Filter {
    Dims phase;
    Dims outputs;
    std::vector<kernels::TapSeries> taps;
    Integers weights;  ///< For each tap, its place among a plane's weights.
  };

  void addFilter(const PlanePhases& phases, const Dims& phase, const Dims& kernel, bool slides);
  void computePlane(const RunContext& run, const PlaneBlocks::Block& block, int64_t plane) const;
  void convolve(const RunContext& run, const Filter& filter, int64_t channel,
                kernels::PlaneBlock block, int worker) const;
  void interleave(const kernels::PlaneBlock& last, int64_t columns, float* target,
                  int64_t targetStride) const;

  const kernels::Kernels* kernels_;
  Activation activation_;
  int64_t outputChannels_;
  int64_t multiplier_;
  int64_t filterSize_;
  Dims outputSizes_;
  Dims outputSteps_;  ///< From one output of a phase to the next.
  int64_t rowStep_;
  int64_t widthPhases_;
  PlaneBlocks blocks_;
  std::vector<Filter> filters_;
  Scratch<float> weights_;
  Scratch<float> phaseOutputs_;  ///< A block for each phase of the width, if that has a stride.
};

PlanarDepthwise::PlanarDepthwise(Context& context, const PlanePhases& phases, const Dims& kernel,
                                 const Dims& outputSteps)
    : kernels_(&context.kernels()),
      activation_(fusedActivation(context.attributes())),
      outputChannels_(context.output(0).dims[1]),
      multiplier_(outputChannels_ / context.input(0).dims[1]),
      filterSize_(elementCount(kernel)),
      outputSizes_(context.output(0).dims.slice(2, context.output(0).rank())),
      outputSteps_(outputSteps),
      rowStep_(std::max<int64_t>(slidingRowStep(phases[1][0].window), 1)),
      widthPhases_(std::ssize(phases[2])),
      blocks_(context, {coveringAxis(phases[0]), coveringAxis(phases[1]), coveringAxis(phases[2])},
              elementCount(context.input(0).dims, 0, 2), 0, rowStep_),
      weights_(context.workerScratch<float>(filterSize_)) {
  while (outputSizes_.size() < 3) {
    outputSizes_.insert(0, 1);
  }
  Dims phase(3, 0);
  do {
    addFilter(phases, phase, kernel, slidingRowStep(phases[1][0].window) > 0);
  } while (advance(phase, {std::ssize(phases[0]), std::ssize(phases[1]), widthPhases_}));
  if (widthPhases_ > 1) {
    phaseOutputs_ = context.workerScratch<float>(widthPhases_ * blocks_.rows() * blocks_.columns());
  }
  context.describe("depthwise", 2 * static_cast<double>(context.output(0).count()) *
                                    static_cast<double>(filterSize_) /
                                    static_cast<double>(elementCount(outputSteps)));
}

void PlanarDepthwise::addFilter(const PlanePhases& phases, const Dims& phase, const Dims& kernel,
                                bool slides) {
  const WindowPhase& depth = phases[0][phase[0]];
  const WindowPhase& height = phases[1][phase[1]];
  const WindowPhase& width = phases[2][phase[2]];
  Filter& filter = filters_.emplace_back();
  filter.phase = phase;
  filter.outputs = {depth.window.output, height.window.output, width.window.output};
  const auto shift = [](const WindowAxis& cover, const WindowPhase& along, int64_t tap) {
    return cover.padBefore - along.window.padBefore + tap * along.window.dilation;
  };
  const auto weight = [](const WindowPhase& along, int64_t tap) {
    return along.firstTap + tap * along.tapStep;
  };
  const PlaneAxes& cover = blocks_.axes();
  const int64_t tapStep = slides ? height.window.stride : height.window.kernel;
  for (int64_t z = 0; z < depth.window.kernel; ++z) {
    for (int64_t first = 0; first < std::min(tapStep, height.window.kernel); ++first) {
      for (int64_t x = 0; x < width.window.kernel; ++x) {
        filter.taps.push_back(
            {blocks_.stagedOffset(shift(cover.depth, depth, z), shift(cover.height, height, first),
                                  shift(cover.width, width, x)),
             ceilDivide(height.window.kernel - first, tapStep)});
        for (int64_t y = first; y < height.window.kernel; y += tapStep) {
          filter.weights.push_back((weight(depth, z) * kernel[1] + weight(height, y)) * kernel[2] +
                                   weight(width, x));
        }
      }
    }
  }
}

void PlanarDepthwise::convolve(const RunContext& run, const Filter& filter, int64_t channel,
                               kernels::PlaneBlock block, int worker) const {
  float* weights = run.scratch(weights_, worker);
  const float* given = run.input<float>(kProductWeights) + channel * filterSize_;
  const auto* scales = run.input<float>(kProductScale);
  const float scale = scales != nullptr ? scales[channel] : 1;
  std::ranges::transform(filter.weights, weights,
                         [=](int64_t index) { return given[index] * scale; });
  const auto* bias = run.input<float>(kProductBias);
  kernels::PlaneBlock spaced = block;
  spaced.sourceStride *= rowStep_;
  spaced.targetStride *= rowStep_;
  for (int64_t row = 0; row < std::min(rowStep_, block.rows); ++row) {
    spaced.source = block.source + row * block.sourceStride;
    spaced.target = block.target + row * block.targetStride;
    spaced.rows = ceilDivide(block.rows - row, rowStep_);
    kernels_->window.planar.convolve(spaced, weights, bias != nullptr ? bias[channel] : 0,
                                     activation_);
  }
}

/// `last` is the block of the last phase. The last of the `columns` may be missing from some.
void PlanarDepthwise::interleave(const kernels::PlaneBlock& last, int64_t columns, float* target,
                                 int64_t targetStride) const {
  constexpr int64_t kBytes = sizeof(float);
  const int64_t phaseSize = blocks_.rows() * blocks_.columns();
  const float* first = last.target - (widthPhases_ - 1) * phaseSize;
  const auto copy = [&](int64_t begin, int64_t end, int64_t phases) {
    if (begin < end && phases > 0) {
      kernels_->copy.transpose(
          {.planes = {last.rows, last.targetStride * kBytes, targetStride * kBytes},
           .rows = {end - begin, kBytes, widthPhases_ * kBytes},
           .columns = {phases, phaseSize * kBytes, kBytes},
           .elementBytes = kBytes},
          reinterpret_cast<const std::byte*>(first + begin),
          reinterpret_cast<std::byte*>(target + begin * widthPhases_));
    }
  };
  copy(0, last.columns, widthPhases_);
  copy(last.columns, columns, outputSizes_[2] % widthPhases_);
}

void PlanarDepthwise::computePlane(const RunContext& run, const PlaneBlocks::Block& block,
                                   int64_t plane) const {
  const int64_t targetStride = outputSteps_[1] * outputSizes_[2];
  for (const Filter& filter : filters_) {
    kernels::PlaneBlock part = blocks_.kernelBlock(block, filter.taps);
    part.rows = std::min(block.rows, filter.outputs[1] - block.y);
    part.columns = std::min(block.columns, filter.outputs[2] - block.x);
    if (block.z >= filter.outputs[0] || part.rows == 0) {
      continue;
    }
    const int64_t z = plane * outputSizes_[0] + block.z * outputSteps_[0] + filter.phase[0];
    const int64_t y = z * outputSizes_[1] + block.y * outputSteps_[1] + filter.phase[1];
    float* target = run.output<float>(0) + y * outputSizes_[2] + block.x * outputSteps_[2];
    const bool interleaves = widthPhases_ > 1;
    part.target = interleaves ? run.scratch(phaseOutputs_, block.worker) +
                                    filter.phase[2] * blocks_.rows() * blocks_.columns()
                              : target;
    part.targetStride = interleaves ? blocks_.columns() : targetStride;
    convolve(run, filter, plane % outputChannels_, part, block.worker);
    if (interleaves && filter.phase[2] + 1 == widthPhases_) {
      interleave(part, block.columns, target, targetStride);
    }
  }
}

void PlanarDepthwise::operator()(const RunContext& run) const {
  const auto steps = static_cast<double>(multiplier_ * (filterSize_ + 2 * std::ssize(filters_)));
  blocks_.forEach(run, 2 * steps, [&](const PlaneBlocks::Block& block) {
    for (int64_t index = 0; index < multiplier_; ++index) {
      if (index > 0) {
        run.workers().checkCancelled();
      }
      computePlane(run, block, block.plane * multiplier_ + index);
    }
  });
}

void planarDepthwiseShapes(ShapeContext& context) {
  const SymbolicShape input = channelsLastShape(context.shape(0));
  const SymbolicShape& weights = context.shape(kProductWeights);
  const SymbolicShape output =
      context.node().op == kPlanarDepthwise
          ? convOutputShape(input, weights, context.attributes())
          : convTransposeOutputShape(input, channelsLastShape(weights), context.attributes());
  requireShape(context, kProductBias, {output.back()}, "the bias");
  context.setShape(0, channelsFirstShape(output));
}

Task planPlanarDepthwise(Context& context) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const int rank = context.input(0).rank();
  const Dims sizes = context.input(0).dims.slice(2, rank);
  const Dims kernel = context.input(kProductWeights).dims.slice(2, rank);
  if (context.node().op == kPlanarDepthwise) {
    const auto axes = PlaneAxes::of(Window(context.attributes(), rank - 2).resolve(sizes, kernel));
    if (Task task = planTransposingWindow(context, axes.width)) {
      return task;
    }
    const auto alone = [](const WindowAxis& axis) { return std::vector{WindowPhase{axis}}; };
    return PlanarDepthwise(context, {alone(axes.depth), alone(axes.height), alone(axes.width)},
                           axes.kernel(), {1, 1, 1});
  }
  const auto axes = PlaneAxes::of(transposedAxes(context.attributes(), sizes, kernel));
  return PlanarDepthwise(
      context, {windowPhases(axes.depth), windowPhases(axes.height), windowPhases(axes.width)},
      axes.kernel(), {axes.depth.stride, axes.height.stride, axes.width.stride});
}

}  // namespace

void addPlanarDepthwise(CreatorRegistry& registry) {
  for (const std::string_view op : {kPlanarDepthwise, kPlanarDepthwiseTranspose}) {
    registry.define(op, {.inputs = {2, kProductScale + 1}, .shapes = planarDepthwiseShapes});
    registry.add(op, {.plan = planPlanarDepthwise, .types = {kFloat32}, .flushesDenormals = true});
  }
}

}  // namespace linnet::cpu
