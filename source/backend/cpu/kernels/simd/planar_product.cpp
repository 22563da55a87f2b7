#include "backend/cpu/kernels/planar_product.h"

#include "backend/cpu/kernels/simd/vector.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Where each vector of a tile lies.
struct PlanarTile {
  const float* inputs[PlanarProduct::kVectors];
  float* outputs[PlanarProduct::kVectors];
};

template <int kRows>
void multiplyPlanarTile(const PlanarProduct& product, const PlanarProduct::Row* rows,
                        const PlanarTile& tile) {
  // With 16 registers, a tall tile takes its pixels in two halves.
  constexpr int kVectors = PlanarProduct::kVectors / (kRegisters == 16 && kRows > 2 ? 2 : 1);
  const float* weights[kRows];
  unroll<kRows>([&](auto row) LINNET_INLINE { weights[row] = product.weights + rows[row].weight; });

  // A shallow tile would spend a clear share of its time on finishing, so the sums start from the
  // bias if they need no scale.
  static constexpr float kZero = 0;
  const bool startsFromBias = product.bias != nullptr && product.scales == nullptr;
  const float* starts = startsFromBias ? product.bias : &kZero;
  const int64_t startStride = startsFromBias ? 1 : 0;
  for (int first = 0; first < PlanarProduct::kVectors; first += kVectors) {
    Vector sums[kRows][kVectors];
    unroll<kRows>([&](auto row) LINNET_INLINE {
      const Vector start = splat(starts[rows[row].channel * startStride]);
      unroll<kVectors>([&](auto vector) LINNET_INLINE { sums[row][vector] = start; });
    });
    const PlanarProduct::Step* const end = product.steps + product.stepCount;
    for (const auto* step = product.steps; step != end; ++step) {
      Vector pixels[kVectors];
      unroll<kVectors>([&](auto vector) LINNET_INLINE {
        pixels[vector] = inRegister(load(tile.inputs[first + vector] + step->input));
      });
      unroll<kRows>([&](auto row) LINNET_INLINE {
        const Vector weight = splat(weights[row][step->weight]);
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          sums[row][vector] = hn::MulAdd(weight, pixels[vector], sums[row][vector]);
        });
      });
    }
    if (product.scales != nullptr) {
      unroll<kRows>([&](auto row) LINNET_INLINE {
        const int64_t channel = rows[row].channel;
        const Vector scale = splat(product.scales[channel]);
        const Vector bias = splat(product.bias != nullptr ? product.bias[channel] : 0);
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          sums[row][vector] = hn::MulAdd(sums[row][vector], scale, bias);
        });
      });
    }
    float* outputs[kVectors];  // A copy cannot alias the output.
    unroll<kVectors>([&](auto vector)
                         LINNET_INLINE { outputs[vector] = tile.outputs[first + vector]; });
    if (kRows % 2 == 0 && product.interleaves) {
      unroll<kRows / 2>([&](auto pair) LINNET_INLINE {
        const int64_t offset = rows[2 * pair].output;
        unroll<kVectors>([&](auto vector) LINNET_INLINE {
          hn::StoreInterleaved2(sums[2 * pair][vector], sums[2 * pair + 1][vector], kFloats,
                                outputs[vector] + offset);
        });
      });
      continue;
    }
    unroll<kRows>([&](auto row) LINNET_INLINE {
      const int64_t offset = rows[row].output;
      unroll<kVectors>([&](auto vector)
                           LINNET_INLINE { store(sums[row][vector], outputs[vector] + offset); });
    });
  }
}

/// A core does not follow the streams of many planes by itself. This fetches the outputs of the
/// tile after the next.
HWY_INLINE void prefetchPlanes(const PlanarProduct::Row* rows, int64_t count,
                               const PlanarTile& tile) {
  for (int64_t row = 0; row < count; ++row) {
    const auto start = reinterpret_cast<uintptr_t>(tile.outputs[0] + rows[row].output);
    unroll<PlanarProduct::kVectors>([&](auto vector) LINNET_INLINE {
      prefetchToLevel2(start + (2 * PlanarProduct::kVectors + vector) * sizeof(Vector));
    });
  }
}

void multiplyPlanes(const PlanarProduct& product) {
  constexpr int64_t kTall = 6;
  static constexpr decltype(&multiplyPlanarTile<1>) kTiles[kTall] = {multiplyPlanarTile<1>,
                                                                     multiplyPlanarTile<2>,
                                                                     multiplyPlanarTile<3>,
                                                                     multiplyPlanarTile<4>,
                                                                     nullptr,
                                                                     multiplyPlanarTile<kTall>};
  // The last rows are cut so that no tile is much lower than the one before it, and no pair
  // is parted.
  constexpr int64_t kLastHeights[] = {0, 1, 2, 3, 4, 3, 6, 4, 4};
  const int64_t ways = product.interleaves ? 2 : 1;
  for (int64_t line = 0, column = 0; line < product.lines;) {
    PlanarTile tile;
    const auto place = [&](int vector, int64_t y, int64_t x) LINNET_INLINE {
      tile.inputs[vector] = product.input + y * product.inputLineStride + x;
      tile.outputs[vector] = product.output + y * product.outputLineStride + ways * x;
    };
    if (column + PlanarProduct::kVectors * kLanes < product.width) {
      unroll<PlanarProduct::kVectors>(
          [&](auto vector) LINNET_INLINE { place(vector, line, column + vector * kLanes); });
      column += PlanarProduct::kVectors * kLanes;
    } else {
      // A line's last vector overlaps the one before it, and the last tile repeats some vectors.
      for (int vector = 0; vector < PlanarProduct::kVectors; ++vector) {
        place(vector, HWY_MIN(line, product.lines - 1), HWY_MIN(column, product.width - kLanes));
        column += kLanes;
        if (column >= product.width) {
          column = 0;
          ++line;
        }
      }
    }
    for (int64_t row = 0, height = 0; row < product.rowCount; row += height) {
      const int64_t left = product.rowCount - row;
      height = left > kTall + 2 ? kTall : kLastHeights[left];
      kTiles[height - 1](product, product.rows + row, tile);
      if (product.prefetches) {
        prefetchPlanes(product.rows + row, height, tile);
      }
    }
  }
}

}  // namespace

extern constinit const PlanarProductKernels kPlanarProduct{.multiply = multiplyPlanes};

}  // namespace linnet::kernels::LINNET_BUILD
