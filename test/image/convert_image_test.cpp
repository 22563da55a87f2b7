#include <gmock/gmock.h>
#include <linnet/image.h>

#include <cmath>
#include <numeric>

#include "support/guarded_array.h"
#include "support/numbers.h"
#include "support/sample_models.h"

namespace linnet::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using enum PixelFormat;

template <typename T = float>
std::vector<T> converted(const ImageView& image, const Shape& shape, const ImageOptions& options) {
  const GuardedArray<T> target(shape.elementCount());
  check(convertImage(image, {target.data(), shape}, options));
  return target.values();
}

std::vector<uint8_t> colourOf(const ImageView& image, PixelFormat format, int64_t channels) {
  return converted<uint8_t>(image, {channels, 1, 1}, {.format = format});
}

TEST(ConvertImage, ReordersAndMixesChannels) {
  const GuardedArray<uint8_t> pixel({10, 20, 200});
  const ImageView bgr{.pixels = pixel.data(), .format = kBgr, .size = {1, 1}};
  EXPECT_THAT(colourOf(bgr, kRgb, 3), ElementsAre(200, 20, 10));
  EXPECT_THAT(colourOf(bgr, kBgra, 4), ElementsAre(10, 20, 200, 255));
  EXPECT_THAT(colourOf(bgr, kGray, 1), ElementsAre(73));
  EXPECT_THAT(colourOf({.pixels = &pixel[2], .format = kGray, .size = {1, 1}}, kRgb, 3), Each(200));
}

TEST(ConvertImage, DecodesEachYuvLayoutAndEncoding) {
  const auto decode = [](const std::vector<uint8_t>& bytes, PixelFormat format,
                         YuvEncoding encoding) {
    const GuardedArray<uint8_t> frame(bytes);
    return colourOf(
        {.pixels = frame.data(), .format = format, .size = {2, 2}, .encoding = encoding}, kRgb, 3);
  };
  using enum YuvEncoding;
  // Pure red in each standard, to the nearest codes.
  const auto isRed = ElementsAre(testing::Ge(254), testing::Le(1), testing::Le(1));
  EXPECT_THAT(decode({76, 76, 76, 76, 85, 255}, kNv12, kBt601Full), isRed);
  EXPECT_THAT(decode({76, 76, 76, 76, 255, 85}, kNv21, kBt601Full), isRed);
  EXPECT_THAT(decode({81, 81, 81, 81, 90, 240}, kI420, kBt601Limited), isRed);
  EXPECT_THAT(decode({63, 63, 63, 63, 102, 240}, kI420, kBt709Limited), isRed);
}

TEST(ConvertImage, ReadsOddYuvFramesToTheirLastByteOnly) {
  for (const PixelFormat format : {kNv12, kI420}) {
    const GuardedArray<uint8_t> frame(std::vector<uint8_t>(5 * 3 + 2 * 3 * 2, 128));
    const ImageView image{.pixels = frame.data(), .format = format, .size = {5, 3}};
    EXPECT_THAT(converted<uint8_t>(image, {3, 7, 19}, {}), Each(128));
  }
}

/// The plain definition of one bilinear sample of RGB.
double sampleAt(const ImageView& image, ImagePoint point, int channel) {
  double sum = 0;
  const double left = std::floor(point.x - 0.5);
  const double top = std::floor(point.y - 0.5);
  for (const double y : {top, top + 1}) {
    for (const double x : {left, left + 1}) {
      const auto row = static_cast<size_t>(std::clamp<double>(y, 0, image.size.height - 1));
      const auto column = static_cast<size_t>(std::clamp<double>(x, 0, image.size.width - 1));
      sum += (1 - std::abs(point.x - 0.5 - x)) * (1 - std::abs(point.y - 0.5 - y)) *
             image.pixels[row * image.stride + column * 3 + channel];
    }
  }
  return sum;
}

