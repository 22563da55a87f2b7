#include "core/executor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "core/control_flow.h"
#include "ops/control/subgraphs.h"
#include "ops/sequence/sequences.h"

namespace linnet {

Executor::Executor(const Program& program, Environment& environment, int scope)
    : program_(program),
      environment_(environment),
      workers_(environment.host.workers()),
      scope_(scope),
      planner_(program, environment),
      segments_(program.segments().size()) {
  for (const ValueId id : program.slots()) {
    const DataType type = graph().values[id].type;
    if (const Constant* constant = graph().constant(id)) {
      slots_.emplace_back(type, Slot::kModelScope, environment)
          .borrow(constant->dims(), constant->data());
    } else {
      const bool isModelInput = scope == Slot::kModelScope && program.value(id).producer < 0;
      slots_.emplace_back(type, isModelInput ? Slot::kCallerScope : scope, environment);
    }
  }
  for (size_t index = 0; index < segments_.size(); ++index) {
    const int first = program.segments()[index].nodes.first;
    if (const Node& node = graph().nodes[first]; standsAlone(node)) {
      segments_[index].controlFlow =
          makeControlFlow({node, program.node(first).subprograms, *this, environment});
    }
  }
  for (SegmentState& segment : segments_) {
    segment.watched = environment.budget.watch(segment.plans);
  }
}

Executor::~Executor() {
  for (const SegmentState& segment : segments_) {
    environment_.budget.forget(segment.watched);
  }
}

void Executor::run() {
  for (size_t segment = 0; segment < segments_.size(); ++segment) {
    if (!segments_[segment].controlFlow) {
      execute(prepare(segment));
    } else if (environment_.observers.empty()) {
      segments_[segment].controlFlow->run();
    } else {
      runObservedAlone(segment);
    }
  }
}

void Executor::resize() {
  if (!segments_.empty() && !segments_[0].controlFlow) {
    prepare(0);
  }
}

bool Executor::resizeSizes(size_t output) const {
  const int producer = program_.value(graph().outputs[output]).producer;
  return producer < program_.segments()[0].nodes.end &&
         !program_.node(producer).definition->dataDependentShape;
}

MemoryPlan Executor::planMemory(std::span<const Dims> inputShapes) {
  MemoryNeed need;
  for (size_t index = 0; index < inputShapes.size(); ++index) {
    planner_.setEntry(graph().inputs[index], inputShapes[index], nullptr);
    need.separate =
        checkedAdd(need.separate, byteSize(input(index).type(), elementCount(inputShapes[index])));
  }
  if (segments_.empty() || segments_[0].controlFlow) {
    return environment_.budget.report(need, {});
  }
  const Segment& segment = program_.segments()[0];
  for (const ValueId id : segment.keyedEntries) {
    const Slot& current = slot(id);
    if (current.data() == nullptr || current.dims() != planner_.entryDims(id)) {
      fail(ErrorCode::kBadInput, "shapes depend on the values of input ",
           quote(graph().values[id].name), ", so it must be set first");
    }
    planner_.setEntry(id, current.dims(), current.data());
  }
  const std::unique_ptr<Plan> plan = planner_.plan(segment);
  need.add(*plan);
  for (const Plan::Exit& exit : plan->exits) {
    need.separate = checkedAdd(need.separate, exit.bytes);
  }
  return environment_.budget.report(need, plan->weights);
}

const Plan& Executor::prepare(size_t index) {
  const Segment& segment = program_.segments()[index];
  PlanCache& plans = segments_[index].plans;
  makeKey(segment);
  Plan* plan = plans.find(key_);
  if (plan != nullptr) {
    admit(segment, plans, *plan);
  } else {
    plan = &makePlan(segment, plans);
  }
  plans.current = plan;
  bindMemory(segment, *plan);
  return *plan;
}

/// The order matters. Old plans are dropped after the new one is made and admitted, so that weights
/// which they share are not packed again and a refusal costs nothing. They are dropped before the
/// new weights are packed, so that the old and the new are never in memory together.
Plan& Executor::makePlan(const Segment& segment, PlanCache& plans) {
  for (const ValueId id : segment.entries) {
    planner_.setEntry(id, slot(id).dims(), nullptr);
  }
  for (const ValueId id : segment.keyedEntries) {
    planner_.setEntry(id, slot(id).dims(), slot(id).data());
  }
  std::unique_ptr<Plan> plan = planner_.plan(segment);
  plan->key = key_;
  admit(segment, plans, *plan);
  while (plans.size() >= capacityFor(*plan)) {
    plans.dropForNew(environment_.planCacheSize);
  }
  environment_.budget.makeRoom();
  WeightSet& weights = environment_.host.weights();
  weights.trim();
  weights.fill(workers_);
  return plans.insert(std::move(plan));
}

/// One run of a loop may take its body through many shapes, as when a state grows. If those pushed
/// one another out, every run would plan every iteration. So a body keeps more plans, the smaller
/// they are.
size_t Executor::capacityFor(const Plan& plan) const {
  // For each plan that the session asks to keep. A small body then keeps several hundred in all.
  constexpr int64_t kBytesInLoop = int64_t{256} << 10;
  const size_t factor = program_.repeats() ? kBytesInLoop / plan.estimateOwnBytes() + 1 : 1;
  return std::min(environment_.planCacheSize, SIZE_MAX / factor) * factor;
}

void Executor::makeKey(const Segment& segment) {
  key_.clear();
  key_.push_back(workers_.count());
  key_.push_back(environment_.exposeValues ? 1 : 0);
  for (const ValueId id : segment.entries) {
    const Dims& dims = slot(id).dims();
    key_.push_back(dims.size());
    key_.insert(key_.end(), dims.begin(), dims.end());
  }
  for (const ValueId id : segment.keyedEntries) {
    const size_t start = key_.size();
    const int64_t bytes = slot(id).bytes();
    key_.resize(start + ceilDivide(bytes, sizeof(int64_t)));
    std::memcpy(key_.data() + start, slot(id).data(), bytes);
  }
}

void Executor::admit(const Segment& segment, PlanCache& plans, const Plan& plan) {
  int64_t exitGrowth = 0;
  for (size_t exit = 0; environment_.budget.limited() && exit < segment.exits.size(); ++exit) {
    exitGrowth =
        checkedAdd(exitGrowth, slot(segment.exits[exit]).growthFor(plan.exits[exit].bytes));
  }
  environment_.budget.admit(plans, plan, exitGrowth);
}

void Executor::bindMemory(const Segment& segment, Plan& plan) {
  bases_.assign(Plan::kFirstEntryBase, nullptr);
  for (const ValueId id : segment.entries) {
    bases_.push_back(slot(id).data());
  }
  for (size_t exit = 0; exit < segment.exits.size(); ++exit) {
    const Plan::Exit& planned = plan.exits[exit];
    Slot& target = slot(segment.exits[exit]);
    if (planned.mayOverwrite != kNoValue && target.donor() == &slot(planned.mayOverwrite) &&
        target.donor()->dims() == planned.dims) {
      target.borrow(*target.donor());
    } else if (target.destination() != nullptr && target.destination()->dims() == planned.dims) {
      target.borrow(*target.destination());
    } else {
      target.resize(planned.dims, planned.bytes);
    }
    bases_.push_back(target.data());
  }
  environment_.budget.makeRoom();
  bases_[Plan::kArenaBase] = environment_.host.reserveArena(plan.arenaBytes);
  if (environment_.device != nullptr) {
    bases_[Plan::kDeviceArenaBase] = environment_.device->reserveArena(plan.deviceArenaBytes);
  }
  if (bases_ != plan.bases) {
    plan.bases = bases_;
    for (const Plan::Relocation& relocation : plan.relocations) {
      plan.addresses[relocation.operand] = bases_[relocation.base] + relocation.offset;
    }
  }
}

void Executor::execute(const Plan& plan) {
  if (environment_.observers.empty()) {
    for (const Plan::Step& step : plan.steps) {
      runStep(plan, step);
    }
    return;
  }
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    runObservedStep(plan, step);
  }
}

