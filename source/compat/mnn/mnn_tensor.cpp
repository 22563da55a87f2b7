#include <MNN/Tensor.hpp>
#include <algorithm>
#include <limits>

#include "compat/mnn/report.h"
#include "compat/mnn/tensor_access.h"

namespace MNN {

Tensor::Tensor(int rank, DimensionType layout) : state_(std::make_unique<State>()), buffer_() {
  state_->layout = layout;
  buffer_.type = halide_type_of<float>();
  buffer_.dim = state_->dimensions.data();
  TensorAccess::setShape(*this, std::vector<int>(std::max(rank, 0), 0));
}

Tensor::Tensor(const Tensor* like, DimensionType layout, bool allocate) : Tensor(0, layout) {
  if (like == nullptr) {
    report(INVALID_VALUE, "a tensor cannot be made like a null one");
    return;
  }
  buffer_.type = like->getType();
  TensorAccess::setShape(*this, sizesInLayout(*like, layout));
  if (allocate) {
    TensorAccess::allocate(*this);
  }
}

Tensor::~Tensor() = default;

Tensor* Tensor::createDevice(const std::vector<int>& shape, halide_type_t type,
                             DimensionType layout) {
  auto tensor = std::make_unique<Tensor>(0, layout);
  tensor->buffer_.type = type;
  TensorAccess::setShape(*tensor, shape);
  return tensor.release();
}

Tensor* Tensor::create(const std::vector<int>& shape, halide_type_t type, void* data,
                       DimensionType layout) {
  Tensor* tensor = createDevice(shape, type, layout);
  tensor->buffer_.host = static_cast<uint8_t*>(data);
  TensorAccess::allocate(*tensor);
  return tensor;
}

Tensor* Tensor::createHostTensorFromDevice(const Tensor* source, bool copy) {
  if (source == nullptr) {
    return nullptr;
  }
  auto tensor = std::make_unique<Tensor>(source, source->state_->layout);
  if (copy) {
    copyElements(*source, *tensor, *source);
  }
  return tensor.release();
}

void Tensor::destroy(Tensor* tensor) {
  delete tensor;
}

bool Tensor::copyFromHostTensor(const Tensor* source) {
  return state_->ofSession && source != nullptr && copyElements(*source, *this, *this);
}

bool Tensor::copyToHostTensor(Tensor* target) const {
  return state_->ofSession && target != nullptr && copyElements(*this, *target, *this);
}

void* Tensor::map(MapType /*access*/, DimensionType layout) {
  if (layout == state_->layout || !TensorAccess::holdsElements(*this)) {
    return TensorAccess::holdsElements(*this) ? host<void>() : nullptr;
  }
  // Even a writer gets the present elements, in case it changes only some.
  std::unique_ptr<Tensor>& mapped = state_->mapped;
  if (!mapped || mapped->state_->layout != layout ||
      mapped->shape() != sizesInLayout(*this, layout)) {
    mapped = std::make_unique<Tensor>(this, layout);
  }
  return copyElements(*this, *mapped, *this) ? mapped->host<void>() : nullptr;
}

void Tensor::unmap(MapType access, DimensionType /*layout*/, void* mapped) {
  if (access == MAP_TENSOR_WRITE && state_->mapped && mapped == state_->mapped->host<void>()) {
    copyElements(*state_->mapped, *this, *this);
  }
}

Tensor::DimensionType Tensor::getDimensionType() const {
  return state_->layout == TENSORFLOW ? TENSORFLOW : CAFFE;
}

std::vector<int> Tensor::shape() const {
  std::vector<int> sizes(dimensions());
  for (int axis = 0; axis < dimensions(); ++axis) {
    sizes[axis] = length(axis);
  }
  return sizes;
}

size_t Tensor::usize() const {
  // No allocation of this many elements succeeds, and their bytes cannot overflow.
  constexpr int64_t kTooMany = std::numeric_limits<int64_t>::max() / 256;
  int64_t count = std::clamp<int64_t>(shapeOf(*this).elementCount(), 0, kTooMany);
  if (state_->layout == CAFFE_C4 && dimensions() > 1 && count > 0) {
    count = count / length(1) * ((int64_t{length(1)} + 3) / 4 * 4);
  }
  return static_cast<size_t>(count) * getType().bytes();
}

int Tensor::elementSize() const {
  return static_cast<int>(usize() / std::max(getType().bytes(), 1));
}

void Tensor::printShape() const {
  MNN_PRINT("shape:");
  for (const int size : shape()) {
    MNN_PRINT(" %d", size);
  }
  MNN_PRINT("\n");
}

void Tensor::print() const {
  printShape();
  Tensor dense(this, getDimensionType());
  if (!copyElements(*this, dense, *this)) {
    return;
  }
  std::vector<double> values(dense.elementSize());
  if (values.empty() || reportAny(linnet::copyTensor(TensorAccess::view(dense),
                                                     {values, shapeOf(dense)})) != NO_ERROR) {
    return;
  }
  const size_t rowLength = length(std::max(dimensions() - 1, 0));
  for (size_t index = 0; index < values.size(); ++index) {
    MNN_PRINT("%g%c", values[index], (index + 1) % rowLength == 0 ? '\n' : ' ');
  }
}

}  // namespace MNN
