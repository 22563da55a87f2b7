#include "core/control_flow.h"

#include "core/iteration.h"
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
  return site.node.op == "Loop" ? makeLoop(site) : makeScan(site);
}

}  // namespace linnet
