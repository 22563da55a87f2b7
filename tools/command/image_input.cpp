#include "command/image_input.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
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

int sideOf(const Dimension& dimension, int pictureSide) {
  const int64_t side = dimension.size.value_or(pictureSide);
  requireOfInput(side > 0 && std::in_range<int>(side), "an image cannot have a side of ", side);
  return static_cast<int>(side);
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

void normalize(Image& image, const InputOptions& options) {
  const size_t channels = image.channels;
  const std::vector<float> mean = perChannel(options.mean, 0, channels, "--mean");
  const std::vector<float> deviation = perChannel(options.deviation, 1, channels, "--std");
  for (size_t channel = 0; channel < channels; ++channel) {
    if (!std::isfinite(mean[channel]) || !std::isnormal(deviation[channel])) {
      fail(ErrorCode::kBadOption, "--mean and --std must be finite, and --std not zero");
    }
  }
  for (size_t index = 0; index < image.values.size(); ++index) {
    float& value = image.values[index];
    value = (value - mean[index % channels]) / deviation[index % channels];
  }
}

void scaleToBytes(Image& image, const InputOptions& options) {
  if (!options.mean.empty() || !options.deviation.empty()) {
    fail(ErrorCode::kBadOption, "--mean and --std are for float inputs; integers get 0 to 255");
  }
  for (float& value : image.values) {
    value = std::clamp(std::round(value * 255), 0.0F, 255.0F);
  }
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
  Image image = decodeImage(file, static_cast<int>(*declared[axes->channel].size));
  const int width = sideOf(declared[axes->column], image.width);
  const int height = sideOf(declared[axes->row], image.height);
  image = resizeImage(std::move(image), width, height);
  if (isFloat(input.type)) {
    normalize(image, options);
  } else {
    scaleToBytes(image, options);
  }

  std::vector<int64_t> sizes(declared.size(), declared.front().size.value_or(1));
  sizes[axes->channel] = image.channels;
  sizes[axes->row] = height;
  sizes[axes->column] = width;
  Tensor tensor = unwrap(Tensor::zeros(DataType::kFloat32, Shape(sizes)));
  const std::span<float> values = tensor.values<float>();
  const size_t pixels = image.values.size() / image.channels;
  const bool planar = axes->channel < axes->row;
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t within = index % image.values.size();  // A batch repeats the picture.
    values[index] =
        image.values[planar ? within % pixels * image.channels + within / pixels : within];
  }
  return tensor;
}

}  // namespace linnet::command
