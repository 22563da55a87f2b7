#pragma once

#include <linnet/interpreter.h>
#include <linnet/runtime.h>
#include <linnet/session.h>

#include <utility>

namespace linnet {

/// The library's way into the private state of its public handles.
struct ApiAccess {
  using InterpreterState = Interpreter::State;
  using RuntimeState = Runtime::State;
  using SessionState = Session::State;
  using SharedArenaState = SharedArena::State;

  /// The handle's smart pointer.
  template <typename Handle>
  static auto& state(Handle& handle) {
    return handle.state_;
  }

  /// For the handles that have no default constructor.
  template <typename Handle, typename Pointer>
  static Handle make(Pointer pointer) {
    return Handle(std::move(pointer));
  }
};

}  // namespace linnet
