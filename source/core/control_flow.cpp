#include "core/control_flow.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

class Branching final : public ControlFlow {
 public:
  explicit Branching(const ControlFlowSite& site)
      : site_(site),
        then_(site.subprograms[0], site.environment, site.subgraphScope()),
        else_(site.subprograms[1], site.environment, site.subgraphScope()),
        outerCount_(outerInputCount(site.node)) {}

  void run() override {
    Executor& branch = site_.singleElement(site_.input(0), "the condition") != 0 ? then_ : else_;
    site_.passOuterValues(branch, outerCount_);
    branch.run();
    for (int index = 0; index < std::ssize(site_.node.outputs); ++index) {
      if (Slot* output = site_.output(index)) {
        output->forward(branch.output(index));
      }
    }
  }

 private:
  ControlFlowSite site_;
  Executor then_;
  Executor else_;
  int outerCount_;
};

/// A dense tensor seen as a sequence of slices along one axis. Each slice lies in a number of
/// contiguous pieces.
class SliceSequence {
 public:
  SliceSequence(const Slot& whole, int axis)
      : data_(whole.data()),
        length_(whole.dims()[axis]),
        pieceBytes_(
            byteSize(whole.type(), elementCount(whole.dims(), axis + 1, whole.dims().size()))),
        pieces_(pieceBytes_ > 0 ? elementCount(whole.dims(), 0, axis) : 0) {}

  void read(int64_t position, std::byte* slice, CancelPoll& poll) const {
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      poll.copy(address(piece, position), pieceBytes_, slice + piece * pieceBytes_);
    }
  }

  void write(int64_t position, const std::byte* slice, CancelPoll& poll) const {
    for (int64_t piece = 0; piece < pieces_; ++piece) {
      poll.copy(slice + piece * pieceBytes_, pieceBytes_, address(piece, position));
    }
  }

 private:
  std::byte* address(int64_t piece, int64_t position) const {
    return data_ + (piece * length_ + position) * pieceBytes_;
  }

  std::byte* data_;
  int64_t length_;
  int64_t pieceBytes_;
  int64_t pieces_;
};

/// What Loop and Scan have in common: a body, its states, and outputs that stack its results.
///
/// The body borrows all its inputs. A state is copied only where the next iteration would overwrite
/// it, so one that is passed on unchanged, or that is a value from outside, costs nothing.
class Iteration : public ControlFlow {
 protected:
  explicit Iteration(const ControlFlowSite& site)
      : site_(site),
        layout_(iterationLayout(site.node)),
        outerCount_(outerInputCount(site.node)),
        workers_(site.environment.host.workers()),
        body_(site.subprograms[0], site.environment, site.subgraphScope()),
        sliceDims_(layout_.scanOutputs) {
    for (int index = 0; index < layout_.states; ++index) {
      addSlot(states_, stateInput(index).type());
      addSlot(staged_, stateInput(index).type());
    }
  }

  void addSlot(std::deque<Slot>& slots, DataType type) const {
    slots.emplace_back(type, site_.nodeScope(), site_.environment);
  }

  Slot& slice(int index) { return body_.output(layout_.firstStateResult + layout_.states + index); }
  Slot* scanOutput(int index) const { return site_.output(layout_.states + index); }

  void begin() {
    site_.passOuterValues(body_, outerCount_);
    for (int index = 0; index < layout_.states; ++index) {
      states_[index].borrow(site_.input(layout_.firstState + index));
    }
  }

