/// Packs float32 weights, [step][column].
#include <cstring>

#include "backend/cpu/kernels/product/float_gemm.h"
#include "backend/cpu/kernels/simd/copy_loops.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

void copyIntoPanel(const StridedMatrix& values, int64_t depth, int64_t columns, int64_t width,
                   float* panel) {
  const int64_t whole = columns / kLanes * kLanes;
  for (int64_t step = 0; step < depth; ++step) {
    const char* source = static_cast<const char*>(values.data) +
                         (values.offset + step * values.depthStride) * sizeof(float);
    float* target = panel + step * width;
    for (int64_t column = 0; column < whole; column += kLanes) {
      std::memcpy(target + column, source + column * sizeof(float), sizeof(Vector));
    }
    if (whole < columns) {
      store(zero(), target + whole);
      std::memcpy(target + whole, source + whole * sizeof(float),
                  (columns - whole) * sizeof(float));
    }
  }
}

/// Copies some steps of every column, each step to a row of its own.
void transposeSteps(const std::byte* source, int64_t stride, int64_t steps, int64_t columns,
                    float* const* targets) {
  constexpr int64_t kBytes = sizeof(float);
#if HWY_TARGET != HWY_SCALAR
  constexpr int kSide = kSegmentBytes / kBytes;
  const auto transposeWith = [&](auto tag) LINNET_INLINE {
    coverWith<hn::MaxLanes(tag)>(columns, [&](int64_t column) LINNET_INLINE {
      coverWith<kSide>(steps, [&](int64_t step) LINNET_INLINE {
        const std::byte* tile = source + column * stride + step * kBytes;
        hn::Vec<decltype(tag)> vectors[kSide];
        unroll<kSide>([&](auto index) LINNET_INLINE {
          vectors[index] = loadSegments(tag, tile + index * stride, kSide * stride);
        });
        transposeSegments<kSide>(tag, vectors);
        unroll<kSide>([&](auto index) LINNET_INLINE {
          hn::StoreU(vectors[index], tag, targets[step + index] + column);
        });
      });
    });
  };
  if (steps >= kSide && columns >= kSide) {
    return columns >= kLanes ? transposeWith(kFloats) : transposeWith(hn::Full128<float>());
  }
#endif
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t step = 0; step < steps; ++step) {
      std::memcpy(targets[step] + column, source + column * stride + step * kBytes, kBytes);
    }
  }
}

void transposeIntoPanel(const Weights& weights, int64_t depth, int64_t columns, int64_t width,
                        float* panel) {
  // A cache line of each column at a time, as the columns may all compete for a few sets.
  constexpr int64_t kLineSteps = 16;
  constexpr int64_t kBytes = sizeof(float);
  const auto* source =
      static_cast<const std::byte*>(weights.values.data) + weights.values.offset * kBytes;
  const int64_t taps = weights.taps;
  const int64_t channels = depth / taps;
  int64_t tap = 0;
  int64_t channel = 0;
  for (int64_t step = 0; step < depth; step += kLineSteps) {
    const int64_t steps = HWY_MIN(depth - step, kLineSteps);
    float* targets[kLineSteps];
    for (int64_t index = 0; index < steps; ++index) {
      targets[index] = panel + (tap * channels + channel) * width;
      if (columns < width) {
        store(zero(), targets[index] + width - kLanes);
      }
      if (++tap == taps) {
        tap = 0;
        ++channel;
      }
    }
    transposeSteps(source + step * kBytes, weights.values.columnStride * kBytes, steps, columns,
                   targets);
  }
}

}  // namespace

void packFloats(const Weights& weights, const ProductShape& shape, int64_t columns,
                std::byte* packed) {
  auto* panel = reinterpret_cast<float*>(packed);
  const int64_t depth = shape.depth;
  const int64_t width = wholeSteps(columns, kLanes);
  if (weights.values.columnStride == 1 && weights.taps == 1) {
    copyIntoPanel(weights.values, depth, columns, width, panel);
  } else {
    transposeIntoPanel(weights, depth, columns, width, panel);
  }
  for (int64_t step = 0; weights.scales != nullptr && step < depth; ++step) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      float* values = panel + step * width + column;
      const Vector scales = loadFirst(weights.scales + column, HWY_MIN(columns - column, kLanes));
      store(hn::Mul(load(values), scales), values);
    }
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
