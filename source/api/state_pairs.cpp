#include "api/state_pairs.h"

#include <algorithm>
#include <utility>

#include "api/model.h"
#include "core/runtime_registry.h"
#include "ops/microsoft/attention_operators.h"

namespace linnet {
namespace {

using Tensors = std::vector<TensorInfo>;

std::optional<size_t> positionOf(const Tensors& tensors, std::string_view name) {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found != tensors.end() ? std::optional<size_t>(found - tensors.begin()) : std::nullopt;
}

size_t requirePosition(const Tensors& tensors, std::string_view name, const char* kind) {
  const std::optional<size_t> position = positionOf(tensors, name);
  if (!position) {
    fail(ErrorCode::kBadOption, "the state has ", quote(name), ", which is no ", kind,
         " of the model");
  }
  return *position;
}

/// ONNX Runtime keeps the latest tokens of a sliding window in a buffer whose size the model leaves
/// open, and which never grows. The window is the least that it may be.
std::optional<int64_t> windowOf(const Graph& graph, ValueId past) {
  for (const Node& node : graph.nodes) {
    if (node.op == kGroupQueryAttention && node.attributes.flag("sliding_window_cache") &&
        std::ranges::count(node.inputs, past) > 0) {
      return node.attributes.integer("local_window_size");
    }
  }
  return std::nullopt;
}

/// The open axis along which a run makes a value longer. Where sizes do not prove it, the name that
/// exporters give that axis tells, and failing that its usual place.
std::optional<int> findTokenAxis(const Graph& graph, const Value& input,
                                 const SymbolicShape& after) {
  const SymbolicShape before = input.shape.value_or(SymbolicShape());
  std::optional<int> named;
  std::optional<int> usual;
  for (int axis = 0; axis < before.size(); ++axis) {
    if (before[axis].known() || after[axis].known() || after[axis] == before[axis]) {
      continue;
    }
    const auto addsTokens = [&](ValueId id) {
      return std::ranges::any_of(
          graph.values[id].shape.value_or(SymbolicShape()),
          [&](const Dim& size) { return before[axis] + size == after[axis]; });
    };
    if ((after[axis] - before[axis]).known() || std::ranges::any_of(graph.inputs, addsTokens)) {
      return axis;
    }
    if (axis < std::ssize(input.dimensionNames) && input.dimensionNames[axis].starts_with("past")) {
      named = axis;
    }
    if (before.size() == 4 && axis == cpu::kCacheTokenAxis) {
      usual = axis;
    }
  }
  return named ? named : usual;
}

StateLayout::Entry describePair(const Model& model, const StatePair& pair) {
  StateLayout::Entry entry{requirePosition(model.inputs(), pair.input, "input"),
                           requirePosition(model.outputs(), pair.output, "output")};
  const Graph& graph = model.graph();
  const Value& input = graph.values[graph.inputs[entry.input]];
  const Value& output = graph.values[graph.outputs[entry.output]];
  const SymbolicShape before = input.shape.value_or(SymbolicShape());
  const SymbolicShape after = output.shape.value_or(unknownShape(before.size()));
  bool fits = input.type == output.type && (!input.shape || before.size() == after.size());
  for (int axis = 0; fits && axis < before.size(); ++axis) {
    // ONNX Runtime GenAI states the size of a head for the output alone.
    const Dim size = before[axis].known() ? before[axis] : after[axis];
    entry.shape.pushBack(size.known() ? size.value() : StateLayout::kBatch);
    fits = !provablyDiffer(before[axis], after[axis]);
  }
  if (!fits) {
    fail(ErrorCode::kBadOption, "output ", quote(pair.output), " is ", output.type, " ", after,
         ", so it cannot follow input ", quote(pair.input), ", which is ", input.type, " ", before);
  }
  const std::optional<int64_t> window = windowOf(graph, graph.inputs[entry.input]);
  if (window && before.size() == 4 && !before[cpu::kCacheTokenAxis].known()) {
    entry.shape[cpu::kCacheTokenAxis] = *window;
  } else if ((entry.tokenAxis = findTokenAxis(graph, input, after))) {
    entry.shape[*entry.tokenAxis] = 0;
  }
  return entry;
}

std::optional<size_t> findLeader(const Model& model, const StateLayout& layout) {
  std::optional<size_t> leader;
  for (size_t input = 0; input < model.inputs().size(); ++input) {
    const std::string& name = model.inputs()[input].name;
    const bool isFirst = !leader && model.graph().rank(model.graph().inputs[input]) >= 2;
    if ((isFirst || name == "input_ids" || name == "inputs_embeds") &&
        std::ranges::count(layout.entries, input, &StateLayout::Entry::input) == 0) {
      leader = input;
    }
  }
  return leader;
}

/// Older exports of Bloom have the batch times the heads on the first axis of each cache. Only what
/// the first layer appends is sure to show that.
void findMergedHeads(const Graph& graph, size_t leader, std::span<StateLayout::Entry> entries) {
  const auto firstSize = [&](ValueId id) {
    const SymbolicShape shape = graph.values[id].shape.value_or(SymbolicShape());
    return shape.empty() || shape[0] == 0 ? Dim::unknown() : shape[0];
  };
  int64_t heads = 1;
  for (StateLayout::Entry& entry : entries) {
    if (entry.tokenAxis <= 0 || entry.shape[0] != StateLayout::kBatch) {
      continue;
    }
    for (const Node& node : graph.nodes) {
      if (node.op == "Concat" && node.inputs[0] == graph.inputs[entry.input]) {
        const Dim ratio =
            exactDivide(firstSize(node.inputs.back()), firstSize(graph.inputs[leader]));
        heads = ratio.known() && ratio.value() > 0 ? ratio.value() : heads;
      }
    }
    entry.shape[0] *= heads;
  }
}

std::optional<cpu::DecoderPorts> findDecoderPorts(const Model& model, const StateLayout& layout) {
  const auto rankOf = [&](size_t input) { return model.graph().rank(model.graph().inputs[input]); };
  const auto matrixNamed = [&](std::string_view name) {
    const std::optional<size_t> input = positionOf(model.inputs(), name);
    return input && rankOf(*input) == 2 ? input : std::nullopt;
  };
  cpu::DecoderPorts ports{.caches = {},
                          .tokens = layout.leader.value_or(0),
                          .mask = matrixNamed("attention_mask"),
                          .positions = matrixNamed("position_ids")};
  if (const std::optional<size_t> flag = positionOf(model.inputs(), "use_cache_branch")) {
    const Value& value = model.graph().values[model.graph().inputs[*flag]];
    ports.branch = value.type == kBool && value.shape == SymbolicShape{1} ? flag : std::nullopt;
  }
  for (const auto& [input, output, shape, tokenAxis] : layout.entries) {
    const bool isUsual = shape.size() == 4 && tokenAxis == cpu::kCacheTokenAxis &&
                         std::min(shape[1], shape[3]) > 0 && shape[0] >= StateLayout::kBatch;
    if ((tokenAxis && !isUsual) || input == ports.mask || input == ports.positions ||
        input == ports.branch) {
      return std::nullopt;
    }
    if (tokenAxis) {
      ports.caches.push_back({input, output, shape[1], shape[3]});
    } else {
      ports.otherState.emplace_back(input, shape);
    }
  }
  const bool hasTokens = layout.leader && rankOf(ports.tokens) >= 2 && ports.tokens != ports.mask;
  return hasTokens && !ports.caches.empty() ? std::optional(ports) : std::nullopt;
}

}  // namespace

StateLayout layOutState(const Model& model, const SessionOptions& options) {
  StateLayout layout;
  for (const StatePair& pair : options.state) {
    const StateLayout::Entry entry = describePair(model, pair);
    if (std::ranges::count(layout.entries, entry.input, &StateLayout::Entry::input) > 0) {
      fail(ErrorCode::kBadOption, "the state has input ", quote(pair.input), " twice");
    }
    layout.entries.push_back(entry);
  }
  layout.leader = findLeader(model, layout);
  if (layout.leader) {
    findMergedHeads(model.graph(), *layout.leader, layout.entries);
  }
  // The NaN check would read the room to spare, and another backend would need the real shapes.
  if (!options.checkNan && (options.backend.empty() || options.backend == kHostBackendName)) {
    layout.decoder = findDecoderPorts(model, layout);
  }
  if (layout.decoder) {
    const auto& metadata = model.properties().metadata;
    const auto stated = metadata.find("linnet.cache_precision");
    layout.decoder->inHalves = options.precision == Precision::kFp16 ||
                               (stated != metadata.end() && stated->second == "fp16");
  }
  return layout;
}

std::vector<StatePair> findCachePairs(const Model& model) {
  std::vector<StatePair> pairs;
  for (const TensorInfo& input : model.inputs()) {
    // An encoder's keys are computed once, and a decoder that is given them returns none.
    const bool isEncoders = input.name.find("encoder") != std::string::npos ||
                            input.name.find("cross") != std::string::npos;
    for (const std::string_view past : {"past_key_values", "past"}) {
      const size_t start = input.name.find(past);
      if (start == std::string::npos || isEncoders) {
        continue;
      }
      std::string output = std::string(input.name).replace(start, past.size(), "present");
      if (positionOf(model.outputs(), output)) {
        pairs.push_back({input.name, std::move(output)});
        break;
      }
    }
  }
  return pairs;
}

}  // namespace linnet
