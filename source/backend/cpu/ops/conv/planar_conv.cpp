/// The products of a box, which planar_boxes.h has staged. Their results go to scratch memory and
/// are then copied out, but a planar output with long lines is written where it lies.
#include "backend/cpu/ops/conv/planar_conv.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cpu/kernels/elementwise.h"
#include "backend/cpu/kernels/planar_product.h"
#include "backend/cpu/ops/conv/planar_boxes.h"
#include "backend/cpu/ops/movement/strided_copy.h"
#include "backend/cpu/product/product_node.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::PlanarProduct;

/// A larger tensor is taken to lie in main memory. It is half the last-level cache of a Zen core.
constexpr int64_t kMostCachedFloats = 4 << 20;

/// The weights as [output][input][tap]. Those of a transposed convolution are put in that order, as
/// a tile that read them where they lie would take a line of the cache at each step, and often from
/// the same few sets.
class PlanarWeights {
 public:
  PlanarWeights(Context& context, const PlanarFilter& filter);

  /// Must be called outside any parallel loop.
  const float* prepare(const RunContext& run) const;

 private:
  PackedWeightsPtr packed_;
  std::optional<StridedCopy> reorder_;  ///< For weights that are known only in a run.
  Scratch<float> scratch_;
};

PlanarWeights::PlanarWeights(Context& context, const PlanarFilter& filter) {
  if (!filter.transposed) {
    return;
  }
  const Dims sizes{filter.groups(), filter.groupInputs() * elementCount(filter.kernel()),
                   filter.groupOutputs()};
  const StridedCopy reorder(context.kernels(), sizeof(float), transposedRegion(sizes, {0, 2, 1}));
  const Constant* weights = context.takeConstant(kProductWeights);
  if (weights == nullptr) {
    reorder_ = reorder;
    scratch_ = context.scratch<float>(elementCount(sizes));
    return;
  }
  PackRequest request;
  request.sources = {weights->blob()};
  request.recipe = concat("planar ", sizes);
  request.bytes = byteSize(kFloat32, elementCount(sizes));
  request.fill = [reorder, source = weights->blob()](std::byte* packed, int64_t) {
    reorder.run(source->address(), packed);
  };
  packed_ = context.pack(std::move(request));
}

const float* PlanarWeights::prepare(const RunContext& run) const {
  if (reorder_) {
    reorder_->run(run.input(kProductWeights), run.scratch(scratch_), run.workers());
    return run.scratch(scratch_);
  }
  return packed_ != nullptr ? packed_->data<float>() : run.input<float>(kProductWeights);
}

class PlanarConv {
 public:
  PlanarConv(Context& context, const PlanarFilter& filter);

  void run(const RunContext& run) const;

 private:
  using Box = PlanarBoxes::Box;

  /// The rows of all the output phases that read the same inputs. Each list has a form for scratch
  /// memory, and may have one for the node's own tensor.
  struct PhaseProduct {
    std::vector<PlanarProduct::Step> steps;
    std::vector<PlanarProduct::Row> rows;
    std::vector<PlanarProduct::Step> inputSteps;
    std::vector<PlanarProduct::Row> outputRows;
  };

  struct InPlace {
    bool reads;
    bool writes;
  };

  bool repaysReadingInPlace() const;
  bool repaysWritingInPlace() const;
  void listProducts(const PlanarFilter& filter);

  /// The pixels of a box, as they lie in the node's output.
  PlanarProduct linesOf(const Dims& sizes) const;

  /// `product` says where the pixels and the weights are. The rest of it is filled in for each
  /// group and phase.
  void multiply(const RunContext& run, const Box& box, int64_t part, InPlace inPlace,
                PlanarProduct& product) const;
  void activate(const PlanarProduct& product) const;

  PlanarBoxes boxes_;
  PlanarWeights weights_;
  Activation activation_;
  int64_t groupWeights_;
  InPlace mayBeInPlace_;
  int64_t resultSize_ = 0;
  std::vector<PhaseProduct> products_;
  Loop loop_;
  Scratch<float> planes_;
  Scratch<float> results_;
};

