#include "core/observer.h"

#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "core/slot.h"

namespace linnet {
namespace {

void callBack(const std::function<bool(const OperatorEvent&)>& callback, const char* when,
              const Node& node, const OperatorEvent& event) {
  if (callback && !callback(event)) {
    fail(ErrorCode::kCancelled, "a callback stopped the run ", when, " ", describe(node));
  }
}

/// NaNs and infinities are the numbers whose exponent is all ones.
template <typename Bits>
std::optional<int64_t> findFullExponent(const TensorView& view, Bits exponent) {
  const auto* bytes = static_cast<const std::byte*>(view.data());
  for (int64_t index = 0; index < view.shape().elementCount(); ++index) {
    Bits bits = 0;
    std::memcpy(&bits, bytes + index * sizeof(Bits), sizeof(Bits));
    if ((bits & exponent) == exponent) {
      return index;
    }
  }
  return std::nullopt;
}

std::optional<int64_t> findNotFinite(const TensorView& view) {
  switch (view.data() != nullptr ? view.type() : kUndefined) {
    case kFloat16:
      return findFullExponent<uint16_t>(view, 0x7C00);
    case kBFloat16:
      return findFullExponent<uint16_t>(view, 0x7F80);
    case kFloat32:
      return findFullExponent<uint32_t>(view, 0x7F800000);
    case kFloat64:
      return findFullExponent<uint64_t>(view, 0x7FF0000000000000);
    default:
      return std::nullopt;
  }
}

void requireFinite(const TensorView& view, const Node& node, const char* verb, const char* role,
                   size_t position) {
  if (const std::optional<int64_t> index = findNotFinite(view)) {
    const bool isNan = std::isnan(readReal(view.type(), view.data(), *index));
    fail(ErrorCode::kNotFinite, describe(node), " ", verb, isNan ? " a NaN" : " an infinity",
         ": element ", *index, " of ", role, " ", position, ", ", view.type(), " ",
         toDims(view.shape()));
  }
}

}  // namespace

void CallbackObserver::before(const Graph& /*graph*/, const Node& node,
                              const OperatorEvent& event) {
  callBack(callbacks_.before, "before", node, event);
}

void CallbackObserver::after(const Graph& /*graph*/, const Node& node, const OperatorEvent& event) {
  callBack(callbacks_.after, "after", node, event);
}

void Profiler::before(const Graph& /*graph*/, const Node& /*node*/,
                      const OperatorEvent& /*event*/) {
  operatorStartMs_ = elapsedMs();
}

void Profiler::after(const Graph& /*graph*/, const Node& /*node*/, const OperatorEvent& event) {
  const double durationMs = elapsedMs() - operatorStartMs_;
  profile_.operators.push_back({std::string(event.name), std::string(event.op),
                                std::string(event.algorithm), event.outputs.front().shape(),
                                event.flops, operatorStartMs_, durationMs});
}

Profile Profiler::finish() {
  profile_.totalMs = elapsedMs();
  return std::move(profile_);
}

double Profiler::elapsedMs() const {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
      .count();
}

void NanCheck::before(const Graph& graph, const Node& node, const OperatorEvent& event) {
  for (size_t index = 0; index < event.inputs.size(); ++index) {
    TensorView input = event.inputs[index];
    if (const Constant* constant = graph.constant(node.inputs[index])) {
      input = {constant->type(), constant->blob()->bytes().data(), toShape(constant->dims())};
    }
    requireFinite(input, node, "reads", "input", index);
  }
}

void NanCheck::after(const Graph& /*graph*/, const Node& node, const OperatorEvent& event) {
  for (size_t index = 0; index < event.outputs.size(); ++index) {
    requireFinite(event.outputs[index], node, "writes", "output", index);
  }
}

}  // namespace linnet
