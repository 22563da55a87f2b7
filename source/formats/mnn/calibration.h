#pragma once

#include <cstdint>
#include <map>

#include "formats/mnn/stored_lists.h"
#include "ops/graph_builder.h"

namespace linnet::mnn {

/// A calibrated model is a float graph with an int8 grid noted for some of its tensors. Where MNN
/// would run an operator in int8, its inputs and outputs pass through QuantizeLinear and
/// DequantizeLinear.
class Calibration {
 public:
  Calibration(const schema::Net& net, GraphBuilder& builder);

  /// Null if the tensor has no grid that int8 with a whole zero point can express.
  const schema::Calibration* find(int32_t tensor) const;

  bool runsInInt8(const schema::Op& op) const;

  /// The value rounded to the grid of `tensor`, which must have one. No value is rounded twice.
  ValueId rounded(ValueId id, int32_t tensor);

 private:
  GraphBuilder& builder_;
  std::map<int32_t, const schema::Calibration*> grids_;
  std::map<std::pair<ValueId, int32_t>, ValueId> rounded_;
};

}  // namespace linnet::mnn
