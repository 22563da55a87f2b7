#pragma once

#include <linnet/session.h>

#include <memory>
#include <span>

#include "api/bindings.h"
#include "api/held_state.h"
#include "api/model.h"
#include "backend/cpu/cpu_backend.h"
#include "core/executor.h"
#include "core/observer.h"

namespace linnet {

/// Each member refers only to those before it.
struct Session::State {
 public:
  State(std::shared_ptr<const Model> model, const SessionOptions& options);

  const Runtime& runtime() const { return runtime_; }
  const cpu::CpuBackend& host() const { return host_; }
  const Bindings& bindings() const { return bindings_; }

  /// Refuses a call from within the session's own run.
  Bindings& idleBindings();

  HeldState& idleState();
  const HeldState& held() const { return held_; }

  /// As in Session. Either observer may be null.
  void setInput(size_t index, const TensorView& value, LayoutChange change);
  MemoryPlan planMemory(std::span<const Shape> inputShapes);
  void resize();
  void run(CallbackObserver* callbacks, Profiler* profiler);
  void cancel() { host_.workers().cancel(); }
  MemoryPlan memory() const { return environment_.budget.report(); }
  void releaseMemory();

 private:
  class BusyScope;

  /// Calls `step`, which plans or runs, once all is ready for it.
  void takeStep(bool exposeValues, HeldState::Step step);

  std::shared_ptr<const Model> model_;
  Runtime runtime_;
  std::shared_ptr<Arena> sharedArena_;
  StateLayout layout_;
  std::shared_ptr<const CompiledModel> compiled_;
  cpu::CpuBackend host_;
  std::unique_ptr<Backend> device_;
  Environment environment_;
  Executor executor_;
  Bindings bindings_;
  HeldState held_;
  bool checkNan_;
  bool busy_ = false;
};

}  // namespace linnet
