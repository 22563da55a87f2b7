#include <algorithm>
#include <cmath>
#include <deque>
#include <filesystem>
#include <limits>
#include <string>
#include <system_error>
#include <vector>

#include "command/element_types.h"
#include "command/failure.h"
#include "command/formatting.h"
#include "command/inputs.h"
#include "command/npy.h"
#include "command/open_session.h"
#include "command/subcommands.h"
#include "command/table.h"
#include "command/terminal.h"
#include "command/top_scores.h"
#include "system/files.h"

namespace linnet::command {
namespace {

constexpr size_t kUsualTopCount = 5;

/// The least, mean and greatest values, and the first few. One NaN makes all three NaN.
std::vector<std::string> summaryCells(const TensorView& tensor) {
  constexpr int64_t kShownValues = 4;
  const int64_t count = tensor.shape().elementCount();
  if (count == 0) {
    return {};
  }
  double least = std::numeric_limits<double>::infinity();
  double greatest = -least;
  double sum = 0;
  std::string first;
  const Tensor reals = convertedTo(DataType::kFloat64, tensor);
  for (int64_t index = 0; index < count; ++index) {
    const double value = reals.values<double>()[index];
    least = std::isnan(value) ? value : std::min(least, value);
    greatest = std::isnan(value) ? value : std::max(greatest, value);
    sum += value;
    if (index < kShownValues) {
      first += describeNumber(value) + " ";
    }
  }
  return {describeNumber(least), describeNumber(sum / static_cast<double>(count)),
          describeNumber(greatest), count > kShownValues ? first + "..." : first};
}

std::string describeOutputs(const std::vector<std::string>& names,
                            const std::vector<TensorView>& outputs) {
  Table table({{"output"},
               {"type"},
               {"shape"},
               {"min", Table::kRight},
               {"mean", Table::kRight},
               {"max", Table::kRight},
               {"values"}});
  for (size_t index = 0; index < outputs.size(); ++index) {
    const TensorView& output = outputs[index];
    std::vector<std::string> cells = summaryCells(output);
    cells.insert(cells.begin(), {printable(names[index]), concat(nameOf(output.type())),
                                 output.shape().toString()});
    table.addRow(cells);
  }
  return table.text();
}

/// No file appears until all of them are written.
void saveOutputs(const std::vector<TensorView>& outputs, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail(ErrorCode::kIo, "cannot make the folder ", quote(folder.native()), ": ", error.message());
  }
  std::deque<AtomicFile> files;
  for (const TensorView& output : outputs) {
    const std::filesystem::path path = folder / concat("output_", files.size(), ".npy");
    writeNpy(output, files.emplace_back(path.string(), ReadAccess()));
    files.back().close();
  }
  for (AtomicFile& file : files) {
    file.commit(AtomicFile::Flush::kNo);
  }
}

}  // namespace

ExitStatus runModel(const Options& options) {
  const Interpreter model = unwrap(Interpreter::fromFile(options.models.front(), options.loading));
  const std::vector<Tensor> inputs =
      loadInputs(model.inputs(), options.inputs, MissingInputs::kRefuse);
  const std::vector<std::string> labels =
      options.labelsPath.empty() ? std::vector<std::string>() : readLabels(options.labelsPath);
  Session session = openSession(model, options);
  bindInputs(session, inputs);
  unwrap(session.run());

  std::vector<std::string> names;
  for (const TensorInfo& output : model.outputs()) {
    names.push_back(output.name);
  }
  names.insert(names.end(), options.session.extraOutputs.begin(),
               options.session.extraOutputs.end());
  std::vector<TensorView> outputs;
  for (size_t index = 0; index < session.outputCount(); ++index) {
    outputs.push_back(unwrap(session.output(index)));
  }

  const size_t top = options.top == 0 && !labels.empty() ? kUsualTopCount : options.top;
  const std::string report = top > 0 && !outputs.empty()
                                 ? describeTopScores(outputs.front(), top, labels)
                                 : describeOutputs(names, outputs);
  if (!options.outputFolder.empty()) {
    saveOutputs(outputs, options.outputFolder);
  }
  print(report);
  return kExitSuccess;
}

}  // namespace linnet::command
