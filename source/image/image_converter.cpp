#include "image/image_converter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "api/conversion.h"
#include "backend/cpu/kernels/copy.h"
#include "base/boundary.h"
#include "base/element_type.h"
#include "image/antialiased_sampler.h"
#include "image/pixel_formats.h"
#include "system/cpu_features.h"

namespace linnet {
namespace image {
namespace {

ImageSize checkedTargetSize(const MutableTensorView& target, const ImageOptions& options) {
  checkView(target);
  if (target.type() != kFloat32 && target.type() != kUInt8) {
    fail(ErrorCode::kBadInput, "the target is ", target.type(), "; expected float32 or uint8");
  }
  const Shape& shape = target.shape();
  const bool planar = options.layout == ImageLayout::kNchw;
  const int channels = targetChannelCount(options.format);
  if (shape.rank() == 3 || (shape.rank() == 4 && shape[0] == 1)) {
    const int64_t* sizes = shape.end() - 3;
    const int64_t height = sizes[planar ? 1 : 0];
    const int64_t width = sizes[planar ? 2 : 1];
    if (sizes[planar ? 0 : 2] == channels && std::max(width, height) <= kLongestSide) {
      return {static_cast<int>(width), static_cast<int>(height)};
    }
  }
  fail(ErrorCode::kBadInput, "the target has the shape ", shape.toString(), "; expected one ",
       planar ? "NCHW" : "NHWC", " image of ", channels, " channels, with sides of at most ",
       kLongestSide);
}

bool keepsAxes(const ImageTransform& transform) {
  const std::array<double, 9>& matrix = transform.matrix;
  return matrix[1] == 0 && matrix[3] == 0 && matrix[6] == 0 && matrix[7] == 0 && matrix[8] == 1;
}

/// Whether the centres of target pixels land on those of source pixels, as in a crop or a quarter
/// turn, so that there is nothing to blend.
bool landsOnPixels(const ImageTransform& transform) {
  const auto [xx, xy, x, yx, yy, y, wx, wy, w] = transform.matrix;
  const auto isUnitStep = [](double first, double second) {
    return first * second == 0 && std::abs(first + second) == 1;
  };
  return isUnitStep(xx, xy) && isUnitStep(yx, yy) && x == std::floor(x) && y == std::floor(y) &&
         wx == 0 && wy == 0 && w == 1;
}

/// Takes one span of a target row through every step, so that it stays in the first-level cache.
class ImageConverter {
 public:
  ImageConverter(const kernels::Kernels& kernels, const ImageView& source,
                 const MutableTensorView& target, const ImageOptions& options);

  void run();

 private:
  static constexpr int kSpanLength = 256;
  static_assert(kSpanLength % kernels::kImageSpanAlignment == 0);

  template <typename T>
  using Spans = std::array<std::array<T, kSpanLength>, kMostChannels>;

  void sample(int row, int first, int count);
  void write(int64_t firstPixel, int count);
  void copyOut(const void* spans, int64_t firstPixel, int count) const;
  kernels::SourcePoints points() const { return {x_.data(), y_.data()}; }

  const kernels::Kernels& kernels_;
  const MutableTensorView& target_;
  SourcePlanes planes_;
  ImageSize size_;
  int channelCount_;
  bool planar_;
  ImageTransform transform_;
  bool blends_;
  std::vector<AntialiasedSampler> antialiased_;
  std::array<ChannelRecipe, kMostChannels> recipes_;
  std::array<kernels::SampleScaling, kMostChannels> scalings_;