PlanarConv::PlanarConv(Context& context, const PlanarFilter& filter)
    : boxes_(context, filter),
      weights_(context, filter),
      activation_(fusedActivation(filter.attributes)),
      groupWeights_(elementCount(filter.weights) / filter.groups()),
      mayBeInPlace_{repaysReadingInPlace(), repaysWritingInPlace()} {
  // Of one long line, only a last box of less than a vector is copied out.
  const int rank = boxes_.positions.size();
  const int64_t tile = boxes_.pixelsFor(Dims(rank, 1));
  resultSize_ =
      staggeredPlane(mayBeInPlace_.writes && rank == 1 ? tile : boxes_.pixelsFor(boxes_.boxSizes));
  listProducts(filter);

  // The kernel reads up to a tile past the last plane.
  const int64_t inputFloats = checkedMultiply(
      elementCount(boxes_.inputPhases) * boxes_.boxGroups * boxes_.groupInputs, boxes_.planeSize);
  const int64_t resultPlanes =
      elementCount(boxes_.outputPhases) * boxes_.boxGroups * boxes_.groupOutputs;
  planes_ = context.workerScratch<float>(checkedAdd(inputFloats, tile));
  results_ = context.workerScratch<float>(checkedMultiply(resultPlanes, resultSize_));

  const Dims& pixels = filter.transposed ? boxes_.input.sizes : boxes_.output.sizes;
  const double flops = 2 * static_cast<double>(boxes_.counts[0] * elementCount(pixels)) *
                       static_cast<double>(elementCount(filter.weights));
  loop_.count = elementCount(boxes_.counts) * boxes_.outputParts;
  loop_.flopsPerItem = flops / static_cast<double>(loop_.count);
  const int64_t partResults = resultPlanes * elementCount(boxes_.boxSizes) / boxes_.outputParts;
  loop_.bytesPerItem = 2.0 * sizeof(float) * static_cast<double>(inputFloats + partResults);
  context.describe("gemm along pixels", flops);
}

PlanarProduct PlanarConv::linesOf(const Dims& sizes) const {
  PlanarProduct product{.interleaves = boxes_.outputPhases.back() == 2,
                        .width = sizes.back(),
                        .lines = sizes.size() > 1 ? sizes[0] : 1,
                        .inputLineStride = boxes_.planeStrides[0],
                        .outputLineStride = boxes_.output.strides[0] * boxes_.outputPhases[0]};
  product.prefetches =
      !product.interleaves && boxes_.counts[0] * boxes_.output.imageStride > kMostCachedFloats;
  if (product.inputLineStride == product.width && product.outputLineStride == product.width) {
    product.width *= std::exchange(product.lines, 1);
  }
  return product;
}

/// Staging also keeps planes out of each other's cache sets, but that matters little to a product
/// of so few rows that it reads each pixel only once or twice. From main memory, though, a copy is
/// faster, as it reads each plane in order.
bool PlanarConv::repaysReadingInPlace() const {
  constexpr int64_t kFewRows = 12;
  return boxes_.matchInput() &&
         elementCount(boxes_.outputPhases) * boxes_.groupOutputs <= kFewRows &&
         boxes_.counts[0] * boxes_.input.imageStride <= kMostCachedFloats;
}

bool PlanarConv::repaysWritingInPlace() const {
  const PixelStrides& output = boxes_.output;
  const int rank = output.sizes.size();
  if (rank > 2 || output.strides.back() != 1) {
    return false;
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (output.sizes[axis] % boxes_.outputPhases[axis] != 0) {
      return false;
    }
  }
  // The kernel can interleave two phases of a line, if they read the same inputs.
  const auto& phases = boxes_.axes.back().taps;
  if (phases.size() > 2 || !std::ranges::equal(phases.front(), phases.back(), {},
                                               &PhasedAxis::Tap::reach, &PhasedAxis::Tap::reach)) {
    return false;
  }
  // Rounding each line up to whole vectors must not cost more than the copy that it spares.
  const PlanarProduct lines = linesOf(boxes_.boxSizes);
  return 16 * lines.lines * roundUp(lines.width, int64_t{boxes_.kernels->lanes}) <=
         17 * boxes_.pixelsFor(boxes_.boxSizes);
}

