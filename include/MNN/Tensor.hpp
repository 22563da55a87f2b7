#pragma once

#include <MNN/HalideRuntime.h>
#include <MNN/MNNDefine.h>

#include <memory>
#include <vector>

namespace MNN {

/// A session's tensors are dense and in host memory, so `host` may be used on any of them. The
/// caller frees the tensors that it creates.
class MNN_PUBLIC Tensor {
 public:
  enum DimensionType {
    TENSORFLOW,  ///< NHWC.
    CAFFE,       ///< NCHW.
    CAFFE_C4,    ///< NCHW dimensions, stored as [C / 4][N][H * W][4] and padded with zeros.
  };

  enum MapType { MAP_TENSOR_WRITE, MAP_TENSOR_READ };

  /// Floats, with no memory.
  Tensor(int rank = 4, DimensionType layout = CAFFE);

  /// The type and the dimensions of another, reordered for `layout`. Nothing is copied.
  Tensor(const Tensor* like, DimensionType layout = CAFFE, bool allocate = true);

  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  ~Tensor();

  /// Borrows `data`, or allocates zeros if that is null.
  static Tensor* create(const std::vector<int>& shape, halide_type_t type, void* data = nullptr,
                        DimensionType layout = TENSORFLOW);
  template <typename T>
  static Tensor* create(const std::vector<int>& shape, void* data = nullptr,
                        DimensionType layout = TENSORFLOW) {
    return create(shape, halide_type_of<T>(), data, layout);
  }

  /// With no memory.
  static Tensor* createDevice(const std::vector<int>& shape, halide_type_t type,
                              DimensionType layout = TENSORFLOW);
  template <typename T>
  static Tensor* createDevice(const std::vector<int>& shape, DimensionType layout = TENSORFLOW) {
    return createDevice(shape, halide_type_of<T>(), layout);
  }

  static Tensor* createHostTensorFromDevice(const Tensor* source, bool copy = true);
  static void destroy(Tensor* tensor);

  /// For a session's tensor. These change the layout but not the type.
  bool copyFromHostTensor(const Tensor* source);
  bool copyToHostTensor(Tensor* target) const;

  /// The elements themselves, or in another layout a copy, which `unmap` writes back.
  void* map(MapType access, DimensionType layout);
  void unmap(MapType access, DimensionType layout, void* mapped);

  /// Returns 0 at once, as runs are synchronous.
  static int wait(MapType /*access*/, bool /*finish*/) { return 0; }

  const halide_buffer_t& buffer() const { return buffer_; }
  halide_buffer_t& buffer() { return buffer_; }
  halide_type_t getType() const { return buffer_.type; }
  uint64_t deviceId() const { return buffer_.device; }

  template <typename T>
  T* host() const {
    return reinterpret_cast<T*>(buffer_.host);
  }

  /// CAFFE for CAFFE_C4 too.
  DimensionType getDimensionType() const;

  std::vector<int> shape() const;
  int dimensions() const { return buffer_.dimensions; }
  int length(int axis) const { return buffer_.dim[axis].extent; }
  int stride(int axis) const { return buffer_.dim[axis].stride; }
  void setLength(int axis, int size) { buffer_.dim[axis].extent = size; }
  void setStride(int axis, int step) { buffer_.dim[axis].stride = step; }

  /// A dimension past the last counts as 1.
  int batch() const { return length(0); }
  int channel() const { return length(getDimensionType() == TENSORFLOW ? 3 : 1); }
  int height() const { return length(getDimensionType() == TENSORFLOW ? 1 : 2); }
  int width() const { return length(getDimensionType() == TENSORFLOW ? 2 : 3); }

  /// Bytes and elements, with the padding of CAFFE_C4. They are 0 while a dimension is unknown.
  size_t usize() const;
  int size() const { return static_cast<int>(usize()); }
  int elementSize() const;

  void print() const;
  void printShape() const;

 private:
  friend class TensorAccess;
  struct State;

  std::unique_ptr<State> state_;
  halide_buffer_t buffer_;
};

}  // namespace MNN
