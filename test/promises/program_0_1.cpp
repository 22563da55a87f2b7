/// A user's program for release 0.1, over the whole public C++ API. It must compile and pass,
/// unchanged, with every later release. Its argument is the folder files/0.1.
#include <linnet/extension.h>
#include <linnet/image.h>
#include <linnet/linnet.h>
#include <linnet/quantize.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)

namespace {

using namespace linnet;
namespace fs = std::filesystem;

void expect(bool holds, const char* claim) {
  if (!holds) {
    std::fprintf(stderr, "false: %s\n", claim);
    std::exit(1);
  }
}

template <typename T>
T take(Result<T> result) {
  expect(result.ok(), result ? "" : result.error().message().c_str());
  return *std::move(result);
}

std::span<const std::byte> bytesOf(std::string_view text) {
  return std::as_bytes(std::span(text));
}

// dense.lnn gives y = Relu(product), where product = x * [[1, 2], [3, -4]].
const std::vector<float> kInput = {1, 1, 2, 0};
const std::vector<float> kOutput = {4, 0, 2, 4};

bool runsRight(Session& session, float tolerance = 0) {
  return session.setInput("x", {kInput, {2, 2}}) && session.run() &&
         std::ranges::equal(take(session.output("y")).values<float>(), kOutput,
                            [&](float a, float b) { return std::abs(a - b) <= tolerance; });
}

void useTensors() {
  const Shape shape{1, 2, 1, 2};
  EXPECT(shape.valid() && shape.rank() == 4 && shape[1] == 2 && shape.elementCount() == 4);
  EXPECT(Shape(std::vector<int64_t>(shape.begin(), shape.end())) == shape);
  EXPECT(!Shape(std::vector<int64_t>(kMaxRank + 1)).valid());
  EXPECT(shape.toString() == "[1, 2, 1, 2]");
  EXPECT(nameOf(dataTypeOf<Float16>()) == "float16" && bitsOf(dataTypeOf<BFloat16>()) == 16);
  using enum DataType;
  for (const DataType type : {kFloat32, kUInt8, kInt8, kUInt16, kInt16, kInt32, kInt64, kBool,
                              kFloat16, kFloat64, kUInt32, kUInt64, kBFloat16, kUInt4, kInt4}) {
    EXPECT(take(Tensor::zeros(type, {8})).view().byteSize() == static_cast<size_t>(bitsOf(type)));
  }

  const TensorView planes(kInput, shape);
  EXPECT(planes.capacity() == 4 && planes.data() == kInput.data() &&
         TensorView().type() == kUndefined);
  Tensor pixels = take(Tensor::zeros(kInt32, {1, 1, 2, 2}));
  EXPECT(copyTensor(planes, pixels.mutableView(), LayoutChange::kNchwToNhwc));
  EXPECT(pixels.values<int32_t>()[1] == 2);
  std::vector<float> back(4);
  EXPECT(copyTensor(take(Tensor::copyOf(pixels)), {back, shape}, LayoutChange::kNhwcToNchw));
  EXPECT(back == kInput);
  const Tensor parsed = take(Tensor::fromOnnxProto(bytesOf("\x08\x01\x10\x02\x4a\x01\x07")));
  EXPECT(parsed.type() == kUInt8 && parsed.shape() == Shape{1} && parsed.values<uint8_t>()[0] == 7);
}

void useErrors() {
  using enum ErrorCode;
  for (const ErrorCode code : {kInvalidModel, kUnsupported, kBadInput, kBadOption, kOutOfMemory,
                               kIo, kCancelled, kNotFinite, kInternal}) {
    const Status status = Error(code, "why");
    EXPECT(!status.ok() && status.error().code() == code && status.error().message() == "why");
  }
  EXPECT(Interpreter::fromFile("/no/such/file").error().code() == kIo);
}

void useModels(const fs::path& files, const fs::path& scratch) {
  for (const auto& entry : fs::directory_iterator(files)) {
    if (entry.path().extension() == ".lnn") {
      take(take(Interpreter::fromFile(entry.path())).createSession());
    }
  }
  const Interpreter model = take(Interpreter::fromFile(files / "dense.lnn"));
  const TensorInfo& input = model.inputs().at(0);
  EXPECT(input.name == "x" && input.type == DataType::kFloat32 && !input.channelsLast);
  const Dimension& rows = input.shape->at(0);
  EXPECT(!rows.size && rows.name == "rows" && model.outputs().size() == 1);
  const ModelSummary& summary = model.summary();
  EXPECT(summary.format == "lnn" && summary.weightCount == 4 && summary.weightBytes == 16);
  const OperatorCount& first = summary.operators.at(0);
  EXPECT(first.op == "MatMul" && first.count == 1 && !summary.madeUpWeights);

  EXPECT(model.save(scratch / "copy.lnn"));
  std::ifstream file(scratch / "copy.lnn", std::ios::binary);
  const auto bytes = std::make_shared<std::string>(std::istreambuf_iterator<char>(file),
                                                   std::istreambuf_iterator<char>());
  const LoadOptions options{
      .externalDataFolder = scratch, .makeUpMissingWeights = false, .varyInputSizes = true};
  for (const Interpreter& copy : {take(Interpreter::fromBuffer(bytesOf(*bytes), options)),
                                  take(Interpreter::fromBuffer(bytesOf(*bytes), bytes))}) {
    Session session = take(copy.createSession());
    EXPECT(runsRight(session) && copy.summary().producer == summary.producer);
  }
}

void useRuntimes(const Interpreter& model, const fs::path& scratch) {
  const CpuInfo cpu = take(cpuInfo());
  const CoreGroupInfo& cores = cpu.groups.at(0);
  EXPECT(std::ranges::count(cpu.tiers, cpu.isa) == 1 && cpu.defaultThreads >= 1);
  EXPECT(cores.physicalCores >= 1 && cores.maxFrequencyKhz >= 0 && take(measurePeakGflops()) > 0);
  std::printf("Linnet %s: dot %d, i8mm %d, fp16 %d, bf16 %d\n", std::string(version()).c_str(),
              cpu.hasDotProduct, cpu.hasInt8Matrix, cpu.hasFloat16, cpu.hasBFloat16);

  Runtime runtime = take(Runtime::create({.threads = 2,
                                          .power = PowerMode::kHigh,
                                          .decreaseRate = 40,
                                          .weightFolder = scratch,
                                          .cacheWeights = true,
                                          .weightFileBytes = 1 << 20,
                                          .activationFolder = scratch}));
  const SharedArena arena = take(SharedArena::create(runtime));
  Session session = take(model.createSession({.runtime = runtime, .arena = arena}));
  EXPECT(runsRight(session) && session.runtime().threads() == 2);
  const MemoryUse use = runtime.memoryUse();
  EXPECT(use.weights + use.mapped > 0 && use.activations >= arena.bytes());
  runtime.releaseMemory();
  EXPECT(runtime.memoryUse().reclaimable == 0 && arena && !Runtime() && !SharedArena());
  for (const PowerMode power : {PowerMode::kLow, PowerMode::kNormal}) {
    EXPECT(runtime.reset({.threads = 1, .power = power, .cpus = {cores.cpus.at(0)}}));
    EXPECT(runsRight(session));
  }
}

void useOptions(const Interpreter& model) {
  for (const auto& [precision, memory] : {std::pair(Precision::kFp32, MemoryMode::kLow),
                                          std::pair(Precision::kFp16, MemoryMode::kNormal),
                                          std::pair(Precision::kBf16, MemoryMode::kHigh)}) {
    Session session = take(model.createSession({.threads = 1,
                                                .precision = precision,
                                                .memory = memory,
                                                .memoryLimit = 1 << 24,
                                                .extraOutputs = {"product"},
                                                .checkNan = true,
                                                .seed = 1,
                                                .planCacheSize = 2,
                                                .optimize = true,
                                                .backend = "cpu"}));
    EXPECT(runsRight(session) && session.weightPrecision() == precision);
    EXPECT(session.precision() == precision || session.precision() == Precision::kFp32);
    EXPECT(session.outputCount() == 2 && take(session.output(1)).values<float>()[1] == -2);
  }
}

void useSessions(const Interpreter& model) {
  Session session = take(model.createSession());
  const MemoryPlan plan = take(session.planMemory(std::array{Shape{2, 2}}));
  EXPECT(plan.weights > 0 && plan.separate > 0 && plan.peakLive <= plan.arena);
  EXPECT(session.setInput(0, {kInput, {2, 2}}, LayoutChange::kNone) && session.resize());
  EXPECT(take(session.outputShape(0)) == Shape{2, 2} && session.memory().weights > 0);

  std::vector<float> output(4);
  EXPECT(session.bindInput("x", {kInput, {2, 2}}) && session.bindInput(0, {kInput, {2, 2}}));
  EXPECT(session.bindOutput("y", {output, {2, 2}}) && session.run() && output == kOutput);
  EXPECT(session.bindOutput(0, MutableTensorView()));

  const auto look = [](const OperatorEvent& event) {
    return !event.op.empty() && event.flops >= 0 && !event.inputs.empty() &&
           !event.outputs.empty() && event.name.size() + event.algorithm.size() > 0;
  };
  EXPECT(session.run({.before = look, .after = look}));
  const auto stop = [&](const OperatorEvent&) {
    session.cancel();
    return false;
  };
  EXPECT(session.run({.before = stop}).error().code() == ErrorCode::kCancelled);

  const Profile profile = take(session.profile());
  const OperatorProfile& step = profile.operators.at(0);
  EXPECT(step.outputShape == Shape{2, 2} && step.flops > 0 && !step.op.empty());
  EXPECT(step.startMs >= 0 && step.durationMs <= profile.totalMs && !step.algorithm.empty());
  EXPECT(take(toTraceJson({&profile, 1})).find(step.name) != std::string::npos);
  session.releaseMemory();
  EXPECT(runsRight(session));
}

void useQuantizer(const Interpreter& model) {
  size_t runs = 0;
  QuantizeOptions options{.sampleCount = 1,
                          .sample = [](size_t) -> Result<std::vector<Tensor>> {
                            std::vector<Tensor> inputs;
                            inputs.push_back(take(Tensor::copyOf({kInput, {2, 2}})));
                            return inputs;
                          },
                          .calibration = Calibration::kPercentile,
                          .percentile = 100,
                          .blockSize = 16,
                          .keepFloat = {},
                          .progress = [&](size_t done, size_t /*total*/) { runs = done; },
                          .runtime = take(Runtime::create())};
  for (const Quantization type : {Quantization::kInt8, Quantization::kFp16Weights,
                                  Quantization::kInt8Weights, Quantization::kInt4Weights}) {
    options.type = type;
    const QuantizedModel result = take(quantize(model, options));
    const QuantizedLayer& layer = result.layers.at(0);
    EXPECT(layer.name == "product" && layer.op == "MatMul" && bitsOf(layer.weightType) < 32);
    EXPECT(layer.weightError < 0.1 && layer.outputError < 0.1 && result.outputErrors.at(0) < 0.1);
    Session session = take(result.model.createSession());
    EXPECT(runsRight(session, 0.1F) && runs > 0);
    options.calibration = Calibration::kMinMax;
  }
}

void useImages() {
  const ImageTransform doubling = ImageTransform::scaling(2, 2).then(ImageTransform::rotation(0));
  EXPECT(doubling.inverse()->map({4, 6}).y == 3 && doubling.matrix[0] == 2);
  EXPECT(ImageTransform::crop({0, 0}, {4, 4}, {2, 2}).matrix == doubling.matrix);
  EXPECT(ImageTransform::letterbox({4, 4}, {2, 2}).matrix == doubling.matrix);
  EXPECT(
      ImageTransform::between(std::array{ImagePoint{0, 0}}, std::array{ImagePoint{1, 2}})->matrix ==
      ImageTransform::translation(1, 2).matrix);

  const std::vector<uint8_t> grey(16, 128);
  using enum PixelFormat;
  for (const PixelFormat format : {kRgb, kBgr, kRgba, kBgra, kGray, kNv12, kNv21, kI420}) {
    for (const ImageFilter filter :
         {ImageFilter::kNearest, ImageFilter::kBilinear, ImageFilter::kAntialiased}) {
      const ImageView image{.pixels = grey.data(),
                            .format = format,
                            .size = {.width = 2, .height = 2},
                            .stride = 0,
                            .chroma = {},
                            .chromaStride = 0,
                            .encoding = YuvEncoding::kBt601Full};
      std::vector<float> pixel(3);
      EXPECT(convertImage(image, {pixel, {1, 1, 3}},
                          {.format = kBgr,
                           .layout = ImageLayout::kNhwc,
                           .transform = doubling,
                           .filter = filter,
                           .padding = std::array<uint8_t, 4>{},
                           .mean = {28, 28, 28},
                           .scale = {2, 2, 2}}));
      EXPECT(std::abs(pixel[1] - 200) < 0.01);
    }
  }
  EXPECT(YuvEncoding::kBt601Limited != YuvEncoding::kBt709Limited);
  EXPECT(ImageOptions().layout == ImageLayout::kNchw);
}

class Rectifier final : public ext::Execution {
 public:
  Result<ext::Task> resize(ext::ResizeContext& context) override {
    EXPECT(context.inputs()[0].shape() == context.outputs()[0].shape());
    context.setScratchBytes(context.workerCount());
    context.describe("by hand", 1);
    return ext::Task([](const ext::RunContext& run) {
      const std::span<const float> from = run.inputs()[0].values<float>();
      return run.parallelFor(std::ssize(from), 1, [&](int64_t begin, int64_t end, int worker) {
        EXPECT(worker < std::ssize(run.scratch()));
        std::transform(from.begin() + begin, from.begin() + end,
                       run.outputs()[0].values<float>().begin() + begin,
                       [](float value) { return std::max(value, 0.0F); });
      });
    });
  }

