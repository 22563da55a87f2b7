#pragma once

#include <memory>
#include <vector>

#include "core/environment.h"
#include "core/memory_map.h"
#include "core/plan.h"
#include "core/program.h"
#include "core/shape_resolver.h"

namespace linnet {

/// Makes the plans of one program in one session. It allocates no activations, and packs nothing
/// that the shapes themselves do not need.
class Planner {
 public:
  Planner(const Program& program, Environment& environment);
  Planner(const Planner&) = delete;

  /// As in ShapeResolver.
  void setEntry(ValueId id, const Dims& dims, const void* known) {
    shapes_.setEntry(id, dims, known);
  }

  const Dims& entryDims(ValueId id) { return shapes_.value(id).operand.dims; }

  /// The weights that the plan asks for are then the requests of the host's WeightSet.
  std::unique_ptr<Plan> plan(const Segment& segment);

 private:
  void addStep(int index, Plan& plan);
  void placeWorkerScratch(const Segment& segment, Plan& plan);
  void addKnownExits(int index, Plan& plan);
  void addOperand(const Operand& operand, Location location, Plan& plan);

  const Program& program_;
  Environment& environment_;
  std::vector<std::unique_ptr<Execution>> executions_;
  ShapeResolver shapes_;
  MemoryMap memory_;

  // Reused from plan to plan.
  StepPlan step_;
  std::vector<Location> locations_;
};

}  // namespace linnet