  /// The results are valid until `advanceStates`.
  void runBody(int64_t iteration) {
    workers_.checkCancelled();
    for (int index = 0; index < layout_.states; ++index) {
      stateInput(index).borrow(states_[index]);
    }
    body_.run();
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      if (iteration == 0) {
        sliceDims_[index] = slice(index).dims();
      }
      site_.check(slice(index).dims() == sliceDims_[index], "scan output ", index,
                  " changes its shape from ", sliceDims_[index], " to ", slice(index).dims());
    }
  }

  void advanceStates() {
    // One state may become another, so it is set aside before any is overwritten.
    for (int index = 0; index < layout_.states; ++index) {
      if (changes(index) && stateResult(index).dataScope() == site_.nodeScope()) {
        staged_[index].copyFrom(stateResult(index));
      }
    }
    for (int index = 0; index < layout_.states; ++index) {
      const Slot& result = stateResult(index);
      if (result.dataScope() < site_.nodeScope()) {
        states_[index].borrow(result);
      } else if (changes(index)) {
        states_[index].copyFrom(result.dataScope() == site_.nodeScope() ? staged_[index] : result);
      }
    }
  }

  void end(int64_t iterations) {
    for (int index = 0; index < layout_.states; ++index) {
      if (Slot* output = site_.output(index)) {
        output->forward(states_[index]);
      }
    }
    for (int index = 0; index < layout_.scanOutputs && iterations == 0; ++index) {
      if (Slot* output = scanOutput(index)) {
        output->allocate(emptyStackDims(index));
      }
    }
  }

  ControlFlowSite site_;
  IterationLayout layout_;
  int outerCount_;
  Workers& workers_;
  Executor body_;
  std::vector<Dims> sliceDims_;

 private:
  Slot& stateInput(int index) { return body_.input(layout_.firstState + index); }
  Slot& stateResult(int index) { return body_.output(layout_.firstStateResult + index); }

  bool changes(int index) {
    return stateResult(index).data() != states_[index].data() ||
           stateResult(index).dims() != states_[index].dims();
  }

  /// With no slice to go by, the sizes are those that the model fixes, and otherwise 0.
  Dims emptyStackDims(int index) const {
    const Value& value = site_.outer.graph().values[site_.node.outputs[layout_.states + index]];
    Dims dims;
    for (const Dim& size : value.shape.value_or(SymbolicShape{0})) {
      dims.pushBack(size.known() ? size.value() : 0);
    }
    return dims;
  }

  std::deque<Slot> states_;
  std::deque<Slot> staged_;
};

class LoopIteration final : public Iteration {
 public:
  explicit LoopIteration(const ControlFlowSite& site) : Iteration(site) {
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      addSlot(collected_, slice(index).type());
    }
  }

  void run() override {
    const bool hasCondition = site_.node.inputs[1] != kNoValue;
    tripCount_ = site_.node.inputs[0] != kNoValue
                     ? site_.singleElement(site_.input(0), "the trip count")
                     : std::numeric_limits<int64_t>::max();
    condition_ = !hasCondition || site_.singleElement(site_.input(1), "the condition") != 0;
    begin();
    body_.input(0).borrow(counterDims(0), &iteration_);
    body_.input(1).borrow(counterDims(1), &condition_);
    for (iteration_ = 0; iteration_ < tripCount_ && (condition_ || !hasCondition); ++iteration_) {
      runBody(iteration_);
      const bool goesOn = site_.singleElement(body_.output(0), "the body's condition") != 0;
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (scanOutput(index) != nullptr) {
          append(index);
        }
      }
      advanceStates();
      condition_ = goesOn;
    }
    end(iteration_);
    for (int index = 0; index < layout_.scanOutputs && iteration_ > 0; ++index) {
      if (Slot* output = scanOutput(index)) {
        collected_[index].extend(stackDims(index, iteration_));
        output->forward(collected_[index]);
      }
    }
  }

 private:
  Dims counterDims(int input) const {
    const Graph& body = body_.graph();
    return body.rank(body.inputs[input]).value_or(0) == 0 ? Dims() : Dims{1};
  }

  Dims stackDims(int index, int64_t length) const {
    Dims dims = sliceDims_[index];
    dims.insert(0, length);
    return dims;
  }

  void append(int index) {
    Slot& slices = collected_[index];
    if (iteration_ == 0) {
      slices.allocate(stackDims(index, 1));
    } else if (iteration_ == slices.dims()[0]) {
      slices.extend(stackDims(index, std::min(checkedMultiply(iteration_, 2), tripCount_)));
    }
    const int64_t bytes = slice(index).bytes();
    copyInParallel(slice(index).data(), bytes, slices.data() + iteration_ * bytes, workers_);
  }

  int64_t tripCount_ = 0;
  int64_t iteration_ = 0;
  bool condition_ = true;

  /// The slices of each scan output so far, with room for up to as many again.
  std::deque<Slot> collected_;
};

