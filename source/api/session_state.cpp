#include "api/session_state.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "api/runtime_state.h"
#include "backend/cpu/cpu_pipeline.h"
#include "base/boundary.h"
#include "core/runtime_registry.h"
#include "ops/inference.h"

namespace linnet {
namespace {

Runtime chooseRuntime(const SessionOptions& options) {
  requireOption(options.planCacheSize > 0, "planCacheSize must be at least 1");
  requireOption(!options.runtime || options.threads == 0,
                "threads cannot be set together with a runtime, which has its own");
  return options.runtime ? options.runtime : unwrap(Runtime::create({.threads = options.threads}));
}

Configuration configurationOf(const SessionOptions& options, const cpu::CpuRuntime& runtime,
                              const StateLayout& state) {
  return {.optimize = options.optimize,
          .expandWeights = options.memory != MemoryMode::kLow,
          .kernels = &runtime.kernels(),
          .backend = options.backend == kHostBackendName ? "" : options.backend,
          .extraOutputs = options.extraOutputs,
          .lastTokenOutputs = options.lastTokenOutputs,
          .decoder = state.decoder};
}

void compileOnCpu(Graph& graph, const CompiledModel& model) {
  const OperatorRegistry& registry = model.program->registry();
  const Configuration& configuration = model.configuration;
  inferGraph(graph, registry);
  cpu::simplify(graph, registry);
  cpu::compile(graph, registry,
               {configuration.optimize, configuration.expandWeights, configuration.kernels});
}

}  // namespace

/// Marks the session as busy, and locks its shared arena. A callback or an extension may run
/// another session, so one thread's scopes can nest. Two with the same arena would deadlock, and
/// are refused.
class Session::State::BusyScope {
 public:
  explicit BusyScope(State& session) : session_(session), outer_(innermost()) {
    session.idleBindings();
    if (Arena* arena = session.sharedArena_.get()) {
      for (const BusyScope* busy = outer_; busy != nullptr; busy = busy->outer_) {
        requireOption(busy->session_.sharedArena_.get() != arena,
                      "a session cannot be used within the run of another that shares its arena");
      }
      lock_ = std::unique_lock(*arena);
    }
    session.busy_ = true;
    innermost() = this;
  }

  BusyScope(const BusyScope&) = delete;

  ~BusyScope() {
    innermost() = outer_;
    session_.busy_ = false;
    session_.environment_.observers = {};
  }

 private:
  static const BusyScope*& innermost() {
    thread_local const BusyScope* busy = nullptr;
    return busy;
  }

  State& session_;
  const BusyScope* outer_;
  std::unique_lock<Arena> lock_;
};

Session::State::State(std::shared_ptr<const Model> model, const SessionOptions& options)
    : model_(std::move(model)),
      runtime_(chooseRuntime(options)),
      sharedArena_(options.arena ? ApiAccess::state(options.arena)->arena : nullptr),
      layout_(layOutState(*model_, options)),
      compiled_(
          model_->compile(configurationOf(options, ApiAccess::state(runtime_)->cpu, layout_))),
      host_(ApiAccess::state(runtime_)->cpu, {.memory = options.memory,
                                              .precision = options.precision,
                                              .rearrangesSums = options.optimize,
                                              .seed = options.seed,
                                              .sharedArena = sharedArena_,
                                              .createCustom =
                                                  [this](const Graph& graph, const Node& node) {
                                                    return model_->operators().createExecution(
                                                        graph, node);
                                                  }}),
      device_(compiled_->device ? compiled_->device->createBackend() : nullptr),
      environment_{.host = host_,
                   .device = device_.get(),
                   .budget = MemoryBudget(host_, options.memoryLimit),
                   .planCacheSize = options.planCacheSize,
                   .compile = [this](Graph& graph) { compileOnCpu(graph, *compiled_); }},
      executor_(*compiled_->program, environment_),
      bindings_(model_->inputs(), layout_, executor_),
      held_(model_->inputs(), layout_, executor_, *compiled_, environment_),
      checkNan_(options.checkNan) {}

Bindings& Session::State::idleBindings() {
  requireOption(!busy_, "a session cannot be changed or run from within its own run");
  return bindings_;
}

HeldState& Session::State::idleState() {
  idleBindings();
  return held_;
}

void Session::State::setInput(size_t index, const TensorView& value, LayoutChange change) {
  idleBindings().setInput(index, value, change);
  held_.accept(index);
}

MemoryPlan Session::State::planMemory(std::span<const Shape> inputShapes) {
  const RunScope scope(host_.workers());
  const BusyScope busy(*this);
  environment_.exposeValues = checkNan_;
  return held_.planMemory(bindings_.checkInputShapes(inputShapes));
}

void Session::State::resize() {
  const RunScope scope(host_.workers());
  const BusyScope busy(*this);
  takeStep(false, [](Executor& executor) { executor.resize(); });
  held_.touchCaches();
  if (!held_.opens()) {
    bindings_.acceptSizes();
  }
}

void Session::State::run(CallbackObserver* callbacks, Profiler* profiler) {
  // The scope comes first, so that a run which waits for its arena can be cancelled.
  const RunScope scope(host_.workers());
  const BusyScope busy(*this);
  NanCheck nanCheck;
  std::array<Observer*, 3> observers = {callbacks, checkNan_ ? &nanCheck : nullptr, profiler};
  environment_.observers = {observers.begin(),
                            std::remove(observers.begin(), observers.end(), nullptr)};
  takeStep(callbacks != nullptr, [](Executor& executor) { executor.run(); });
  held_.advance();
  bindings_.acceptResults();
}

void Session::State::releaseMemory() {
  const BusyScope busy(*this);
  bindings_.forgetResults();
  environment_.budget.release();
  environment_.sequences.release();
  host_.releaseArena();
  if (device_) {
    device_->releaseArena();
  }
}

void Session::State::takeStep(bool exposeValues, HeldState::Step step) {
  bindings_.checkInputsSet();
  bindings_.forgetResults();
  environment_.exposeValues = exposeValues || checkNan_;
  environment_.budget.beginRun();
  held_.prepare([&](Executor& executor) {
    try {
      step(executor);
    } catch (const Failure&) {
      environment_.budget.beginRun();  // It may be tried again.
      throw;
    }
  });
}

}  // namespace linnet
