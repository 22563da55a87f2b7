#pragma once

#include <linnet/tensor.h>

#include <MNN/Tensor.hpp>
#include <array>
#include <memory>
#include <vector>

namespace MNN {

struct Tensor::State {
  std::array<halide_dimension_t, linnet::kMaxRank> dimensions{};
  DimensionType layout = CAFFE;
  bool ofSession = false;
  linnet::Tensor memory;
  std::unique_ptr<Tensor> mapped;
};

/// What the rest of this folder does to a Tensor, besides what programs can.
class TensorAccess {
 public:
  /// With no dimensions and no memory.
  static std::unique_ptr<Tensor> makeForSession(linnet::DataType type, bool channelsLast);

  /// Leaves the memory as it is.
  static void setShape(Tensor& tensor, const std::vector<int>& shape);

  /// Gives it memory for its shape, which is zeroed if it is new. Memory that a program has put in
  /// its place stays. False, with no memory, while a dimension is unknown.
  static bool allocate(Tensor& tensor);

  /// Whether its memory is there and, as far as can be told, large enough.
  static bool holdsElements(const Tensor& tensor);

  static Tensor::DimensionType layout(const Tensor& tensor) { return tensor.state_->layout; }

  /// Not for CAFFE_C4, nor for a tensor that does not hold its elements.
  static linnet::MutableTensorView view(const Tensor& tensor);
};

/// Invalid while a dimension is unknown.
linnet::Shape shapeOf(const Tensor& tensor);

std::vector<int> toSizes(const linnet::Shape& shape);

halide_type_t toHalideType(linnet::DataType type);

/// Undefined for a type that Linnet lacks.
linnet::DataType toDataType(halide_type_t type);

/// A tensor's dimensions in the order that another layout lists them.
std::vector<int> sizesInLayout(const Tensor& tensor, Tensor::DimensionType layout);

/// Copies between tensors of one type and any layouts. `model` is the one of them whose dimensions
/// count: programs often give the other only the right number of elements.
bool copyElements(const Tensor& source, Tensor& target, const Tensor& model);

}  // namespace MNN
