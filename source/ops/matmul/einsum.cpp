/// Einsum lowers to sums and matrix products, taking its operands from left to right.

#include <linnet/shape.h>
#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/failure.h"
#include "ops/graph_builder.h"
#include "ops/rule_checks.h"

namespace linnet {
namespace {

/// An Einsum equation with one character for each axis. The axes of an ellipsis are given
/// characters from '0' up, counted from the last, so that they line up as in broadcasting.
struct EinsumEquation {
  std::vector<std::string> operands;
  std::string output;
};

constexpr std::string_view kEllipsis = "...";

bool isLabel(char character) {
  return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z');
}

/// The term with `count` axes in place of its ellipsis, if it has one.
std::string expandEllipsis(std::string term, int count) {
  const size_t position = term.find(kEllipsis);
  if (position != std::string::npos) {
    term.erase(position, kEllipsis.size());
  }
  require(std::all_of(term.begin(), term.end(), isLabel), "the equation has the term ", quote(term),
          "; expected letters and at most one ellipsis");
  for (int axis = 0; position != std::string::npos && axis < count; ++axis) {
    term.insert(position, 1, static_cast<char>('0' + axis));
  }
  requireSupported(term.size() <= kMaxRank, "a term of the equation has ", term.size(),
                   " axes; the limit is ", kMaxRank);
  return term;
}

/// An ellipsis, then the letters that appear once, in order.
std::string implicitOutput(std::string_view operands) {
  std::string output(kEllipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (isLabel(label) && std::count(operands.begin(), operands.end(), label) == 1) {
      output += label;
    }
  }
  return output;
}

/// Refuses a malformed equation, or one that does not fit the operands' ranks. Empty if an operand
/// has both an ellipsis and an unknown rank.
std::optional<EinsumEquation> parseEinsum(std::string_view text,
                                          std::span<const std::optional<int>> ranks) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string operands = compact.substr(0, arrow);
  const int64_t termCount = std::count(operands.begin(), operands.end(), ',') + 1;
  require(termCount == std::ssize(ranks), "the equation ", quote(text), " has ", termCount,
          " operands; the node has ", ranks.size());

  EinsumEquation equation;
  std::string allLabels;
  int longestEllipsis = 0;
  size_t start = 0;
  for (const std::optional<int>& rank : ranks) {
    const std::string term = operands.substr(start, operands.find(',', start) - start);
    start += term.size() + 1;
    const bool hasEllipsis = term.find(kEllipsis) != std::string::npos;
    if (hasEllipsis && !rank) {
      return std::nullopt;
    }
    const int letters = static_cast<int>(expandEllipsis(term, 0).size());
    const int spare = rank.value_or(letters) - letters;
    require(hasEllipsis ? spare >= 0 : spare == 0, "the term ", quote(term),
            " does not fit an input of ", letters + spare, " dimensions");
    longestEllipsis = std::max(longestEllipsis, spare);
    allLabels += equation.operands.emplace_back(expandEllipsis(term, spare));
  }

  equation.output = expandEllipsis(
      arrow == std::string::npos ? implicitOutput(operands) : compact.substr(arrow + 2),
      longestEllipsis);
  for (const char label : equation.output) {
    require(allLabels.find(label) != std::string::npos &&
                equation.output.find(label) == equation.output.rfind(label),
            "the output of ", quote(text), " must list labels of its operands, each once");
  }
  return equation;
}

/// A tensor with a label for each axis.
struct Labelled {
  ValueId value;
  std::string labels;

  int64_t rank() const { return std::ssize(labels); }
};

/// The labels that are, or are not, among `others`.
std::string filterLabels(std::string labels, const std::string& others, bool among) {
  std::erase_if(labels,
                [&](char label) { return (others.find(label) != std::string::npos) != among; });
  return labels;
}

class EinsumLowering {
 public:
  explicit EinsumLowering(GraphBuilder& builder) : builder_(builder) {}

