#include "core/iteration.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

/// A dense tensor seen as a sequence of slices along one axis. Each slice is a number of runs.
class SliceSequence {
 public:
  SliceSequence(const Slot& whole, int axis)
      : data_(whole.data()),
        length_(whole.dims()[axis]),
        runBytes_(
            byteSize(whole.type(), elementCount(whole.dims(), axis + 1, whole.dims().size()))),
        runs_(runBytes_ > 0 ? elementCount(whole.dims(), 0, axis) : 0) {}

  void read(int64_t position, std::byte* slice) const {
    for (int64_t run = 0; run < runs_; ++run) {
      std::copy_n(address(run, position), runBytes_, slice + run * runBytes_);
    }
  }

  void write(int64_t position, const std::byte* slice) const {
    for (int64_t run = 0; run < runs_; ++run) {
      std::copy_n(slice + run * runBytes_, runBytes_, address(run, position));
    }
  }

 private:
  std::byte* address(int64_t run, int64_t position) const {
    return data_ + (run * length_ + position) * runBytes_;
  }

  std::byte* data_;
  int64_t length_;
  int64_t runBytes_;
  int64_t runs_;
};

/// What Loop and Scan have in common: a body, its states, and outputs that stack its results.
class Iteration : public ControlFlow {
 public:
  void release() override {
    body_.release();
    for (size_t input = 0; input < body_.graph().inputs.size(); ++input) {
      body_.input(input).release();
    }
  }

 protected:
  explicit Iteration(const ControlFlowSite& site)
      : site_(site),
        layout_(iterationLayout(site.node)),
        outerCount_(outerInputCount(site.node)),
        body_(site.subprograms[0], site.environment),
        sliceDims_(layout_.scanOutputs) {}

  Slot& state(int index) { return body_.input(layout_.firstState + index); }
  Slot& slice(int index) { return body_.output(layout_.firstStateResult + layout_.states + index); }
  Slot* stack(int index) const { return site_.output(layout_.states + index); }

  void begin() {
    site_.passOuterValues(body_, outerCount_);
    for (int index = 0; index < layout_.states; ++index) {
      state(index).copyFrom(site_.input(layout_.firstState + index));
    }
  }

  void runBody(int64_t iteration) {
    site_.environment.host.workers().checkCancelled();
    body_.run();
    for (int index = 0; index < layout_.states; ++index) {
      state(index).copyFrom(body_.output(layout_.firstStateResult + index));
    }
    for (int index = 0; index < layout_.scanOutputs; ++index) {
      if (iteration == 0) {
        sliceDims_[index] = slice(index).dims();
      }
      site_.check(slice(index).dims() == sliceDims_[index], "scan output ", index,
                  " changes its shape from ", sliceDims_[index], " to ", slice(index).dims());
    }
  }

  void end(int64_t iterations) {
    for (int index = 0; index < layout_.states; ++index) {
      if (Slot* output = site_.output(index)) {
        output->forward(state(index));
      }
    }
    for (int index = 0; index < layout_.scanOutputs && iterations == 0; ++index) {
      if (Slot* output = stack(index)) {
        output->allocate(emptyStackDims(index));
      }
    }
  }

  ControlFlowSite site_;
  IterationLayout layout_;
  int outerCount_;
  Executor body_;
  std::vector<Dims> sliceDims_;

 private:
  /// With no slice to go by, the sizes are those that the model fixes, and otherwise 0.
  Dims emptyStackDims(int index) const {
    const Value& value = site_.outer.graph().values[site_.node.outputs[layout_.states + index]];
    Dims dims;
    for (const Dim& size : value.shape.value_or(SymbolicShape{0})) {
      dims.pushBack(size.known() ? size.value() : 0);
    }
    return dims;
  }
};

class LoopIteration final : public Iteration {
 public:
  explicit LoopIteration(const ControlFlowSite& site) : Iteration(site) {
    for (int index = 0; index < 2 * layout_.scanOutputs; ++index) {
      buffers_.emplace_back(kUInt8, site.environment.host, site.environment.budget);
    }
  }

