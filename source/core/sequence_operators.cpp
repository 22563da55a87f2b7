// Runs the operators on sequences and optionals that could not be resolved at load. They need no
// plan, so a sequence that grows in a Loop costs no planning.
#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/arithmetic.h"
#include "core/axis_slices.h"
#include "core/control_flow.h"
#include "ops/control/subgraphs.h"
#include "ops/sequence/sequences.h"

namespace linnet {
namespace {

void appendCopy(Sequence& sequence, const Slot& tensor, Environment& environment) {
  std::byte* target = sequence.append(tensor.type(), tensor.dims(), environment.sequences);
  copyTensorBytes(tensor.data(), tensor.bytes(), target, environment.host.workers());
}

/// The index that an input stands for in the first input. Without that input it is the last.
int64_t indexAt(const ControlFlowSite& site, int input, bool inserts) {
  const int64_t length = site.input(0).sequence().size();
  int64_t position = inserts ? length : -1;
  if (site.node.input(input) != kNoValue) {
    position = site.singleElement(site.input(input), "the position");
  }
  const std::optional<int64_t> index = sequenceIndex(position, length, inserts);
  site.check(index.has_value(), "position ", position, " is out of range for a sequence of ",
             length, " tensors");
  return index.value_or(0);
}

void constructSequence(const ControlFlowSite& site, Slot& output) {
  output.hold({});
  Sequence sequence;
  for (int index = 0; index < std::ssize(site.node.inputs); ++index) {
    appendCopy(sequence, site.input(index), site.environment);
  }
  output.hold(sequence);
}

void insertIntoSequence(const ControlFlowSite& site, Slot& output) {
  const Sequence& source = site.input(0).sequence();
  const int64_t index = indexAt(site, 2, /*inserts=*/true);
  const Slot& tensor = site.input(1);
  Sequence sequence = source;
  if (index == 0) {
    std::byte* target = sequence.prepend(tensor.type(), tensor.dims(), site.environment.sequences);
    copyTensorBytes(tensor.data(), tensor.bytes(), target, site.workers());
  } else {
    sequence = source.prefix(index);
    appendCopy(sequence, tensor, site.environment);
    sequence.append(source, index, source.size());
  }
  output.hold(sequence);
}

void eraseFromSequence(const ControlFlowSite& site, Slot& output) {
  const Sequence& source = site.input(0).sequence();
  const int64_t index = indexAt(site, 1, /*inserts=*/false);
  Sequence sequence = source.prefix(index);
  sequence.append(source, index + 1, source.size());
  output.hold(sequence);
}

void readFromSequence(const ControlFlowSite& site, Slot& output) {
  const Sequence& source = site.input(0).sequence();
  const int64_t index = indexAt(site, 1, /*inserts=*/false);
  std::byte* target = output.allocate(source.dims(index));
  copyTensorBytes(source.data(index), output.bytes(), target, site.workers());
}

void measureSequence(const ControlFlowSite& site, Slot& output) {
  *reinterpret_cast<int64_t*>(output.allocate({})) = site.input(0).sequence().size();
}

void splitToSequence(const ControlFlowSite& site, Slot& output) {
  const Slot& whole = site.input(0);
  const int axis = site.axisWithin(site.node.attributes.integer("axis", 0), whole.dims().size());
  const int64_t total = whole.dims()[axis];
  const Slot* sizes = site.node.input(1) != kNoValue ? &site.input(1) : nullptr;
  std::optional<int64_t> size;
  if (sizes == nullptr || sizes->dims().size() != 1) {
    site.check(sizes == nullptr || sizes->dims().empty(), "the sizes must be a scalar or a list");
    size = sizes != nullptr ? site.singleElement(*sizes, "the size") : 1;
    site.check(*size > 0, "the size of a piece is ", *size, "; expected at least 1");
  }
  const int64_t count = size ? ceilDivide(total, *size) : sizes->dims()[0];
  const bool dropsAxis = dropsSplitAxis(site.node, size);
  const AxisSlices slices(whole, axis, site.workers());

  output.hold({});
  Sequence sequence;
  int64_t first = 0;
  CancelPoll(site.workers()).forEach(count, [&](int64_t piece) {
    const int64_t length =
        size ? std::min(*size, total - first) : readInteger(sizes->type(), sizes->data(), piece);
    site.check(length >= 0 && length <= total - first, "piece ", piece, " has the size ", length,
               "; expected 0 to ", total - first);
    Dims dims = whole.dims();
    dims[axis] = length;
    if (dropsAxis) {
      dims.erase(axis);
    }
    slices.read(first, length, sequence.append(whole.type(), dims, site.environment.sequences));
    first += length;
  });
  site.check(first == total, "the pieces add up to ", first, "; expected ", total);
  output.hold(sequence);
}

void concatFromSequence(const ControlFlowSite& site, Slot& output) {
  const Sequence& pieces = site.input(0).sequence();
  site.check(pieces.size() > 0, "the sequence is empty");
  const bool stacks = site.node.attributes.flag("new_axis");
  const Dims& firstDims = pieces.dims(0);
  const int axis =
      site.axisWithin(site.node.attributes.integer("axis"), firstDims.size() + (stacks ? 1 : 0));
  const auto lengthOf = [&](int64_t piece) { return stacks ? 1 : pieces.dims(piece)[axis]; };

  int64_t total = 0;
  for (int64_t piece = 0; piece < pieces.size(); ++piece) {
    Dims dims = pieces.dims(piece);
    if (!stacks && dims.size() == firstDims.size()) {
      dims[axis] = firstDims[axis];
    }
    site.check(dims == firstDims, "tensor ", piece, " has the shape ", pieces.dims(piece),
               ", which does not fit the first, ", firstDims);
    total = checkedAdd(total, lengthOf(piece));
  }
  Dims dims = firstDims;
  if (stacks) {
    dims.insert(axis, total);
  }
  dims[axis] = total;
  output.allocate(dims);
  AxisSlices(output, axis, site.workers()).writeAll(pieces.size(), [&](int64_t piece) {
    return AxisSlices::Piece{pieces.data(piece), lengthOf(piece)};
  });
}

void makeOptional(const ControlFlowSite& site, Slot& output) {
  if (site.node.input(0) != kNoValue) {
    output.forward(site.input(0));
  } else {
    output.makeAbsent();
  }
}

void testOptional(const ControlFlowSite& site, Slot& output) {
  *reinterpret_cast<bool*>(output.allocate({})) =
      site.node.input(0) != kNoValue && !site.input(0).isAbsent();
}

void readOptional(const ControlFlowSite& site, Slot& output) {
  site.check(!site.input(0).isAbsent(), "the optional has no element");
  output.forward(site.input(0));
}

using SequenceFunction = void (*)(const ControlFlowSite&, Slot& output);

constexpr auto kSequenceFunctions = std::to_array<std::pair<std::string_view, SequenceFunction>>({
    {"ConcatFromSequence", concatFromSequence},
    {"Optional", makeOptional},
    {"OptionalGetElement", readOptional},
    {"OptionalHasElement", testOptional},
    {"SequenceAt", readFromSequence},
    {"SequenceConstruct", constructSequence},
    {"SequenceEmpty", constructSequence},
    {"SequenceErase", eraseFromSequence},
    {"SequenceInsert", insertIntoSequence},
    {"SequenceLength", measureSequence},
    {"SplitToSequence", splitToSequence},
});

class SequenceStep final : public ControlFlow {
 public:
  SequenceStep(const ControlFlowSite& site, SequenceFunction function)
      : site_(site), function_(function) {}

