#pragma once

#include <MNN/Matrix.h>

#include <MNN/ErrorCode.hpp>
#include <MNN/Tensor.hpp>

namespace MNN {
namespace CV {

/// RGBA, RGB, BGR, GRAY and BGRA work as source and destination, and the three YUV_ formats as
/// source. The others give NOT_SUPPORT.
enum ImageFormat {
  RGBA,
  RGB,
  BGR,
  GRAY,
  BGRA,
  YCrCb,
  YUV,
  HSV,
  XYZ,
  BGR555,
  BGR565,
  YUV_NV21,
  YUV_NV12,
  YUV_I420,
  HSV_FULL,
};

/// BICUBIC is reported, and runs as BILINEAR.
enum Filter { NEAREST, BILINEAR, BICUBIC };

/// REPEAT clamps, as it does in MNN.
enum Wrap { CLAMP_TO_EDGE, ZERO, REPEAT };

/// linnet::convertImage in MNN's terms.
class MNN_PUBLIC ImageProcess {
 public:
  struct Config {
    Filter filterType = NEAREST;
    ImageFormat sourceFormat = RGBA;
    ImageFormat destFormat = RGBA;

    /// A float output is (sample - mean) * normal, in the destination's order of channels.
    float mean[4] = {0, 0, 0, 0};
    float normal[4] = {1, 1, 1, 1};

    Wrap wrap = CLAMP_TO_EDGE;
  };

  static ImageProcess* create(const Config& config, const Tensor* destination = nullptr);
  static ImageProcess* create(ImageFormat sourceFormat = RGBA, ImageFormat destFormat = RGBA,
                              const float* means = nullptr, int meanCount = 0,
                              const float* normals = nullptr, int normalCount = 0,
                              const Tensor* destination = nullptr);
  static void destroy(ImageProcess* process);

  /// An NHWC tensor of one image.
  static Tensor* createImageTensor(halide_type_t type, int width, int height, int channels,
                                   void* data = nullptr) {
    return Tensor::create({1, height, width, channels}, type, data);
  }
  template <typename T>
  static Tensor* createImageTensor(int width, int height, int channels, void* data = nullptr) {
    return createImageTensor(halide_type_of<T>(), width, height, channels, data);
  }

  /// Maps the indices of destination pixels to those of source pixels. The identity crops.
  void setMatrix(const Matrix& transform) { matrix_ = transform; }
  const Matrix& matrix() const { return matrix_; }

  /// The sample outside the source, with Wrap ZERO.
  void setPadding(uint8_t sample) { padding_ = sample; }

  /// Fills the first image of a float or uint8 tensor. A stride of 0 means no gap between rows.
  ErrorCode convert(const uint8_t* source, int width, int height, int stride, Tensor* destination);

  /// Writes interleaved pixels with no gap between rows. 0 channels means those of destFormat.
  ErrorCode convert(const uint8_t* source, int width, int height, int stride, void* destination,
                    int outputWidth, int outputHeight, int outputChannels = 0, int outputStride = 0,
                    halide_type_t type = halide_type_of<float>());

 private:
  explicit ImageProcess(const Config& config) : config_(config) {}

  Config config_;
  Matrix matrix_;
  uint8_t padding_ = 0;
};

}  // namespace CV
}  // namespace MNN
