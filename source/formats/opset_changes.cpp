#include "formats/opset_changes.h"

namespace linnet {

void keepOldDefaults(Node& node, int64_t opset) {
  const auto setDefault = [&](const char* name, float value) {
    if (!node.attributes.has(name)) {
      node.attributes.set(name, value);
    }
  };
  if (opset < 29 && node.op == "HammingWindow") {
    setDefault("alpha", 25.0F / 46);
    setDefault("beta", 21.0F / 46);
  }
}

}  // namespace linnet
