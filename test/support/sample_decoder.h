#pragma once

#include "support/test_model.h"

namespace linnet::test {

/// A decoder of two layers, with the names that exporters give, and four heads that share two of
/// keys. It adds an embedding of each token's position, which it takes from the past's shape.
class SampleDecoder : public TestModel {
 public:
  /// kMergedHeads has plain operators too, with the batch and the heads on one axis.
  enum class Form { kGroupQuery, kMultiHead, kAttention, kPlainOperators, kMergedHeads };

  /// From the int64 mask of [batch, total] to a bool that broadcasts to the scores.
  using Masking = std::function<ValueId(SampleDecoder&, ValueId)>;

  /// Only the last three forms use `masking`. By default it hides the future and the padding.
  explicit SampleDecoder(Form form, int64_t headSize = 16, const Masking& masking = {});

  /// The positions of the new tokens as [1, 1, tokens, 1], and of all as [1, 1, 1, total].
  ValueId queryPositions();
  ValueId keyPositions();

  /// Scalars.
  ValueId sizeOf(ValueId id, int64_t axis);
  ValueId total() const { return total_; }
  ValueId newTokens() { return sizeOf(graph().inputs[0], 1); }

 private:
  ValueId namedInput(std::string name, DataType type, const Dims& dims);
  void namedOutput(std::string name, ValueId id);
  ValueId project(ValueId input, int64_t from, int64_t to);
  ValueId splitHeads(ValueId rows, int64_t heads);
  std::vector<ValueId> attend(ValueId hidden, ValueId pastKey, ValueId pastValue);
  ValueId attendPlainly(ValueId query, ValueId keys, ValueId values);
  ValueId attendWithMergedHeads(ValueId query, ValueId keys, ValueId values);
  ValueId weigh(ValueId products);

  Form form_;
  int64_t size_;
  int64_t keyHeads_;
  ValueId mask_ = kNoValue;
  ValueId seen_ = kNoValue;
  ValueId positions_ = kNoValue;
  ValueId total_ = kNoValue;
  uint32_t seed_ = 0;
};

}  // namespace linnet::test