  std::array<float, kSpanLength> x_{};
  std::array<float, kSpanLength> y_{};
  Spans<float> sampled_{};
  Spans<float> scaled_{};
  Spans<uint8_t> narrowed_{};
};

ImageConverter::ImageConverter(const kernels::Kernels& kernels, const ImageView& source,
                               const MutableTensorView& target, const ImageOptions& options)
    : kernels_(kernels),
      target_(target),
      planes_(source),
      size_(checkedTargetSize(target, options)),
      channelCount_(targetChannelCount(options.format)),
      planar_(options.layout == ImageLayout::kNchw),
      blends_(options.filter != ImageFilter::kNearest) {
  const double width = source.size.width;
  const double height = source.size.height;
  if (size_.width == 0 || size_.height == 0) {
    return;
  }
  transform_ = options.transform.value_or(ImageTransform::crop({}, {width, height}, size_));
  if (!std::all_of(transform_.matrix.begin(), transform_.matrix.end(),
                   [](double entry) { return std::abs(entry) < 1e30; })) {
    fail(ErrorCode::kBadOption, "the transform has an entry that is huge or not a number");
  }
  if (options.filter == ImageFilter::kAntialiased) {
    requireSupported(keepsAxes(transform_), "antialiasing cannot rotate, shear or tilt an image");
    for (const kernels::ImagePlane& plane : planes_.all()) {
      antialiased_.emplace_back(kernels.image, plane, transform_, size_);
    }
  }
  for (int channel = 0; channel < channelCount_; ++channel) {
    recipes_[channel] = channelRecipe(source, options.format, channel);
    scalings_[channel] = {
        .mean = options.mean[channel],
        .scale = options.scale[channel],
        .pads = options.padding.has_value(),
        .padding = options.padding ? static_cast<float>((*options.padding)[channel]) : 0,
        .width = static_cast<float>(width),
        .height = static_cast<float>(height)};
  }
}

void ImageConverter::run() {
  for (int row = 0; row < size_.height; ++row) {
    for (int first = 0; first < size_.width; first += kSpanLength) {
      const int count = std::min(kSpanLength, size_.width - first);
      sample(row, first, count);
      write(int64_t{row} * size_.width + first, count);
    }
  }
}

void ImageConverter::sample(int row, int first, int count) {
  kernels::ProjectedSpan projected{};
  for (size_t axis = 0; axis < 3; ++axis) {
    const double* weights = &transform_.matrix[3 * axis];
    projected.start[axis] =
        static_cast<float>(weights[0] * (first + 0.5) + weights[1] * (row + 0.5) + weights[2]);
    projected.step[axis] = static_cast<float>(weights[0]);
  }
  kernels_.image.project(projected, count, x_.data(), y_.data());

  const std::array channels{sampled_[0].data(), sampled_[1].data(), sampled_[2].data(),
                            sampled_[3].data()};
  float* const* next = channels.data();
  for (size_t index = 0; index < planes_.all().size(); ++index) {
    const kernels::ImagePlane& plane = planes_.all()[index];
    if (!blends_ || (plane.resolution == 1 && landsOnPixels(transform_))) {
      kernels_.image.sampleNearest(plane, points(), count, next);
    } else if (antialiased_.empty()) {
      kernels_.image.sampleBilinear(plane, points(), count, next);
    } else {
      antialiased_[index].sample(row, first, count, next);
    }
    next += plane.channels;
  }
}

void ImageConverter::write(int64_t firstPixel, int count) {
  const bool toBytes = target_.type() == kUInt8;
  const bool direct = planar_ && !toBytes;
  const std::array<const float*, 3> colors{sampled_[0].data(), sampled_[1].data(),
                                           sampled_[2].data()};
  for (int channel = 0; channel < channelCount_; ++channel) {
    const ChannelRecipe& recipe = recipes_[channel];
    float* const own = scaled_[channel].data();
    const bool mixes = recipe.source == ChannelRecipe::kMixed;
    if (mixes) {
      kernels_.image.mix(colors.data(), recipe.weights.data(), count, own);
    }
    const int64_t place = int64_t{channel} * size_.width * size_.height + firstPixel;
    kernels_.image.scale(mixes ? own : sampled_[recipe.source].data(), scalings_[channel], points(),
                         count, direct ? static_cast<float*>(target_.data()) + place : own);
    if (toBytes) {
      kernels_.image.narrow(own, count, narrowed_[channel].data());
    }
  }
  if (!direct) {
    copyOut(toBytes ? static_cast<const void*>(&narrowed_) : &scaled_, firstPixel, count);
  }
}

void ImageConverter::copyOut(const void* spans, int64_t firstPixel, int count) const {
  const int64_t bytes = sizeOf(target_.type());
  const bool interleaves = !planar_ && channelCount_ > 1;
  const kernels::CopyAxis pixels{count, bytes, interleaves ? channelCount_ * bytes : bytes};
  const kernels::CopyAxis channels{channelCount_, kSpanLength * bytes,
                                   interleaves ? bytes : bytes * size_.width * size_.height};
  const auto* source = static_cast<const std::byte*>(spans);
  std::byte* target = static_cast<std::byte*>(target_.data()) + firstPixel * pixels.targetStride;
  if (interleaves) {
    kernels_.copy.transpose({{}, pixels, channels, bytes}, source, target);
  } else {
    kernels_.copy.contiguous({{}, channels, pixels, bytes}, source, target);
  }
}

}  // namespace

void convertWith(const kernels::Kernels& kernels, const ImageView& source,
                 const MutableTensorView& target, const ImageOptions& options) {
  ImageConverter(kernels, source, target, options).run();
}

}  // namespace image

Status convertImage(const ImageView& source, const MutableTensorView& target,
                    const ImageOptions& options) noexcept {
  return guarded([&] {
    static const kernels::Kernels& chosen = kernels::kernelsFor(chosenTier());
    image::convertWith(chosen, source, target, options);
  });
}

}  // namespace linnet
