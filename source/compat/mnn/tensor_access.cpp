#include "compat/mnn/tensor_access.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "compat/mnn/report.h"

namespace MNN {
namespace {

/// An image batch's sizes, with all of a plane as one axis.
struct PlanarSizes {
  int64_t batch;
  int64_t channels;
  int64_t plane;

  int64_t offsetOf(Tensor::DimensionType layout, int64_t image, int64_t channel,
                   int64_t pixel) const {
    switch (layout) {
      case Tensor::TENSORFLOW:
        return (image * plane + pixel) * channels + channel;
      case Tensor::CAFFE:
        return (image * channels + channel) * plane + pixel;
      default:
        return ((channel / 4 * batch + image) * plane + pixel) * 4 + channel % 4;
    }
  }

  int64_t storedCount(Tensor::DimensionType layout) const {
    return batch * (layout == Tensor::CAFFE_C4 ? (channels + 3) / 4 * 4 : channels) * plane;
  }
};

/// Needs at least two dimensions, and an element.
PlanarSizes planarSizesOf(const Tensor& tensor) {
  const int64_t batch = tensor.length(0);
  const bool channelsLast = tensor.getDimensionType() == Tensor::TENSORFLOW;
  const int64_t channels = tensor.length(channelsLast ? tensor.dimensions() - 1 : 1);
  return {batch, channels, shapeOf(tensor).elementCount() / batch / channels};
}

/// Element by element, as CAFFE_C4 is rare.
void copyPacked(const Tensor& source, Tensor& target, const PlanarSizes& sizes) {
  const int64_t bytes = source.getType().bytes();
  const Tensor::DimensionType from = TensorAccess::layout(source);
  const Tensor::DimensionType to = TensorAccess::layout(target);
  std::memset(target.host<void>(), 0, sizes.storedCount(to) * bytes);
  for (int64_t image = 0; image < sizes.batch; ++image) {
    for (int64_t channel = 0; channel < sizes.channels; ++channel) {
      for (int64_t pixel = 0; pixel < sizes.plane; ++pixel) {
        std::memcpy(target.host<char>() + sizes.offsetOf(to, image, channel, pixel) * bytes,
                    source.host<char>() + sizes.offsetOf(from, image, channel, pixel) * bytes,
                    bytes);
      }
    }
  }
}

bool copyTransposed(const Tensor& source, Tensor& target, const PlanarSizes& sizes) {
  const linnet::DataType type = toDataType(source.getType());
  const linnet::Shape planar{sizes.batch, sizes.channels, sizes.plane};
  const linnet::Shape interleaved{sizes.batch, sizes.plane, sizes.channels};
  const bool toPlanar = target.getDimensionType() == Tensor::CAFFE;
  return reportAny(linnet::copyTensor({type, source.host<void>(), toPlanar ? interleaved : planar},
                                      {type, target.host<void>(), toPlanar ? planar : interleaved},
                                      toPlanar ? linnet::LayoutChange::kNhwcToNchw
                                               : linnet::LayoutChange::kNchwToNhwc)) == NO_ERROR;
}

bool refuseCopy(const char* reason) {
  report(INPUT_DATA_ERROR, std::string("a tensor cannot be copied: ") + reason);
  return false;
}

}  // namespace

using linnet::DataType;

halide_type_t toHalideType(DataType type) {
  const auto bits = static_cast<uint8_t>(linnet::bitsOf(type));
  switch (type) {
    case DataType::kFloat16:
    case DataType::kFloat32:
    case DataType::kFloat64:
      return {halide_type_float, bits};
    case DataType::kBFloat16:
      return {halide_type_bfloat, bits};
    case DataType::kInt4:
    case DataType::kInt8:
    case DataType::kInt16:
    case DataType::kInt32:
    case DataType::kInt64:
      return {halide_type_int, bits};
    case DataType::kBool:
      return halide_type_of<bool>();
    default:
      return {halide_type_uint, bits};
  }
}

DataType toDataType(halide_type_t type) {
  for (int number = 1; number <= static_cast<int>(DataType::kBFloat16); ++number) {
    const auto candidate = static_cast<DataType>(number);
    if (linnet::bitsOf(candidate) > 0 && toHalideType(candidate) == type) {
      return candidate;
    }
  }
  return DataType::kUndefined;
}

linnet::Shape shapeOf(const Tensor& tensor) {
  std::array<int64_t, linnet::kMaxRank> sizes{};
  const auto rank = std::min(static_cast<size_t>(tensor.dimensions()), sizes.size());
  std::transform(tensor.buffer().dim, tensor.buffer().dim + rank, sizes.begin(),
                 [](const halide_dimension_t& dimension) { return dimension.extent; });
  return linnet::Shape(std::span(sizes).first(rank));
}

std::vector<int> toSizes(const linnet::Shape& shape) {
  std::vector<int> sizes;
  for (const int64_t size : shape) {
    sizes.push_back(std::in_range<int>(size) ? static_cast<int>(size) : -1);
  }
  return sizes;
}

std::unique_ptr<Tensor> TensorAccess::makeForSession(DataType type, bool channelsLast) {
  auto tensor = std::make_unique<Tensor>(0, channelsLast ? Tensor::TENSORFLOW : Tensor::CAFFE);
  tensor->buffer_.type = toHalideType(type);
  tensor->state_->ofSession = true;
  return tensor;
}

void TensorAccess::setShape(Tensor& tensor, const std::vector<int>& shape) {
  auto& dimensions = tensor.state_->dimensions;
  dimensions.fill({0, 1, 1, 0});
  if (shape.size() > dimensions.size()) {
    report(NOT_SUPPORT,
           "a tensor has more than " + std::to_string(dimensions.size()) + " dimensions");
    tensor.buffer_.dimensions = 1;
    dimensions[0].extent = -1;
    return;
  }
  tensor.buffer_.dimensions = static_cast<int32_t>(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    dimensions[axis] = {0, shape[axis], static_cast<int32_t>(stride), 0};
    const bool padded = axis == 1 && layout(tensor) == Tensor::CAFFE_C4;
    const int64_t stored = padded ? (int64_t{shape[axis]} + 3) / 4 * 4 : shape[axis];
    stride = std::clamp<int64_t>(stride * stored, 0, std::numeric_limits<int32_t>::max());
  }
}

bool TensorAccess::allocate(Tensor& tensor) {
  linnet::Tensor& memory = tensor.state_->memory;
  if (tensor.buffer_.host != nullptr && tensor.buffer_.host != memory.view().data()) {
    return holdsElements(tensor);
  }
  if (tensor.buffer_.host != nullptr && holdsElements(tensor)) {
    return true;
  }
  memory = {};
  if (shapeOf(tensor).valid()) {
    auto zeros = linnet::Tensor::zeros(DataType::kUInt8, {static_cast<int64_t>(tensor.usize())});
    if (zeros) {
      memory = *std::move(zeros);
    } else {
      report(zeros.error());
    }
  }
  tensor.buffer_.host = static_cast<uint8_t*>(memory.mutableView().data());
  return holdsElements(tensor);
}

bool TensorAccess::holdsElements(const Tensor& tensor) {
  const linnet::TensorView own = tensor.state_->memory.view();
  return tensor.buffer_.host != nullptr && shapeOf(tensor).valid() &&
         (tensor.buffer_.host != own.data() || tensor.usize() <= own.byteSize());
}

linnet::MutableTensorView TensorAccess::view(const Tensor& tensor) {
  return {toDataType(tensor.getType()), tensor.host<void>(), shapeOf(tensor)};
}

std::vector<int> sizesInLayout(const Tensor& tensor, Tensor::DimensionType layout) {
  std::vector<int> sizes = tensor.shape();
  const bool toChannelsLast = layout == Tensor::TENSORFLOW;
  if (sizes.size() > 2 && toChannelsLast != (tensor.getDimensionType() == Tensor::TENSORFLOW)) {
    std::rotate(sizes.begin() + 1, toChannelsLast ? sizes.begin() + 2 : sizes.end() - 1,
                sizes.end());
  }
  return sizes;
}

bool copyElements(const Tensor& source, Tensor& target, const Tensor& model) {
  if (!TensorAccess::holdsElements(source) || !TensorAccess::holdsElements(target)) {
    return refuseCopy("one of the two has no memory for its shape");
  }
  if (source.getType() != target.getType()) {
    return refuseCopy("the types differ");
  }
  const Tensor::DimensionType from = TensorAccess::layout(source);
  const Tensor::DimensionType to = TensorAccess::layout(target);
  const bool rearranges = from != to && model.dimensions() > 1 && model.usize() > 0;
  const PlanarSizes sizes = rearranges ? planarSizesOf(model) : PlanarSizes{};
  const auto neededBy = [&](Tensor::DimensionType layout) {
    return rearranges ? static_cast<size_t>(sizes.storedCount(layout)) * model.getType().bytes()
                      : model.usize();
  };
  if (source.usize() < neededBy(from) || target.usize() < neededBy(to)) {
    return refuseCopy("the host tensor is too small");
  }
  if (!rearranges) {
    std::memmove(target.host<void>(), source.host<void>(), model.usize());
  } else if (from == Tensor::CAFFE_C4 || to == Tensor::CAFFE_C4) {
    copyPacked(source, target, sizes);
  } else {
    return copyTransposed(source, target, sizes);
  }
  return true;
}

}  // namespace MNN
