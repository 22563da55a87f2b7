#include <MNN/Matrix.h>
#include <linnet/image.h>

#include <MNN/ImageProcess.hpp>
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "compat/mnn/report.h"
#include "compat/mnn/tensor_access.h"

namespace MNN::CV {
namespace {

linnet::ImageTransform toTransform(const Matrix& matrix) {
  linnet::ImageTransform transform;
  for (int entry = 0; entry < 9; ++entry) {
    transform.matrix[entry] = matrix[entry];
  }
  return transform;
}

Matrix toMatrix(const linnet::ImageTransform& transform) {
  Matrix matrix;
  for (int entry = 0; entry < 9; ++entry) {
    matrix[entry] = static_cast<float>(transform.matrix[entry]);
  }
  return matrix;
}

bool assignIfAny(Matrix* matrix, const std::optional<linnet::ImageTransform>& transform) {
  if (transform && matrix != nullptr) {
    *matrix = toMatrix(*transform);
  }
  return transform.has_value();
}

std::vector<linnet::ImagePoint> toImagePoints(const Point* points, int count) {
  std::vector<linnet::ImagePoint> converted(std::max(count, 0));
  for (int index = 0; index < count; ++index) {
    converted[index] = {points[index].fX, points[index].fY};
  }
  return converted;
}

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

Matrix Matrix::MakeAll(float scaleX, float skewX, float moveX, float skewY, float scaleY,
                       float moveY, float tiltX, float tiltY, float divisor) {
  return toMatrix({{scaleX, skewX, moveX, skewY, scaleY, moveY, tiltX, tiltY, divisor}});
}

Matrix Matrix::rotation(float degrees) {
  return toMatrix(linnet::ImageTransform::rotation(degrees));
}

Matrix Matrix::about(Matrix step, float pivotX, float pivotY) {
  step.preTranslate(-pivotX, -pivotY);
  step.postTranslate(pivotX, pivotY);
  return step;
}

void Matrix::setConcat(const Matrix& first, const Matrix& second) {
  *this = toMatrix(toTransform(second).then(toTransform(first)));
}

bool Matrix::setPolyToPoly(const Point* from, const Point* to, int count) {
  return assignIfAny(this, count == 0 ? linnet::ImageTransform()
                                      : linnet::ImageTransform::between(toImagePoints(from, count),
                                                                        toImagePoints(to, count)));
}

bool Matrix::setRectToRect(const Rect& from, const Rect& to, ScaleToFit fit) {
  if (from.isEmpty()) {
    return false;
  }
  float scaleX = to.width() / from.width();
  float scaleY = to.height() / from.height();
  if (fit != kFill_ScaleToFit) {
    scaleX = scaleY = std::min(scaleX, scaleY);
  }
  // The share of the spare room that goes before: none, half or all.
  const float share = static_cast<float>(std::max(fit - kStart_ScaleToFit, 0)) / 2;
  setTranslate(-from.left(), -from.top());
  postScale(scaleX, scaleY);
  postTranslate(to.left() + share * (to.width() - scaleX * from.width()),
                to.top() + share * (to.height() - scaleY * from.height()));
  return true;
}

bool Matrix::invert(Matrix* inverse) const {
  return assignIfAny(inverse, toTransform(*this).inverse());
}

Point Matrix::mapXY(float x, float y) const {
  const linnet::ImagePoint mapped = toTransform(*this).map({x, y});
  return {static_cast<float>(mapped.x), static_cast<float>(mapped.y)};
}

void Matrix::mapPoints(Point* mapped, const Point* points, int count) const {
  std::transform(points, points + std::max(count, 0), mapped,
                 [this](Point point) { return mapXY(point.fX, point.fY); });
}

bool Matrix::mapRect(Rect* bounds, const Rect& rectangle) const {
  const auto [left, top, right, bottom] = rectangle;
  const std::array corners{mapXY(left, top), mapXY(right, top), mapXY(left, bottom),
                           mapXY(right, bottom)};
  *bounds = {corners[0].fX, corners[0].fY, corners[0].fX, corners[0].fY};
  for (const auto [x, y] : corners) {
    *bounds = {std::min(bounds->fLeft, x), std::min(bounds->fTop, y), std::max(bounds->fRight, x),
               std::max(bounds->fBottom, y)};
  }
  const bool keepsAxes = getSkewX() == 0 && getSkewY() == 0;
  const bool swapsAxes = getScaleX() == 0 && getScaleY() == 0;
  return get(kMPersp0) == 0 && get(kMPersp1) == 0 && keepsAxes != swapsAxes;
}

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
