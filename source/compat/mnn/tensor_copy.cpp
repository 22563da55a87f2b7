#include "compat/mnn/tensor_copy.h"

#include <algorithm>
#include <cstring>

#include "compat/mnn/report.h"
#include "compat/mnn/tensor_access.h"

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
