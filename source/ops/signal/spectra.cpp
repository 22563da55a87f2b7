/// Fourier transforms, and the windows and filter banks that go with them.

#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// The last axis of a signal holds a real number, or a real and an imaginary one.
void requireSignal(const SymbolicShape& shape) {
  require(
      shape.size() >= 2 && !(provablyDiffer(shape.back(), 1) && provablyDiffer(shape.back(), 2)),
      "the signal has the shape ", shape, "; expected a last axis of size 1 or 2 after others");
}

/// The value of an input with one element, which must be positive. Unknown until it is given.
Dim positiveScalar(const ShapeContext& context, int index, const char* name) {
  context.requireType(index, kIndexTypes);
  requireOneElement(context, index, name);
  const std::optional<SymbolicShape> elements = context.elements(index);
  const Dim value = elements ? (*elements)[0] : Dim::unknown();
  require(!value.known() || value.value() > 0, name, " is ", value, "; expected a positive number");
  return value;
}

void dftTypes(ShapeContext& context) {
  context.requireType(0, kFloatTypes);
}

void dftShapes(ShapeContext& context) {
  SymbolicShape shape = context.shape(0);
  requireSignal(shape);
  const bool oneSided = context.attributes().flag("onesided");
  const bool inverse = context.attributes().flag("inverse");
  require(!oneSided || inverse || shape.back() != 2, "a one-sided transform needs a real signal");

  std::optional<Integers> axes = Integers{-2};
  if (context.hasInput(2)) {
    context.requireType(2, kIndexTypes);
    requireOneElement(context, 2, "axis");
    axes = context.integers(2);
  }
  if (axes) {
    const int axis = normalizeAxis(axes->front(), shape.size());
    require(axis < shape.size() - 1, "the last axis cannot be transformed");
    Dim length = oneSided && inverse ? (shape[axis] - 1) * 2 : shape[axis];
    if (context.hasInput(1)) {
      length = positiveScalar(context, 1, "dft_length");
    }
    require(!length.known() || length.value() > 0, "the signal is too short to transform");
    shape[axis] = oneSided && !inverse ? floorDivide(length, 2) + 1 : length;
  } else {
    shape = unknownShape(shape.size());
  }
  shape.back() = oneSided && inverse ? 1 : 2;
  context.setShape(0, shape);
}

void stftTypes(ShapeContext& context) {
  requireFloatInputs(context, {2});
}

void stftShapes(ShapeContext& context) {
  SymbolicShape signal = context.shape(0);
  if (signal.size() == 2) {
    // PyTorch exports a real signal without its last axis.
    signal.pushBack(1);
  }
  require(signal.size() == 3, "the signal has ", signal.size(), " dimensions; expected 3");
  requireSignal(signal);
  const bool oneSided = context.attributes().flag("onesided", true);
  require(!oneSided || signal.back() != 2, "a one-sided transform needs a real signal");

  const Dim step = positiveScalar(context, 1, "frame_step");
  const Dim length = context.hasInput(3)   ? positiveScalar(context, 3, "frame_length")
                     : context.hasInput(2) ? context.shape(2, 1)[0]
                                           : signal[1];
  requireShape(context, 2, {length}, "the window");
  const Dim spare = signal[1] - length;
  require(length != 0 && (!spare.known() || spare.value() >= 0), "a frame of ", length,
          " samples does not fit a signal of ", signal[1]);
  context.setShape(0, {signal[0], floorDivide(spare, step) + 1,
                       oneSided ? floorDivide(length, 2) + 1 : length, 2});
}

void generatedTypes(ShapeContext& context) {
  context.requireType(0, kIndexTypes);
  const DataType type = context.attributes().type("output_datatype", kFloat32);
  require(kNumberTypes.contains(type), "output_datatype is ", type, "; expected ", kNumberTypes);
  context.setType(0, type);
}

void taperWindowShapes(ShapeContext& context) {
  requireOneElement(context, 0, "size");
  context.setShape(0, context.elements(0).value_or(unknownShape(1)));
}

void melShapes(ShapeContext& context) {
  const Dim bands = positiveScalar(context, 0, "num_mel_bins");
  const Dim length = positiveScalar(context, 1, "dft_length");
  const Dim rate = positiveScalar(context, 2, "sample_rate");
  for (const int index : {3, 4}) {
    context.requireType(index, kFloatTypes);
    requireOneElement(context, index, "an edge frequency");
  }
  const auto lower = context.reals(3);
  const auto upper = context.reals(4);
  if (lower && upper && rate.known()) {
    const double highest = static_cast<double>(rate.value()) / 2;
    require(0 <= lower->front() && lower->front() <= upper->front() && upper->front() <= highest,
            "the edges are ", lower->front(), " and ", upper->front(),
            " Hz; expected them in order between 0 and ", highest);
  }
  context.setShape(0, {floorDivide(length, 2) + 1, bands});
}

}  // namespace

void defineSpectra(OperatorRegistry& registry) {
  registry.add("DFT", {.inputs = {1, 3},
                       .attributes = {attr::flag("inverse"), attr::flag("onesided")},
                       .types = dftTypes,
                       .shapes = dftShapes,
                       .shapeInputs = {1, 2}});
  registry.add("STFT", {.inputs = {2, 4},
                        .attributes = {attr::flag("onesided")},
                        .types = stftTypes,
                        .shapes = stftShapes,
                        .shapeInputs = {1, 3}});
  OperatorDefinition taper{.attributes = {attr::integer("output_datatype"), attr::flag("periodic")},
                           .types = generatedTypes,
                           .shapes = taperWindowShapes,
                           .shapeInputs = {0}};
  registry.add("BlackmanWindow", taper);
  registry.add("HannWindow", taper);
  taper.attributes.insert(taper.attributes.end(), {attr::real("alpha"), attr::real("beta")});
  registry.add("HammingWindow", taper);
  registry.add("MelWeightMatrix", {.inputs = {5},
                                   .attributes = {attr::integer("output_datatype")},
                                   .types = generatedTypes,
                                   .shapes = melShapes,
                                   .shapeInputs = {0, 1, 2, 3, 4}});
}

}  // namespace linnet
