/// The tensors that a model is run on.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/session.h>
#include <linnet/tensor.h>

#include <string>
#include <vector>

#include "command/command_line.h"

namespace linnet::command {

/// All the bytes of a file, which must not change while it is read.
std::string readFile(const std::string& path);

enum class MissingInputs { kRefuse, kMakeUp };

/// A tensor for each input, in order and of its type. None is made up that alone passes
/// `memoryLimit`, if that is set.
std::vector<Tensor> loadInputs(const std::vector<TensorInfo>& declared, const InputOptions& options,
                               MissingInputs missing, size_t memoryLimit = 0);

/// The tensors must outlive the session's runs.
void bindInputs(Session& session, const std::vector<Tensor>& inputs);

}  // namespace linnet::command
