#include "graph/known_elements.h"

#include <cstring>

namespace linnet {

AlignedBytes knownElementBytes(const ValueFacts& facts) {
  if (!facts.elements || !facts.shape || !(kIntegerTypes | TypeSet{kBool}).contains(facts.type) ||
      elementCount(*facts.shape) != facts.elements->size()) {
    return nullptr;
  }
  const std::optional<Dims> values = toConcrete(*facts.elements);
  if (!values) {
    return nullptr;
  }
  AlignedBytes bytes = allocateAligned(sizeOf(facts.type) * values->size());
  if (facts.type == kInt64) {
    std::memcpy(bytes.get(), values->data(), sizeof(int64_t) * values->size());
    return bytes;
  }
  for (int index = 0; index < values->size(); ++index) {
    writeReal(facts.type, bytes.get(), index, static_cast<double>((*values)[index]));
    if (readInteger(facts.type, bytes.get(), index) != (*values)[index]) {
      return nullptr;
    }
  }
  return bytes;
}

}  // namespace linnet
