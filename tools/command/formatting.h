/// How values read in the command's output.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/session_options.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace linnet::command {

std::string fixedPoint(double value, int decimals);

/// With up to six significant digits.
std::string describeNumber(double value);

/// A megabyte is 2^20 bytes throughout the command.
double toMegabytes(size_t bytes);

/// Such as "12.5 MB".
std::string describeBytes(size_t bytes);

/// Such as "[batch, 3, ?, ?]".
std::string describeShape(const TensorInfo& tensor);

std::string_view describePrecision(Precision precision);

/// The items with commas between, or "none".
std::string listOf(const std::vector<std::string>& items);

/// Rows of text in aligned columns, under their headings.
class Table {
 public:
  enum Alignment { kLeft, kRight };

  struct Column {
    std::string heading;
    Alignment alignment = kLeft;
  };

  explicit Table(const std::vector<Column>& columns);

  /// Takes at most a cell per column. Text from a model must already be printable.
  void addRow(std::vector<std::string> cells);

  std::string text() const;

 private:
  std::vector<Alignment> alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace linnet::command
