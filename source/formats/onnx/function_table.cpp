#include "formats/onnx/function_table.h"

#include "formats/model_limits.h"
#include "formats/onnx/upgrades.h"

namespace linnet::onnx {

FunctionTable::FunctionTable(const ModelProto& model, const OperatorRegistry& registry)
    : unknown_(registry) {
  for (const FunctionProto& function : model.functions) {
    // A custom operator takes the place of a function of its name.
    const std::string name = function.id.fullName();
    if (function.id.domain.empty() || registry.find(name) == nullptr) {
      require(entries_.emplace(function.id, Entry{&function}).second, "function ", quote(name),
              " is defined twice");
    }
  }
  survey(model.graph, 0);
  unknown_.refuseIfAny();
}

const FunctionProto* FunctionTable::find(const OperatorId& id) const {
  const auto entry = entries_.find(id);
  return entry != entries_.end() ? entry->second.function : nullptr;
}

int64_t FunctionTable::survey(const GraphProto& graph, int callDepth) {
  int64_t count = 0;
  for (const NodeProto& node : graph.nodes) {
    count += 1 + survey(node.attributes, callDepth);
    if (const auto entry = entries_.find(node.op); entry != entries_.end()) {
      count += survey(entry->second, callDepth + 1);
    } else if (const std::string op = node.op.fullName(); op != "Constant") {
      unknown_.check(currentName(op));
    }
    kNodeLimit.check(count);
  }
  return count;
}

int64_t FunctionTable::survey(const std::vector<AttributeProto>& attributes, int callDepth) {
  int64_t count = 0;
  for (const AttributeProto& attribute : attributes) {
    if (const GraphProto* subgraph = attribute.graph()) {
      count += survey(*subgraph, callDepth);
    }
  }
  return count;
}

int64_t FunctionTable::survey(Entry& entry, int callDepth) {
  kCallDepthLimit.check(callDepth);
  if (entry.survey == Entry::Survey::kBegun) {
    fail(ErrorCode::kInvalidModel, "function ", quote(entry.function->id.fullName()),
         " calls itself");
  }
  if (entry.survey == Entry::Survey::kNotBegun) {
    entry.survey = Entry::Survey::kBegun;
    entry.nodeCount = survey(entry.function->body, callDepth);
    entry.nodeCount += survey(entry.function->defaults, callDepth);
    entry.survey = Entry::Survey::kDone;
  }
  return entry.nodeCount;
}

}  // namespace linnet::onnx
