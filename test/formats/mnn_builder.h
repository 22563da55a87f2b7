#pragma once

#include <string>
#include <vector>

#include "mnn_generated.h"
#include "model_bytes.h"

namespace linnet::test {

namespace stored = mnn::schema;

/// A .mnn file under construction. Tensors are numbered in the order that they are made, and named
/// t0, t1, ... Those that nothing reads are the outputs.
class MnnModel : public flatbuffers::FlatBufferBuilder {
 public:
  using Indices = std::vector<int32_t>;

  /// An input that `run` feeds with `value`. Its sizes vary unless `fixed`.
  int32_t input(const Constant& value, stored::Layout layout = stored::Layout::Nchw,
                bool fixed = true);
  int32_t constant(const Constant& value);
  int32_t integers(const Indices& values);

  /// Returns the first output.
  template <typename Table>
  int32_t add(stored::OpType type, const Indices& inputs, flatbuffers::Offset<Table> parameters,
              int outputCount = 1) {
    return addOp(type, inputs, stored::ParametersTraits<Table>::enum_value, parameters.Union(),
                 outputCount);
  }
  int32_t add(stored::OpType type, const Indices& inputs, int outputCount = 1) {
    return addOp(type, inputs, stored::Parameters::NONE, {}, outputCount);
  }

  void calibrate(int32_t tensor, float scale, float zero = 0, float highest = 127);

  flatbuffers::Offset<flatbuffers::Vector<int32_t>> ints(const Indices& values) {
    return CreateVector(values);
  }
  flatbuffers::Offset<flatbuffers::Vector<float>> reals(const Reals& values) {
    return CreateVector(values);
  }

  /// These end the building.
  std::string bytes(const Texts& outputNames = {}, stored::Usage usage = stored::Usage::Inference);
  std::vector<Constant> run() { return runModel(loadBytes(bytes()), fed_); }

  const std::vector<Constant>& fed() const { return fed_; }

  std::string bizCode;
  std::string uuid;

 private:
  int32_t addOp(stored::OpType type, const Indices& inputs, stored::Parameters kind,
                flatbuffers::Offset<void> parameters, int outputCount);

  std::vector<flatbuffers::Offset<stored::Op>> ops_;
  std::vector<flatbuffers::Offset<stored::TensorNote>> notes_;
  Texts tensorNames_;
  std::vector<Constant> fed_;
};

Constant int32s(const Dims& dims, const std::vector<int32_t>& values);

/// Runs one operator on fed inputs. `makeParameters` builds its table in the model that it is
/// given.
template <typename MakeParameters>
Constant runMnn(stored::OpType type, const std::vector<Constant>& inputs,
                const MakeParameters& makeParameters,
                stored::Layout layout = stored::Layout::Nchw) {
  MnnModel model;
  MnnModel::Indices indices;
  for (const Constant& input : inputs) {
    indices.push_back(model.input(input, layout));
  }
  model.add(type, indices, makeParameters(model));
  return model.run().front();
}

}  // namespace linnet::test