TEST(ConvertImage, FollowsAnyTransformInEitherLayout) {
  const std::vector<float> noise = randomFloats(10 * 50 + 13 * 3, 1, 0, 256);
  const GuardedArray<uint8_t> bytes(std::vector<uint8_t>(noise.begin(), noise.end()));
  const ImageView image{.pixels = bytes.data(), .size = {13, 11}, .stride = 50};
  for (const ImageTransform& transform :
       {ImageTransform(), ImageTransform::crop({2, 1}, {9, 8}, {37, 5}),
        ImageTransform::rotation(31, {6, 5}),
        ImageTransform{{1, 0.2, 0, 0, 2, 1, 0.03, 0.01, 1}}}) {
    std::vector<float> expected;
    for (int index = 0; index < 3 * 5 * 37; ++index) {
      const int channel = index / (5 * 37);
      const int row = index / 37 % 5;
      const ImagePoint point = transform.map({index % 37 + 0.5, row + 0.5});
      expected.push_back(
          static_cast<float>((sampleAt(image, point, channel) - 10 * channel) / 255));
    }
    ImageOptions options{.transform = transform, .mean = {0, 10, 20}};
    options.scale.fill(1 / 255.0F);
    EXPECT_TRUE(allClose(converted(image, {1, 3, 5, 37}, options), expected, 1e-4));

    options.layout = ImageLayout::kNhwc;
    std::vector<float> interleaved(expected.size());
    check(copyTensor({expected, {1, 3, 5, 37}}, {interleaved, {1, 5, 37, 3}},
                     LayoutChange::kNchwToNhwc));
    EXPECT_TRUE(allClose(converted(image, {5, 37, 3}, options), interleaved, 1e-4));
  }
}

TEST(ConvertImage, LetterboxesWithPadding) {
  const std::vector<uint8_t> row = {10, 20};
  EXPECT_THAT(converted({.pixels = row.data(), .format = kGray, .size = {2, 1}}, {1, 4, 4},
                        {.format = kGray,
                         .transform = ImageTransform::letterbox({2, 1}, {4, 4}),
                         .filter = ImageFilter::kNearest,
                         .padding = {{9}}}),
              ElementsAre(9, 9, 9, 9, 10, 10, 20, 20, 10, 10, 20, 20, 9, 9, 9, 9));
}

TEST(ConvertImage, AntialiasingSeesEveryPixel) {
  const std::vector<uint8_t> row = {240, 0, 0, 0, 0, 0, 0, 0};
  const ImageView image{.pixels = row.data(), .format = kGray, .size = {8, 1}};
  EXPECT_THAT(converted(image, {1, 1, 2}, {.format = kGray}), Each(0));
  // The triangle of radius 4 about 2 weighs the six pixels under it 5, 7, 7, 5, 3 and 1.
  EXPECT_TRUE(
      allClose(converted(image, {1, 1, 2}, {.format = kGray, .filter = ImageFilter::kAntialiased}),
               std::array{240.0F * 5 / 28, 0.0F}));
}

TEST(ConvertImage, RefusesWhatCannotBeRight) {
  const std::vector<uint8_t> bytes(12);
  const ImageView image{.pixels = bytes.data(), .size = {2, 2}};
  std::vector<float> target(12);
  const auto fails = [&](const ImageView& from, const Shape& shape, const ImageOptions& options) {
    return !convertImage(from, {target, shape}, options).ok();
  };
  EXPECT_FALSE(fails(image, {3, 2, 2}, {}));
  EXPECT_TRUE(fails({.size = {2, 2}}, {3, 2, 2}, {}));
  EXPECT_TRUE(fails({.pixels = bytes.data(), .size = {2, -2}}, {3, 2, 2}, {}));
  EXPECT_TRUE(fails({.pixels = bytes.data(), .size = {2, 2}, .stride = 5}, {3, 2, 2}, {}));
  EXPECT_TRUE(fails(image, {2, 2, 3}, {}));
  EXPECT_TRUE(fails(image, {3, 2, 3}, {}));
  EXPECT_TRUE(fails(image, {3, 2, 2}, {.format = kNv12}));
  EXPECT_TRUE(
      fails(image, {3, 2, 2},
            {.transform = ImageTransform::rotation(10), .filter = ImageFilter::kAntialiased}));
}

}  // namespace
}  // namespace linnet::test