class ScanIteration final : public Iteration {
 public:
  explicit ScanIteration(const ControlFlowSite& site) : Iteration(site) {
    for (int index = 0; index < layout_.scanInputs; ++index) {
      inputAxes_.push_back(scanInputAxis(site.node, index));
      addSlot(inputSlices_, scanned(index).type());
    }
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      outputAxes_.push_back(scanOutputAxis(site.node, index));
    }
  }

  void run() override {
    const int64_t length = commonLength();
    CancelPoll poll(workers_);
    begin();
    for (int64_t iteration = 0; iteration < length; ++iteration) {
      const auto position = [&](ScanAxis along) {
        return along.reversed ? length - 1 - iteration : iteration;
      };
      for (int index = 0; index < layout_.scanInputs; ++index) {
        readSlice(index, position(inputAxes_[index]), poll);
      }
      runBody(iteration);
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (Slot* output = scanOutput(index)) {
          Dims dims = sliceDims_[index];
          const int axis = axisWithin(outputAxes_[index], dims.size() + 1);
          if (iteration == 0) {
            dims.insert(axis, length);
            output->allocate(dims);
          }
          SliceSequence(*output, axis)
              .write(position(outputAxes_[index]), slice(index).data(), poll);
        }
      }
      advanceStates();
    }
    end(length);
  }

 private:
  const Slot& scanned(int index) const { return site_.input(layout_.states + index); }

  int axisWithin(ScanAxis along, int rank) const {
    site_.check(along.axis >= -rank && along.axis < rank, "axis ", along.axis,
                " is out of range for ", rank, " dimensions");
    return normalizeAxis(along.axis, rank);
  }

  int64_t commonLength() const {
    int64_t length = 0;
    for (int index = 0; index < layout_.scanInputs; ++index) {
      const Dims& dims = scanned(index).dims();
      const int64_t size = dims[axisWithin(inputAxes_[index], dims.size())];
      site_.check(index == 0 || size == length, "the scanned lengths differ: ", length, " and ",
                  size);
      length = size;
    }
    return length;
  }

  void readSlice(int index, int64_t position, CancelPoll& poll) {
    Dims dims = scanned(index).dims();
    const int axis = axisWithin(inputAxes_[index], dims.size());
    dims.erase(axis);
    SliceSequence(scanned(index), axis).read(position, inputSlices_[index].allocate(dims), poll);
    body_.input(layout_.states + index).borrow(inputSlices_[index]);
  }

  std::vector<ScanAxis> inputAxes_;
  std::vector<ScanAxis> outputAxes_;
  std::deque<Slot> inputSlices_;
};

}  // namespace

Slot* ControlFlowSite::output(int index) const {
  return node.output(index) != kNoValue ? &outer.slot(node.outputs[index]) : nullptr;
}

void ControlFlowSite::passOuterValues(Executor& subgraph, int count) const {
  for (int fromEnd = 1; fromEnd <= count; ++fromEnd) {
    subgraph.input(subgraph.graph().inputs.size() - fromEnd)
        .borrow(outer.slot(node.inputs.end()[-fromEnd]));
  }
}

int64_t ControlFlowSite::singleElement(const Slot& slot, const char* what) const {
  check(elementCount(slot.dims()) == 1, what, " has the shape ", slot.dims(),
        "; expected one element");
  return readInteger(slot.type(), slot.data(), 0);
}

std::unique_ptr<ControlFlow> makeControlFlow(const ControlFlowSite& site) {
  if (site.node.op == "If") {
    return std::make_unique<Branching>(site);
  }
  if (site.node.op == "Loop") {
    return std::make_unique<LoopIteration>(site);
  }
  return std::make_unique<ScanIteration>(site);
}

}  // namespace linnet
