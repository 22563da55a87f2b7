#include <linnet/image.h>

#include <MNN/ImageProcess.hpp>
#include <algorithm>
#include <memory>
#include <optional>

#include "compat/mnn/matrix_transform.h"
#include "compat/mnn/report.h"
#include "compat/mnn/tensor_access.h"
#include "compat/mnn/tensor_copy.h"

namespace MNN::CV {
namespace {

using linnet::PixelFormat;

std::optional<PixelFormat> toPixelFormat(ImageFormat format) {
  switch (format) {
    case RGBA:
      return PixelFormat::kRgba;
    case RGB:
      return PixelFormat::kRgb;
    case BGR:
      return PixelFormat::kBgr;
    case GRAY:
      return PixelFormat::kGray;
    case BGRA:
      return PixelFormat::kBgra;
    case YUV_NV21:
      return PixelFormat::kNv21;
    case YUV_NV12:
      return PixelFormat::kNv12;
    case YUV_I420:
      return PixelFormat::kI420;
    default:
      return std::nullopt;
  }
}

int channelsOf(ImageFormat format) {
  if (format == RGBA || format == BGRA) {
    return 4;
  }
  return format == GRAY ? 1 : 3;
}

/// Programs rely on a colour format filling three channels or four, whichever a tensor has.
ImageFormat fittedFormat(ImageFormat format, int channels) {
  if (format == RGB || format == RGBA) {
    return channels == 4 ? RGBA : RGB;
  }
  if (format == BGR || format == BGRA) {
    return channels == 4 ? BGRA : BGR;
  }
  return format;
}

/// All but the format.
linnet::ImageOptions optionsFor(const ImageProcess::Config& config, const Matrix& matrix,
                                uint8_t padding, const Tensor& destination) {
  // MNN's coordinates put a pixel's centre, and not its corner, on whole numbers.
  using linnet::ImageTransform;
  linnet::ImageOptions options{
      .layout = destination.getDimensionType() == Tensor::TENSORFLOW ? linnet::ImageLayout::kNhwc
                                                                     : linnet::ImageLayout::kNchw,
      .transform = ImageTransform::translation(-0.5, -0.5)
                       .then(toTransform(matrix))
                       .then(ImageTransform::translation(0.5, 0.5)),
      .filter = config.filterType == NEAREST ? linnet::ImageFilter::kNearest
                                             : linnet::ImageFilter::kBilinear};
  if (config.wrap == ZERO) {
    options.padding = {padding, padding, padding, padding};
  }
  if (destination.getType().code == halide_type_float) {
    std::copy_n(config.mean, 4, options.mean.begin());
    std::copy_n(config.normal, 4, options.scale.begin());
    if (channelsOf(config.destFormat) < 4) {
      options.scale[3] = 0;
    }
  }
  return options;
}

}  // namespace

ImageProcess* ImageProcess::create(const Config& config, const Tensor* /*destination*/) {
  if (config.filterType == BICUBIC) {
    report(NOT_SUPPORT, "BICUBIC is not supported, so BILINEAR is used");
  }
  return new ImageProcess(config);
}

ImageProcess* ImageProcess::create(ImageFormat sourceFormat, ImageFormat destFormat,
                                   const float* means, int meanCount, const float* normals,
                                   int normalCount, const Tensor* destination) {
  Config config;
  config.sourceFormat = sourceFormat;
  config.destFormat = destFormat;
  std::copy_n(means, means != nullptr ? std::min(meanCount, 4) : 0, config.mean);
  std::copy_n(normals, normals != nullptr ? std::min(normalCount, 4) : 0, config.normal);
  return create(config, destination);
}

void ImageProcess::destroy(ImageProcess* process) {
  delete process;
}

ErrorCode ImageProcess::convert(const uint8_t* source, int width, int height, int stride,
                                Tensor* destination) {
  if (destination == nullptr || destination->dimensions() != 4 || destination->batch() < 1 ||
      !TensorAccess::holdsElements(*destination) || stride < 0) {
    return report(
        INPUT_DATA_ERROR,
        "an image needs a stride of at least 0, and a tensor with 4 dimensions and memory");
  }
  if (TensorAccess::layout(*destination) == Tensor::CAFFE_C4) {
    Tensor dense(destination, Tensor::CAFFE);
    copyElements(*destination, dense, dense);
    const ErrorCode code = convert(source, width, height, stride, &dense);
    copyElements(dense, *destination, dense);
    return code;
  }
  const std::optional<PixelFormat> from = toPixelFormat(config_.sourceFormat);
  const std::optional<PixelFormat> to =
      toPixelFormat(fittedFormat(config_.destFormat, destination->channel()));
  if (!from || !to || config_.destFormat > BGRA) {
    return report(NOT_SUPPORT,
                  "images convert only from RGB, BGR, RGBA, BGRA, GRAY, NV12, NV21 "
                  "and I420, and to the first five");
  }
  linnet::ImageOptions options = optionsFor(config_, matrix_, padding_, *destination);
  options.format = *to;
  const linnet::Shape first{destination->length(1), destination->length(2), destination->length(3)};
  return reportAny(linnet::convertImage(
      {.pixels = source,
       .format = *from,
       .size = {width, height},
       .stride = static_cast<size_t>(stride)},
      {toDataType(destination->getType()), destination->host<void>(), first}, options));
}

ErrorCode ImageProcess::convert(const uint8_t* source, int width, int height, int stride,
                                void* destination, int outputWidth, int outputHeight,
                                int outputChannels, int /*outputStride*/, halide_type_t type) {
  const int channels = outputChannels != 0 ? outputChannels : channelsOf(config_.destFormat);
  const std::unique_ptr<Tensor> tensor(
      Tensor::createDevice({1, outputHeight, outputWidth, channels}, type));
  tensor->buffer().host = static_cast<uint8_t*>(destination);
  return convert(source, width, height, stride, tensor.get());
}

}  // namespace MNN::CV
