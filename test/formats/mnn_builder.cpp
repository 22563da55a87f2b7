#include "mnn_builder.h"

namespace linnet::test {
namespace {

stored::ElementType storedType(DataType type) {
  if (type == kInt8) {
    return stored::ElementType::Int8;
  }
  return type == kInt32 ? stored::ElementType::Int32 : stored::ElementType::Float32;
}

template <typename T>
flatbuffers::Offset<flatbuffers::Vector<T>> listIfOfType(MnnModel& model, const Constant& value) {
  if (value.type() != dataTypeOf<T>()) {
    return {};
  }
  return model.CreateVector(std::vector(value.values<T>().begin(), value.values<T>().end()));
}

}  // namespace

int32_t MnnModel::input(const Constant& value, stored::Layout layout, bool fixed) {
  const Dims dims = fixed ? value.dims() : Dims(value.dims().size(), -1);
  fed_.push_back(value);
  return add(stored::OpType::Input, {},
             stored::CreateInput(*this, ints({dims.begin(), dims.end()}), storedType(value.type()),
                                 layout));
}

int32_t MnnModel::constant(const Constant& value) {
  return add(
      stored::OpType::Const, {},
      stored::CreateTensor(*this, ints({value.dims().begin(), value.dims().end()}),
                           stored::Layout::Nchw, storedType(value.type()), {}, {},
                           listIfOfType<int32_t>(*this, value), listIfOfType<float>(*this, value)));
}

int32_t MnnModel::integers(const Indices& values) {
  return constant(int32s({std::ssize(values)}, values));
}

void MnnModel::calibrate(int32_t tensor, float scale, float zero, float highest) {
  notes_.push_back(stored::CreateTensorNote(
      *this, tensor, stored::CreateCalibration(*this, scale, zero, -127, highest)));
}

std::string MnnModel::bytes(const Texts& outputNames, stored::Usage usage) {
  Finish(stored::CreateNet(*this, CreateString(bizCode), CreateVector(notes_), {},
                           CreateVector(ops_), CreateVectorOfStrings(outputNames),
                           CreateVectorOfStrings(tensorNames_), usage, {}, CreateString(uuid)));
  return {reinterpret_cast<const char*>(GetBufferPointer()), GetSize()};
}

int32_t MnnModel::addOp(stored::OpType type, const Indices& inputs, stored::Parameters kind,
                        flatbuffers::Offset<void> parameters, int outputCount) {
  Indices outputs;
  while (std::ssize(outputs) < outputCount) {
    outputs.push_back(static_cast<int32_t>(tensorNames_.size()));
    tensorNames_.push_back(concat("t", outputs.back()));
  }
  ops_.push_back(stored::CreateOp(*this, ints(inputs), kind, parameters,
                                  CreateString(concat("op", ops_.size())), ints(outputs), type));
  return outputs.front();
}

Constant int32s(const Dims& dims, const std::vector<int32_t>& values) {
  return Constant::of(dims, values);
}

}  // namespace linnet::test
