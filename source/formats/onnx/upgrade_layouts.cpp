#include <iterator>
#include <memory>
#include <numeric>
#include <utility>

#include "formats/onnx/upgrade_steps.h"
#include "ops/control/subgraphs.h"

namespace linnet::onnx {
namespace {

/// Appends axes of size 1 to the second input, so that NumPy's broadcasting lines its first axis
/// up with `axis` of the first input.
void alignSecondInput(const OldNode& old, int64_t axis) {
  const int rank = old.rankOfInput(0);
  const int secondRank = old.rankOfInput(1);
  const int missing = rank - normalizeAxis(axis, rank) - secondRank;
  if (missing > 0 && secondRank > 0) {
    Integers axes(missing);
    std::iota(axes.begin(), axes.end(), secondRank);
    old.setInput(1, old.add("Unsqueeze", {old.input(1), old.graph.integers(axes)}));
  }
}

/// For statistics that have the shape of one whole image.
void normalizeEachElement(const OldNode& old) {
  old.requireForm(5, {attr::real("epsilon"), attr::real("momentum")});
  const ValueId variance = old.input(4);
  const ValueId epsilon = old.scalarLike(old.node.attributes.real("epsilon", 1e-5F), variance);
  const ValueId deviation = old.add("Sqrt", {old.add("Add", {variance, epsilon})});
  const ValueId factor = old.add("Div", {old.input(1), deviation});
  const ValueId centered = old.add("Sub", {old.input(0), old.input(3)});
  old.become("Add", {old.add("Mul", {centered, factor}), old.input(2)});
}

std::vector<ValueId> addValues(Graph& graph, size_t count) {
  std::vector<ValueId> ids(count);
  for (ValueId& id : ids) {
    id = graph.addValue();
  }
  return ids;
}

}  // namespace

void upgradeBroadcast(const OldNode& old) {
  const bool broadcasts = old.take(attr::integer("broadcast")).flag("broadcast");
  const Attributes alignment = old.take(attr::integer("axis"));
  if (broadcasts && alignment.has("axis")) {
    alignSecondInput(old, alignment.integer("axis"));
  }
}

/// A list of slopes had one for each channel.
void upgradePRelu(const OldNode& old) {
  const Constant* slope = old.graph.graph().constant(old.input(1));
  const bool shared = slope != nullptr && slope->count() == 1;
  if (!shared && old.rankOfInput(1) == 1 && old.rankOfInput(0) > 2) {
    alignSecondInput(old, 1);
  }
}

/// All the axes from `axis` on were taken as one.
void upgradeSoftmax(const OldNode& old) {
  old.requireForm(1, {attr::integer("axis")});
  const int64_t axis = old.node.attributes.integer("axis", 1);
  const ValueId data = old.input(0);
  old.node.attributes.set("axis", axis);
  if (axis == -1) {
    return;
  }
  if (const std::optional<SymbolicShape>& shape = old.graph.facts(data).shape) {
    const int next = normalizeAxis(axis, shape->size()) + 1;
    if (elementCount(*shape, next, shape->size()) == Dim(1)) {
      return;
    }
  }
  const ValueId rows = old.add(old.node.op, {old.add("Flatten", {data}, {{"axis", axis}})});
  old.become("Reshape", {rows, old.add("Shape", {data})}, {{"allowzero", int64_t{1}}});
}

void upgradeBatchNormalization(const OldNode& old) {
  if (old.take(attr::integer("is_test"), 7).flag("is_test") && !old.node.outputs.empty()) {
    old.node.outputs = {old.node.outputs.front()};
  }
  requireSupported(old.node.outputs.size() <= 1, "training is not supported before opset 14");
  const bool spatial = old.take(attr::integer("spatial"), 9).flag("spatial", true);
  // Some exporters clear the flag but still give statistics for each channel.
  if (!spatial && old.rankOfInput(1) > 1) {
    normalizeEachElement(old);
  }
}

/// The scale and the bias had an element for each group, not for each channel.
void upgradeGroupNormalization(const OldNode& old) {
  const int64_t groups = old.node.attributes.integer("num_groups");
  require(groups > 0, "attribute 'num_groups' is ", groups, "; expected at least 1");
  const ValueId data = old.input(0);
  const std::optional<SymbolicShape> shape = old.graph.facts(data).shape;
  const ValueId channels =
      shape && shape->size() > 1 && (*shape)[1].known()
          ? old.graph.integers({(*shape)[1].value()})
          : old.add("Shape", {data}, {{"start", int64_t{1}}, {"end", int64_t{2}}});
  const ValueId groupSize = old.add("Div", {channels, old.graph.integers({groups})});
  for (const size_t position : {1, 2}) {
    const ValueId column =
        old.add("Reshape", {old.input(position), old.graph.integers({groups, -1})});
    const ValueId repeated = old.add("Expand", {column, groupSize});
    old.setInput(position, old.add("Reshape", {repeated, old.graph.integers({-1})}));
  }
}

/// Every input and output began with a batch axis. So an outer Scan with no state walks the batch,
/// and its body is the newer Scan.
void upgradeScan(const OldNode& old) {
  Node& node = old.node;
  const int64_t outerInputs = node.attributes.integer(kOuterInputs, 0);
  const int64_t batchedInputs = std::ssize(node.inputs) - 1 - outerInputs;
  require(outerInputs >= 0 && batchedInputs > 0, "it has nothing to scan");
  requireSupported(node.inputs.front() == kNoValue, "the input sequence_lens is not supported");
  const std::vector<ValueId> inputs(node.inputs.begin() + 1, node.inputs.end());

  auto body = std::make_shared<Graph>();
  body->inputs = addValues(*body, inputs.size());
  body->outputs = addValues(*body, node.outputs.size());
  Attributes attributes = node.attributes;
  if (const Attribute::Content* directions = node.attributes.find("directions")) {
    require(!attributes.has("scan_input_directions"),
            "it has both directions and scan_input_directions");
    attributes.set("scan_input_directions", *directions);
    attributes.erase("directions");
  }
  body->nodes.push_back({"Scan", body->inputs, body->outputs, std::move(attributes), node.name});
  old.become("Scan", inputs,
             {{"body", GraphPtr(body)},
              {"num_scan_inputs", batchedInputs},
              {std::string(kOuterInputs), outerInputs}});
}

}  // namespace linnet::onnx
