/// ShapeCheck refuses the inputs that the model as written could not take, whatever rewrites have
/// since made of it. It computes nothing: as a plan is made, its shape rule runs the rules of the
/// nodes in its `body`, which are copies of the model's own.
///
/// Its inputs come in pairs, one for each of the body's first inputs: a value whose shape is read,
/// and the same value again if its elements are read too. The body's other inputs are never bound,
/// and stand for tensors of their declared shapes, such as weights. Its output is empty.
#pragma once

#include <string_view>

namespace linnet {

class OperatorRegistry;

inline constexpr std::string_view kShapeCheck = "linnet.ShapeCheck";

}  // namespace linnet