void PlanarConv::listProducts(const PlanarFilter& filter) {
  const Dims kernel = filter.kernel();
  const Dims tapStrides = denseStrides(kernel);
  const Dims phaseStrides = denseStrides(boxes_.inputPhases);
  const int64_t taps = elementCount(kernel);
  const int64_t phaseSize =
      checkedMultiply(boxes_.boxGroups * boxes_.groupInputs, boxes_.planeSize);
  Dims phase(kernel.size(), 0);
  int64_t firstPlane = 0;
  do {
    std::vector<PlanarProduct::Step> steps;
    for (int64_t channel = 0; channel < boxes_.groupInputs; ++channel) {
      steps.push_back({channel * boxes_.planeSize, channel * taps});
    }
    // Phases that read the same inputs have weights that lie a fixed distance apart.
    int64_t firstWeight = 0;
    for (int axis = 0; axis < kernel.size(); ++axis) {
      const std::vector<PhasedAxis::Tap>& along = boxes_.axes[axis].taps[phase[axis]];
      const int64_t inputStep = boxes_.axes[axis].inputStep;
      const int64_t weightStep = tapStrides[axis];
      firstWeight += along.empty() ? 0 : along[0].index * weightStep;
      for (const PlanarProduct::Step& step : std::exchange(steps, {})) {
        for (const PhasedAxis::Tap& tap : along) {
          steps.push_back({step.input + tap.reach % inputStep * phaseStrides[axis] * phaseSize +
                               tap.reach / inputStep * boxes_.planeStrides[axis],
                           step.weight + (tap.index - along[0].index) * weightStep});
        }
      }
    }
    auto product = std::ranges::find_if(products_, [&](const PhaseProduct& other) {
      return std::ranges::equal(other.steps, steps, {}, &PlanarProduct::Step::input,
                                &PlanarProduct::Step::input);
    });
    if (product == products_.end()) {
      product = products_.insert(product, {std::move(steps), {}, {}, {}});
    }
    for (int64_t channel = 0; channel < boxes_.groupOutputs; ++channel) {
      PlanarProduct::Row row{.output = (firstPlane + channel) * resultSize_,
                             .weight = firstWeight + channel * boxes_.groupInputs * taps,
                             .channel = channel};
      product->rows.push_back(row);
      if (mayBeInPlace_.writes) {
        row.output = channel * boxes_.output.channelStride + offsetOf(phase, boxes_.output.strides);
        // The second phase of a line follows the first of its channel.
        auto& rows = product->outputRows;
        rows.insert(rows.end() - phase.back() * (boxes_.groupOutputs - 1 - channel), row);
      }
    }
    firstPlane += boxes_.boxGroups * boxes_.groupOutputs;
  } while (advance(phase, boxes_.outputPhases));
  for (PhaseProduct& product : products_) {
    for (size_t index = 0; mayBeInPlace_.reads && index < product.steps.size(); ++index) {
      const auto [input, weight] = product.steps[index];
      product.inputSteps.push_back(
          {input / boxes_.planeSize * boxes_.input.channelStride + input % boxes_.planeSize,
           weight});
    }
  }
}

