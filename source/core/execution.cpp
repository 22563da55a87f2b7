#include "core/execution.h"

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"

namespace linnet {
namespace {

template <typename T>
std::vector<T> knownElements(const StepPlan::Input& input,
                             T (*read)(DataType, const void*, int64_t)) {
  std::vector<T> values(input.count());
  const void* data =
      input.constant != nullptr ? input.constant->blob()->bytes().data() : input.knownData;
  if (data == nullptr && !values.empty()) {
    fail(ErrorCode::kInternal, "an input is read at resize but is not among the shape inputs");
  }
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = read(input.type, data, static_cast<int64_t>(index));
  }
  return values;
}

}  // namespace

Integers ResizeContext::integers(int index) const {
  return hasInput(index) ? knownElements(step_.inputs[index], readInteger) : Integers();
}

std::vector<double> ResizeContext::reals(int index) const {
  return hasInput(index) ? knownElements(step_.inputs[index], readReal) : std::vector<double>();
}

const Constant* ResizeContext::constant(int index) const {
  return hasInput(index) ? step_.inputs[index].constant : nullptr;
}

const Constant* ResizeContext::takeConstant(int index) {
  const Constant* taken = constant(index);
  if (taken != nullptr) {
    step_.inputs[index].readAtRun = false;
  }
  return taken;
}

void ResizeContext::makeView(int output, int input, int64_t byteOffset) {
  step_.outputs[output].viewOf = input;
  step_.outputs[output].viewOffset = byteOffset;
}

void ResizeContext::allowInPlace(int output, int input) {
  if (input < std::numeric_limits<uint32_t>::digits) {
    step_.outputs[output].mayOverwrite |= uint32_t{1} << input;
  }
}

void ResizeContext::describe(std::string algorithm, double flops) {
  step_.algorithm = std::move(algorithm);
  step_.flops = flops;
}

int64_t ResizeContext::reserve(int64_t count, size_t elementSize, int64_t& total) {
  const int64_t bytes = checkedMultiply(count, static_cast<int64_t>(elementSize));
  const int64_t offset = total;
  total = checkedAdd(offset, checkedMultiply(ceilDivide(bytes, kAlignment), kAlignment));
  return offset;
}

}  // namespace linnet
