#include <linnet/tensor.h>

#include <cstring>

#include "api/boundary.h"
#include "api/conversion.h"
#include "core/slot.h"
#include "formats/model_file.h"

namespace linnet {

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
