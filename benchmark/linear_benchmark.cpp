/// The product, depthwise and Winograd kernels on one core with warm caches, as a share of the
/// measured float32 multiply-add peak. LINNET_ISA chooses the tier.
#include <benchmark/benchmark.h>
#include <linnet/runtime.h>

#include <algorithm>
#include <array>

#include "backend/cpu/kernels/coded_panels.h"
#include "backend/cpu/kernels/window.h"
#include "backend/cpu/kernels/winograd.h"
#include "backend/cpu/product/panels.h"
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

DataType sumTypeOf(kernels::WeightFormat format) {
  using enum kernels::WeightFormat;
  if (format == kFloat64 || format == kInt64) {
    return DataType::kInt64;
  }
  return format == kInt8 || format == kInt16 || format == kInt32 ? DataType::kInt32
                                                                 : DataType::kFloat32;
}

/// A kernel on its own, panel after panel, with none of the driver's blocking.
void product(benchmark::State& state, const kernels::ProductKernel* kernel,
             const kernels::ProductShape& shape, int64_t columns) {
  // Every operand is zeros, in room for the widest type.
  const auto zeros = [](int64_t count) {
    AlignedBytes bytes = allocateAligned(count * sizeof(double));
    std::fill_n(bytes.get(), count * sizeof(double), std::byte{0});
    return bytes;
  };
  const cpu::PanelLayout layout({.products = {kernel}}, shape, columns);
  const AlignedBytes input = zeros(shape.rows * shape.depth);
  const AlignedBytes weights = zeros(layout.bytes());
  const AlignedBytes source = zeros(shape.depth * columns);
  const AlignedBytes output = zeros(shape.rows * layout.panelCount() * layout.panelWidth());
  const AlignedBytes workspace =
      zeros(kernel->workspaceBytes != nullptr ? kernel->workspaceBytes(shape, shape.depth) : 0);
  const int64_t rowBytes =
      kernel->preparedRowBytes != nullptr ? kernel->preparedRowBytes(shape) : 0;
  const AlignedBytes prepared = zeros(shape.rows * rowBytes);
  const kernels::StridedMatrix matrix{
      .data = source.get(), .depthStride = columns, .columnStride = 1};
  if (shape.format != kernels::WeightFormat::kCodedBlocks) {
    layout.pack({.values = matrix, .blockScales = matrix, .blockLength = shape.blockSize},
                weights.get());
  }

  const kernels::LeftMatrix left{input.get(), shape.depth, shape.depth};
  const kernels::Epilogue whole{.output = output.get(),
                                .outputStride = layout.panelCount() * layout.panelWidth(),
                                .type = sumTypeOf(shape.format)};
  kernels::Product part{
      .left = rowBytes > 0 ? kernels::LeftMatrix{prepared.get(), rowBytes / kernel->elementBytes,
                                                 shape.depth}
                           : left,
      .rows = shape.rows,
      .shape = &shape,
      .epilogue = whole,
      .workspace = workspace.get()};
  for ([[maybe_unused]] auto iteration : state) {
    if (rowBytes > 0) {
      kernel->prepareRows(left, shape.rows, shape, prepared.get());
    }
    for (int64_t panel = 0; panel < layout.panelCount(); ++panel) {
      part.weights = weights.get() + layout.offsetOf(panel);
      part.columns = layout.columnsOf(panel);
      part.width = layout.widthOf(panel);
      part.epilogue.moveWithin(whole, 0, layout.firstColumn(panel));
      kernel->multiply(part);
    }
  }
  reportMultiplyAdds(state, shape.rows * shape.depth * columns);
}

/// Each listed kernel, at those sizes of real layers for which this tier would choose it, and
/// each of GGUF's formats.
bool registerProducts() {
  struct Sizes {
    int64_t rows, depth, columns;
  };
  const cpu::Settings settings{.products = kernels::productKernelsFor(chosenTier())};
  for (const kernels::ProductKernel* kernel : settings.products) {
    for (const auto [rows, depth, columns] :
         {Sizes{112, 16, 96}, Sizes{112, 144, 24}, Sizes{196, 116, 116}, Sizes{49, 960, 160},
          Sizes{128, 384, 1536}, Sizes{196, 1024, 256}, Sizes{1, 1280, 1000}}) {
      for (const bool mayRoundRows : {false, true}) {
        const kernels::ProductShape shape{.format = kernel->format,
                                          .rows = rows,
                                          .depth = depth,
                                          .mayRoundRows = mayRoundRows,
                                          .blockSize = 32};
        if (shape.format != kernels::WeightFormat::kCodedBlocks &&
            cpu::chooseKernel(settings, shape) == kernel) {
          benchmark::RegisterBenchmark(
              concat(kernel->name, "/", rows, "x", depth, "x", columns).c_str(), product, kernel,
              shape, columns);
          break;
        }
      }
    }
  }
  for (const BlockTraits& traits : kBlockFormats) {
    for (const auto [rows, depth, columns] : {Sizes{128, 1536, 576}, Sizes{1, 1536, 576}}) {
      kernels::ProductShape shape{.rows = rows, .depth = depth};
      kernels::describeGgufBlocks(traits.format, shape);
      benchmark::RegisterBenchmark(concat(traits.name, "/", rows, "x", depth, "x", columns).c_str(),
                                   product, cpu::chooseKernel(settings, shape), shape, columns);
    }
  }
  return true;
}

[[maybe_unused]] const bool kRegistered = registerProducts();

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
  const int height = transform.down.side;
  const int width = transform.across.side;
  const Floats image(kChannels * height * width);
  const Floats positions(kPositionStride * height * width);
  const Floats result(kChannels * height * width);
  const kernels::WinogradSquare square{.lineStride = width * kChannels,
                                       .pixelStride = kChannels,
                                       .endRow = height,
                                       .endColumn = width};
  const kernels::WinogradInput input{image.data(), square, kChannels, transform.across.kernel};
  kernels::WinogradOutput output{.image = result.data(), .square = square, .activation = kRelu6};
  output.square.endRow = transform.down.tile;
  output.square.endColumn = transform.across.tile;
  for ([[maybe_unused]] auto iteration : state) {
    transform.transformInput(transform, input, positions.data(), kPositionStride);
    transform.transformOutput(transform, positions.data(), kPositionStride, kChannels, output);
  }
  reportMultiplyAdds(state, kChannels * height * width);
}

BENCHMARK(winogradTransforms)
    ->DenseRange(0, std::extent_v<decltype(kernels::WinogradKernels::transforms)> - 1);

}  // namespace
}  // namespace linnet
