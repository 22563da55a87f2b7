#include <linnet/session.h>

#include <utility>

#include "api/session_state.h"
#include "base/boundary.h"

namespace linnet {
namespace {

using SessionStatePtr = std::unique_ptr<ApiAccess::SessionState>;

/// Guards an action on a session, which may have been moved from.
template <typename Action>
auto withSession(const SessionStatePtr& state, const Action& action) noexcept {
  return guarded([&] {
    if (!state) {
      fail(ErrorCode::kBadOption, "the session has been moved from");
    }
    return action(*state);
  });
}

}  // namespace

Session::Session(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

Status Session::setInput(std::string_view name, const TensorView& value,
                         LayoutChange change) noexcept {
  return withSession(state_, [&](State& state) {
    state.setInput(state.bindings().inputIndex(name), value, change);
  });
}

Status Session::setInput(std::size_t index, const TensorView& value, LayoutChange change) noexcept {
  return withSession(state_, [&](State& state) { state.setInput(index, value, change); });
}

Status Session::bindInput(std::string_view name, const TensorView& value) noexcept {
  return withSession(state_, [&](State& state) {
    state.idleBindings().bindInput(state.bindings().inputIndex(name), value);
  });
}

Status Session::bindInput(std::size_t index, const TensorView& value) noexcept {
  return withSession(state_, [&](State& state) { state.idleBindings().bindInput(index, value); });
}

Status Session::bindOutput(std::string_view name, const MutableTensorView& buffer) noexcept {
  return withSession(state_, [&](State& state) {
    state.idleBindings().bindOutput(state.bindings().outputIndex(name), buffer);
  });
}

Status Session::bindOutput(std::size_t index, const MutableTensorView& buffer) noexcept {
  return withSession(state_, [&](State& state) { state.idleBindings().bindOutput(index, buffer); });
}

Result<MemoryPlan> Session::planMemory(std::span<const Shape> inputShapes) noexcept {
  return withSession(state_, [&](State& state) { return state.planMemory(inputShapes); });
}

Status Session::resize() noexcept {
  return withSession(state_, [](State& state) { state.resize(); });
}

Status Session::run() noexcept {
  return withSession(state_, [](State& state) { state.run(nullptr, nullptr); });
}

Status Session::run(const Callbacks& callbacks) noexcept {
  return withSession(state_, [&](State& state) {
    CallbackObserver observer(callbacks);
    state.run(&observer, nullptr);
  });
}

Result<Profile> Session::profile() noexcept {
  return withSession(state_, [](State& state) {
    Profiler profiler;
    state.run(nullptr, &profiler);
    return profiler.finish();
  });
}

void Session::cancel() noexcept {
  if (state_) {
    state_->cancel();
  }
}

Result<TensorView> Session::output(std::string_view name) const noexcept {
  return withSession(state_, [&](const State& state) {
    return state.bindings().output(state.bindings().outputIndex(name));
  });
}

Result<TensorView> Session::output(std::size_t index) const noexcept {
  return withSession(state_, [&](const State& state) { return state.bindings().output(index); });
}

Result<Shape> Session::outputShape(std::size_t index) const noexcept {
  return withSession(state_,
                     [&](const State& state) { return state.bindings().outputShape(index); });
}

std::size_t Session::outputCount() const noexcept {
  return state_ ? state_->bindings().outputCount() : 0;
}

Status Session::resetState() noexcept {
  return withSession(state_, [](State& state) { state.idleState().reset(); });
}

Result<Tensor> Session::copyState(std::string_view input) const noexcept {
  return withSession(state_, [&](const State& state) {
    return state.held().copy(state.bindings().inputIndex(input));
  });
}

std::int64_t Session::cacheLength() const noexcept {
  return state_ ? state_->held().length() : 0;
}

Status Session::truncateCache(std::int64_t length) noexcept {
  return withSession(state_, [&](State& state) { state.idleState().truncate(length); });
}

Status Session::reserveCache(std::int64_t length) noexcept {
  return withSession(state_, [&](State& state) { state.idleState().reserve(length); });
}

MemoryPlan Session::memory() const noexcept {
  const Result<MemoryPlan> plan =
      withSession(state_, [](const State& state) { return state.memory(); });
  return plan ? *plan : MemoryPlan();
}

void Session::releaseMemory() noexcept {
  // It is refused only from within a run, whose memory must stay.
  static_cast<void>(withSession(state_, [](State& state) { state.releaseMemory(); }));
}

Runtime Session::runtime() const noexcept {
  return state_ ? state_->runtime() : Runtime();
}

Precision Session::precision() const noexcept {
  return state_ ? state_->host().precision() : Precision::kFp32;
}

Precision Session::weightPrecision() const noexcept {
  return state_ ? state_->host().weightPrecision() : Precision::kFp32;
}

}  // namespace linnet
