#include "formats/unknown_operators.h"

namespace linnet {

void UnknownOperators::check(std::string_view op) {
  if (registry_.find(op) == nullptr) {
    add(op);
  }
}

void UnknownOperators::refuseIfAny() const {
  std::string list;
  for (const std::string& name : names_) {
    list += concat(list.empty() ? "" : ", ", quote(name));
  }
  requireSupported(names_.empty(), "the model uses ",
                   names_.size() == 1 ? "an operator that is" : "operators that are",
                   " not supported: ", list);
}

}  // namespace linnet