void Executor::runStep(const Plan& plan, const Plan::Step& step) {
  workers_.checkCancelled();
  runningNode_ = step.node;
  void* const* inputs = plan.addresses.data() + step.firstOperand;
  void* const* outputs = inputs + step.inputCount;
  void* const* scratch = outputs + step.outputCount;
  try {
    step.task(RunContext({inputs, outputs}, {outputs, scratch},
                         {static_cast<std::byte*>(scratch[0]), static_cast<std::byte*>(scratch[1]),
                          step.workerStride},
                         workers_, *this));
  } catch (const Failure& failure) {
    blameNode(graph().nodes[step.node],
              std::span(plan.operands).subspan(step.firstOperand, step.inputCount), failure);
  }
}

void Executor::runObservedStep(const Plan& plan, size_t index) {
  const Plan::Step& step = plan.steps[index];
  const Plan::StepNotes& notes = plan.notes[index];
  if (!notes.reported) {
    runStep(plan, step);
    return;
  }
  const auto viewOf = [&](int position, ValueId id) -> TensorView {
    const Operand& operand = plan.operands[step.firstOperand + position];
    const void* address = plan.addresses[step.firstOperand + position];
    if (address == nullptr) {
      return {};
    }
    return {operand.type, program_.value(id).onDevice ? nullptr : address, toShape(operand.dims)};
  };
  observe(step.node, notes, viewOf, [&] { runStep(plan, step); });
}

