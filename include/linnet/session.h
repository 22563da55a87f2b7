#pragma once

#include <linnet/export.h>
#include <linnet/session_options.h>
#include <linnet/status.h>
#include <linnet/tensor.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace linnet {

/// One operator as it runs, which may stand for several of the model's nodes. Its tensors are in
/// the backend's own layout. Everything in it is valid only during the callback.
struct OperatorEvent {
  std::string_view name;
  std::string_view op;
  std::string_view algorithm;
  double flops = 0;
  std::span<const TensorView> inputs;   ///< Packed weights and absent inputs are undefined views.
  std::span<const TensorView> outputs;  ///< Hold their values only after the operator.
};

/// Each returns false to end the run with ErrorCode::kCancelled. Either may be empty.
struct Callbacks {
  std::function<bool(const OperatorEvent&)> before{};
  std::function<bool(const OperatorEvent&)> after{};
};

struct OperatorProfile {
  std::string name;
  std::string op;
  std::string algorithm;
  Shape outputShape;
  double flops = 0;    ///< Of the direct computation, with a multiply-add as two.
  double startMs = 0;  ///< Since the run began.
  double durationMs = 0;
};

/// The operators of one run, in order.
struct Profile {
  std::vector<OperatorProfile> operators;
  double totalMs = 0;
};

/// The runs one after another as Trace Event JSON, which Perfetto opens.
LINNET_API Result<std::string> toTraceJson(std::span<const Profile> runs) noexcept;

/// In bytes. Where shapes depend on values, it covers the segments planned so far.
struct MemoryPlan {
  std::size_t weights = 0;   ///< Packed, or read in place. Sessions of one model share them.
  std::size_t arena = 0;     ///< Activations and scratch.
  std::size_t separate = 0;  ///< Inputs, outputs, and values passed between segments.
  std::size_t peakLive = 0;  ///< The most that is live in the arena at once: its lower bound.
};

/// Runs one model. It keeps alive all that it needs, and still works after any error. Only `cancel`
/// may be called while another thread uses it.
///
/// Inputs and outputs are dense, in the layout and type that the model declares. They are chosen by
/// name, or by position in Interpreter::inputs and Interpreter::outputs.
class LINNET_API Session {
 public:
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Copies an input, converting it as copyTensor does. It holds until it is set or bound again.
  Status setInput(std::string_view name, const TensorView& value,
                  LayoutChange change = LayoutChange::kNone) noexcept;
  Status setInput(std::size_t index, const TensorView& value,
                  LayoutChange change = LayoutChange::kNone) noexcept;

  /// Has every run read the caller's memory, which must be of the input's type and stay valid.
  Status bindInput(std::string_view name, const TensorView& value) noexcept;
  Status bindInput(std::size_t index, const TensorView& value) noexcept;

  /// Has every run write into the caller's memory, which must be of the output's type, hold at
  /// least its elements, and overlap nothing else that is bound. An undefined view unbinds.
  Status bindOutput(std::string_view name, const MutableTensorView& buffer) noexcept;
  Status bindOutput(std::size_t index, const MutableTensorView& buffer) noexcept;

  /// The memory that a run would need with inputs of these shapes, in order. Allocates none of it.
  Result<MemoryPlan> planMemory(std::span<const Shape> inputShapes) noexcept;

  /// Plans, packs and allocates for the inputs as they stand. `run` does so itself when needed.
  Status resize() noexcept;

  /// After the first run at a shape, this allocates nothing.
  Status run() noexcept;
  Status run(const Callbacks& callbacks) noexcept;

  /// Runs once, timing each operator.
  Result<Profile> profile() noexcept;

  /// Ends the run in progress, if there is one, with ErrorCode::kCancelled.
  void cancel() noexcept;

  /// A result of the last run, valid until the next run, resize or releaseMemory.
  Result<TensorView> output(std::string_view name) const noexcept;
  Result<TensorView> output(std::size_t index) const noexcept;

  /// An output's shape after a run, or already after `resize` unless it has to wait for an operator
  /// whose shapes depend on values. That tells how much memory to bind.
  Result<Shape> outputShape(std::size_t index) const noexcept;

  /// The model's outputs and then the extra ones.
  std::size_t outputCount() const noexcept;

  /// Puts each value of SessionOptions::state back to zeros, and empties the caches. A run that
  /// fails or is cancelled leaves the state as it was.
  Status resetState() noexcept;

  /// A copy of a value of the state, by the name of its input.
  Result<Tensor> copyState(std::string_view input) const noexcept;

  /// How many tokens the caches hold. A cache is a value of the state that each run makes longer.
  std::int64_t cacheLength() const noexcept;

  /// Forgets all but the first `length` tokens of the caches. It is refused if any of the state is
  /// not a cache of them all, as that of a recurrent layer or a sliding window is not.
  Status truncateCache(std::int64_t length) noexcept;

  /// Makes room for `length` tokens, so that no run up to there has to grow the caches.
  Status reserveCache(std::int64_t length) noexcept;

  /// What the current plan uses.
  MemoryPlan memory() const noexcept;

  /// Gives plans, their packed weights, outputs and the arena back to the system. The next run
  /// makes them again at the size it needs.
  void releaseMemory() noexcept;

  Runtime runtime() const noexcept;

  /// What convolutions and matrix products multiply in: the precision asked for if the CPU has
  /// instructions for it, and otherwise fp32. The profile says what each operator used.
  Precision precision() const noexcept;

  /// What their weights are kept in.
  Precision weightPrecision() const noexcept;

 private:
  friend struct ApiAccess;
  struct State;
  explicit Session(std::unique_ptr<State> state) noexcept;
  std::unique_ptr<State> state_;
};

}  // namespace linnet
