#pragma once

#include <linnet/interpreter.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "api/state_pairs.h"
#include "core/executor.h"

namespace linnet {

/// Refuses a shape that an input is not declared to have. The message is `subject` and its name.
void checkDeclaredShape(const TensorInfo& input, const Dims& dims, const char* subject);

/// A session's inputs and outputs as its caller meets them. What is refused changes nothing.
class Bindings {
 public:
  /// All three must outlive it.
  Bindings(const std::vector<TensorInfo>& inputs, const StateLayout& state, Executor& executor);

  /// These refuse a name that the model lacks.
  size_t inputIndex(std::string_view name) const;
  size_t outputIndex(std::string_view name) const;

  /// As in Session.
  void setInput(size_t index, const TensorView& value, LayoutChange change);
  void bindInput(size_t index, const TensorView& value);
  void bindOutput(size_t index, const MutableTensorView& buffer);
  TensorView output(size_t index) const;
  Shape outputShape(size_t index) const;
  size_t outputCount() const { return outputs_.size(); }

  /// Refuses shapes that are not one for each input, as the model declares it.
  std::vector<Dims> checkInputShapes(std::span<const Shape> shapes) const;

  /// Refuses a run while an input has no value.
  void checkInputsSet() const;

  void forgetResults();
  void acceptSizes();
  void acceptResults();

 private:
  using Indices = std::unordered_map<std::string_view, size_t>;

  enum class Holder { kNone, kOnlySized, kSession, kCaller };

  void checkApartFromOutputs(std::span<const std::byte> memory, size_t except) const;
  void checkOutput(size_t index) const;

  const std::vector<TensorInfo>& inputs_;
  const StateLayout& state_;
  const Texts& outputNames_;
  Executor& executor_;
  Texts inputNames_;
  Indices inputIndices_;
  Indices outputIndices_;

  /// Whether any output has ever been bound or computed. Until then nothing can overlap one.
  bool outputsHaveMemory_ = false;

  /// Whose memory each result of the last run is in.
  std::vector<Holder> outputs_;
};

}  // namespace linnet
