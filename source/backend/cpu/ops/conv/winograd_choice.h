/// Which of Winograd's transforms a float convolution takes, and along which of its axes.
#pragma once

#include <optional>

#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/ops/conv/winograd.h"

namespace linnet::cpu {

/// A transform works on a plane, down and across, or only on a line. Any axes of the convolution
/// may take those places. Whatever of the filter it does not cover adds to the depth of the
/// products:
///
/// - the taps along a third, outer axis;
/// - the phases of a stride that the transform lacks, each of which is a filter of unit stride over
///   its own pixels;
/// - the pieces of a filter that is wider than the transform's.
///
/// Each combination of those three is a *part* of the filter.
struct WinogradChoice {
  /// The steps lead to the next pixel or tap along the axis.
  struct Axis : WindowAxis {
    int64_t inputStep = 0;
    int64_t outputStep = 0;
    int64_t tapStep = 0;
  };

  int64_t phases() const { return transform->across.stride == 1 ? across.stride : 1; }
  int64_t tapsOf(int64_t phase) const;
  int64_t piecesOf(int64_t phase) const;
  int64_t parts() const { return outer.kernel * phases() * piecesOf(0); }

  /// What one filter becomes.
  int64_t transformedTaps() const {
    return parts() * transform->down.side * transform->across.side;
  }

  /// Each position of the output along the outer axis counts as an image.
  WinogradTiles tiles(int64_t images) const;

  const kernels::WinogradTransform* transform;
  Axis outer;
  Axis down;
  Axis across;

  /// Whether the transformed weights are packed once, and not made again in each run.
  bool keepsWeights = false;
};

/// Empty if the direct product is cheapest. The batch has no say, so that an image gets the same
/// bits in any.
std::optional<WinogradChoice> chooseWinograd(const Settings& settings, const ConvGeometry& geometry,
                                             bool constantWeights);

}  // namespace linnet::cpu