  ValueId arrange(const Labelled& term, const std::string& order) {
    Integers permutation;
    for (const char label : order) {
      permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
    }
    return builder_.transpose(term.value, permutation);
  }

  /// Leaves one axis for each repeated label.
  Labelled takeDiagonals(const Labelled& term) {
    for (int64_t axis = 0; axis < term.rank(); ++axis) {
      const char label = term.labels[axis];
      if (const size_t twin = term.labels.rfind(label); twin != static_cast<size_t>(axis)) {
        return takeDiagonals(diagonalOf(term, axis, static_cast<int64_t>(twin)));
      }
    }
    return term;
  }

  /// Sums over the labels that are not needed.
  Labelled reduce(const Labelled& term, const std::string& needed) {
    Integers axes;
    for (const char label : filterLabels(term.labels, needed, false)) {
      axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    }
    if (axes.empty()) {
      return term;
    }
    return {builder_.add("ReduceSum", {term.value, builder_.integers(axes)},
                         {{"keepdims", int64_t{0}}}),
            filterLabels(term.labels, needed, true)};
  }

  /// Multiplies two terms, and sums over the labels that are not needed.
  Labelled contract(Labelled left, Labelled right, const std::string& needed) {
    // A summed label that one side broadcasts is summed on each side alone.
    const std::string apart = unitLabels(left) + unitLabels(right);
    const std::string shared =
        filterLabels(filterLabels(left.labels, right.labels, true), apart, false);
    left = reduce(left, needed + shared);
    right = reduce(right, needed + shared);

    const std::string batch =
        filterLabels(filterLabels(left.labels, right.labels, true), needed, true);
    const std::string summed = filterLabels(shared, needed, false);
    const std::string rows = filterLabels(left.labels, right.labels, false);
    const std::string columns = filterLabels(right.labels, left.labels, false);
    const ValueId first = arrange(left, batch + rows + summed);
    const ValueId second = arrange(right, batch + summed + columns);

    const int64_t start = std::ssize(batch);
    const int64_t rowsEnd = start + std::ssize(rows);
    const int64_t summedEnd = start + std::ssize(summed);
    ValueId product = builder_.add("MatMul", {asMatrices(first, start, rowsEnd, left.rank()),
                                              asMatrices(second, start, summedEnd, right.rank())});
    if (rows.size() != 1 || columns.size() != 1) {
      product = reshape(product, {sizes(product, 0, start), sizes(first, start, rowsEnd),
                                  sizes(second, summedEnd, right.rank())});
    }
    return {product, batch + rows + columns};
  }

 private:
  /// The labels of the axes that are known to have size 1.
  std::string unitLabels(const Labelled& term) const {
    const std::optional<SymbolicShape>& shape = builder_.value(term.value).shape;
    std::string labels;
    for (int axis = 0; shape && axis < shape->size(); ++axis) {
      if ((*shape)[axis] == 1) {
        labels += term.labels[axis];
      }
    }
    return labels;
  }

  /// With two axes merged into a last one, their diagonal is every (n + 1)th element.
  Labelled diagonalOf(const Labelled& term, int64_t first, int64_t second) {
    Integers permutation;
    std::string labels;
    for (int64_t axis = 0; axis < term.rank(); ++axis) {
      if (axis != first && axis != second) {
        permutation.push_back(axis);
        labels += term.labels[axis];
      }
    }
    const int64_t last = std::ssize(labels);
    permutation.insert(permutation.end(), {first, second});
    const ValueId square = builder_.transpose(term.value, permutation);
    const ValueId side = sizes(square, last, last + 1);
    const ValueId area = builder_.add("Mul", {side, side});
    const ValueId step = builder_.add("Add", {side, builder_.integers({1})});
    const ValueId flat = reshape(square, {sizes(square, 0, last), area});
    return {builder_.add("Slice",
                         {flat, builder_.integers({0}), area, builder_.integers({last}), step}),
            labels + term.labels[first]};
  }

