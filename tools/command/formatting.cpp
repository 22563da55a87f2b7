#include "command/formatting.h"

#include <iomanip>
#include <sstream>

#include "base/text.h"

namespace linnet::command {

std::string fixedPoint(double value, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << value;
  return text.str();
}

std::string describeNumber(double value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

double toMegabytes(size_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

std::string describeBytes(size_t bytes) {
  if (bytes < 1024) {
    return concat(bytes, " B");
  }
  const double megabytes = toMegabytes(bytes);
  return megabytes < 1 ? fixedPoint(megabytes * 1024, 1) + " KB" : fixedPoint(megabytes, 1) + " MB";
}

std::string describeShape(const TensorInfo& tensor) {
  if (!tensor.shape) {
    return "any shape";
  }
  std::vector<std::string> sizes;
  for (const Dimension& dimension : *tensor.shape) {
    if (dimension.size) {
      sizes.push_back(std::to_string(*dimension.size));
    } else {
      sizes.push_back(dimension.name.empty() ? "?" : printable(dimension.name));
    }
  }
  return sizes.empty() ? "[]" : "[" + listOf(sizes) + "]";
}

std::string_view describePrecision(Precision precision) {
  switch (precision) {
    case Precision::kFp16:
      return "fp16";
    case Precision::kBf16:
      return "bf16";
    default:
      return "fp32";
  }
}

std::string listOf(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) {
    text += &item == items.data() ? item : ", " + item;
  }
  return items.empty() ? "none" : text;
}

}  // namespace linnet::command
