/// Turns a camera frame or a decoded picture into a model's input, in one pass.
#pragma once

#include <linnet/export.h>
#include <linnet/status.h>
#include <linnet/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace linnet {

/// Every sample is one byte. The last three have a chroma sample for each 2x2 pixels.
enum class PixelFormat {
  kRgb,
  kBgr,
  kRgba,
  kBgra,
  kGray,
  kNv12,  ///< A plane of Y, and one of U and V in turn.
  kNv21,  ///< A plane of Y, and one of V and U in turn.
  kI420,  ///< Planes of Y, U and V.
};

/// What the samples of a YUV image mean.
enum class YuvEncoding {
  kBt601Full,     ///< JPEG, and Android's cameras.
  kBt601Limited,  ///< Standard-definition video, with Y from 16 to 235.
  kBt709Limited,  ///< High-definition video.
};

struct ImageSize {
  int width = 0;
  int height = 0;
};

/// Pixels that belong to someone else. Later releases add fields at the end, so set them by name.
struct ImageView {
  const std::uint8_t* pixels = nullptr;
  PixelFormat format = PixelFormat::kRgb;
  ImageSize size{};

  /// Bytes from one row to the next. 0 means no gap.
  std::size_t stride = 0;

  /// A YUV image's second and third planes. Null means straight after the plane before.
  std::array<const std::uint8_t*, 2> chroma{};

  /// 0 means `stride`, rounded up to an even number, and half of that for I420.
  std::size_t chromaStride = 0;

  YuvEncoding encoding = YuvEncoding::kBt601Full;
};

/// In pixels from an image's top left corner, so the first pixel's centre is (0.5, 0.5).
struct ImagePoint {
  double x = 0;
  double y = 0;
};

/// An affine or perspective map of the plane. convertImage takes one from target to source, so the
/// same one carries what a model finds back onto the picture.
struct LINNET_API ImageTransform {
  /// By rows. It multiplies the column (x, y, 1).
  std::array<double, 9> matrix{1, 0, 0, 0, 1, 0, 0, 0, 1};

  static ImageTransform translation(double x, double y) noexcept;
  static ImageTransform scaling(double x, double y) noexcept;

  /// Clockwise on a screen.
  static ImageTransform rotation(double degrees, ImagePoint center = {}) noexcept;

  /// Fills a target with the part of a source between two corners.
  static ImageTransform crop(ImagePoint topLeft, ImagePoint bottomRight, ImageSize target) noexcept;

  /// Centres all of a source in a target, at its own aspect ratio and on whole pixels.
  static ImageTransform letterbox(ImageSize source, ImageSize target) noexcept;

  /// The simplest map that takes each of 1 to 4 points to its partner: a translation, a similarity,
  /// an affine map or a perspective. Empty if there is none.
  static std::optional<ImageTransform> between(std::span<const ImagePoint> from,
                                               std::span<const ImagePoint> to) noexcept;

  /// This map, followed by `next`.
  ImageTransform then(const ImageTransform& next) const noexcept;

  std::optional<ImageTransform> inverse() const noexcept;
  ImagePoint map(ImagePoint point) const noexcept;
};

enum class ImageFilter {
  kNearest,
  kBilinear,  ///< Blends four pixels, as OpenCV's INTER_LINEAR does.

  /// Widens the blend when shrinking, as Pillow's BILINEAR does, so that detail does not alias. It
  /// allocates, and takes only transforms that scale and translate.
  kAntialiased,
};

enum class ImageLayout { kNchw, kNhwc };

/// Values for each channel are in the target's order. Later releases add fields at the end, so set
/// them by name.
struct ImageOptions {
  /// The target's channels, which cannot be YUV. Alpha is 255 if the source has none.
  PixelFormat format = PixelFormat::kRgb;
  ImageLayout layout = ImageLayout::kNchw;

  /// From target to source. Without one, all of the source is stretched over the target.
  std::optional<ImageTransform> transform{};
  ImageFilter filter = ImageFilter::kBilinear;

  /// The samples of a pixel whose centre falls outside the source. Without it, edges are repeated.
  std::optional<std::array<std::uint8_t, 4>> padding{};

  /// A sample from 0 to 255 becomes (sample - mean) * scale.
  std::array<float, 4> mean{0, 0, 0, 0};
  std::array<float, 4> scale{1, 1, 1, 1};
};

/// Resamples, converts and normalises `source` on the calling thread. `target` is float32 or uint8,
/// which rounds and saturates, and holds one image: it has 3 dimensions, or 4 with a batch of 1.
LINNET_API Status convertImage(const ImageView& source, const MutableTensorView& target,
                               const ImageOptions& options = {}) noexcept;

}  // namespace linnet