/// A node with subgraphs is seen as the nodes in those.
void Executor::runObservedAlone(size_t segment) {
  const int index = program_.segments()[segment].nodes.first;
  const Node& node = graph().nodes[index];
  const auto run = [&] { segments_[segment].controlFlow->run(); };
  const auto viewOf = [&](int position, ValueId id) {
    return position < std::ssize(node.inputs) ? viewOfTensor(id) : TensorView();
  };
  if (isSequenceOperator(node)) {
    observe(index, {}, viewOf, run);
  } else {
    run();
  }
}

TensorView Executor::viewOfTensor(ValueId id) {
  const bool isTensor = id != kNoValue && !isSequence(slot(id).type()) && !slot(id).isAbsent();
  return isTensor ? slot(id).view() : TensorView();
}

void Executor::observe(int index, const Plan::StepNotes& notes, OperandViews viewOf,
                       FunctionRef<void()> run) {
  const Node& node = graph().nodes[index];
  const int inputCount = static_cast<int>(node.inputs.size());
  views_.assign(inputCount + node.outputs.size(), {});
  for (int position = 0; position < std::ssize(views_); ++position) {
    views_[position] =
        viewOf(position,
               position < inputCount ? node.inputs[position] : node.outputs[position - inputCount]);
  }
  const std::span<TensorView> inputs = std::span(views_).first(inputCount);
  const std::span<TensorView> outputs = std::span(views_).subspan(inputCount);
  const OperatorEvent event = {node.name, node.op, notes.algorithm, notes.flops, inputs, outputs};
  for (Observer* observer : environment_.observers) {
    observer->before(graph(), node, event);
  }
  run();
  if (program_.node(index).definition->dataDependentShape) {
    for (size_t output = 0; output < outputs.size(); ++output) {
      outputs[output] = viewOfTensor(node.outputs[output]);
    }
  }
  // In reverse, so that the last observer is the closest to the node on both sides.
  for (auto observer = environment_.observers.rbegin(); observer != environment_.observers.rend();
       ++observer) {
    (*observer)->after(graph(), node, event);
  }
}

void* Executor::allocate(int output, const Dims& dims) {
  const ValueId id = graph().nodes[runningNode_].output(output);
  return id != kNoValue ? slot(id).allocate(dims) : nullptr;
}

}  // namespace linnet
