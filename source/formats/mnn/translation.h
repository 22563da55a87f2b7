#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "formats/mnn/weight_source.h"
#include "ops/graph_builder.h"

namespace linnet::mnn {

class Calibration;

using schema::Layout;
using schema::OpType;

/// A value, with the tag by which MNN finds its channel axis. Its elements are always dense in the
/// order of its dimensions, so Packed differs from Nchw only in what a few operators make of it.
struct Tagged {
  ValueId id = kNoValue;
  Layout layout = Layout::Nchw;
};

using Outputs = std::vector<ValueId>;

/// One of MNN's operators while it is being turned into nodes.
class Translation {
 public:
  Translation(const schema::Op& op, std::vector<Tagged> inputs, GraphBuilder& builder,
              WeightSource& source, const Calibration& calibration);

  const schema::Op& op() const { return op_; }
  Graph& graph() const { return builder_.graph(); }
  WeightSource& source() const { return source_; }
  const Calibration& calibration() const { return calibration_; }

  /// Null if the operator has no table, or one of another kind.
  template <typename Table>
  const Table* optionalParameters() const {
    return op_.parameters_type() == schema::ParametersTraits<Table>::enum_value
               ? static_cast<const Table*>(op_.parameters())
               : nullptr;
  }

  template <typename Table>
  const Table& parameters() const {
    const auto* table = optionalParameters<Table>();
    if (table == nullptr) {
      fail(ErrorCode::kInvalidModel, "its parameters are missing");
    }
    return *table;
  }

  size_t inputCount() const { return inputs_.size(); }
  int outputCount() const { return static_cast<int>(op_.outputs()->size()); }
  bool hasInput(size_t index) const {
    return index < inputCount() && inputs_[index].id != kNoValue;
  }

  /// These refuse an absent input.
  ValueId input(size_t index) const { return tagged(index).id; }
  Layout layout(size_t index) const { return tagged(index).layout; }
  std::vector<ValueId> inputs() const;

  /// Also refuses int8, which in MNN stands for real numbers that Linnet's operators would not see.
  ValueId numberInput(size_t index) const;

  /// An input as a list of int64, the type of Linnet's shapes and axes.
  ValueId listInput(size_t index);

  /// The same for an input that must be known when the model is loaded.
  Integers knownInput(size_t index) const;
  int64_t knownScalar(size_t index) const;

  /// Outputs have the layout of input 0, unless this sets another from output `first` on.
  void setOutputLayout(Layout layout, size_t first = 0);
  Layout outputLayout(size_t index) const { return outputLayouts_[index]; }

  /// Adds a node. A short list of integers that can be computed now becomes a constant instead.
  ValueId add(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  Outputs addWithOutputs(int count, std::string_view op, std::vector<ValueId> inputs,
                         Attributes attributes = {});

  ValueId constant(Constant constant) { return builder_.constant(std::move(constant)); }
  ValueId integers(const Integers& values) { return builder_.integers(values); }
  ValueId scalar(DataType type, double value) { return builder_.scalar(type, value); }
  ValueId scalarLike(double value, ValueId like) { return scalar(type(like), value); }
  ValueId cast(ValueId id, DataType type);

  /// The sizes of the axes from `first` up to `last`, as a list of int64.
  ValueId sizes(ValueId id, int64_t first, int64_t last);

  /// Appends axes of size 1.
  ValueId extend(ValueId id, int count);

  /// Moves the channel axis, if `from` and `to` have it in different places.
  ValueId convert(ValueId id, Layout from, Layout to);

  /// Applies `operation` to input 0 as [N, C, H, W], and gives the result the input's own form.
  ValueId onImage(FunctionRef<ValueId(ValueId)> operation);

  DataType type(ValueId id) const { return builder_.type(id); }

  /// Refuses a rank that is not known when the model is loaded.
  int rank(ValueId id) const;

  /// Empty unless it is known when the model is loaded.
  std::optional<int64_t> size(ValueId id, int64_t axis) const;

 private:
  const Tagged& tagged(size_t index) const;

  const schema::Op& op_;
  std::vector<Tagged> inputs_;
  std::vector<Layout> outputLayouts_;
  GraphBuilder& builder_;
  WeightSource& source_;
  const Calibration& calibration_;
};

/// Adds the nodes that stand for one of MNN's operators.
struct Translator {
  OpType type;
  Outputs (*translate)(Translation&);
};

/// Each of the files translate_*.cpp ends with a table of its own translators.
std::span<const Translator> elementwiseTranslators();
std::span<const Translator> convolutionTranslators();
std::span<const Translator> samplingTranslators();
std::span<const Translator> layerTranslators();
std::span<const Translator> shapeTranslators();
std::span<const Translator> movementTranslators();

/// A stored list with about an entry for each axis.
Integers axisList(const flatbuffers::Vector<int32_t>* list);

/// The type in which MNN computes with a stored type: int32 for int64 and bool, and so on.
DataType runningType(schema::ElementType type);

/// Refuses the enumerator of a file that is damaged, or newer than the schema.
template <typename Enum>
[[noreturn]] void refuseNumber(const char* what, Enum value) {
  fail(ErrorCode::kUnsupported, what, " ", static_cast<int>(value), " is not supported");
}

}  // namespace linnet::mnn
