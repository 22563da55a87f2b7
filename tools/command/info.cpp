#include <string>
#include <vector>

#include "command/failure.h"
#include "command/formatting.h"
#include "command/input_shapes.h"
#include "command/open_session.h"
#include "command/subcommands.h"
#include "command/table.h"
#include "command/terminal.h"

namespace linnet::command {
namespace {

std::string describeTensors(const char* heading, const std::vector<TensorInfo>& tensors) {
  Table table({{heading}, {"type"}, {"shape"}});
  for (const TensorInfo& tensor : tensors) {
    table.addRow({printable(tensor.name), concat(nameOf(tensor.type)), describeShape(tensor)});
  }
  return table.text();
}

std::string describeOperators(const ModelSummary& summary) {
  Table table({{"operator"}, {"count", Table::kRight}});
  for (const OperatorCount& entry : summary.operators) {
    table.addRow({printable(entry.op), concat(entry.count)});
  }
  return table.text();
}

/// A guess at the shapes that the model refuses is no fault of the model's or the user's.
std::string describeMemory(Session& session, const std::vector<TensorInfo>& inputs) {
  std::vector<Shape> shapes;
  std::vector<std::string> shapeTexts;
  bool certain = true;
  for (const TensorInfo& input : inputs) {
    if (!input.shape) {
      return concat("Planning memory needs --shape for input ", quote(input.name), ".\n");
    }
    const GuessedShape guess = guessShape(input, inputs);
    shapes.push_back(guess.shape);
    shapeTexts.push_back(guess.shape.toString());
    certain = certain && guess.certain;
  }
  const Result<MemoryPlan> planned = session.planMemory(shapes);
  if (!planned && !certain && planned.error().code() == ErrorCode::kBadInput) {
    return concat("Planning memory needs --shape: the model cannot take ", listOf(shapeTexts),
                  ".\n");
  }
  const MemoryPlan plan = unwrap(planned);
  Table table({{"memory for " + listOf(shapeTexts)}, {"size", Table::kRight}});
  table.addRow({"weights", describeBytes(plan.weights)});
  table.addRow({"arena", describeBytes(plan.arena)});
  table.addRow({"inputs and outputs", describeBytes(plan.separate)});
  table.addRow({"total", describeBytes(plan.weights + plan.arena + plan.separate)});
  return table.text();
}

}  // namespace

ExitStatus describeModel(const Options& options) {
  const Interpreter model = unwrap(Interpreter::fromFile(options.models.front()));
  const std::vector<TensorInfo> inputs = applyShapes(model.inputs(), options.inputs.shapes);
  Session session = openSession(model, options);

  const ModelSummary& summary = model.summary();
  Table overview({{"model"}, {printable(options.models.front())}});
  overview.addRow({"format", summary.format});
  overview.addRow({"producer", summary.producer.empty() ? "unknown" : printable(summary.producer)});
  overview.addRow(
      {"weights", concat(summary.weightCount, " (", describeBytes(summary.weightBytes), ")")});
  print(concat(overview.text(), "\n", describeTensors("input", model.inputs()), "\n",
               describeTensors("output", model.outputs()), "\n", describeOperators(summary), "\n",
               describeMemory(session, inputs)));
  return kExitSuccess;
}

}  // namespace linnet::command