  /// Merges the axes from `start` up to `middle` into one, and the rest into another.
  ValueId asMatrices(ValueId value, int64_t start, int64_t middle, int64_t end) {
    if (middle == start + 1 && end == middle + 1) {
      return value;
    }
    return reshape(
        value, {sizes(value, 0, start), volume(value, start, middle), volume(value, middle, end)});
  }

  ValueId sizes(ValueId value, int64_t start, int64_t end) {
    return start == end ? builder_.integers({})
                        : builder_.add("Shape", {value}, {{"start", start}, {"end", end}});
  }

  ValueId volume(ValueId value, int64_t start, int64_t end) {
    ValueId product = builder_.integers({1});
    for (int64_t axis = start; axis < end; ++axis) {
      product = builder_.add("Mul", {product, sizes(value, axis, axis + 1)});
    }
    return product;
  }

  ValueId reshape(ValueId value, std::vector<ValueId> pieces) {
    const ValueId shape = builder_.add("Concat", std::move(pieces), {{"axis", int64_t{0}}});
    return builder_.add("Reshape", {value, shape}, {{"allowzero", int64_t{1}}});
  }

  GraphBuilder& builder_;
};

std::vector<ValueId> lowerEinsum(const Node& node, GraphBuilder& builder) {
  std::vector<std::optional<int>> ranks;
  for (const ValueId input : node.inputs) {
    ranks.push_back(builder.graph().rank(input));
  }
  const auto equation = parseEinsum(node.attributes.text("equation", ""), ranks);
  if (!equation) {
    fail(ErrorCode::kUnsupported, "an ellipsis needs an input whose rank is known at load");
  }
  EinsumLowering lowering(builder);
  Labelled result = lowering.takeDiagonals({node.inputs[0], equation->operands[0]});
  for (size_t index = 1; index < node.inputs.size(); ++index) {
    std::string needed = equation->output;
    for (size_t later = index + 1; later < node.inputs.size(); ++later) {
      needed += filterLabels(equation->operands[later], needed, false);
    }
    const Labelled next = lowering.takeDiagonals({node.inputs[index], equation->operands[index]});
    result = lowering.contract(result, next, needed);
  }
  return {lowering.arrange(lowering.reduce(result, equation->output), equation->output)};
}

void einsumTypes(ShapeContext& context) {
  context.requireType(0, kNumberTypes);
  for (int index = 1; index < context.inputCount(); ++index) {
    context.requireType(index, {context.type(0)});
  }
}

void einsumShapes(ShapeContext& context) {
  std::vector<std::optional<int>> ranks(context.inputCount());
  for (int index = 0; index < context.inputCount(); ++index) {
    ranks[index] = context.shape(index).size();
  }
  const EinsumEquation equation =
      parseEinsum(context.attributes().text("equation", ""), ranks).value();
  std::map<char, SymbolicShape> sizes;
  for (int index = 0; index < context.inputCount(); ++index) {
    const std::string& labels = equation.operands[index];
    const SymbolicShape& shape = context.shape(index);
    for (int axis = 0; axis < shape.size(); ++axis) {
      const char label = labels[axis];
      unify(shape[axis], shape[static_cast<int64_t>(labels.find(label))],
            "the sizes of a diagonal");
      sizes[label] = broadcast(sizes[label], {shape[axis]});
    }
  }
  SymbolicShape output;
  for (const char label : equation.output) {
    output.append(sizes[label]);
  }
  context.setShape(0, output);
}

}  // namespace

void defineEinsum(OperatorRegistry& registry) {
  registry.add("Einsum", {.inputs = {1, kVariadic},
                          .attributes = {attr::text("equation")},
                          .types = einsumTypes,
                          .shapes = einsumShapes,
                          .lower = lowerEinsum});
}

}  // namespace linnet
