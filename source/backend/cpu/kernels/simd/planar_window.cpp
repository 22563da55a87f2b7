#include "backend/cpu/kernels/planar_window.h"

#include "backend/cpu/kernels/simd/math.h"
#include "backend/cpu/kernels/simd/sliding_tile.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

static_assert(kLongTile <= PlaneBlock::kOverreach);

/// Every kStep-th of the next `kStep * kLanes` floats. kStep is a power of two.
template <int64_t kStep>
HWY_INLINE Vector loadSpaced(const float* source) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kStep > 1) {
    return hn::ConcatEven(kFloats, loadSpaced<kStep / 2>(source + kStep / 2 * kLanes),
                          loadSpaced<kStep / 2>(source));
  }
#endif
  return load(source);
}

/// With a kStep of 0 it takes any step, one float at a time.
template <int64_t kStep>
HWY_NOINLINE void copyPlaneColumns(const PlaneCopy& given) {
  const PlaneCopy copy = given;  // A copy cannot alias the output.
  const int64_t step = kStep > 0 ? kStep : copy.columnStep;
  const auto columnsBefore = [&](int64_t column) LINNET_INLINE {
    return HWY_MIN(HWY_MAX(column - copy.firstColumn + step - 1, 0) / step, copy.columns);
  };
  const int64_t begin = columnsBefore(0);
  const int64_t end = columnsBefore(copy.width);
  const Vector padding = splat(copy.padding);
  const hn::RebindToSigned<FloatTag> integers;
  const auto below = hn::Set(integers, static_cast<int32_t>(begin - 1));
  const auto above = hn::Set(integers, static_cast<int32_t>(end));
  const int64_t lastStart = copy.tensorSize - copy.columns * step;
  float* target = copy.target;
  for (int64_t row = copy.firstRow; row < copy.firstRow + copy.rows * copy.rowStep;
       row += copy.rowStep) {
    const bool isInside = row >= 0 && row < copy.height;
    const int64_t start = copy.planeOffset + row * copy.width + copy.firstColumn;
    if (HWY_LIKELY(kStep > 0 && isInside && start >= 0 && start <= lastStart)) {
      const float* source = copy.tensor + start;
      auto columns = laneNumbers();
      for (int64_t x = 0; x < copy.columns; x += kLanes) {
        const auto exists =
            hn::RebindMask(kFloats, hn::And(hn::Gt(columns, below), hn::Lt(columns, above)));
        store(hn::IfThenElse(exists, loadSpaced<kStep>(source + x * step), padding), target + x);
        columns = hn::Add(columns, hn::Set(integers, kLanes));
      }
    } else {
      for (int64_t x = 0; x < copy.columns; x += kLanes) {
        store(padding, target + x);
      }
      int64_t x = isInside ? begin : end;
      for (; kStep > 0 && x + kLanes < end; x += kLanes) {
        store(loadSpaced<kStep>(copy.tensor + (start + x * step)), target + x);
      }
      for (; x < end; ++x) {
        target[x] = copy.tensor[start + x * step];
      }
    }
    target += copy.targetStride;
  }
}

void copyPlane(const PlaneCopy& copy) {
  switch (copy.columnStep) {
    case 1:
      return copyPlaneColumns<1>(copy);
    case 2:
      return copyPlaneColumns<2>(copy);
    case 4:
      return copyPlaneColumns<4>(copy);
    default:
      return copyPlaneColumns<0>(copy);
  }
}

/// Vectors that lie one below another, or side by side if their block is a single row.
struct PlaneTile {
  const float* source;
  int64_t sourceStep;
  TileTarget target;
  int64_t y;
  int64_t x;
};

template <int kVectors, typename Body>
HWY_INLINE void forEachPlaneTile(const PlaneBlock& block, const Body& body) {
  // A single row is taken as many rows of one vector.
  const bool isRow = block.sourceStride == 0;
  const int64_t rows = isRow ? (block.columns + kLanes - 1) / kLanes : block.rows;
  const int64_t columns = isRow ? kLanes : block.columns;
  const int64_t sourceStep = isRow ? kLanes : block.sourceStride;
  const int64_t targetStep = isRow ? kLanes : block.targetStride;
  const int64_t lanes = HWY_MIN(columns, kLanes);
  const int64_t lastLanes = isRow ? block.columns - (rows - 1) * kLanes : lanes;
  for (int64_t row = 0; row < rows; row += kVectors) {
    for (int64_t next = 0; next < columns; next += kLanes) {
      // The last vector overlaps the one before it, so that it is whole.
      const int64_t x = HWY_MIN(next, columns - lanes);
      body(PlaneTile{
          .source = block.source + row * sourceStep + x,
          .sourceStep = sourceStep,
          .target = {block.target + row * targetStep + x, targetStep, HWY_MIN(rows - row, kVectors),
                     lanes, row + kVectors < rows ? lanes : lastLanes},
          .y = isRow ? 0 : row,
          .x = isRow ? row * kLanes : x});
    }
  }
}

