#include "formats/mnn/calibration.h"

#include <algorithm>
#include <cmath>

namespace linnet::mnn {
namespace {

bool isInt8Grid(const schema::Calibration& grid) {
  const bool isInt8 =
      grid.type() == schema::ElementType::Invalid || grid.type() == schema::ElementType::Int8;
  return isInt8 && std::isnormal(grid.scale()) && grid.scale() > 0 &&
         grid.zero() == std::round(grid.zero()) && grid.zero() >= INT8_MIN &&
         grid.zero() <= INT8_MAX;
}

bool hasInt8Form(const schema::Op& op) {
  switch (op.type()) {
    case schema::OpType::Convolution:
    case schema::OpType::ConvolutionDepthwise: {
      const schema::Convolution* convolution = op.parameters_as_Convolution();
      return convolution != nullptr && convolution->coded() != nullptr &&
             convolution->coded()->coding() != schema::WeightCoding::Float16;
    }
    case schema::OpType::BinaryOp:
    case schema::OpType::Eltwise:
    case schema::OpType::Pooling:
      return true;
    default:
      return false;
  }
}

}  // namespace

Calibration::Calibration(const schema::Net& net, GraphBuilder& builder) : builder_(builder) {
  if (net.notes() == nullptr) {
    return;
  }
  for (const schema::TensorNote* note : *net.notes()) {
    if (note->index() >= 0 && note->calibration() != nullptr && isInt8Grid(*note->calibration())) {
      grids_[note->index()] = note->calibration();
    }
  }
}

const schema::Calibration* Calibration::find(int32_t tensor) const {
  const auto entry = grids_.find(tensor);
  return entry != grids_.end() ? entry->second : nullptr;
}

bool Calibration::runsInInt8(const schema::Op& op) const {
  const auto allHaveGrids = [&](std::span<const int32_t> tensors) {
    return std::all_of(tensors.begin(), tensors.end(),
                       [&](int32_t tensor) { return grids_.contains(tensor); });
  };
  return hasInt8Form(op) && allHaveGrids(elementsOf(op.inputs())) &&
         allHaveGrids(elementsOf(op.outputs()));
}

ValueId Calibration::rounded(ValueId id, int32_t tensor) {
  if (const auto entry = rounded_.find({id, tensor}); entry != rounded_.end()) {
    return entry->second;
  }
  if (builder_.type(id) != kFloat32) {
    return id;
  }
  const schema::Calibration& grid = *grids_.at(tensor);
  const auto realOf = [&](float step) {
    return builder_.scalar(kFloat32, (step - grid.zero()) * grid.scale());
  };
  // The usual range ends at -127. Letting -128 through is nearer the truth, and saves a Clip.
  const bool narrow = grid.lowest() > -INT8_MAX || grid.highest() < INT8_MAX;
  const ValueId clipped =
      narrow ? builder_.add("Clip", {id, realOf(grid.lowest()), realOf(grid.highest())}) : id;
  const ValueId scale = builder_.scalar(kFloat32, grid.scale());
  const ValueId zero = builder_.scalar(kInt8, grid.zero());
  const ValueId steps = builder_.add("QuantizeLinear", {clipped, scale, zero});
  const ValueId result = builder_.add("DequantizeLinear", {steps, scale, zero});
  rounded_[{id, tensor}] = result;
  rounded_[{result, tensor}] = result;
  return result;
}

}  // namespace linnet::mnn
