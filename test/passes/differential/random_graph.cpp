#include "random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "graph/use_index.h"

namespace linnet::test {
namespace {

/// No two draws share an expression, but within braces, whose order every compiler agrees on.
class GraphGrower {
 public:
  GraphGrower(TestModel& model, uint32_t seed) : model_(model), random_(seed) {}

  std::vector<Constant> grow() {
    const Dims dims = {pick({1, 1, 2}), pick({1, 3, 4, 6, 16, 17}), between(1, 9), between(1, 9)};
    std::vector<Constant> inputs;
    for (int64_t count = between(1, 2); count > 0; --count) {
      values_.push_back(model_.input(kFloat32, dims));
      inputs.push_back(randomTensor(dims, random_()));
    }
    for (int64_t count = between(3, 14); count > 0; --count) {
      const ValueId result = addStep(chance(75) ? values_.back() : anyValue());
      if (elementCount(dimsOf(result)) <= kMostElements) {
        values_.push_back(result);
      }
    }
    const UseIndex uses(model_.graph());
    for (const ValueId id : values_) {
      if (uses.readers(id).empty() || chance(8)) {
        model_.output(id);
      }
    }
    model_.output(values_.back());
    return inputs;
  }

 private:
  static constexpr int64_t kMostElements = 8000;

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool chance(int percent) { return between(0, 99) < percent; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  Dims dimsOf(ValueId id) const {
    return toConcrete(model_.value(id).shape.value_or(SymbolicShape())).value_or(Dims());
  }
  ValueId anyValue() { return values_[between(0, std::ssize(values_) - 1)]; }
  int64_t anyAxis(const Dims& dims) {
    return dims.size() > 1 && chance(50) ? 1 : between(0, dims.size() - 1);
  }

  ValueId weights(const Dims& dims, int64_t fanIn = 1) {
    const float bound = 1.5F / std::sqrt(static_cast<float>(fanIn));
    return model_.constant(randomTensor(dims, random_(), -bound, bound));
  }

  /// An earlier value whose shape differs from `dims` at most on one axis.
  ValueId partner(ValueId id, int64_t freeAxis = -1) {
    const Dims dims = dimsOf(id);
    for (int attempt = 0; attempt < 8; ++attempt) {
      const ValueId other = anyValue();
      Dims found = dimsOf(other);
      if (freeAxis >= 0 && found.size() == dims.size()) {
        found[freeAxis] = dims[freeAxis];
      }
      if (other != id && found == dims) {
        return other;
      }
    }
    return chance(50) ? id : activation(id);
  }

  ValueId addStep(ValueId id) {
    using Step = ValueId (GraphGrower::*)(ValueId);
    using G = GraphGrower;
    const int rank = dimsOf(id).size();
    if ((rank == 3 || rank == 4) && chance(50)) {
      return (this->*pick<Step>({&G::conv, &G::conv, &G::block, &G::block, &G::pool, &G::batchNorm,
                                 &G::branches, &G::shuffle, &G::excite, &G::pad, &G::resize}))(id);
    }
    return (this->*pick<Step>({&G::activation, &G::binary, &G::binary, &G::broadcastConstant,
                               &G::transpose, &G::reshape, &G::join, &G::split, &G::slice,
                               &G::reduce, &G::product, &G::attention, &G::layerNorm, &G::softmax,
                               &G::regroup, &G::expand, &G::fillLike}))(id);
  }

  ValueId convolve(ValueId id, int64_t outputs, int64_t groups, int64_t size, int64_t stride) {
    const Dims dims = dimsOf(id);
    const size_t spatial = dims.size() - 2;
    Dims kernel = {outputs, dims[1] / groups};
    kernel.resize(dims.size(), size);
    const int64_t dilation = chance(15) ? 2 : 1;
    std::vector<ValueId> inputs = {id, weights(kernel, elementCount(kernel, 1, kernel.size()))};
    if (chance(70)) {
      inputs.push_back(weights({outputs}));
    }
    return model_.add("Conv", inputs,
                      {{"group", groups},
                       {"pads", Integers(2 * spatial, size / 2 * dilation)},
                       {"dilations", Integers(spatial, dilation)},
                       {"strides", Integers(spatial, stride)}});
  }

  ValueId conv(ValueId id) {
    const int64_t channels = dimsOf(id)[1];
    const int64_t groups = pick<int64_t>({1, 1, 1, channels, channels % 2 == 0 ? 2 : 1});
    const int64_t outputs =
        chance(40) ? channels : groups * (groups == 1 ? pick({1, 5, 8, 19, 32}) : pick({1, 2}));
    const int64_t size = pick({1, 1, 3, 3, 5});
    ValueId result = convolve(id, outputs, groups, size, pick({1, 1, 2}));
    result = chance(25) ? batchNorm(result) : result;
    return chance(40) ? activation(result) : result;
  }

  /// An inverted residual, any of whose inner values may be read again.
  ValueId block(ValueId id) {
    const int64_t wide = pick({8, 20, 32});
    const int64_t stride = pick({1, 1, 2});
    const ValueId expanded = activation(convolve(id, wide, 1, 1, 1));
    const ValueId filtered = activation(convolve(expanded, wide, wide, pick({3, 5}), stride));
    if (chance(25)) {
      values_.push_back(chance(50) ? expanded : filtered);
    }
    const ValueId narrow = convolve(filtered, dimsOf(id)[1], 1, 1, 1);
    return stride == 1 ? model_.add("Add", {narrow, id}) : narrow;
  }

  ValueId branches(ValueId id) {
    const ValueId left = activation(convolve(id, pick({2, 7, 16}), 1, 1, 1));
    const ValueId right = convolve(id, pick({3, 8}), 1, 3, 1);
    if (chance(30)) {
      values_.push_back(left);
    }
    return model_.add("Concat", {left, chance(30) ? id : right, right}, {{"axis", int64_t{1}}});
  }

  ValueId excite(ValueId id) {
    id = chance(50) ? conv(id) : id;
    const ValueId mean = model_.add("GlobalAveragePool", {id});
    const ValueId pooled = chance(30)
                               ? model_.add("Concat", {model_.add("GlobalMaxPool", {id}), mean},
                                            {{"axis", int64_t{1}}})
                               : mean;
    const ValueId gate = model_.add("Sigmoid", {convolve(pooled, dimsOf(id)[1], 1, 1, 1)});
    return model_.add("Mul", {gate, id});
  }

  ValueId pool(ValueId id) {
    const size_t spatial = dimsOf(id).size() - 2;
    const bool averages = chance(50);
    Attributes attributes = {{"kernel_shape", Integers(spatial, 3)},
                             {"pads", Integers(2 * spatial, 1)},
                             {"strides", Integers(spatial, between(1, 2))},
                             {"ceil_mode", between(0, 1)}};
    if (averages) {
      attributes.set("count_include_pad", between(0, 1));
    }
    return model_.add(averages ? "AveragePool" : "MaxPool", {id}, attributes);
  }

  ValueId batchNorm(ValueId id) {
    const Dims channels = {dimsOf(id)[1]};
    return model_.add("BatchNormalization",
                      {id, weights(channels), weights(channels), weights(channels),
                       model_.constant(randomTensor(channels, random_(), 1, 2))});
  }

  ValueId shuffle(ValueId id) {
    if (chance(50)) {
      id = model_.add("Concat", {id, partner(id)}, {{"axis", int64_t{1}}});
    }
    const Dims dims = dimsOf(id);
    const int64_t groups = dims[1] % 2 == 0 ? 2 : 1;
    Integers grouped = {dims[0], groups, dims[1] / groups};
    grouped.insert(grouped.end(), dims.begin() + 2, dims.end());
    Integers order(grouped.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[1], order[2]);
    const ValueId swapped = model_.transpose(reshapeTo(id, grouped), order);
    return reshapeTo(swapped, Integers(dims.begin(), dims.end()));
  }

  ValueId pad(ValueId id) {
    const int rank = dimsOf(id).size();
    Integers pads(2 * static_cast<size_t>(rank));
    for (int axis = chance(80) ? 2 : 1; axis < rank; ++axis) {
      pads[axis] = between(0, 2);
      pads[rank + axis] = between(0, 1);
    }
    const ValueId padded =
        model_.add("Pad", {id, model_.integers(pads), model_.scalar(kFloat32, pick({0, 0, 1}))},
                   {{"mode", std::string(pick({"constant", "constant", "edge"}))}});
    return chance(70) ? conv(padded) : pool(padded);
  }

  ValueId resize(ValueId id) {
    std::vector<float> scales(dimsOf(id).size(), 1);
    scales.back() = 2;
    scales[2] = pick({1.F, 2.F});
    return model_.add("Resize",
                      {id, kNoValue, model_.constant(floats({std::ssize(scales)}, scales))},
                      {{"mode", std::string(pick({"nearest", "linear"}))}});
  }

  ValueId activation(ValueId id) {
    switch (between(0, 5)) {
      case 0:
        return model_.add("Clip", {id, model_.scalar(kFloat32, -0.5), model_.scalar(kFloat32, 1)});
      case 1:
        return model_.add("Mul", {id, model_.add(pick({"Sigmoid", "HardSigmoid"}), {id})});
      default:
        return model_.add(
            pick({"Relu", "Relu", "Relu", "LeakyRelu", "Tanh", "HardSwish", "Gelu", "Neg"}), {id});
    }
  }

  ValueId combine(ValueId first, ValueId second) {
    const char* op = pick({"Add", "Add", "Add", "Sub", "Mul", "Max"});
    return model_.add(op, chance(50) ? std::vector{first, second} : std::vector{second, first});
  }

  ValueId binary(ValueId id) { return combine(id, partner(id)); }

  ValueId broadcastConstant(ValueId id) {
    Dims dims = dimsOf(id);
    const int64_t kept = anyAxis(dims);
    for (int axis = 0; axis < dims.size(); ++axis) {
      dims[axis] = chance(axis == kept ? 85 : 10) ? dims[axis] : 1;
    }
    return combine(id, weights(dims.slice(static_cast<int>(between(0, kept)), dims.size())));
  }

  ValueId transpose(ValueId id) {
    Integers order(dimsOf(id).size());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t axis = std::ssize(order) - 1; axis > 0; --axis) {
      std::swap(order[axis], order[between(0, axis)]);
    }
    return model_.transpose(id, order);
  }

