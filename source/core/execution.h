/// How a backend runs one node: `resize` plans for a shape, and the Task that it returns computes.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "threading/workers.h"

namespace linnet {

class ResizeContext;
class RunContext;

/// Computes a node at one shape. It holds all that resize worked out, so a session can keep plans
/// for several shapes. It must not allocate. It is skipped when it is empty, and when no output has
/// any element.
///
/// A std::function would need the code to copy each task's captures, which is 1% of the library.
class Task {
 public:
  Task() = default;

  template <typename Body>
  requires(!std::same_as<Body, Task> && std::invocable<Body&, const RunContext&>) Task(Body body)
      : body_(new Body(std::move(body)), [](void* held) { delete static_cast<Body*>(held); }),
        call_([](void* held, const RunContext& run) { (*static_cast<Body*>(held))(run); }) {}

  explicit operator bool() const { return body_ != nullptr; }
  void operator()(const RunContext& run) const { call_(body_.get(), run); }

 private:
  std::unique_ptr<void, void (*)(void*)> body_{nullptr, nullptr};
  void (*call_)(void*, const RunContext&) = nullptr;
};

/// One node in one session.
class Execution {
 public:
  virtual ~Execution() = default;

  /// The shape rule has accepted the inputs and sized the outputs.
  virtual Task resize(ResizeContext& context) = 0;
};

/// A tensor as a plan sees it.
struct Operand {
  DataType type = kUndefined;  ///< Undefined if the input or output is absent.
  Dims dims;

  /// Elements from one row of the last axis to the next. It passes the row's length only for a
  /// value stored inside its `Value::host`, which only creators with `stridedRows` ever meet.
  int64_t rowStride = 0;

  int rank() const { return dims.size(); }
  int64_t count() const { return elementCount(dims); }
  int64_t bytes() const { return byteSize(type, count()); }
};

/// Arena memory that lasts for one call of a Task, 64-byte aligned and uninitialised.
template <typename T>
struct Scratch {
  int64_t offset = 0;
  bool perWorker = false;
};

/// What the planner and an Execution tell each other about one node.
struct StepPlan {
  struct Input : Operand {
    const Constant* constant = nullptr;
    const void* knownData = nullptr;  ///< For other `shapeInputs`; at any alignment.
    bool readAtRun = true;
  };

  struct Output : Operand {
    int viewOf = -1;
    int64_t viewOffset = 0;
    uint32_t mayOverwrite = 0;  ///< A bit for each input.
  };

  std::vector<Input> inputs;
  std::vector<Output> outputs;
  int64_t scratchBytes = 0;
  int64_t workerScratchBytes = 0;  ///< For each worker.
  std::string algorithm;
  double flops = 0;
};

class ResizeContext {
 public:
  ResizeContext(const Node& node, StepPlan& step, int workerCount)
      : node_(node), step_(step), workerCount_(workerCount) {}

  const Node& node() const { return node_; }
  const Attributes& attributes() const { return node_.attributes; }

  int inputCount() const { return static_cast<int>(step_.inputs.size()); }
  int outputCount() const { return static_cast<int>(step_.outputs.size()); }
  bool hasInput(int index) const { return node_.input(index) != kNoValue; }
  bool hasOutput(int index) const { return node_.output(index) != kNoValue; }
  const Operand& input(int index) const { return step_.inputs[index]; }

  /// With `dataDependentShape`, only the type is set.
  const Operand& output(int index) const { return step_.outputs[index]; }

  /// The elements of a constant or of one of the operator's `shapeInputs`. Empty if it is absent.
  Integers integers(int index) const;
  std::vector<double> reals(int index) const;

  /// Null if the input is absent or not constant.
  const Constant* constant(int index) const;

  /// As `constant`, but the Task will not be given the input: it is packed, or the Task keeps the
  /// blob. That spares large weights an aligned copy.
  const Constant* takeConstant(int index);

  /// It may shape how work is divided, but never the algorithm or the order of a sum.
  int workerCount() const { return workerCount_; }

  template <typename T>
  Scratch<T> scratch(int64_t count) {
    return {reserve(count, sizeof(T), step_.scratchBytes), false};
  }

  /// `count` elements for each worker.
  template <typename T>
  Scratch<T> workerScratch(int64_t count) {
    return {reserve(count, sizeof(T), step_.workerScratchBytes), true};
  }

  /// Declares that an output is a dense run of an input's bytes, so the Task need not write it. The
  /// planner shares the memory, or copies where it cannot.
  void makeView(int output, int input, int64_t byteOffset = 0);

  /// Declares that the Task is still right if an output has the same address as an input. The
  /// planner may do that when both are dense and of one size, and nothing else needs the input.
  void allowInPlace(int output, int input);

  /// For profiles. Flops are those of the direct computation, with a multiply-add as two.
  void describe(std::string algorithm, double flops = 0);

 private:
  /// Adds to `total`, and returns the offset.
  static int64_t reserve(int64_t count, size_t elementSize, int64_t& total);

  const Node& node_;
  StepPlan& step_;
  int workerCount_;
};

/// Gives memory to the outputs of an operator with `dataDependentShape`.
class OutputAllocator {
 public:
  virtual void* allocate(int output, const Dims& dims) = 0;

 protected:
  ~OutputAllocator() = default;
};

struct ScratchMemory {
  std::byte* shared = nullptr;
  std::byte* workers = nullptr;
  int64_t workerStride = 0;
};

/// The addresses of one node's tensors in this run. They are aligned only for their element type,
/// and nothing beyond a tensor's last element may be touched.
class RunContext {
 public:
  RunContext(std::span<void* const> inputs, std::span<void* const> outputs,
             const ScratchMemory& scratch, Workers& workers, OutputAllocator& allocator)
      : inputs_(inputs),
        outputs_(outputs),
        scratch_(scratch),
        workers_(workers),
        allocator_(allocator) {}

  /// Null if the input is absent or was taken.
  template <typename T = std::byte>
  const T* input(size_t index) const {
    return index < inputs_.size() ? static_cast<const T*>(inputs_[index]) : nullptr;
  }

  /// Null if the output is absent.
  template <typename T = std::byte>
  T* output(size_t index) const {
    return index < outputs_.size() ? static_cast<T*>(outputs_[index]) : nullptr;
  }

  template <typename T>
  T* scratch(Scratch<T> handle, int worker = 0) const {
    std::byte* start =
        handle.perWorker ? scratch_.workers + worker * scratch_.workerStride : scratch_.shared;
    return reinterpret_cast<T*>(start + handle.offset);
  }

  /// An operator with `dataDependentShape` calls this once for each output that is present.
  template <typename T = std::byte>
  T* allocateOutput(int index, const Dims& dims) const {
    return static_cast<T*>(allocator_.allocate(index, dims));
  }

  /// The same tensors, with loops going to other workers.
  RunContext on(Workers& workers) const {
    return {inputs_, outputs_, scratch_, workers, allocator_};
  }

  Workers& workers() const { return workers_; }
  void parallelFor(const Loop& loop, LoopBody body) const { workers_.parallelFor(loop, body); }

 private:
  std::span<void* const> inputs_;
  std::span<void* const> outputs_;
  ScratchMemory scratch_;
  Workers& workers_;
  OutputAllocator& allocator_;
};

}  // namespace linnet
