#include "command/image_input.h"

#include <cmath>
#include <span>
#include <vector>

#include "command/element_types.h"
#include "command/failure.h"
#include "command/formatting.h"
#include "command/image.h"

namespace linnet::command {
namespace {

/// Where the model leaves them open, the layout is NCHW and the channels are RGB.
void assumeRgb(TensorInfo& input) {
  if (!input.shape) {
    input.shape = std::vector<Dimension>(4);
  }
  std::vector<Dimension>& shape = *input.shape;
  if (!imageAxesOf(input) && shape.size() >= 3 && !shape[shape.size() - 3].size) {
    shape[shape.size() - 3].size = 3;
  }
}

std::vector<float> perChannel(const std::vector<float>& given, float usual, size_t channels,
                              const char* flag) {
  if (given.size() > 1 && given.size() != channels) {
    fail(ErrorCode::kBadOption, flag, " has ", given.size(),
         " values; expected one, or one for each of ", channels, " channels");
  }
  std::vector<float> values = given;
  values.resize(channels, given.empty() ? usual : given.front());
  return values;
}

/// The flags are for values from 0 to 1, and the library's options for samples from 0 to 255.
void setNormalization(ImageOptions& conversion, size_t channels, const InputOptions& options) {
  const std::vector<float> mean = perChannel(options.mean, 0, channels, "--mean");
  const std::vector<float> deviation = perChannel(options.deviation, 1, channels, "--std");
  for (size_t channel = 0; channel < channels; ++channel) {
    if (!std::isfinite(mean[channel]) || !std::isnormal(deviation[channel])) {
      fail(ErrorCode::kBadOption, "--mean and --std must be finite, and --std not zero");
    }
    conversion.mean[channel] = 255 * mean[channel];
    conversion.scale[channel] = 1 / (255 * deviation[channel]);
  }
}

ImageOptions conversionFor(DataType type, const ImageAxes& axes, int64_t channels,
                           const InputOptions& options) {
  ImageOptions conversion{
      .layout = axes.channel < axes.row ? ImageLayout::kNchw : ImageLayout::kNhwc,
      .filter = ImageFilter::kAntialiased};
  if (channels != 3) {
    conversion.format = channels == 1 ? PixelFormat::kGray : PixelFormat::kRgba;
  }
  if (isFloat(type)) {
    setNormalization(conversion, channels, options);
  } else if (!options.mean.empty() || !options.deviation.empty()) {
    fail(ErrorCode::kBadOption, "--mean and --std are for float inputs; integers get 0 to 255");
  }
  return conversion;
}

}  // namespace

std::optional<ImageAxes> imageAxesOf(const TensorInfo& input) {
  const size_t rank = input.shape ? input.shape->size() : 0;
  if (rank != 3 && rank != 4) {
    return std::nullopt;
  }
  const ImageAxes planar{.channel = rank - 3, .row = rank - 2, .column = rank - 1};
  const ImageAxes interleaved{.channel = rank - 1, .row = rank - 3, .column = rank - 2};
  for (const ImageAxes& axes : {planar, interleaved}) {
    const int64_t channels = (*input.shape)[axes.channel].size.value_or(0);
    if (channels == 1 || channels == 3 || channels == 4) {
      return axes;
    }
  }
  return std::nullopt;
}

Tensor readImageInput(std::string_view file, TensorInfo input, const InputOptions& options) {
  assumeRgb(input);
  const std::optional<ImageAxes> axes = imageAxesOf(input);
  if (!axes) {
    fail(ErrorCode::kBadInput, "an image needs an NCHW or NHWC input of 1, 3 or 4 channels, but ",
         quote(input.name), " is ", describeShape(input));
  }
  const std::vector<Dimension>& declared = *input.shape;
  const int64_t channels = *declared[axes->channel].size;
  const ImageOptions conversion = conversionFor(input.type, *axes, channels, options);
  Image image = decodeImage(file);
  if (conversion.format != PixelFormat::kRgba) {
    removeTransparency(image);
  }

  std::vector<int64_t> sizes(declared.size(), declared.front().size.value_or(1));
  sizes[axes->channel] = channels;
  sizes[axes->row] = declared[axes->row].size.value_or(image.size.height);
  sizes[axes->column] = declared[axes->column].size.value_or(image.size.width);
  const DataType type = isFloat(input.type) ? DataType::kFloat32 : DataType::kUInt8;
  Tensor tensor = unwrap(Tensor::zeros(type, Shape(sizes)));

  // A batch repeats the picture.
  const ImageView source{image.pixels.front().data(), PixelFormat::kRgba, image.size};
  const Shape oneImage(std::span<const int64_t>(sizes).last(3));
  for (size_t offset = 0; offset < tensor.view().byteSize();) {
    const MutableTensorView target(type, static_cast<char*>(tensor.mutableView().data()) + offset,
                                   oneImage);
    unwrap(convertImage(source, target, conversion));
    offset += target.byteSize();
  }
  return tensor;
}

}  // namespace linnet::command