  static Result<std::unique_ptr<ext::Execution>> create(const ext::NodeView& node) {
    EXPECT(node.name().empty() && node.inputCount() == 1 && node.outputCount() == 1);
    EXPECT(node.inputType(0) == DataType::kFloat32 && node.inputRank(0) != 9 && !node.constant(0));
    EXPECT(!node.integer("a") && !node.real("a") && !node.text("a") && !node.tensor("a"));
    EXPECT(node.integers("a").empty() && node.reals("a").empty());
    return std::unique_ptr<ext::Execution>(std::make_unique<Rectifier>());
  }
};

class CustomRectifier final : public ext::CustomOperator {
 public:
  std::string name() const override { return "sample.Rectify"; }
  Status inferTypes(const ext::NodeView&, std::span<DataType>) const override { return {}; }
  Status inferShapes(const ext::NodeView&, std::span<const Shape>,
                     std::span<Shape>) const override {
    return {};
  }
  bool keepsShape() const override { return true; }
  Result<std::unique_ptr<ext::Execution>> createExecution(
      const ext::NodeView& node) const override {
    return Rectifier::create(node);
  }
};

class Device final : public ext::Backend {
 public:
  Result<std::unique_ptr<ext::Execution>> createExecution(const ext::NodeView& node) override {
    return Rectifier::create(node);
  }
  Result<void*> reserveArena(size_t bytes) override {
    memory_.resize(bytes + 1);
    return memory_.data();
  }
  void releaseArena() noexcept override { memory_.clear(); }
  Status upload(const TensorView& host, const MutableTensorView& device) override {
    return copyTensor(host, device);
  }
  Status download(const TensorView& device, const MutableTensorView& host) override {
    return copyTensor(device, host);
  }