  /// A list of one: a size as exporters write it, read at run time from `like` if that has it.
  ValueId sizeFrom(ValueId like, int64_t size) {
    const Dims dims = dimsOf(like);
    const int64_t* found = std::find(dims.begin(), dims.end(), size);
    if (found == dims.end() || chance(15)) {
      return model_.integers({size});
    }
    return sizeOfAxis(like, found - dims.begin());
  }

  ValueId sizeOfAxis(ValueId id, int64_t axis) {
    return model_.add("Gather", {model_.add("Shape", {id}), model_.integers({axis})});
  }

  ValueId joined(const std::vector<ValueId>& sizes) {
    return model_.add("Concat", sizes, {{"axis", int64_t{0}}});
  }

  /// A size that is read from elsewhere comes with `allowzero`, so that a 0 is not taken for a
  /// copy.
  ValueId reshapeTo(ValueId id, const Integers& target) {
    const Dims dims = dimsOf(id);
    const bool readsElsewhere = chance(40);
    const ValueId like = chance(70) ? id : anyValue();
    std::vector<ValueId> sizes;
    for (int axis = 0; axis < std::ssize(target); ++axis) {
      if (readsElsewhere) {
        sizes.push_back(sizeFrom(like, target[axis]));
      } else if (axis < dims.size() && dims[axis] == target[axis] && chance(60)) {
        sizes.push_back(chance(50) ? model_.integers({0}) : sizeOfAxis(id, axis));
      } else {
        sizes.push_back(model_.integers({target[axis]}));
      }
    }
    if (chance(30)) {
      sizes[between(0, std::ssize(sizes) - 1)] = model_.integers({-1});
    }
    return model_.add("Reshape", {id, joined(sizes)},
                      {{"allowzero", int64_t{readsElsewhere ? 1 : 0}}});
  }

