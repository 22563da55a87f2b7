#include "core/control_flow.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "core/axis_slices.h"
#include "ops/control/deferred.h"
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
    site_.runForOutputs(branch);
  }

 private:
  ControlFlowSite site_;
  Executor then_;
  Executor else_;
  int outerCount_;
};

/// What Loop and Scan have in common: a body, its states, and outputs that stack its results.
///
/// The body borrows all its inputs. A state that is passed on unchanged, or that is a value from
/// outside, costs nothing. A new one must be out of the way before the next iteration overwrites
/// it, so a small one is copied, and a large one changes buffers with the state that it replaces.
/// Once a state is in a buffer of the loop's own, the body may compute the next in its place, so
/// that writing one row of a table does not copy the rest. Likewise, once the first iteration has
/// shown the shape of a slice, the body computes the later ones where they are stacked.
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
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      addSlot(destinations_, slice(index).type());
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
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      slice(index).setDestination(nullptr);
    }
  }

  /// Asks the body to compute a slice in `place`. A state is better left where it can be exchanged.
  void directSlice(int index, const std::byte* place) {
    for (int state = 0; state < layout_.states; ++state) {
      if (&stateResult(state) == &slice(index)) {
        return;
      }
    }
    destinations_[index].borrow(sliceDims_[index], place);
    slice(index).setDestination(&destinations_[index]);
  }

  /// The results are valid until `advanceStates`.
  void runBody(int64_t iteration) {
    workers_.checkCancelled();
    for (int index = 0; index < layout_.states; ++index) {
      stateInput(index).borrow(states_[index]);
      const bool isOwn = states_[index].dataScope() == site_.nodeScope();
      stateResult(index).setDonor(isOwn ? &stateInput(index) : nullptr);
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
      if (stateResult(index).dataScope() == site_.nodeScope() && changes(index)) {
        staged_[index].copyFrom(stateResult(index));
      }
    }
    for (int index = 0; index < layout_.states; ++index) {
      const Slot& result = stateResult(index);
      if (result.dataScope() < site_.nodeScope()) {
        states_[index].borrow(result);
      } else if (result.dataScope() > site_.nodeScope()) {
        states_[index].takeFrom(result);
      } else if (changes(index)) {
        states_[index].takeFrom(staged_[index]);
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
  std::deque<Slot> destinations_;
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
      for (int index = 0; index < layout_.scanOutputs && iteration_ > 0; ++index) {
        if (scanOutput(index) != nullptr) {
          directSlice(index, placeOfSlice(index));
        }
      }
      runBody(iteration_);
      const bool goesOn = site_.singleElement(body_.output(0), "the body's condition") != 0;
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (scanOutput(index) != nullptr) {
          copyTensorBytes(slice(index).data(), slice(index).bytes(), placeOfSlice(index), workers_);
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

  /// Where this iteration's slice goes. Room is made if there is none yet.
  std::byte* placeOfSlice(int index) {
    Slot& slices = collected_[index];
    if (iteration_ == 0) {
      slices.allocate(stackDims(index, 1));
    } else if (iteration_ == slices.dims()[0]) {
      slices.extend(stackDims(index, std::min(checkedMultiply(iteration_, 2), tripCount_)));
    }
    return slices.data() + byteSize(slices.type(), iteration_ * elementCount(sliceDims_[index]));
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
    begin();
    for (int64_t iteration = 0; iteration < length; ++iteration) {
      const auto position = [&](ScanAxis along) {
        return along.reversed ? length - 1 - iteration : iteration;
      };
      for (int index = 0; index < layout_.scanInputs; ++index) {
        readSlice(index, position(inputAxes_[index]));
      }
      for (int index = 0; index < layout_.scanOutputs && iteration > 0; ++index) {
        if (scanOutput(index) == nullptr) {
          continue;
        }
        if (const std::byte* place = outputSlices(index).contiguous(position(outputAxes_[index]))) {
          directSlice(index, place);
        }
      }
      runBody(iteration);
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (Slot* output = scanOutput(index)) {
          if (iteration == 0) {
            Dims dims = sliceDims_[index];
            dims.insert(stackedAxis(index), length);
            output->allocate(dims);
          }
          outputSlices(index).write(position(outputAxes_[index]), 1, slice(index).data());
        }
      }
      advanceStates();
    }
    end(length);
  }

 private:
  const Slot& scanned(int index) const { return site_.input(layout_.states + index); }

  int stackedAxis(int index) const {
    return site_.axisWithin(outputAxes_[index].axis, sliceDims_[index].size() + 1);
  }

  AxisSlices outputSlices(int index) const {
    return {*scanOutput(index), stackedAxis(index), workers_};
  }

  int64_t commonLength() const {
    int64_t length = 0;
    for (int index = 0; index < layout_.scanInputs; ++index) {
      const Dims& dims = scanned(index).dims();
      const int64_t size = dims[site_.axisWithin(inputAxes_[index].axis, dims.size())];
      site_.check(index == 0 || size == length, "the scanned lengths differ: ", length, " and ",
                  size);
      length = size;
    }
    return length;
  }

  void readSlice(int index, int64_t position) {
    Dims dims = scanned(index).dims();
    const int axis = site_.axisWithin(inputAxes_[index].axis, dims.size());
    const AxisSlices slices(scanned(index), axis, workers_);
    dims.erase(axis);
    if (const std::byte* inPlace = slices.contiguous(position)) {
      inputSlices_[index].borrow(dims, inPlace);
    } else {
      slices.read(position, 1, inputSlices_[index].allocate(dims));
    }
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

void ControlFlowSite::runForOutputs(Executor& subgraph) const {
  const int count = static_cast<int>(node.outputs.size());
  for (int index = 0; index < count; ++index) {
    if (const Slot* result = output(index); result != nullptr && result->isBound()) {
      subgraph.output(index).bindLike(*result);
    } else {
      subgraph.output(index).unbind();
    }
  }
  subgraph.run();
  for (int index = 0; index < count; ++index) {
    if (Slot* result = output(index)) {
      result->forward(subgraph.output(index));
    }
  }
}

int ControlFlowSite::axisWithin(int64_t axis, int rank) const {
  check(axis >= -rank && axis < rank, "axis ", axis, " is out of range for ", rank, " dimensions");
  return normalizeAxis(axis, rank);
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
  if (site.node.op == "Scan") {
    return std::make_unique<ScanIteration>(site);
  }
  return site.node.op == kDeferred ? makeDeferredNode(site) : makeSequenceOperator(site);
}

}  // namespace linnet
