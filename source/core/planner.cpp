#include "core/planner.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "base/arithmetic.h"
#include "core/axis_slices.h"
#include "ops/control/subgraphs.h"

namespace linnet {
namespace {

std::vector<std::unique_ptr<Execution>> createExecutions(const Program& program,
                                                         Environment& environment) {
  const Graph& graph = program.graph();
  std::vector<std::unique_ptr<Execution>> executions(graph.nodes.size());
  for (int index = 0; index < std::ssize(executions); ++index) {
    const Node& node = graph.nodes[index];
    Backend& backend = program.node(index).onDevice ? *environment.device : environment.host;
    try {
      executions[index] = standsAlone(node) ? nullptr : backend.createExecution(graph, node);
    } catch (const Failure& failure) {
      failWithin(failure, describe(node));
    }
  }
  return executions;
}

/// A view that could not share its input's memory.
struct ViewCopy {
  int input = 0;
  int output = 0;
  int64_t sourceOffset = 0;
  int64_t bytes = 0;
  int64_t rowBytes = 0;
  int64_t targetRowBytes = 0;

  void operator()(const RunContext& context) const {
    const std::byte* source = context.input(input) + sourceOffset;
    std::byte* target = context.output(output);
    if (targetRowBytes != rowBytes) {
      const Loop rows{.count = bytes / rowBytes, .bytesPerItem = 2 * static_cast<double>(rowBytes)};
      context.parallelFor(rows, [&](int64_t begin, int64_t end, int /*worker*/) {
        for (int64_t row = begin; row < end; ++row) {
          std::memcpy(target + row * targetRowBytes, source + row * rowBytes, rowBytes);
        }
      });
      return;
    }
    copyTensorBytes(source, bytes, target, context.workers());
  }
};

Task withViewCopies(Task task, const StepPlan& step, const std::vector<int>& outputs) {
  std::vector<ViewCopy> copies;
  for (const int index : outputs) {
    const StepPlan::Output& output = step.outputs[index];
    if (output.count() > 0) {
      const int64_t rowLength = output.dims.empty() ? 1 : output.dims.back();
      copies.push_back({output.viewOf, index, output.viewOffset, output.bytes(),
                        byteSize(output.type, rowLength), byteSize(output.type, output.rowStride)});
    }
  }
  return [task = std::move(task), copies = std::move(copies)](const RunContext& context) {
    for (const ViewCopy& copy : copies) {
      copy(context);
    }
    if (task) {
      task(context);
    }
  };
}

}  // namespace

Planner::Planner(const Program& program, Environment& environment)
    : program_(program),
      environment_(environment),
      executions_(createExecutions(program, environment)),
      shapes_(program, environment, executions_),
      memory_(program, shapes_) {}

std::unique_ptr<Plan> Planner::plan(const Segment& segment) {
  WeightSet& weights = environment_.host.weights();
  weights.forgetRequests();
  auto plan = std::make_unique<Plan>();
  shapes_.size(segment, plan->weights);

  size_t stepCount = 0;
  size_t operandCount = 0;
  for (int index = segment.nodes.first; index < segment.nodes.end; ++index) {
    if (const Node& node = program_.graph().nodes[index]; !shapes_.evaluated(index)) {
      ++stepCount;
      operandCount += node.inputs.size() + node.outputs.size() + 2;
    }
  }
  plan->steps.reserve(stepCount);
  plan->notes.reserve(stepCount);
  plan->operands.reserve(operandCount);

  locations_.clear();
  memory_.begin(segment, *plan, !environment_.exposeValues);
  for (int node = segment.nodes.first; node < segment.nodes.end; ++node) {
    environment_.host.workers().checkCancelled();
    if (shapes_.evaluated(node)) {
      addKnownExits(node, *plan);
    } else {
      addStep(node, *plan);
    }
  }
  placeWorkerScratch(segment, *plan);
  memory_.finish(locations_);
  std::ranges::move(weights.requests(), std::back_inserter(plan->weights));
  for (const ValueId id : segment.exits) {
    const Operand& operand = shapes_.value(id).operand;
    plan->exits.push_back({operand.dims, operand.bytes(), memory_.inputUnder(id)});
  }
  return plan;
}

void Planner::addStep(int index, Plan& plan) {
  const Node& node = program_.graph().nodes[index];
  const OperatorDefinition& definition = *program_.node(index).definition;
  shapes_.describeStep(index, step_);
  memory_.placeNestedOutputs(index, step_);
  Task task = shapes_.resize(index, step_, environment_.host.workers().count());
  if (const std::vector<int> copies = memory_.placeOutputs(index, step_); !copies.empty()) {
    task = withViewCopies(std::move(task), step_, copies);
    if (step_.algorithm.empty()) {
      step_.algorithm = "copy";
    }
  }
  if (!task) {
    return;
  }

  plan.steps.push_back({std::move(task), static_cast<int>(locations_.size()),
                        static_cast<int>(node.inputs.size()), static_cast<int>(node.outputs.size()),
                        index, step_.workerScratchBytes});
  plan.notes.push_back({true, std::move(step_.algorithm), step_.flops});
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const ValueId id = node.inputs[input];
    const bool isRead =
        id != kNoValue && step_.inputs[input].readAtRun && !definition.readsOnlyShapes;
    addOperand(step_.inputs[input], isRead ? memory_.locate(id) : Location(), plan);
  }
  for (size_t output = 0; output < node.outputs.size(); ++output) {
    const ValueId id = node.outputs[output];
    const bool isPlaced = id != kNoValue && !definition.dataDependentShape;
    addOperand(step_.outputs[output], isPlaced ? memory_.locate(id) : Location(), plan);
  }
  addOperand({}, memory_.addScratch(index, index, step_.scratchBytes), plan);
  addOperand({}, {}, plan);
}