  /// Merges two axes, works on the result, and parts them again, at any sizes.
  ValueId regroup(ValueId id) {
    const int rank = dimsOf(id).size();
    if (rank < 2) {
      return id;
    }
    std::vector<ValueId> sizes;
    for (int axis = 0; axis < rank; ++axis) {
      sizes.push_back(sizeOfAxis(id, axis));
    }
    const int64_t axis = between(1, rank - 1);
    sizes[axis - 1] =
        chance(50) ? model_.integers({-1}) : model_.add("Mul", {sizes[axis - 1], sizes[axis]});
    sizes.erase(sizes.begin() + axis);
    const Attributes attributes = {{"allowzero", int64_t{1}}};
    const ValueId merged = model_.add("Reshape", {id, joined(sizes)}, attributes);
    if (chance(30)) {
      return merged;
    }
    const ValueId changed = chance(50) ? activation(merged) : merged;
    return model_.add("Reshape", {changed, model_.add("Shape", {partner(id)})}, attributes);
  }

  ValueId expand(ValueId id) {
    const ValueId like = partner(id);
    std::vector<ValueId> sizes;
    for (const int64_t size : dimsOf(id)) {
      sizes.push_back(sizeFrom(like, size));
    }
    return model_.add("Expand", {id, joined(sizes)});
  }

