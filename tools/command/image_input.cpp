#include "command/image_input.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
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

/// Fits decoded pictures to one input.
class ImageFitter {
 public:
  ImageFitter(const TensorInfo& input, const ImageAxes& axes, const InputOptions& options)
      : declared_(*input.shape),
        axes_(axes),
        channels_(*declared_[axes.channel].size),
        isFloat_(isFloat(input.type)),
        mean_(perChannel(options.mean, 0, channels_, "--mean")),
        deviation_(perChannel(options.deviation, 1, channels_, "--std")) {
    if (!isFloat_ && (!options.mean.empty() || !options.deviation.empty())) {
      fail(ErrorCode::kBadOption,
           "--mean and --std are for float inputs; integers get the picture's own values");
    }
    for (int64_t channel = 0; channel < channels_; ++channel) {
      if (!std::isfinite(mean_[channel]) || !std::isnormal(deviation_[channel])) {
        fail(ErrorCode::kBadOption, "--mean and --std must be finite, and --std not zero");
      }
    }
  }

  bool takesAlpha() const { return channels_ == 4; }

  Tensor fit(const Image<uint8_t>& image) const {
    // The flags are for values from 0 to 1, and the library's options for samples from 0 to 255.
    ImageOptions conversion = resampling();
    for (int64_t channel = 0; isFloat_ && channel < channels_; ++channel) {
      conversion.mean[channel] = 255 * mean_[channel];
      conversion.scale[channel] = 1 / (255 * deviation_[channel]);
    }
    return batchOf(convert({image.pixels.front().data(), PixelFormat::kRgba, image.size},
                           isFloat_ ? DataType::kFloat32 : DataType::kUInt8, conversion));
  }

  /// The library takes bytes. Resampling and mixing colours are linear, so they are applied to the
  /// high and to the low bytes, and the results added.
  Tensor fit(const Image<uint16_t>& image) const {
    const Tensor high = convertBytes(image, 8);
    const Tensor low = convertBytes(image, 0);
    Tensor sums = unwrap(Tensor::zeros(DataType::kFloat64, high.view().shape()));
    const std::span<const float> highs = high.values<float>();
    const std::span<const float> lows = low.values<float>();
    auto* const values = static_cast<double*>(sums.mutableView().data());
    const size_t channelStride = isPlanar() ? highs.size() / channels_ : 1;
    for (size_t index = 0; index < highs.size(); ++index) {
      const double sample = 256.0 * highs[index] + lows[index];
      const size_t channel = index / channelStride % channels_;
      values[index] = isFloat_ ? (sample / UINT16_MAX - mean_[channel]) / deviation_[channel]
                               : std::round(sample);
    }
    return batchOf(sums);
  }

 private:
  bool isPlanar() const { return axes_.channel < axes_.row; }

  ImageOptions resampling() const {
    ImageOptions conversion{.layout = isPlanar() ? ImageLayout::kNchw : ImageLayout::kNhwc,
                            .filter = ImageFilter::kAntialiased};
    if (channels_ != 3) {
      conversion.format = takesAlpha() ? PixelFormat::kRgba : PixelFormat::kGray;
    }
    return conversion;
  }

  /// One image, without a batch.
  Tensor convert(const ImageView& source, DataType type, const ImageOptions& conversion) const {
    const int64_t rows = declared_[axes_.row].size.value_or(source.size.height);
    const int64_t columns = declared_[axes_.column].size.value_or(source.size.width);
    Tensor tensor = unwrap(Tensor::zeros(
        type, isPlanar() ? Shape{channels_, rows, columns} : Shape{rows, columns, channels_}));
    unwrap(convertImage(source, tensor.mutableView(), conversion));
    return tensor;
  }

  /// Converts one byte of each sample to floats. Grey stays grey, as mixing it would round.
  Tensor convertBytes(const Image<uint16_t>& image, int shift) const {
    const bool grey = !takesAlpha() && std::ranges::all_of(image.pixels, [](const auto& pixel) {
      return pixel[0] == pixel[1] && pixel[0] == pixel[2];
    });
    const size_t samples = grey ? 1 : 4;
    std::vector<uint8_t> bytes(image.pixels.size() * samples);
    for (size_t index = 0; index < bytes.size(); ++index) {
      bytes[index] = static_cast<uint8_t>(image.pixels[index / samples][index % samples] >> shift);
    }
    return convert({bytes.data(), grey ? PixelFormat::kGray : PixelFormat::kRgba, image.size},
                   DataType::kFloat32, resampling());
  }

  /// A batch repeats the picture.
  Tensor batchOf(const TensorView& image) const {
    std::vector<int64_t> sizes(declared_.size(), declared_.front().size.value_or(1));
    std::copy_backward(image.shape().begin(), image.shape().end(), sizes.end());
    Tensor batch = unwrap(Tensor::zeros(image.type(), Shape(sizes)));
    for (size_t offset = 0; offset < batch.view().byteSize(); offset += image.byteSize()) {
      std::memcpy(static_cast<char*>(batch.mutableView().data()) + offset, image.data(),
                  image.byteSize());
    }
    return batch;
  }

  std::vector<Dimension> declared_;
  ImageAxes axes_;
  int64_t channels_;
  bool isFloat_;
  std::vector<float> mean_;
  std::vector<float> deviation_;
};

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
  const ImageFitter fitter(input, *axes, options);
  // A model with a wider integer input, as TensorFlow's have, still expects 0 to 255.
  const bool takes16Bits = isFloat(input.type) || input.type == DataType::kUInt16;
  return takes16Bits && has16BitSamples(file)
             ? fitter.fit(decodeImage<uint16_t>(file, fitter.takesAlpha()))
             : fitter.fit(decodeImage<uint8_t>(file, fitter.takesAlpha()));
}

}  // namespace linnet::command
