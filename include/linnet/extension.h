/// Custom operators and backends. An exception that their code throws becomes ErrorCode::kInternal.
#pragma once

#include <linnet/data_type.h>
#include <linnet/export.h>
#include <linnet/shape.h>
#include <linnet/status.h>
#include <linnet/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::ext {

/// A node, with the meaning that ONNX's newest opset gives its operator. The view lasts for the
/// call that it is passed to. What it gives to a `createExecution` lasts as long as the Execution.
class LINNET_API NodeView {
 public:
  virtual std::string_view name() const = 0;

  /// "Conv", or "domain.Name" outside ONNX's own domain.
  virtual std::string_view op() const = 0;

  /// These count optional ones that are left out.
  virtual std::size_t inputCount() const = 0;
  virtual std::size_t outputCount() const = 0;

  /// Undefined if the input is absent.
  virtual DataType inputType(std::size_t index) const = 0;

  /// Empty if it is absent, or not known before a run.
  virtual std::optional<std::size_t> inputRank(std::size_t index) const = 0;

  /// The value of an input that is constant. Shape and type rules are given none.
  virtual std::optional<TensorView> constant(std::size_t index) const = 0;

  /// An attribute that is missing, or of another kind, gives nothing.
  virtual std::optional<std::int64_t> integer(std::string_view attribute) const = 0;
  virtual std::optional<float> real(std::string_view attribute) const = 0;
  virtual std::optional<std::string_view> text(std::string_view attribute) const = 0;
  virtual std::span<const std::int64_t> integers(std::string_view attribute) const = 0;
  virtual std::span<const float> reals(std::string_view attribute) const = 0;
  virtual std::optional<TensorView> tensor(std::string_view attribute) const = 0;

 protected:
  ~NodeView() = default;
};

/// One node's tensors in a run. They are dense, and absent ones are undefined views.
class LINNET_API RunContext {
 public:
  virtual std::span<const TensorView> inputs() const = 0;
  virtual std::span<const MutableTensorView> outputs() const = 0;

  /// What the Execution asked for: host memory, 64-byte aligned and uninitialised.
  virtual std::span<std::byte> scratch() const = 0;

  /// Computes the items from `begin` up to `end`. No two calls at once have the same `worker`.
  using LoopBody = std::function<void(std::int64_t begin, std::int64_t end, int worker)>;

  /// Shares items between the session's threads, if their cost makes that worthwhile. It fails
  /// once the run is cancelled. A body passed through std::ref allocates nothing.
  virtual Status parallelFor(std::int64_t count, double flopsPerItem,
                             const LoopBody& body) const = 0;

 protected:
  ~RunContext() = default;
};

/// One node's tensors at a new shape. The views have types and shapes but no data.
class LINNET_API ResizeContext {
 public:
  virtual std::span<const TensorView> inputs() const = 0;
  virtual std::span<const TensorView> outputs() const = 0;

  /// Every `worker` of the Task's loops is below this.
  virtual int workerCount() const = 0;

  virtual void setScratchBytes(std::size_t bytes) = 0;

  /// For profiles.
  virtual void describe(std::string_view algorithm, double flops) = 0;

 protected:
  ~ResizeContext() = default;
};

/// Computes a node at one shape. A session keeps Tasks for several shapes, so each must hold all
/// that `resize` worked out. It is skipped when no output has an element.
using Task = std::function<Status(const RunContext&)>;

/// One node in one session. It outlives its Tasks.
class LINNET_API Execution {
 public:
  virtual ~Execution() = default;
  virtual Result<Task> resize(ResizeContext& context) = 0;
};

/// An operator that Linnet lacks, given in LoadOptions. Several threads may call it at once. Its
/// nodes run on the host, and are never folded or merged.
class LINNET_API CustomOperator {
 public:
  virtual ~CustomOperator() = default;

  /// "domain.Name".
  virtual std::string name() const = 0;

  /// Checks a node at load and sets its output types, which start as the first input's.
  virtual Status inferTypes(const NodeView& node, std::span<DataType> outputs) const = 0;

  /// Checks input shapes and sets output shapes, which start as the first input's.
  virtual Status inferShapes(const NodeView& node, std::span<const Shape> inputs,
                             std::span<Shape> outputs) const = 0;

  /// Promises that every output has the first input's shape, so that the nodes after it can be
  /// optimised even where sizes vary.
  virtual bool keepsShape() const { return false; }

  virtual Result<std::unique_ptr<Execution>> createExecution(const NodeView& node) const = 0;
};

/// A backend within one session. Its tensors lie in its own memory, which Linnet never reads or
/// writes. Constants, and inputs that decide shapes, stay in the host's.
class LINNET_API Backend {
 public:
  virtual ~Backend() = default;

  /// For a node that the runtime has accepted. The Backend outlives the Execution.
  virtual Result<std::unique_ptr<Execution>> createExecution(const NodeView& node) = 0;

  /// The address of at least `bytes` bytes, never null, which Linnet adds offsets to. It is called
  /// in every run, and the contents need not survive it.
  virtual Result<void*> reserveArena(std::size_t bytes) = 0;
  virtual void releaseArena() noexcept = 0;

  virtual Status upload(const TensorView& host, const MutableTensorView& device) = 0;
  virtual Status download(const TensorView& device, const MutableTensorView& host) = 0;
};

/// What the sessions on one backend share. Several threads may call it at once.
class LINNET_API BackendRuntime {
 public:
  virtual ~BackendRuntime() = default;

  /// Whether it runs the node at any size. What it declines runs on the CPU.
  virtual bool accepts(const NodeView& node) const = 0;

  virtual Result<std::unique_ptr<Backend>> createBackend() const = 0;
};

/// Later releases add fields at the end, so set them by name.
struct BackendCreator {
  /// Called when the runtime is first needed, and not again once it has succeeded. It must not call
  /// the two functions below.
  std::function<Result<std::shared_ptr<const BackendRuntime>>()> create{};

  /// Has `availableBackends` list it only if it can make a runtime.
  bool probe = false;
};

/// Makes a backend known to the whole process. A name that is taken is refused.
LINNET_API Status registerBackend(std::string_view name, BackendCreator creator) noexcept;

/// The names that SessionOptions::backend takes, "cpu" first.
LINNET_API Result<std::vector<std::string>> availableBackends() noexcept;

}  // namespace linnet::ext