  /// Leaves a value that is wanted only for its shape.
  ValueId fillLike(ValueId id) {
    const ValueId measured = chance(50) ? reshape(id) : binary(id);
    return model_.add("ConstantOfShape", {model_.add("Shape", {measured})},
                      {{"value", floats({1}, {0.5F})}});
  }

  ValueId reshape(ValueId id) {
    Dims dims = dimsOf(id);
    const int axis = static_cast<int>(between(0, dims.size() - 1));
    if (axis > 0 && (dims.size() > 4 || chance(50))) {
      dims[axis - 1] *= dims[axis];
      dims.erase(axis);
    } else {
      const int64_t factor = std::gcd(dims[axis], pick({1, 2, 3}));
      dims[axis] /= factor;
      dims.insert(axis, factor);
    }
    return reshapeTo(id, Integers(dims.begin(), dims.end()));
  }

  ValueId join(ValueId id) {
    const int64_t axis = anyAxis(dimsOf(id));
    return model_.add("Concat", {partner(id, axis), id}, {{"axis", axis}});
  }

  ValueId split(ValueId id) {
    const int64_t axis = anyAxis(dimsOf(id));
    const int64_t size = dimsOf(id)[axis];
    if (size < 2) {
      return id;
    }
    const int64_t first = chance(50) ? size / 2 : between(1, size - 1);
    const std::vector<ValueId> pieces = model_.addWithOutputs(
        2, "Split", {id, model_.integers({first, size - first})}, {{"axis", axis}});
    values_.push_back(pieces[0]);
    return pieces[1];
  }

  ValueId slice(ValueId id) {
    const int64_t axis = anyAxis(dimsOf(id));
    const int64_t size = dimsOf(id)[axis];
    const int64_t start = between(0, size - 1);
    if (dimsOf(id).size() > 1 && chance(30)) {
      return model_.add("Gather", {id, model_.scalar(kInt64, static_cast<double>(start))},
                        {{"axis", axis}});
    }
    const int64_t end = chance(30) ? INT64_MAX : between(start + 1, size);
    return model_.add(
        "Slice", {id, model_.integers({chance(30) ? start - size : start}), model_.integers({end}),
                  model_.integers({axis}), model_.integers({between(1, 2)})});
  }

