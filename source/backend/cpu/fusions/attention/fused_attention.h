/// FusedAttention: the CPU's one form of attention. ONNX's and ONNX Runtime's operators are lowered
/// to it, and the nodes that exporters write are matched as it. ops/attention/ has its execution.
///
/// For each head it computes softmax(scores) V. The scores are Q times the transpose of K, times
/// `scale` (default 1 / sqrt(head size)), and then changed by each of its ScoreSteps in turn.
///
/// Q, K and V are read where they lie, each through a HeadView. K and V may have fewer heads than
/// Q. The output is [batch, heads, queries, size], with the first three axes ordered by `perm`. The
/// batch sizes broadcast against each other. K and V may be float16 where Q is not.
///
/// Query i stands among the keys at i plus its sequence's entry in kPositions, or else at i.
///
/// - `broadcasts_heads`: the heads of Q, K and V are not grouped, but broadcast as in a MatMul.
/// - `aligns_ends`: instead, the last query stands at the last key that is not padding.
/// - `is_causal`: a query sees no key after its position.
/// - `left_window_size`, `right_window_size`: nor any further from it than these, unless they are
///   -1.
/// - `short_masks`: the keys beyond an operand's last axis are hidden, unless that has size 1.
/// - `zero_hidden_rows`: a query that sees no key gives zeros, and not NaN as a Softmax would.
/// - `zero_nan_rows`: so does any query whose weights are NaN.
/// - `qk_matmul_output_mode`: the AttentionStage of the scores that the second output shows.
/// - `shown_hidden`: what it shows as the score of a hidden key, if not minus infinity.
#pragma once

#include <limits>
#include <vector>

#include "core/execution.h"
#include "ops/shape_context.h"

namespace linnet::cpu {

inline constexpr std::string_view kFusedAttention = "FusedAttention";

struct FusedAttentionInput {
  static constexpr int kQuery = 0;
  static constexpr int kKey = 1;
  static constexpr int kValue = 2;
  static constexpr int kKeyCounts = 3;  ///< int64 [batch] or [1]: how many keys are not padding.
  static constexpr int kPositions = 4;  ///< int64 [batch] or [1].
  static constexpr int kSinks = 5;      ///< float32 [heads]: the score of a key with a value of 0.
  static constexpr int kFirstOperand = 6;  ///< One input follows for each step.
};

inline constexpr float kHiddenScore = -std::numeric_limits<float>::infinity();

/// One elementwise change to the scores: a bias, a mask, a factor or a part of a soft cap.
struct ScoreStep {
  enum class Kind : uint8_t {
    // With the operand, which is float32, or without one with the amount.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kMinimum,
    kMaximum,

    kTanh,
    kKeepWhere,  ///< A score becomes the amount where the operand, a bool, is false.
    kFillWhere,  ///< Or where it is true.

    /// Adds the amount outside a range of keys. The operand is an int32 list that begins with each
    /// sequence's end. If it has just two entries for each sequence, their starts follow.
    kAddToPadding,
  };

  bool selects() const { return kind == Kind::kKeepWhere || kind == Kind::kFillWhere; }
  bool addsTensor() const { return kind == Kind::kAdd && operand != kNoValue; }

  /// The shape that the operand broadcasts against, given [batch, heads, queries, keys].
  SymbolicShape framed(const SymbolicShape& scores) const;

  /// Appends it to a FusedAttention.
  void addTo(Node& node) const;

  Kind kind = Kind::kAdd;
  ValueId operand = kNoValue;
  float amount = 0;

  /// Unless it is empty, the sizes that the batch and the heads are reshaped to for this step. The
  /// first is -1, and the operand widens none of them.
  Integers frame{};
};

std::vector<ScoreStep> scoreStepsOf(const Node& node);

/// A FusedAttention without steps or outputs.
Node attentionOf(ValueId query, ValueId key, ValueId value);

/// How far the scores have come, in the order and with the numbers of `qk_matmul_output_mode`. They
/// are capped once they reach the first step that has an operand.
enum class AttentionStage { kScaled, kCapped, kMasked, kWeights };

/// For an input that has an entry for each sequence of the batch, or one for all. It may be absent.
void checkEntryForEachSequence(const ShapeContext& context, int input, const Dim& batch);
int64_t strideAlongBatch(const ResizeContext& context, int input);

float attentionScale(const Attributes& attributes, int64_t headSize);

/// Whether a scale can wait until after the product of Q and K. A model with any other relies on
/// scaling those first, or their product would overflow or vanish.
bool isModerateScale(float scale);

/// For each axis of the output, its position in [batch, heads, queries, size].
Dims attendedOrder(const Attributes& attributes);

/// Where Q, K or V lies within a dense tensor. The elements of one head and token are neighbours
/// along its last axis.
struct HeadView {
  static constexpr int64_t kNoAxis = -1;

  /// The view of input `index` of an attention node. Unless one is stored it is ONNX's:
  /// [batch, heads, tokens, size], or [batch, tokens, heads * size].
  static HeadView of(const Attributes& attributes, int index, const SymbolicShape& tensor);

  static bool isStored(const Attributes& attributes, int index);

  /// The size must be known.
  void store(Attributes& attributes, int index) const;

  /// [batch, heads, tokens, size]
  SymbolicShape shapeIn(const SymbolicShape& tensor) const;

  /// The strides of those axes, with 0 for one of size 1.
  Dims stridesIn(const Dims& tensor) const;

  /// Axes of the tensor. Without one there is a single item, or token.
  int64_t batchAxis = kNoAxis;
  int64_t tokenAxis = kNoAxis;

  /// Without an axis of their own, `heads` heads lie `headStride` apart along the last one.
  int64_t headAxis = kNoAxis;
  int64_t heads = 1;
  int64_t headStride = 0;

  int64_t firstColumn = 0;
  Dim size{};
};

}  // namespace linnet::cpu
