#pragma once

#include "graph/attributes.h"

namespace linnet {

/// The axes that a Shape node reports: from `first` up to `last`.
struct ReportedAxes {
  int first = 0;
  int last = 0;
};

ReportedAxes reportedAxes(const Attributes& attributes, int rank);

/// The element that a ConstantOfShape repeats.
Constant fillValueOf(const Attributes& attributes);

}  // namespace linnet
