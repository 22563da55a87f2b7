#pragma once

#include <linnet/data_type.h>
#include <linnet/export.h>
#include <linnet/model_properties.h>
#include <linnet/session.h>
#include <linnet/session_options.h>
#include <linnet/status.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace linnet {

namespace ext {
class CustomOperator;
}

struct Dimension {
  std::optional<std::int64_t> size;  ///< Empty if it can vary.
  std::string name;                  ///< Such as "batch"; may be empty.
};

/// An input or output as the model declares it.
struct TensorInfo {
  std::string name;
  DataType type = DataType::kUndefined;
  std::optional<std::vector<Dimension>> shape;  ///< Empty if even the rank can vary.

  /// Whether the model marks it as NHWC. Only `.mnn` files have such marks.
  bool channelsLast = false;
};

struct OperatorCount {
  std::string op;
  std::size_t count = 0;
};

/// The model after constant folding, subgraphs included.
struct ModelSummary {
  std::string format;  ///< "onnx", "gguf", "mnn" or "lnn".
  std::string producer;
  std::vector<OperatorCount> operators;  ///< By name.
  std::size_t weightCount = 0;
  std::size_t weightBytes = 0;
  bool madeUpWeights = false;  ///< See LoadOptions::makeUpMissingWeights.
};

/// Later releases add fields at the end, so set them by name.
struct LoadOptions {
  /// For fromBuffer: the folder that holds the model's external data.
  std::string externalDataFolder{};

  std::vector<std::shared_ptr<const ext::CustomOperator>> customOperators{};

  /// Gives seeded, non-zero weights to a `.mnn` benchmark graph, which has none and is otherwise
  /// refused. It can then be timed, but its results mean nothing.
  bool makeUpMissingWeights = false;

  /// Lets every size of a `.mnn` file's inputs vary, as MNN does. Other formats ignore it.
  bool varyInputSizes = false;

  /// Uses weights in place from mapped files, so that processes share them and the system can page
  /// them out. Writing into such a file then changes results, and cutting it kills the process.
  bool mapFiles = false;
};

/// A loaded model. It is immutable and thread-safe, and copies refer to the same model.
class LINNET_API Interpreter {
 public:
  /// Reads an ONNX, GGUF, `.mnn` or `.lnn` file, told apart by content. If the file or its external
  /// data changes afterwards, a call gives the loaded model's result or fails with ErrorCode::kIo.
  static Result<Interpreter> fromFile(const std::string& path,
                                      const LoadOptions& options = {}) noexcept;

  /// Copies the bytes.
  static Result<Interpreter> fromBuffer(std::span<const std::byte> bytes,
                                        const LoadOptions& options = {}) noexcept;

  /// Reads the bytes in place, and holds `owner` for as long as it needs them.
  static Result<Interpreter> fromBuffer(std::span<const std::byte> bytes,
                                        std::shared_ptr<const void> owner,
                                        const LoadOptions& options = {}) noexcept;

  const std::vector<TensorInfo>& inputs() const noexcept;
  const std::vector<TensorInfo>& outputs() const noexcept;
  const ModelSummary& summary() const noexcept;
  const ModelProperties& properties() const noexcept;

  /// A decoder's KV caches, for SessionOptions::state. They are found by the names that exporters
  /// give them, such as "past_key_values.0.key" and "present.0.key".
  Result<std::vector<StatePair>> cachePairs() const noexcept;

  /// Loads the same bytes again under other options, of which `externalDataFolder` and `mapFiles`
  /// stay as they were. These two calls refuse a model that `quantize` made.
  Result<Interpreter> reload(const LoadOptions& options) const noexcept;

  /// A copy of the file or buffer that the model was loaded from, as it was then.
  Result<std::vector<std::byte>> sourceBytes() const noexcept;

  /// Sessions share packed weights and may run at the same time.
  Result<Session> createSession(const SessionOptions& options = {}) const noexcept;

  /// Writes the model as `.lnn`. The file appears whole or not at all. It keeps the permissions of
  /// one that it replaces, but is no more readable than the model's own files.
  Status save(const std::string& path) const noexcept;

 private:
  friend struct ApiAccess;
  struct State;
  explicit Interpreter(std::shared_ptr<const State> state) noexcept;
  std::shared_ptr<const State> state_;
};

}  // namespace linnet
