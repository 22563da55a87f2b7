#include "command/top_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>

#include "command/element_types.h"
#include "command/formatting.h"
#include "command/inputs.h"
#include "command/table.h"

namespace linnet::command {
namespace {

size_t classCountOf(const Shape& shape) {
  for (size_t axis = shape.rank(); axis > 0; --axis) {
    if (shape[axis - 1] != 1) {
      return shape[axis - 1];
    }
  }
  return 1;
}

/// The best classes first. Ties go to the lower class, and NaN comes last.
std::vector<size_t> bestClasses(std::span<const double> scores, size_t count) {
  std::vector<size_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::stable_sort(classes.begin(), classes.end(), [&](size_t left, size_t right) {
    return scores[left] > scores[right] || (std::isnan(scores[right]) && !std::isnan(scores[left]));
  });
  classes.resize(std::min(count, classes.size()));
  return classes;
}

/// A blank line may be a label, as the space is in a recogniser's alphabet, or may only set labels
/// apart. The number of classes tells which. Empty if there are no lines.
std::vector<std::string> labelsOfClasses(std::vector<std::string> lines, const Shape& shape) {
  const size_t classCount = classCountOf(shape);
  const auto isBlank = [](const std::string& line) {
    return line.find_first_not_of(" \t\f\v") == std::string::npos;
  };
  const size_t filled = lines.size() - std::ranges::count_if(lines, isBlank);
  if (filled == classCount) {
    std::erase_if(lines, isBlank);
  }
  while (lines.size() > classCount && isBlank(lines.back())) {
    lines.pop_back();
  }
  if (!lines.empty() && lines.size() != classCount) {
    fail(ErrorCode::kBadInput, "there are ", filled, " labels",
         filled < lines.size() ? concat(" on ", lines.size(), " lines") : "", ", but the output ",
         shape.toString(), " has ", classCount, " classes");
  }
  return lines;
}

}  // namespace

std::vector<std::string> readLabels(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::string file = readFile(path);
  std::string_view text = file;
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.empty() || text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kBadInput, quote(path), ": expected UTF-8 text with a label on each line");
  }
  std::vector<std::string> labels;
  while (!text.empty()) {
    labels.emplace_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(labels.back().size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  return labels;
}

std::string describeTopScores(const TensorView& scores, size_t count,
                              const std::vector<std::string>& lines) {
  const size_t classCount = classCountOf(scores.shape());
  const std::vector<std::string> labels = labelsOfClasses(lines, scores.shape());
  std::string text;
  const Tensor reals = convertedTo(DataType::kFloat64, scores);
  for (auto rest = reals.values<double>(); !rest.empty(); rest = rest.subspan(classCount)) {
    const std::span<const double> row = rest.first(classCount);
    Table table(
        {{"class", Table::kRight}, {"score", Table::kRight}, {labels.empty() ? "" : "label"}});
    for (const size_t best : bestClasses(row, count)) {
      table.addRow(
          {concat(best), fixedPoint(row[best], 4), labels.empty() ? "" : printable(labels[best])});
    }
    text += (text.empty() ? "" : "\n") + table.text();
  }
  return text;
}

}  // namespace linnet::command