/// Writing a cache line that another core has just used means taking it from that core, which
/// between two clusters costs more than reading memory. So consecutive steps keep each worker's
/// scratch at one address, where no tensor lies meanwhile. A region is shared for as long as that
/// raises no step above the most memory that the plan needs anyway, apart from the small gaps
/// between workers.
void Planner::placeWorkerScratch(const Segment& segment, Plan& plan) {
  const int workers = environment_.host.workers().count();
  const std::vector<int64_t> live = memory_.liveBytes(segment);
  const auto liveAt = [&](int node) { return live.begin() + (node - segment.nodes.first); };
  std::vector<Plan::Step*> users;
  int64_t peak = std::ranges::max(live);
  for (Plan::Step& step : plan.steps) {
    if (step.workerStride > 0) {
      users.push_back(&step);
      peak = std::max(peak,
                      checkedAdd(*liveAt(step.node), checkedMultiply(step.workerStride, workers)));
    }
  }
  for (size_t first = 0, end = 0; first < users.size(); first = end) {
    int64_t stride = users[first]->workerStride;
    int64_t mostLive = *liveAt(users[first]->node);
    for (end = first + 1; workers > 1 && end < users.size(); ++end) {
      const int64_t wider = std::max(stride, users[end]->workerStride);
      mostLive = std::max(
          mostLive, *std::max_element(liveAt(users[end - 1]->node), liveAt(users[end]->node + 1)));
      if (wider * workers > peak - mostLive) {
        break;
      }
      stride = wider;
    }
    // A core fetches ahead, by several steps where those are long, and would take the first lines
    // of its neighbour's scratch.
    constexpr int64_t kLeastGap = 4 << 10;
    constexpr int64_t kMostGap = 32 << 10;
    const int64_t gap = workers > 1 ? std::clamp(stride, kLeastGap, kMostGap) : 0;
    stride += gap;
    Location region =
        memory_.addScratch(users[first]->node, users[end - 1]->node, stride * workers + gap);
    region.offset += gap;
    for (Plan::Step* step : std::span(users).subspan(first, end - first)) {
      locations_[step->firstOperand + step->inputCount + step->outputCount + 1] = region;
      step->workerStride = stride;
    }
  }
}

void Planner::addKnownExits(int index, Plan& plan) {
  for (const ValueId id : program_.graph().nodes[index].outputs) {
    if (id == kNoValue || program_.value(id).slot < 0) {
      continue;
    }
    const Operand& operand = shapes_.value(id).operand;
    const auto copy = [bytes = operand.bytes()](const RunContext& context) {
      std::copy_n(context.input(0), bytes, context.output(0));
    };
    plan.steps.push_back({copy, static_cast<int>(locations_.size()), 1, 1, index});
    plan.notes.push_back({.reported = false});
    addOperand(operand, memory_.locate(id), plan);
    addOperand(operand, memory_.exitLocation(id), plan);
    addOperand({}, {}, plan);
    addOperand({}, {}, plan);
  }
}

void Planner::addOperand(const Operand& operand, Location location, Plan& plan) {
  plan.operands.push_back(operand);
  locations_.push_back(location);
}

}  // namespace linnet
