/// The right matrix of a product: the choice of a kernel, the panels that it is cut into, and their
/// packing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/cpu_context.h"
#include "backend/cpu/kernels/product.h"

namespace linnet::cpu {

/// The best kernel of the shape's format that suits it. Only a 16-bit format may have none.
const kernels::ProductKernel* chooseKernel(const Settings& settings,
                                           const kernels::ProductShape& shape);

/// How a matrix is cut into the panels of a kernel. All have one width, but for the last.
class PanelLayout {
 public:
  PanelLayout() = default;
  PanelLayout(const Settings& settings, const kernels::ProductShape& shape, int64_t columns);

  /// For a matrix that is read where it lies, in the way that the kernel allows, with `stride`
  /// elements from one of its rows or columns to the next.
  void readUnpacked(int64_t stride);

  /// Cuts the columns anew, into about this many panels. It is for a kernel that has no padding,
  /// and `readUnpacked` must follow.
  void cutInto(int64_t panels);

  const kernels::ProductKernel& kernel() const { return *kernel_; }
  const kernels::ProductShape& shape() const { return shape_; }
  bool isUnpacked() const { return isUnpacked_; }
  int64_t depth() const { return shape_.depth; }
  int64_t columns() const { return columns_; }
  int64_t panelWidth() const { return panelWidth_; }
  int64_t panelCount() const { return panelCount_; }

  /// Of the whole matrix once packed.
  int64_t bytes() const { return bytes_; }

  int64_t firstColumn(int64_t panel) const {
    return panel < panelCount_ ? panel * panelWidth_ : columns_;
  }
  int64_t columnsOf(int64_t panel) const { return firstColumn(panel + 1) - firstColumn(panel); }

  /// With its padding.
  int64_t widthOf(int64_t panel) const { return panel + 1 < panelCount_ ? width_ : lastWidth_; }

  /// In bytes.
  int64_t offsetOf(int64_t panel) const { return panel * panelBytes_; }

  /// About how many bytes some steps of a panel take. Only the kernel knows exactly.
  int64_t bytesOfSteps(int64_t panel, int64_t steps) const {
    return steps * widthOf(panel) * weightBits_ / 8;
  }

  /// The columns, from the first, whose panels have the full width of the kernel's tile.
  int64_t fullColumns() const { return fullColumns_; }

  /// `weights` and `packed` are those of the whole matrix.
  void packPanel(kernels::Weights weights, int64_t panel, std::byte* packed) const;
  void pack(const kernels::Weights& weights, std::byte* packed) const;

 private:
  const kernels::ProductKernel* kernel_ = nullptr;
  const kernels::Kernels* kernels_ = nullptr;
  kernels::ProductShape shape_;
  int64_t columns_ = 0;
  int64_t panelWidth_ = 0;
  int64_t panelCount_ = 0;
  int64_t width_ = 0;
  int64_t lastWidth_ = 0;
  int64_t panelBytes_ = 0;
  int64_t bytes_ = 0;
  int64_t weightBits_ = 0;
  int64_t fullColumns_ = 0;
  bool isUnpacked_ = false;
};

/// One of a node's inputs, as a matrix of depth by columns.
struct MatrixInput {
  int input = -1;  ///< Or an absent input, for none.
  int64_t depthStride = 0;
  int64_t columnStride = 0;
};

/// Where a node has the parts of kernels::Weights, for `count` matrices of one size.
struct WeightInputs {
  MatrixInput values{};
  int64_t taps = 1;
  int64_t count = 1;
  int64_t matrixStride = 0;

  /// Whether the node can take small run-time matrices from `PackedMatrices::matrixOfWorker`.
  bool mayPackByWorker = false;

  int zeroPoints = -1;  ///< The input that has those of bytes, if any does.

  /// Constant. Values that are not have one list of scales for all their matrices.
  MatrixInput scales{};

  // These must be constant, and so must the values if there are any.
  MatrixInput blockScales{};
  MatrixInput blockZeroPoints{};
  int64_t blockLength = 0;
};

/// The right matrices of a node: packed once if they are constant, and otherwise in each run,
/// unless the layout reads them where they lie.
class PackedMatrices {
 public:
  PackedMatrices() = default;
  PackedMatrices(Context& context, const PanelLayout& layout, const WeightInputs& inputs);

  const PanelLayout& layout() const { return layout_; }

  /// Call once in each run, before `matrix`.
  void prepare(const RunContext& run) const;

  const std::byte* matrix(const RunContext& run, int64_t index = 0) const {
    if (layout_.isUnpacked()) {
      return run.input(inputs_.values.input) +
             index * inputs_.matrixStride * layout_.kernel().elementBytes;
    }
    return (packed_ != nullptr ? packed_->data<std::byte>() : run.scratch(scratch_)) +
           index * layout_.bytes();
  }

  /// If so, each worker packs a matrix when it comes to it, in its own scratch. The panels are then
  /// in its own cache, and no other core has to hand them over.
  bool packsByWorker() const { return packsByWorker_; }

  /// Takes the place of `matrix` then. The result holds until the worker's next call.
  const std::byte* matrixOfWorker(const RunContext& run, int64_t index, int worker) const;

 private:
  /// A piece is one panel of one matrix.
  void packPiece(kernels::Weights weights, int64_t piece, std::byte* matrix) const;
  void packPieceInRun(const RunContext& run, int64_t piece, std::byte* matrix) const;

  std::byte* matrixOfPiece(int64_t piece, std::byte* packed) const {
    return packed + piece / layout_.panelCount() * layout_.bytes();
  }

  /// Of a piece's matrix, among the columns of them all. Each group of a convolution has its own
  /// scales and zero points, but a batch of matrices shares one list, in which this wraps round.
  int64_t firstColumnOf(int64_t piece) const {
    return piece / layout_.panelCount() * layout_.columns();
  }

  PanelLayout layout_;
  WeightInputs inputs_;
  kernels::Weights weights_;  ///< Without its addresses.
  PackedWeightsPtr packed_;
  Scratch<std::byte> scratch_;
  int64_t zeroPointCount_ = 0;
  bool packsByWorker_ = false;
  Scratch<int64_t> heldMatrix_;  ///< The index of the one in each worker's scratch.
};

}  // namespace linnet::cpu
