#pragma once

#include <string>
#include <vector>

namespace linnet::command {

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