void PlanarConv::multiply(const RunContext& run, const Box& box, int64_t part, InPlace inPlace,
                          PlanarProduct& product) const {
  // The kernel takes a few pixels through all its rows. If they are shallow, it would then wait on
  // stores to too many planes.
  constexpr int64_t kShallowSteps = 16;
  const int64_t outputs = boxes_.groupOutputs;
  const float* planes = product.input;
  const float* weights = product.weights;
  const int64_t planeStride = inPlace.reads ? boxes_.input.channelStride : boxes_.planeSize;
  for (int64_t group = box.firstGroup; group < box.firstGroup + box.groups; ++group) {
    const auto ofGroup = [&](ProductInput input) {
      const float* values = run.input<float>(input);
      return values != nullptr ? values + group * outputs : nullptr;
    };
    product.input = planes + (group - box.firstGroup) * boxes_.groupInputs * planeStride;
    product.weights = weights + group * groupWeights_;
    product.scales = ofGroup(kProductScale);
    product.bias = ofGroup(kProductBias);
    for (const PhaseProduct& phases : products_) {
      const auto& rows = inPlace.writes ? phases.outputRows : phases.rows;
      product.steps = (inPlace.reads ? phases.inputSteps : phases.steps).data();
      product.stepCount = std::ssize(phases.steps);
      const int64_t most = inPlace.writes && product.stepCount <= kShallowSteps
                               ? PlanarBoxes::kStreamedPlanes
                               : std::ssize(rows);
      const int64_t parts = inPlace.writes ? boxes_.outputParts : 1;
      const int64_t end = std::ssize(rows) * (part + 1) / parts;
      for (int64_t row = std::ssize(rows) * part / parts; row < end; row += most) {
        run.workers().checkCancelled();
        product.rows = &rows[row];
        product.rowCount = std::min(most, end - row);
        boxes_.kernels->planarProduct.multiply(product);
        activate(product);
      }
    }
    product.output += outputs * (inPlace.writes ? boxes_.output.channelStride : resultSize_);
  }
}

void PlanarConv::activate(const PlanarProduct& product) const {
  const int64_t ways = product.interleaves ? 2 : 1;
  for (int64_t row = 0; activation_.kind != Activation::Kind::kNone && row < product.rowCount;
       row += ways) {
    for (int64_t line = 0; line < product.lines; ++line) {
      float* pixels = product.output + product.rows[row].output + line * product.outputLineStride;
      boxes_.kernels->elementwise.activate(pixels, pixels, ways * product.width, activation_);
    }
  }
}

void PlanarConv::run(const RunContext& run) const {
  const float* weights = weights_.prepare(run);
  forEachItem(run, loop_, [&](int64_t item, int worker, CancelPoll&) {
    const int64_t boxCount = loop_.count / boxes_.outputParts;
    const int64_t part = item / boxCount;
    const Box box = boxes_.at(item % boxCount);
    const float* planes = mayBeInPlace_.reads ? boxes_.unstaged(run.input<float>(0), box) : nullptr;
    PlanarProduct product = linesOf(box.sizes);
    const InPlace inPlace{.reads = planes != nullptr,
                          .writes = mayBeInPlace_.writes && product.width >= boxes_.kernels->lanes};
    if (part > 0 && !inPlace.writes) {
      return;  // Results that are copied out are not parted.
    }
    if (!inPlace.reads) {
      planes = run.scratch(planes_, worker);
      boxes_.stage(run.input<float>(0), box, run.scratch(planes_, worker));
    }
    float* results = run.scratch(results_, worker);
    if (inPlace.writes) {
      product.output = run.output<float>(0) + boxes_.outputOffset(box);
    } else {
      product = {.output = results, .width = boxes_.pixelsFor(box.sizes)};
    }
    product.input = planes;
    product.weights = weights;
    multiply(run, box, part, inPlace, product);
    if (!inPlace.writes) {
      boxes_.copyOut(results, resultSize_, box, run.output<float>(0));
    }
  });
}

}  // namespace

Task planPlanarConv(Context& context, bool transposed) {
  if (context.output(0).count() == 0) {
    return {};
  }
  const PlanarFilter filter{context.attributes(), context.input(kProductWeights).dims, transposed};
  return [conv = std::make_shared<const PlanarConv>(context, filter)](const RunContext& run) {
    conv->run(run);
  };
}

Task planIfFewOutputs(Context& context, bool transposed) {
  const Operand& weights = context.input(kProductWeights);
  const PlanarFilter filter{context.attributes(), weights.dims, transposed};
  const Dims& image = context.output(0).dims;
  const int64_t lanes = context.kernels().lanes;
  const bool suits = weights.type == kFloat32 && !context.hasInput(kProductAddend) &&
                     filter.hasFewOutputs(lanes) &&
                     elementCount(image, 1, image.size() - 1) >= PlanarProduct::kVectors * lanes &&
                     filter.isPossible(context.constant(kProductWeights));
  return suits ? planPlanarConv(context, transposed) : Task();
}

}  // namespace linnet::cpu