  void run() override { function_(site_, *site_.output(0)); }

 private:
  ControlFlowSite site_;
  SequenceFunction function_;
};

class SequenceMapping final : public ControlFlow {
 public:
  explicit SequenceMapping(const ControlFlowSite& site)
      : site_(site),
        outerCount_(outerInputCount(site.node)),
        body_(site.subprograms[0], site.environment, site.subgraphScope()) {}

  void run() override {
    site_.passOuterValues(body_, outerCount_);
    for (int index = 0; index < std::ssize(site_.node.outputs); ++index) {
      site_.output(index)->hold({});
    }
    const int64_t length = site_.input(0).sequence().size();
    for (int index = 0; index < ownCount(); ++index) {
      const Slot& input = site_.input(index);
      site_.check(!isSequence(input.type()) || input.sequence().size() == length,
                  "the lengths of its sequences differ: ", length, " and ",
                  input.sequence().size());
    }
    for (int64_t position = 0; position < length; ++position) {
      site_.workers().checkCancelled();
      runBody(position);
    }
  }

 private:
  int ownCount() const { return static_cast<int>(site_.node.inputs.size()) - outerCount_; }

  void runBody(int64_t position) {
    for (int index = 0; index < ownCount(); ++index) {
      if (const Slot& input = site_.input(index); isSequence(input.type())) {
        body_.input(index).borrow(input.sequence().dims(position), input.sequence().data(position));
      } else {
        body_.input(index).borrow(input);
      }
    }
    body_.run();
    for (int index = 0; index < std::ssize(site_.node.outputs); ++index) {
      Sequence results = site_.output(index)->sequence();
      appendCopy(results, body_.output(index), site_.environment);
      site_.output(index)->hold(results);
    }
  }

  ControlFlowSite site_;
  int outerCount_;
  Executor body_;
};

}  // namespace

std::unique_ptr<ControlFlow> makeSequenceOperator(const ControlFlowSite& site) {
  for (const auto& [op, function] : kSequenceFunctions) {
    if (op == site.node.op) {
      return std::make_unique<SequenceStep>(site, function);
    }
  }
  return std::make_unique<SequenceMapping>(site);
}

}  // namespace linnet
