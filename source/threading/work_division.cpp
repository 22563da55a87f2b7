#include "threading/work_division.h"

#include "base/arithmetic.h"

namespace linnet {
namespace {

/// What one core of a recent x86 or Arm server does, within a factor of three or so.
constexpr double kNanosecondsPerFlop = 1.0 / 64;
constexpr double kNanosecondsPerByte = 1.0 / 32;

/// Handing a share over and hearing back takes about a quarter of this, and its data has to move
/// too. On Zen 3, two threads were slower than one over a product of 3 microseconds.
constexpr double kLeastShareNanoseconds = 2000;

/// A smaller piece is not worth a claim, a call and another core's cache misses.
constexpr double kLeastUnitNanoseconds = 500;

/// Each claim also drains a stream from memory, so one is cut less finely unless some cores are
/// slower. On two cores of Zen 5, a step of a small decoder gains 4% to 8%.
constexpr double kLeastStreamUnitNanoseconds = 6000;

/// Leaves a core ten times as slow able to cancel within 20 ms.
constexpr double kLongestCallNanoseconds = 2e6;

double nanosecondsOf(const Loop& loop) {
  return static_cast<double>(loop.count) *
         std::max(loop.flopsPerItem * kNanosecondsPerFlop, loop.bytesPerItem * kNanosecondsPerByte);
}

/// Rounds down to between 1 and `most`.
int64_t wholeCount(double value, int64_t most) {
  return value > 1 ? static_cast<int64_t>(std::min(value, static_cast<double>(most))) : 1;
}

}  // namespace

WorkDivider::WorkDivider(const ThreadPlan& plan)
    : weightBefore_{0}, computeBoundIntensity_(plan.computeBoundIntensity) {
  for (const ThreadPlace& thread : plan.threads) {
    weightBefore_.push_back(weightBefore_.back() + thread.weight);
    hasEqualCores_ = hasEqualCores_ && thread.weight == plan.threads[0].weight;
  }
}

Division WorkDivider::keepWhole(const Loop& loop) {
  const int64_t grain = std::max<int64_t>(loop.grain, 1);
  Division division{.count = loop.count, .grain = grain, .grains = ceilDivide(loop.count, grain)};
  const double calls = std::max(nanosecondsOf(loop) / kLongestCallNanoseconds, 1.0);
  division.grainsPerCall =
      static_cast<int32_t>(wholeCount(static_cast<double>(division.grains) / calls, INT32_MAX));
  return division;
}

Division WorkDivider::divide(const Loop& loop) const {
  Division division = keepWhole(loop);
  const double time = nanosecondsOf(loop);
  const int64_t most =
      std::min<int64_t>({std::ssize(weightBefore_) - 1, division.grains, loop.mostWorkers});
  division.workers = static_cast<int16_t>(wholeCount(time / kLeastShareNanoseconds, most));
  if (division.workers > 1) {
    const double unit =
        loop.streams && hasEqualCores_ ? kLeastStreamUnitNanoseconds : kLeastUnitNanoseconds;
    division.unitsPerShare =
        static_cast<uint8_t>(wholeCount(time / (division.workers * unit), Division::kMaxUnits));
    const double elements = loop.bytesPerItem / sizeof(float);
    division.weighted = loop.flopsPerItem >= computeBoundIntensity_ * elements;
  }
  return division;
}

int64_t WorkDivider::shareStart(const Division& division, int worker) const {
  if (worker == 0 || worker == division.workers) {
    return worker == 0 ? 0 : division.grains;
  }
  const double part = division.weighted ? weightBefore_[worker] / weightBefore_[division.workers]
                                        : static_cast<double>(worker) / division.workers;
  // To the nearest grain; a tie goes to the earlier worker, which starts first.
  const double start = part * static_cast<double>(division.grains);
  return std::min((static_cast<int64_t>(2 * start) + 1) / 2, division.grains);
}

}  // namespace linnet
