/// Packs float32 weights, [step][column].
#include <cstring>

#include "backend/cpu/kernels/product/float_gemm.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// Four floats at any alignment, in the compiler's own vector type, which every build has.
using Quad = float __attribute__((vector_size(16)));

template <typename T>
HWY_INLINE T readUnaligned(const void* data, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * sizeof(float), sizeof(T));
  return value;
}

HWY_INLINE void transposeQuads(Quad (&quads)[4]) {
  const Quad low01 = __builtin_shufflevector(quads[0], quads[1], 0, 4, 1, 5);
  const Quad high01 = __builtin_shufflevector(quads[0], quads[1], 2, 6, 3, 7);
  const Quad low23 = __builtin_shufflevector(quads[2], quads[3], 0, 4, 1, 5);
  const Quad high23 = __builtin_shufflevector(quads[2], quads[3], 2, 6, 3, 7);
  quads[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  quads[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  quads[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  quads[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}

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

void transposeIntoPanel(const Weights& weights, int64_t depth, int64_t columns, int64_t width,
                        float* panel) {
  const void* source =
      static_cast<const char*>(weights.values.data) + weights.values.offset * sizeof(float);
  const int64_t stride = weights.values.columnStride;
  const int64_t taps = weights.taps;
  const int64_t channels = depth / taps;
  int64_t tap = 0;
  int64_t channel = 0;
  for (int64_t step = 0; step < depth; step += 4) {
    const int64_t steps = HWY_MIN(depth - step, 4);
    float* targets[4] = {};
    for (int64_t index = 0; index < steps; ++index) {
      targets[index] = panel + (tap * channels + channel) * width;
      store(zero(), targets[index] + width - kLanes);
      if (++tap == taps) {
        tap = 0;
        ++channel;
      }
    }
    int64_t column = 0;
    for (; steps == 4 && column + 4 <= columns; column += 4) {
      Quad quads[4];
      unroll<4>([&](auto index) LINNET_INLINE {
        quads[index] = readUnaligned<Quad>(source, (column + index) * stride + step);
      });
      transposeQuads(quads);
      unroll<4>([&](auto index) LINNET_INLINE {
        std::memcpy(targets[index] + column, &quads[index], sizeof(Quad));
      });
    }
    for (; column < columns; ++column) {
      for (int64_t index = 0; index < steps; ++index) {
        targets[index][column] = readUnaligned<float>(source, column * stride + step + index);
      }
    }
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
