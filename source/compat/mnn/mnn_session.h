#pragma once

#include <linnet/linnet.h>

#include <MNN/Interpreter.hpp>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "compat/mnn/schedule.h"

namespace MNN {

/// A Linnet session with the tensors that a program sees. Those own their memory, which is bound
/// to the session, so a pointer into one lasts from run to run and nothing is copied.
class Session {
 public:
  using Tensors = std::map<std::string, Tensor*>;

  /// Opens the model again, with no size fixed.
  using Reopener = std::function<linnet::Result<linnet::Session>()>;

  Session(linnet::Session session, Reopener reopen, const linnet::Interpreter& model,
          const Schedule& schedule, size_t configCount, const SessionHints& hints);

  const Tensors& inputs() const { return inputsByName_; }
  const Tensors& outputs() const { return outputsByName_; }

  void resize();

  /// Without callbacks if both are empty.
  ErrorCode run(const TensorCallBackWithInfo& before, const TensorCallBackWithInfo& after);

  bool describe(Interpreter::SessionInfoCode code, void* answer);

 private:
  struct Port {
    size_t index = 0;
    linnet::TensorInfo declared;  ///< For a saved tensor, only the name.
    std::unique_ptr<Tensor> tensor;

    /// For an input, its shape at the last resize. For an output, what that gave, if anything.
    std::optional<linnet::Shape> planned{};
  };

  bool isResized() const;
  linnet::Status admitInputSizes();
  linnet::Status passInputs();
  linnet::Status bindOutputs();
  linnet::Status collectOutputs();
  linnet::Status sizeOutputs();
  std::optional<float> countFlops();

  /// Callbacks may ask about their own session.
  std::recursive_mutex mutex_;

  linnet::Session session_;
  Reopener reopen_;  ///< Empty once it has been used.
  size_t configCount_;
  bool runsCallbacks_;
  bool resized_ = false;
  std::optional<float> flops_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Tensors inputsByName_;
  Tensors outputsByName_;
};

}  // namespace MNN