  void run() override {
    const bool hasCondition = site_.node.inputs[1] != kNoValue;
    const int64_t tripCount = site_.node.inputs[0] != kNoValue
                                  ? site_.singleElement(site_.input(0), "the trip count")
                                  : std::numeric_limits<int64_t>::max();
    condition_ = !hasCondition || site_.singleElement(site_.input(1), "the condition") != 0;
    begin();
    body_.input(0).borrow(counterDims(0), &iteration_);
    body_.input(1).borrow(counterDims(1), &condition_);
    for (iteration_ = 0; iteration_ < tripCount && (condition_ || !hasCondition); ++iteration_) {
      runBody(iteration_);
      condition_ = site_.singleElement(body_.output(0), "the body's condition") != 0;
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (stack(index) != nullptr) {
          append(index);
        }
      }
    }
    end(iteration_);
    for (int index = 0; index < layout_.scanOutputs && iteration_ > 0; ++index) {
      if (Slot* output = stack(index)) {
        Dims dims = sliceDims_[index];
        dims.insert(0, iteration_);
        std::byte* target = output->allocate(dims);
        std::copy_n(collected(index).data(), output->bytes(), target);
      }
    }
  }

  void release() override {
    Iteration::release();
    for (Slot& buffer : buffers_) {
      buffer.release();
    }
  }

 private:
  Dims counterDims(int input) const {
    const Graph& body = body_.graph();
    return body.rank(body.inputs[input]).value_or(0) == 0 ? Dims() : Dims{1};
  }

  /// The slices of a scan output so far, and the buffer that they move to when it is full.
  Slot& collected(int index) { return buffers_[index]; }
  Slot& larger(int index) { return buffers_[layout_.scanOutputs + index]; }

  void append(int index) {
    const int64_t bytes = slice(index).bytes();
    const int64_t used = checkedMultiply(iteration_, bytes);
    if (collected(index).data() == nullptr || used + bytes > collected(index).bytes()) {
      std::byte* target = larger(index).allocate({checkedMultiply(used + bytes, 2)});
      std::copy_n(collected(index).data(), used, target);
      std::swap(collected(index), larger(index));
      larger(index).release();
    }
    std::copy_n(slice(index).data(), bytes, collected(index).data() + used);
  }

  int64_t iteration_ = 0;
  bool condition_ = true;
  std::vector<Slot> buffers_;
};

class ScanIteration final : public Iteration {
 public:
  explicit ScanIteration(const ControlFlowSite& site) : Iteration(site) {
    for (int index = 0; index < layout_.scanInputs; ++index) {
      inputAxes_.push_back(scanInputAxis(site.node, index));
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
      runBody(iteration);
      for (int index = 0; index < layout_.scanOutputs; ++index) {
        if (Slot* output = stack(index)) {
          Dims dims = sliceDims_[index];
          const int axis = axisWithin(outputAxes_[index], dims.size() + 1);
          if (iteration == 0) {
            dims.insert(axis, length);
            output->allocate(dims);
          }
          SliceSequence(*output, axis).write(position(outputAxes_[index]), slice(index).data());
        }
      }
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

  void readSlice(int index, int64_t position) {
    Dims dims = scanned(index).dims();
    const int axis = axisWithin(inputAxes_[index], dims.size());
    dims.erase(axis);
    std::byte* target = body_.input(layout_.states + index).allocate(dims);
    SliceSequence(scanned(index), axis).read(position, target);
  }

  std::vector<ScanAxis> inputAxes_;
  std::vector<ScanAxis> outputAxes_;
};

}  // namespace

std::unique_ptr<ControlFlow> makeLoop(const ControlFlowSite& site) {
  return std::make_unique<LoopIteration>(site);
}

std::unique_ptr<ControlFlow> makeScan(const ControlFlowSite& site) {
  return std::make_unique<ScanIteration>(site);
}

}  // namespace linnet
