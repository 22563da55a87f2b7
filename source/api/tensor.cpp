#include <linnet/shape.h>
#include <linnet/tensor.h>

#include <algorithm>
#include <cstring>

#include "api/conversion.h"
#include "base/boundary.h"
#include "base/dims.h"
#include "core/slot.h"
#include "formats/model_file.h"

namespace linnet {

Shape::Shape(std::initializer_list<std::int64_t> sizes) noexcept
    : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(std::span<const std::int64_t> sizes) noexcept
    : rank_(std::min(sizes.size(), kMaxRank)) {
  bool malformed = sizes.size() > kMaxRank;
  bool overflows = false;
  bool empty = false;
  for (size_t axis = 0; axis < rank_; ++axis) {
    sizes_[axis] = sizes[axis];
    malformed = malformed || sizes[axis] < 0;
    empty = empty || sizes[axis] == 0;
    overflows = __builtin_mul_overflow(elementCount_, sizes[axis], &elementCount_) || overflows;
  }
  if (malformed || (overflows && !empty)) {
    elementCount_ = -1;
  }
}

std::string Shape::toString() const {
  return concat(Dims(std::span(begin(), end())));
}

void Tensor::Free::operator()(void* data) const noexcept {
  AlignedDelete()(static_cast<std::byte*>(data));
}

Result<Tensor> Tensor::zeros(DataType type, const Shape& shape) noexcept {
  return guarded([&] {
    checkTypeAndShape(type, shape);
    const size_t bytes = byteSize(type, shape.elementCount());
    Tensor tensor;
    tensor.type_ = type;
    tensor.shape_ = shape;
    tensor.data_.reset(allocateAligned(bytes).release());
    std::memset(tensor.data_.get(), 0, bytes);
    return tensor;
  });
}

Result<Tensor> Tensor::copyOf(const TensorView& source) noexcept {
  return guarded([&] {
    checkView(source);
    Tensor tensor = unwrap(zeros(source.type(), source.shape()));
    convert(source, source.type(), tensor.data_.get(), LayoutChange::kNone);
    return tensor;
  });
}

Result<Tensor> Tensor::fromOnnxProto(std::span<const std::byte> bytes) noexcept {
  return guarded([&] {
    const Constant parsed =
        readOnnxTensor(std::make_shared<Blob>(bytes, nullptr, Blob::Backing::kMemory));
    return unwrap(copyOf({parsed.type(), parsed.blob()->bytes().data(), toShape(parsed.dims())}));
  });
}

Status copyTensor(const TensorView& source, const MutableTensorView& target,
                  LayoutChange change) noexcept {
  return guarded([&] {
    checkView(source);
    checkView(target);
    if (const Dims dims = rearranged(source.shape(), change); dims != toDims(target.shape())) {
      fail(ErrorCode::kBadInput, "the target has the shape ", toDims(target.shape()), "; expected ",
           dims);
    }
    if (overlap(bytesOf(source), bytesOf(target))) {
      fail(ErrorCode::kBadInput, "the source and the target overlap");
    }
    checkRepresentable(source, target.type());
    convert(source, target.type(), target.data(), change);
  });
}

}  // namespace linnet
