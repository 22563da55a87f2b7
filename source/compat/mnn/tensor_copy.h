#pragma once

#include <MNN/Tensor.hpp>
#include <vector>

namespace MNN {

/// A tensor's dimensions in the order that another layout lists them.
std::vector<int> sizesInLayout(const Tensor& tensor, Tensor::DimensionType layout);

/// Copies between tensors of one type and any layouts. `model` is the one of them whose dimensions
/// count: programs often give the other only the right number of elements.
bool copyElements(const Tensor& source, Tensor& target, const Tensor& model);

}  // namespace MNN
