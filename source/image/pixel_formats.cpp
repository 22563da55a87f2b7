#include "image/pixel_formats.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "base/failure.h"

namespace linnet::image {
namespace {

/// A letter for each channel: L is grey.
std::string_view channelLetters(PixelFormat format) {
  constexpr std::array<std::string_view, 8> kLetters{"RGB", "BGR", "RGBA", "BGRA",
                                                     "L",   "YUV", "YVU",  "YUV"};
  const auto index = static_cast<size_t>(format);
  if (index >= kLetters.size()) {
    fail(ErrorCode::kBadOption, "there is no pixel format ", static_cast<int>(format));
  }
  return kLetters[index];
}

bool isYuv(PixelFormat format) {
  return channelLetters(format).front() == 'Y';
}

/// The shares of red and blue in luma, from ITU-R BT.601 and BT.709.
struct LumaShares {
  float red;
  float blue;

  float green() const { return 1 - red - blue; }
};

constexpr LumaShares kBt601{0.299F, 0.114F};
constexpr LumaShares kBt709{0.2126F, 0.0722F};

/// The weights of Y, U and V, and a constant.
std::array<float, 4> yuvWeights(YuvEncoding encoding, char wanted) {
  const LumaShares shares = encoding == YuvEncoding::kBt709Limited ? kBt709 : kBt601;
  const bool limited = encoding != YuvEncoding::kBt601Full;
  const float luma = limited ? 255.0F / 219 : 1;
  const float chroma = limited ? 255.0F / 224 : 1;
  float u = wanted == 'B' || wanted == 'G' ? 2 * (1 - shares.blue) * chroma : 0;
  float v = wanted == 'R' || wanted == 'G' ? 2 * (1 - shares.red) * chroma : 0;
  if (wanted == 'G') {
    u *= -shares.blue / shares.green();
    v *= -shares.red / shares.green();
  }
  return {luma, u, v, -128 * (u + v) - (limited ? 16 * luma : 0)};
}

}  // namespace

int targetChannelCount(PixelFormat format) {
  if (isYuv(format)) {
    fail(ErrorCode::kBadOption, "the target's format cannot be YUV");
  }
  return static_cast<int>(channelLetters(format).size());
}

SourcePlanes::SourcePlanes(const ImageView& view) {
  const auto [width, height] = view.size;
  if (view.pixels == nullptr) {
    fail(ErrorCode::kBadInput, "the image's pixels are null");
  }
  if (std::min(width, height) < 1 || std::max(width, height) > kLongestSide) {
    fail(ErrorCode::kBadInput, "the image is ", width, "x", height, "; expected sides of 1 to ",
         kLongestSide);
  }
  const int channels = isYuv(view.format) ? 1 : targetChannelCount(view.format);
  const size_t stride = view.stride != 0 ? view.stride : static_cast<size_t>(width) * channels;
  add(view.pixels, view.size, stride, channels, 1);
  if (!isYuv(view.format)) {
    return;
  }
  const int interleaved = view.format == PixelFormat::kI420 ? 1 : 2;
  const ImageSize halved{(width + 1) / 2, (height + 1) / 2};
  const size_t chromaStride =
      view.chromaStride != 0 ? view.chromaStride : (stride + 1) / 2 * interleaved;
  const uint8_t* first = view.chroma[0] != nullptr ? view.chroma[0] : view.pixels + stride * height;
  add(first, halved, chromaStride, interleaved, 0.5F);
  if (interleaved == 1) {
    add(view.chroma[1] != nullptr ? view.chroma[1] : first + chromaStride * halved.height, halved,
        chromaStride, 1, 0.5F);
  }
}

void SourcePlanes::add(const uint8_t* bytes, ImageSize size, size_t stride, int channels,
                       float resolution) {
  const size_t rowBytes = static_cast<size_t>(size.width) * channels;
  if (stride < rowBytes) {
    fail(ErrorCode::kBadInput, "a stride is ", stride, " bytes; expected at least ", rowBytes);
  }
  requireSupported(stride <= static_cast<size_t>(std::numeric_limits<int32_t>::max() / size.height),
                   "a plane of the image spans over 2 GB");
  std::array<uint8_t, 4>& tiny = tinyPlanes_[count_];
  if (const size_t span = stride * (size.height - 1) + rowBytes; span < tiny.size()) {
    std::copy_n(bytes, span, tiny.begin());
    bytes = tiny.data();
  }
  planes_[count_++] = {bytes,    size.width, size.height, static_cast<int32_t>(stride),
                       channels, resolution};
}

ChannelRecipe channelRecipe(const ImageView& source, PixelFormat target, int channel) {
  const std::string_view held = channelLetters(source.format);
  const char wanted = channelLetters(target)[channel];
  if (const size_t found = held.find(wanted); found != std::string_view::npos) {
    return {.source = static_cast<int>(found)};
  }
  if (wanted == 'A') {
    return {.weights = {0, 0, 0, 255}};
  }
  if (held == "L") {
    return {.source = 0};
  }
  ChannelRecipe recipe;
  if (isYuv(source.format)) {
    recipe.weights = yuvWeights(source.encoding, wanted);
    std::swap(recipe.weights[1], recipe.weights[held.find('U')]);
  } else {
    recipe.weights = {kBt601.red, kBt601.green(), kBt601.blue, 0};
    std::swap(recipe.weights[0], recipe.weights[held.find('R')]);
  }
  return recipe;
}

}  // namespace linnet::image
