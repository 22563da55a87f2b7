#pragma once

#include <cstdint>
#include <map>

#include "formats/graph_validator.h"
#include "formats/onnx/model_proto.h"

namespace linnet::onnx {

/// A model's own functions, and a survey of all that its graph calls.
class FunctionTable {
 public:
  /// Before anything is inlined, refuses unknown operators, recursion, and too many nodes.
  FunctionTable(const ModelProto& model, const OperatorRegistry& registry);

  /// Null if the node is not a call of a function.
  const FunctionProto* find(const OperatorId& id) const;

 private:
  struct Entry {
    enum class Survey { kNotBegun, kBegun, kDone };

    const FunctionProto* function = nullptr;
    Survey survey = Survey::kNotBegun;
    int64_t nodeCount = 0;
  };

  /// These return how many nodes there are once every call is inlined.
  int64_t survey(const GraphProto& graph, int callDepth);
  int64_t survey(const std::vector<AttributeProto>& attributes, int callDepth);
  int64_t survey(Entry& entry, int callDepth);

  std::map<OperatorId, Entry> entries_;
  UnknownOperators unknown_;
};

}  // namespace linnet::onnx