 private:
  std::vector<float> memory_;
};

class DeviceRuntime final : public ext::BackendRuntime {
 public:
  bool accepts(const ext::NodeView& node) const override { return node.op() == "Relu"; }
  Result<std::unique_ptr<ext::Backend>> createBackend() const override {
    return std::unique_ptr<ext::Backend>(std::make_unique<Device>());
  }
};

void useExtensions(const Interpreter& model, const fs::path& files) {
  const auto create = []() -> Result<std::shared_ptr<const ext::BackendRuntime>> {
    return std::shared_ptr<const ext::BackendRuntime>(std::make_shared<DeviceRuntime>());
  };
  EXPECT(ext::registerBackend("device", {.create = create, .probe = true}));
  EXPECT(std::ranges::count(take(ext::availableBackends()), "device") == 1);
  Session onDevice = take(model.createSession({.backend = "device"}));
  EXPECT(runsRight(onDevice));

  const LoadOptions options{.customOperators = {std::make_shared<CustomRectifier>()}};
  Session custom =
      take(take(Interpreter::fromFile(files / "custom.onnx", options)).createSession());
  EXPECT(runsRight(custom));
}

}  // namespace

int main(int argumentCount, char** arguments) {
  EXPECT(argumentCount == 2);
  const fs::path files = arguments[1];
  const fs::path scratch =
      fs::temp_directory_path() / ("linnet-" + std::to_string(std::random_device()()));
  fs::create_directory(scratch);
  const Interpreter model = take(Interpreter::fromFile(files / "dense.lnn"));
  useTensors();
  useErrors();
  useModels(files, scratch);
  useRuntimes(model, scratch);
  useOptions(model);
  useSessions(model);
  useQuantizer(model);
  useImages();
  useExtensions(model, files);
  fs::remove_all(scratch);
}