  ValueId reduce(ValueId id) {
    const Dims dims = dimsOf(id);
    const char* op = pick({"ReduceMean", "ReduceMax"});
    const Integers axes = dims.size() == 4 && chance(50) ? Integers{2, 3} : Integers{anyAxis(dims)};
    const bool keeps = dims.size() == 1 || chance(60);
    const ValueId reduced =
        model_.add(op, {id, model_.integers(axes)}, {{"keepdims", int64_t{keeps ? 1 : 0}}});
    return keeps && chance(60) ? combine(id, reduced) : reduced;
  }

  ValueId product(ValueId id) {
    const int64_t depth = dimsOf(id).back();
    const int64_t width = pick<int64_t>({depth, depth, 1, 7, 18});
    ValueId result = model_.add("MatMul", {id, weights({depth, width}, depth)});
    result = chance(60) ? combine(result, weights({width})) : result;
    result = width == depth && chance(50) ? combine(result, id) : result;
    return chance(25) ? slice(result) : result;
  }

  ValueId attention(ValueId id) {
    const Dims dims = dimsOf(id);
    if (dims.size() < 2 || dims[dims.size() - 2] > 32) {
      return id;
    }
    Integers order(dims.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.end()[-1], order.end()[-2]);
    const ValueId scores = model_.add("MatMul", {id, model_.transpose(partner(id), order)});
    const ValueId scaled =
        model_.add("Div", {scores, model_.scalar(kFloat32, static_cast<double>(dims.back()))});
    const ValueId masked = chance(50) ? mask(scaled, partner(id)) : scaled;
    return model_.add("MatMul", {model_.add("Softmax", {masked}), partner(id)});
  }

  /// Adds to the scores, or selects among them, by a number for each row of `rows`.
  ValueId mask(ValueId scores, ValueId rows) {
    ValueId bias = model_.add("ReduceMean", {rows, model_.integers({-1})});
    if (chance(60)) {
      bias = model_.add("Unsqueeze", {model_.add("Squeeze", {bias, model_.integers({-1})}),
                                      model_.integers({-2})});
    }
    if (chance(50)) {
      return model_.add("Add", {scores, bias});
    }
    const ValueId kept = model_.add("Greater", {bias, model_.scalar(kFloat32, -100)});
    return model_.add("Where", {kept, scores, model_.scalar(kFloat32, -9)});
  }

  /// The large epsilon keeps a nearly constant row from magnifying rounding errors.
  ValueId layerNorm(ValueId id) {
    const Dims width = {dimsOf(id).back()};
    if (chance(50)) {
      return model_.add("LayerNormalization", {id, weights(width), weights(width)},
                        {{"epsilon", 0.1F}});
    }
    const auto mean = [&](ValueId rows) {
      return model_.add("ReduceMean", {rows, model_.integers({-1})});
    };
    const ValueId centered = chance(50) ? model_.add("Sub", {id, mean(id)}) : id;
    const ValueId variance = model_.add(
        "Add", {mean(model_.add("Mul", {centered, centered})), model_.scalar(kFloat32, 0.1)});
    return broadcastConstant(model_.add("Div", {centered, model_.add("Sqrt", {variance})}));
  }

  ValueId softmax(ValueId id) {
    return model_.add("Softmax", {id}, {{"axis", anyAxis(dimsOf(id))}});
  }

  TestModel& model_;
  std::mt19937 random_;
  std::vector<ValueId> values_;
};

}  // namespace

std::vector<Constant> buildRandomGraph(TestModel& model, uint32_t seed) {
  return GraphGrower(model, seed).grow();
}

}  // namespace linnet::test