template <int kRows>
HWY_NOINLINE void convolvePlaneTiles(const PlaneBlock& block, const float* weights, float bias,
                                     Activation activation) {
  forEachPlaneTile<kRows>(block, [&](const PlaneTile& tile) LINNET_INLINE {
    SlidingTile<kRows> sums(splat(bias));
    const float* weight = weights;
    for (int64_t series = 0; series < block.seriesCount; ++series) {
      Cursor<const float> inputs(tile.source, block.taps[series].offset, tile.sourceStep);
      sums.addTaps(
          block.taps[series].count, [&]() LINNET_INLINE { return load(inputs.next()); },
          [&]() LINNET_INLINE { return splat(*weight++); });
    }
    sums.finish(activation, tile.target);
  });
}

void convolvePlane(const PlaneBlock& block, const float* weights, float bias,
                   const Activation& activation) {
  if (prefersLongTile(block.rows)) {
    convolvePlaneTiles<kLongTile>(block, weights, bias, activation);
  } else {
    convolvePlaneTiles<kShortTile>(block, weights, bias, activation);
  }
  if (appliesAfterStore(activation)) {
    activateBlock(block.target, block.targetStride, block.rows, block.columns, activation);
  }
}

/// Combines the taps of a pool, which has at least one, and lets `finish` change the results.
template <typename Combine, typename Finish>
HWY_INLINE void foldPlaneTaps(const PlaneBlock& block, const Combine& combine,
                              const Finish& finish) {
  forEachPlaneTile<kShortTile>(block, [&](const PlaneTile& tile) LINNET_INLINE {
    Vector results[kShortTile];
    Cursor<const float> firsts(tile.source, block.taps[0].offset, tile.sourceStep);
    unroll<kShortTile>([&](auto index) LINNET_INLINE { results[index] = load(firsts.next()); });
    for (int64_t tap = 1; tap < block.seriesCount; ++tap) {
      Cursor<const float> inputs(tile.source, block.taps[tap].offset, tile.sourceStep);
      unroll<kShortTile>([&](auto index) LINNET_INLINE {
        results[index] = combine(results[index], load(inputs.next()));
      });
    }
    finish(results, tile);
    storeTile(results, tile.target);
  });
}

void maxOfPlaneTaps(const PlaneBlock& block) {
  foldPlaneTaps(
      block,
      [](Vector best, Vector input) LINNET_INLINE { return larger(best, inRegister(input)); },
      [](auto&, const PlaneTile&) LINNET_INLINE {});
}

void sumOfPlaneTaps(const PlaneBlock& block, const PlaneFactors* factors) {
  const bool isRow = block.sourceStride == 0;
  const auto scale = [=](auto& sums, const PlaneTile& tile) LINNET_INLINE {
    if (factors == nullptr) {
      return;
    }
    const Vector whole = splat(factors->whole);
    Cursor<const float> rows(factors->rows, tile.y, isRow ? 0 : 1);
    Cursor<const float> columns(factors->columns, tile.x, isRow ? kLanes : 0);
    unroll<kShortTile>([&](auto index) LINNET_INLINE {
      const Vector rowFactor = hn::Mul(whole, splat(*rows.next()));
      // Adding zero gives the sign of a sum that began there.
      sums[index] = hn::MulAdd(sums[index], hn::Mul(rowFactor, load(columns.next())), zero());
    });
  };
  foldPlaneTaps(
      block, [](Vector sum, Vector input) LINNET_INLINE { return hn::Add(sum, input); }, scale);
}

void argMaxOfPlaneTaps(const PlaneBlock& block) {
  constexpr int kVectors = kShortTile / 2;
  forEachPlaneTile<kVectors>(block, [&](const PlaneTile& tile) LINNET_INLINE {
    Vector best[kVectors];
    Vector winners[kVectors];
    unroll<kVectors>([&](auto index) LINNET_INLINE {
      best[index] = splat(-kInfinity);
      winners[index] = splat(-1);
    });
    for (int64_t tap = 0; tap < block.seriesCount; ++tap) {
      const Vector number = splat(static_cast<float>(tap));
      Cursor<const float> inputs(tile.source, block.taps[tap].offset, tile.sourceStep);
      unroll<kVectors>([&](auto index) LINNET_INLINE {
        const Vector input = inRegister(load(inputs.next()));
        const auto loses = hn::AndNot(hn::Gt(input, best[index]), hn::Eq(input, input));
        best[index] = hn::IfThenElse(loses, best[index], input);
        winners[index] = hn::IfThenElse(loses, winners[index], number);
      });
    }
    storeTile(winners, tile.target);
  });
}

void accumulatePlane(const PlaneBlock& block) {
  const int64_t last = block.columns - kLanes;
  for (int64_t y = 0; y < block.rows; ++y) {
    const float* source = block.source + y * block.sourceStride;
    float* target = block.target + y * block.targetStride;
    if (last < 0) {
      for (int64_t x = 0; x < block.columns; ++x) {
        target[x] += source[x];
      }
      continue;
    }
    // The last vector overlaps the one before it, and so is added first and stored last.
    const Vector lastSums = hn::Add(load(target + last), load(source + last));
    for (int64_t x = 0; x < last; x += kLanes) {
      store(hn::Add(load(target + x), load(source + x)), target + x);
    }
    store(lastSums, target + last);
  }
}

}  // namespace

extern constinit const PlanarKernels kPlanarWindow{
    .copy = copyPlane,
    .convolve = convolvePlane,
    .max = maxOfPlaneTaps,
    .argMax = argMaxOfPlaneTaps,
    .sum = sumOfPlaneTaps,
    .accumulate = accumulatePlane,
};

}  // namespace linnet::kernels::LINNET_BUILD
