/// Costs are in multiply-adds, for one image and group. A product costs its arithmetic or the
/// fetching of its weights, whichever is more, and a Winograd scheme adds its transforms. So a
/// small map, whose few tiles cannot hide four times the weights, takes small tiles or none; and
/// few channels, whose products are short beside their transforms, take the direct product.
#include "backend/cpu/ops/conv/winograd_choice.h"

#include <algorithm>
#include <array>

#include "backend/cpu/ops/conv/dilated_conv.h"
#include "base/arithmetic.h"

namespace linnet::cpu {
namespace {

using kernels::WinogradScheme;

// Measured on Zen 4 and Zen 5: a core fetches one weight from memory in the time of about this many
// multiply-adds, and so on.
constexpr double kWeightCost = 12;
constexpr double kTransformCost = 5;
constexpr double kWeightTransformCost = 16;

/// For each lane of a vector: finding a line's pixels, and judging whether they are even.
constexpr double kLineCost = 200;

std::array<WinogradChoice::Axis, 3> threeAxesOf(const ConvGeometry& geometry) {
  std::array<WinogradChoice::Axis, 3> axes{};
  WinogradChoice::Axis next{{}, 1, 1, 1};
  for (int fromEnd = 1; fromEnd <= geometry.axes.size(); ++fromEnd) {
    static_cast<WindowAxis&>(next) = geometry.axes[geometry.axes.size() - fromEnd];
    axes[3 - fromEnd] = next;
    next.inputStep *= next.input;
    next.outputStep *= next.output;
    next.tapStep *= next.kernel;
  }
  return axes;
}

/// Whether every window has a pixel of each phase inside the image.
bool windowsReachImage(const WindowAxis& axis, int64_t phases) {
  return (axis.stride == 1 || axis.dilation == 1) && axis.input >= phases * axis.dilation &&
         axis.padBefore + phases <= axis.extent() &&
         axis.start(axis.output - 1) + phases <= axis.input;
}

bool isPossible(const WinogradChoice& choice) {
  const WinogradScheme& down = choice.transform->down;
  const WinogradScheme& across = choice.transform->across;
  const int64_t phases = choice.phases();
  if (choice.down.kernel != down.kernel || choice.down.stride != down.stride ||
      choice.across.stride != across.stride * phases || !windowsReachImage(choice.down, 1) ||
      !windowsReachImage(choice.across, phases)) {
    return false;
  }
  if (down.side > 1) {
    return phases == 1 && choice.across.kernel == across.kernel;
  }
  return choice.tapsOf(phases - 1) > 1 && choice.piecesOf(phases - 1) == choice.piecesOf(0) &&
         across.side - across.kernel + choice.tapsOf(0) <= kernels::WinogradInput::kMostPixels;
}

/// A model of sound is mostly filters along one axis, whose transforms would double its memory. Its
/// lengths also vary, so a session would soon hold them beside the direct product's weights. A long
/// sequence hardly notices making them in each run, so only small ones are kept.
bool mayKeepWeights(const WinogradChoice& choice, const ConvGeometry& geometry,
                    const Settings& settings) {
  constexpr int64_t kMostAddedWeights = (1 << 20) / sizeof(float);
  const int64_t filters = geometry.inputChannels / geometry.groups * geometry.outputChannels;
  const bool isSequence = geometry.total(&WindowAxis::input) == geometry.width().input;
  return !isSequence || settings.memory == MemoryMode::kHigh ||
         settings.constantFloats != kernels::WeightFormat::kFloat32 ||
         filters * (choice.transformedTaps() - geometry.total(&WindowAxis::kernel)) <=
             kMostAddedWeights;
}

double costOf(const WinogradChoice& choice, const ConvGeometry& geometry, int64_t lanes) {
  const WinogradTiles tiling = choice.tiles(1);
  const auto tiles = static_cast<double>(tiling.count());
  const auto parts = static_cast<double>(choice.parts());
  const auto outputs =
      static_cast<double>(roundUp(geometry.outputChannels / geometry.groups, lanes));
  const int64_t inputs = geometry.inputChannels / geometry.groups;
  const double weights = parts * static_cast<double>(inputs) * outputs;
  const double values = parts * static_cast<double>(roundUp(inputs, lanes)) + outputs;

  // Small sub-grids leave most tiles at an edge, where they need fewer positions.
  const auto positionsOf = [](const WinogradTiles::Axis& axis) {
    const double share =
        static_cast<double>(axis.innerTiles()) / static_cast<double>(axis.tilesWith(1));
    return static_cast<double>(axis.side) - (axis.dilation > 1 ? 1 - share : 0);
  };
  const double weightUses =
      std::max(tiles, kWeightCost) + (choice.keepsWeights ? 0 : kWeightTransformCost);
  const double lines = tiling.down().side == 1
                           ? tiles * static_cast<double>(choice.outer.kernel * choice.phases())
                           : 0;
  return positionsOf(tiling.down()) * positionsOf(tiling.across()) *
             (weights * weightUses + kTransformCost * tiles * values) +
         kLineCost * static_cast<double>(lanes) * lines;
}

}  // namespace

int64_t WinogradChoice::tapsOf(int64_t phase) const {
  return phases() > 1 ? ceilDivide(across.kernel - phase, phases()) : across.kernel;
}

int64_t WinogradChoice::piecesOf(int64_t phase) const {
  return ceilDivide(tapsOf(phase), int64_t{transform->across.kernel});
}

WinogradTiles WinogradChoice::tiles(int64_t images) const {
  const auto tiled = [](const WindowAxis& axis, const WinogradScheme& scheme) {
    return WinogradTiles::Axis{axis.output, scheme.tile, scheme.side, axis.dilation};
  };
  return {images * outer.output, tiled(down, transform->down), tiled(across, transform->across)};
}

std::optional<WinogradChoice> chooseWinograd(const Settings& settings, const ConvGeometry& geometry,
                                             bool constantWeights) {
  if (geometry.axes.size() > 3 || geometry.planarInput ||
      geometry.total(&WindowAxis::kernel) == 1 || settings.memory == MemoryMode::kLow ||
      !settings.rearrangesSums) {
    return std::nullopt;
  }
  const int64_t lanes = settings.kernels->lanes;
  const auto pixels = static_cast<double>(geometry.total(&WindowAxis::output));
  const double directCost =
      static_cast<double>(geometry.depth()) *
      static_cast<double>(roundUp(geometry.outputChannels / geometry.groups, lanes)) *
      std::max(pixels, kWeightCost) * costWithoutPadding(settings, geometry);

  // Growing the weights must save a clear share of the time, unless memory is no object.
  const double margin = settings.memory == MemoryMode::kHigh ? 1 : 1.15;
  double bestCost = directCost;
  int64_t bestWeights = geometry.total(&WindowAxis::kernel);
  std::optional<WinogradChoice> best;
  const std::array<WinogradChoice::Axis, 3> axes = threeAxesOf(geometry);
  for (const kernels::WinogradTransform& transform : settings.kernels->winograd.transforms) {
    // The first order is that of memory.
    constexpr int kOrders[][3] = {{0, 1, 2}, {1, 0, 2}, {0, 2, 1}, {1, 2, 0}};
    for (const auto& order : kOrders) {
      WinogradChoice choice{&transform, axes[order[0]], axes[order[1]], axes[order[2]]};
      if (!isPossible(choice)) {
        continue;
      }
      choice.keepsWeights = constantWeights && mayKeepWeights(choice, geometry, settings);
      const double cost = costOf(choice, geometry, lanes);
      const int64_t weights = choice.transformedTaps();
      if (cost * (weights > bestWeights || !best ? margin : 1) < bestCost) {
        bestWeights = weights;
        bestCost = cost;
        best = choice;
      }
    }
  }
  return best;
}

bool floatWinogradPays(const Settings& settings, const ConvGeometry& geometry) {
  return chooseWinograd(settings, geometry, true).has_value();
}

}  // namespace linnet::cpu
