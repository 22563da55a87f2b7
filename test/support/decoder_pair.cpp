#include "support/decoder_pair.h"

#include <algorithm>

#include "core/slot.h"

namespace linnet::test {
namespace {

Session holdingSession(const Interpreter& model, SessionOptions options) {
  options.state = check(model.cachePairs());
  return check(model.createSession(options));
}

Constant integerRows(DataType type, int64_t rows, int64_t columns,
                     const std::function<int64_t(int64_t, int64_t)>& entry) {
  std::vector<double> values;
  for (int64_t index = 0; index < rows * columns; ++index) {
    values.push_back(static_cast<double>(entry(index / columns, index % columns)));
  }
  return tensor(type, {rows, columns}, values);
}

}  // namespace

DecoderPair::DecoderPair(const Interpreter& model, SessionOptions options, int64_t batch,
                         int64_t padding)
    : model_(model),
      pairs_(check(model.cachePairs())),
      held_(holdingSession(model, options)),
      plain_(check(model.createSession(
          {.threads = 1, .lastTokenOutputs = std::move(options.lastTokenOutputs)}))),
      batch_(batch),
      padding_(padding) {
  for (const StatePair& pair : pairs_) {
    const Tensor empty = check(held_.copyState(pair.input));
    Dims dims = toDims(empty.shape());
    dims[0] *= batch;
    caches_.push_back(tensor(empty.type(), dims, {}));
  }
}

std::map<std::string, Constant> DecoderPair::inputs(int64_t tokens) const {
  constexpr int64_t kVocabulary = 50;
  constexpr int64_t kEncodedTokens = 9;
  const auto hidden = [&](int64_t row) { return row + 1 == batch_ ? padding_ : 0; };
  std::map<std::string, Constant> given;
  for (const TensorInfo& input : model_.inputs()) {
    const auto add = [&](int64_t columns, const auto& entry) {
      given.emplace(input.name, integerRows(input.type, batch_, columns, entry));
    };
    if (input.name == "input_ids") {
      add(tokens, [&](int64_t row, int64_t column) {
        return ((length_ + column) * 31 + row * 7 + tokens) % kVocabulary;
      });
    } else if (input.name == "attention_mask") {
      add(length_ + tokens, [&](int64_t row, int64_t column) { return column >= hidden(row); });
    } else if (input.name == "encoder_attention_mask") {
      add(kEncodedTokens, [&](int64_t row, int64_t column) { return column >= hidden(row); });
    } else if (input.name == "position_ids") {
      add(tokens, [&](int64_t row, int64_t column) {
        return std::max<int64_t>(length_ + column - hidden(row), 0);
      });
    } else if (input.name == "use_cache_branch") {
      given.emplace(input.name, tensor(kBool, {1}, {length_ > 0 ? 1.0 : 0.0}));
    } else if (std::ranges::count(pairs_, input.name, &StatePair::input) == 0) {
      Dims dims;
      for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
        dims.pushBack(axis.size.value_or(dims.empty() ? batch_ : kEncodedTokens));
      }
      given.emplace(input.name, randomTensor(dims, given.size()));
    }
  }
  return given;
}

void DecoderPair::runHeld(const std::map<std::string, Constant>& inputs) {
  for (const auto& [name, value] : inputs) {
    check(held_.setInput(name, viewOf(value)));
  }
  check(held_.run());
}

testing::AssertionResult DecoderPair::follow(const std::map<std::string, Constant>& inputs,
                                             double tolerance) {
  for (const auto& [name, value] : inputs) {
    check(plain_.setInput(name, viewOf(value)));
  }
  for (size_t pair = 0; pair < pairs_.size(); ++pair) {
    check(plain_.setInput(pairs_[pair].input, viewOf(caches_[pair])));
  }
  check(plain_.run());
  for (size_t pair = 0; pair < pairs_.size(); ++pair) {
    caches_[pair] = copyOf(check(plain_.output(pairs_[pair].output)));
  }
  length_ += inputs.at("input_ids").dims()[1];
  return matches(copyOf(check(held_.output(0))), copyOf(check(plain_.output(0))), tolerance)
         << " at a length of " << length_;
}

testing::AssertionResult DecoderPair::step(int64_t tokens, double tolerance) {
  const std::map<std::string, Constant> given = inputs(tokens);
  runHeld(given);
  return follow(given, tolerance);
}

void DecoderPair::truncate(int64_t length) {
  check(held_.truncateCache(length));
  for (Constant& cache : caches_) {
    cache =
        runOperator("Slice", {cache, int64s({1}, {0}), int64s({1}, {length}), int64s({1}, {2})});
  }
  length_ = length;
}

}  // namespace linnet::test
