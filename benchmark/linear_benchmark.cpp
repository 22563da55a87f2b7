/// The GEMM, depthwise and Winograd kernels on one core with warm caches, as a share of the
/// measured multiply-add peak. LINNET_ISA chooses the tier.
#include <benchmark/benchmark.h>
#include <linnet/runtime.h>

#include <algorithm>
#include <array>

#include "backend/cpu/kernels/window.h"
#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/product/multiplier.h"
#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "system/cpu_features.h"

namespace linnet {
namespace {

const kernels::Kernels& tier() {
  static const kernels::Kernels& chosen = kernels::kernelsFor(chosenTier());
  return chosen;
}

class Floats {
 public:
  explicit Floats(int64_t count) : bytes_(allocateAligned(count * sizeof(float))) {
    std::fill_n(data(), count, 0.5F);
  }

  float* data() const { return reinterpret_cast<float*>(bytes_.get()); }

 private:
  AlignedBytes bytes_;
};

void reportMultiplyAdds(benchmark::State& state, int64_t count) {
  static const double peakGflops = *measurePeakGflops();
  const double gigaflops = 2e-9 * static_cast<double>(count);
  state.counters["GFLOP"] = {gigaflops, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["%peak"] = {100 * gigaflops / peakGflops,
                             benchmark::Counter::kIsIterationInvariantRate};
}

constexpr Activation kRelu6{.kind = Activation::Kind::kClamp, .alpha = 0, .beta = 6};

void gemm(benchmark::State& state) {
  const int64_t rows = state.range(0);
  const int64_t depth = state.range(1);
  const int64_t columns = state.range(2);
  const cpu::Multiplier multiplier({.kernels = &tier()}, depth, columns);
  const Floats input(rows * depth);
  const Floats weights(multiplier.layout().size());
  const Floats bias(columns);
  const Floats output(rows * columns);
  for ([[maybe_unused]] auto iteration : state) {
    multiplier.multiply({.input = {.data = input.data(), .rowStride = depth, .runLength = depth},
                         .weights = weights.data(),
                         .rows = rows,
                         .output = output.data(),
                         .outputStride = columns,
                         .bias = bias.data(),
                         .activation = kRelu6});
  }
  reportMultiplyAdds(state, rows * depth * columns);
}

BENCHMARK(gemm)
    ->ArgNames({"rows", "depth", "columns"})
    ->Args({112, 16, 96})
    ->Args({112, 32, 16})
    ->Args({112, 24, 144})
    ->Args({112, 144, 24})
    ->Args({196, 64, 384})
    ->Args({196, 116, 116})
    ->Args({49, 960, 160})
    ->Args({197, 192, 768})
    ->Args({128, 384, 1536})
    ->Args({128, 1536, 384})
    ->Args({196, 1024, 256})
    ->Args({1, 1280, 1000});

void depthwise(benchmark::State& state) {
  constexpr int kMostRows = 7;
  const int64_t kernel = state.range(0);
  const int64_t stride = state.range(1);
  const int64_t width = state.range(2);
  const int64_t channels = state.range(3);
  const Floats input(kernel * width * channels);
  const Floats weights(kernel * kernel * roundUp(channels, tier().lanes));
  const Floats bias(channels);
  const Floats output(width * channels);
  std::array<const float*, kMostRows> inputRows{};
  for (int64_t row = 0; row < kernel; ++row) {
    inputRows[row] = input.data() + row * width * channels;
  }
  for ([[maybe_unused]] auto iteration : state) {
    tier().window.convolveRow({.inputRows = inputRows.data(),
                               .inputRowCount = kernel,
                               .inputWidth = width,
                               .inputStride = channels,
                               .kernelWidth = kernel,
                               .stride = stride,
                               .padBefore = kernel / 2,
                               .channels = channels,
                               .output = output.data(),
                               .outputWidth = width / stride,
                               .outputStride = channels},
                              {.weights = weights.data(),
                               .vectorStride = kernel * kernel * tier().lanes,
                               .bias = bias.data(),
                               .activation = kRelu6});
  }
  reportMultiplyAdds(state, kernel * kernel * (width / stride) * channels);
}

BENCHMARK(depthwise)
    ->ArgNames({"kernel", "stride", "width", "channels"})
    ->Args({3, 1, 112, 32})
    ->Args({3, 2, 112, 96})
    ->Args({3, 1, 56, 144})
    ->Args({3, 1, 14, 64})
    ->Args({3, 1, 7, 64})
    ->Args({5, 1, 28, 240})
    ->Args({5, 2, 56, 144})
    ->Args({7, 1, 14, 384});

/// One tile there and back. Its work is counted as the multiply-adds of one input channel.
void winogradTransforms(benchmark::State& state) {
  const kernels::WinogradTransform& transform = tier().winograd.transforms[state.range(0)];
  constexpr int64_t kChannels = 64;
  constexpr int64_t kPositionStride = kChannels + 16;
  const int side = transform.tile + 2;
  const Floats image(kChannels * side * side);
  const Floats positions(kPositionStride * side * side);
  const Floats result(kChannels * side * side);
  kernels::WinogradSquare square{
      .lineStride = side * kChannels, .pixelStride = kChannels, .endRow = side, .endColumn = side};
  kernels::WinogradOutput output{.image = result.data(), .square = square, .activation = kRelu6};
  output.square.endRow = output.square.endColumn = transform.tile;
  for ([[maybe_unused]] auto iteration : state) {
    transform.transformInput(image.data(), square, kChannels, positions.data(), kPositionStride);
    transform.transformOutput(positions.data(), kPositionStride, kChannels, output);
  }
  reportMultiplyAdds(state, kChannels * side * side);
}

BENCHMARK(winogradTransforms)->DenseRange(0, 1);

}  // namespace
}  // namespace linnet
