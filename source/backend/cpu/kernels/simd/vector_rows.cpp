#include "backend/cpu/kernels/simd/vector_rows.h"

namespace linnet::kernels::LINNET_BUILD {
namespace {

/// The most that joined rows may take. It holds as many rows as there are lanes, of any length
/// under one vector.
constexpr int64_t kJoinedBytes = 4096;

/// Rows are joined until they are this long. A call of a loop then costs little beside the loop.
constexpr int64_t kLongRowBytes = 1024;

/// One operand of a block. Its stride counts bytes.
struct RowStream {
  uint8_t* data;
  int64_t rowStride;
  int64_t elementBytes;
  bool repeats;  ///< One element stands for its whole row.

  HWY_INLINE bool isScalar() const { return repeats && rowStride == 0; }
  HWY_INLINE bool isDense(int64_t columns) const {
    return !repeats && rowStride == columns * elementBytes;
  }
};

HWY_INLINE void copyRowBytes(const uint8_t* source, int64_t count, uint8_t* target) {
  if (count >= kByteLanes) {
    for (int64_t index = 0; index + kByteLanes < count; index += kByteLanes) {
      storeAs(loadAs<Bytes>(source + index), target + index);
    }
    storeAs(loadAs<Bytes>(source + count - kByteLanes), target + count - kByteLanes);
  } else if (kIsAvx512) {
    storeFirstBytes(loadFirstBytes(source, count), target, count);
  } else {
    copyFewBytes(source, count, target);
  }
}

HWY_NOINLINE void copyByteRows(const uint8_t* source, int64_t sourceStride, int64_t rows,
                               int64_t rowBytes, uint8_t* target, int64_t targetStride) {
  for (int64_t row = 0; row < rows; ++row) {
    copyRowBytes(source + row * sourceStride, rowBytes, target + row * targetStride);
  }
}

template <typename T>
HWY_INLINE VectorOf<T> spreadFrom(const uint8_t* element) {
  T value;
  __builtin_memcpy(&value, element, sizeof(T));
  return splatAs<VectorOf<T>>(value);
}

/// Writes a vector that has the element in every lane.
HWY_INLINE void spreadElement(const uint8_t* element, int64_t bytes, uint8_t* target) {
  withElementType(bytes,
                  [&]<typename T>(T) LINNET_INLINE { storeAs(spreadFrom<T>(element), target); });
}

/// The kernel's vectors have 2 to this power of lanes.
HWY_INLINE int laneBitsOf(const RowKernel& kernel) {
  return kLanes == 1 ? 0 : __builtin_ctz(kByteLanes) - __builtin_ctz(kernel.widestBytes);
}

class RowDriver {
 public:
  HWY_INLINE RowDriver(const ElementBlock& block, const RowKernel& kernel)
      : kernel_(kernel),
        rows_(block.rows),
        columns_(block.columns),
        laneBits_(laneBitsOf(kernel)),
        lanes_(int64_t{1} << laneBits_),
        output_{static_cast<uint8_t*>(block.output), block.outputStride * kernel.outputBytes,
                kernel.outputBytes, false} {
    bool isFlat = output_.isDense(columns_);
    for (; inputCount_ < kInputs && kernel.inputBytes[inputCount_] > 0; ++inputCount_) {
      const ElementBlock::Input& given = block.inputs[inputCount_];
      const int64_t bytes = kernel.inputBytes[inputCount_];
      RowStream& input = inputs_[inputCount_];
      input = {static_cast<uint8_t*>(const_cast<void*>(given.data)), given.rowStride * bytes, bytes,
               columns_ == 1 ? given.rowStride == 0 : given.step == 0};
      isFlat = isFlat && (input.isScalar() || input.isDense(columns_));
    }
    if (isFlat) {
      columns_ *= rows_;
      rows_ = 1;
    }
  }

  HWY_INLINE void run() {
    if (kLanes > 1 && (columns_ < lanes_ || (rows_ > 1 && gainsByJoining()))) {
      runJoinedRows();
    } else {
      runEachRow();
    }
  }

 private:
  static constexpr int kInputs = ElementBlock::kMostInputs;

  /// The fewest rows that fill whole vectors.
  HWY_INLINE int64_t period() const { return HWY_MAX(lanes_ >> __builtin_ctzll(columns_), 1); }

  /// Copying a row of a few vectors takes less time than a call of the loop. Longer rows are joined
  /// only if no more than one repeated row has to be copied, as that is done once for the block.
  HWY_INLINE bool gainsByJoining() const {
    const int64_t rowBytes = columns_ * kernel_.widestBytes;
    const int64_t joinedBytes = HWY_MAX(period() * rowBytes, kLongRowBytes);
    if (joinedBytes <= 2 * rowBytes || joinedBytes > kJoinedBytes || rows_ < 2 * period()) {
      return false;
    }
    bool isFree = output_.isDense(columns_) && rows_ * rowBytes >= 4 * joinedBytes;
    for (int index = 0; index < inputCount_; ++index) {
      isFree = isFree && (inputs_[index].rowStride == 0 || inputs_[index].isDense(columns_));
    }
    return isFree || rowBytes <= 4 * kByteLanes;
  }

  /// A row's last vector overlaps the one before it. The output may be an input, so that vector is
  /// computed first and stored last.
  HWY_INLINE void runEachRow() const {
    HWY_ALIGN uint8_t spread[kInputs][HWY_MAX(kByteLanes, 8)];
    HWY_ALIGN uint8_t last[kByteLanes];
    VectorRow whole{
        .inputs = {}, .steps = {}, .output = output_.data, .vectors = columns_ >> laneBits_};
    int64_t strides[kInputs] = {};
    int64_t lastOffsets[kInputs] = {};
    int64_t spreadRows = 0;  // The rows that have an element to spread.
    for (int index = 0; index < inputCount_; ++index) {
      const RowStream& input = inputs_[index];
      whole.inputs[index] = input.repeats ? spread[index] : input.data;
      if (input.repeats) {
        spreadRows = HWY_MAX(spreadRows, input.isScalar() ? 1 : rows_);
      } else {
        whole.steps[index] = input.elementBytes << laneBits_;
        strides[index] = input.rowStride;
        lastOffsets[index] = (columns_ - lanes_) * input.elementBytes;
      }
    }
    VectorRow end = whole;
    end.output = last;
    end.vectors = 1;
    const bool isRagged = (columns_ & (lanes_ - 1)) != 0;
    const auto compute = kernel_.compute;
    const int variant = kernel_.variant;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int index = 0; row < spreadRows && index < inputCount_; ++index) {
        if (const RowStream& input = inputs_[index]; input.repeats) {
          spreadElement(input.data + row * input.rowStride, input.elementBytes, spread[index]);
        }
      }
      if (isRagged) {
        unroll<kInputs>([&](auto index) LINNET_INLINE {
          end.inputs[index] = whole.inputs[index] + lastOffsets[index];
        });
        compute(end, variant);
      }
      compute(whole, variant);
      if (isRagged) {
        copyRowBytes(last, output_.elementBytes << laneBits_,
                     whole.output + (columns_ - lanes_) * output_.elementBytes);
      }
      unroll<kInputs>([&](auto index) LINNET_INLINE { whole.inputs[index] += strides[index]; });
      whole.output += output_.rowStride;
    }
  }

  /// Lays rows of an input end to end, followed by zeros to the end of a vector.
  HWY_NOINLINE void join(const RowStream& input, int64_t first, int64_t rows,
                         uint8_t* target) const {
    const uint8_t* source = input.data + first * input.rowStride;
    const int64_t rowBytes = columns_ * input.elementBytes;
    if (input.repeats) {
      // Each row overwrites what the one before it wrote past its end.
      withElementType(input.elementBytes,
                      [=, stride = input.rowStride]<typename T>(T) LINNET_INLINE {
                        for (int64_t row = 0; row < rows; ++row) {
                          const VectorOf<T> spread = spreadFrom<T>(source + row * stride);
                          int64_t done = 0;
                          do {
                            storeAs(spread, target + row * rowBytes + done);
                            done += kByteLanes;
                          } while (done < rowBytes);
                        }
                      });
    } else if (input.isDense(columns_)) {
      copyByteRows(source, 0, 1, rows * rowBytes, target, 0);
    } else {
      int64_t done = input.rowStride == 0 ? HWY_MIN(rows, period()) : rows;
      copyByteRows(source, input.rowStride, done, rowBytes, target, rowBytes);
      for (; done < rows; done *= 2) {
        const int64_t bytes = HWY_MIN(done, rows - done) * rowBytes;
        copyByteRows(target, 0, 1, bytes, target + done * rowBytes, 0);
      }
    }
    storeAs(splatBytes(0), target + rows * rowBytes);
  }

  /// Short rows would leave lanes idle, so several are taken as one. An operand whose rows do not
  /// lie end to end goes through a buffer, as they all do for a last group that ends in mid-vector.
  HWY_NOINLINE void runJoinedRows() {
    HWY_ALIGN uint8_t buffers[kInputs + 1][kJoinedBytes + kByteLanes];
    int64_t group = period();
    while (group < rows_ && group * columns_ * kernel_.widestBytes < kLongRowBytes) {
      group *= 2;
    }
    VectorRow joined{};
    for (int64_t first = 0; first < rows_; first += group) {
      const int64_t rows = HWY_MIN(group, rows_ - first);
      const bool isWhole = ((rows * columns_) & (lanes_ - 1)) == 0;
      for (int index = 0; index < inputCount_; ++index) {
        const RowStream& input = inputs_[index];
        joined.inputs[index] = buffers[index];
        joined.steps[index] = input.isScalar() ? 0 : input.elementBytes << laneBits_;
        if (isWhole && input.isDense(columns_)) {
          joined.inputs[index] = input.data + first * input.rowStride;
        } else if (input.isScalar()) {
          spreadElement(input.data, input.elementBytes, buffers[index]);
        } else if (first == 0 || input.rowStride != 0) {
          join(input, first, rows, buffers[index]);
        }
      }
      uint8_t* target = output_.data + first * output_.rowStride;
      const bool isDense = output_.isDense(columns_);
      joined.output = isWhole && isDense ? target : buffers[kInputs];
      joined.vectors = (rows * columns_ + lanes_ - 1) >> laneBits_;
      kernel_.compute(joined, kernel_.variant);
      if (joined.output != target) {
        const int64_t bytes = (isDense ? rows : 1) * columns_ * output_.elementBytes;
        copyByteRows(joined.output, bytes, isDense ? 1 : rows, bytes, target, output_.rowStride);
      }
    }
  }

  const RowKernel& kernel_;
  int64_t rows_;
  int64_t columns_;
  int laneBits_;
  int64_t lanes_;
  RowStream output_;
  RowStream inputs_[kInputs];
  int inputCount_ = 0;
};

HWY_NOINLINE void driveRows(const ElementBlock& block, const RowKernel& kernel) {
  if (block.rows > 0 && block.columns > 0) {
    RowDriver(block, kernel).run();
  }
}

/// Most blocks are one row of whole vectors. A chain's steps are so short that it pays to spare
/// them the driver's preparations.
HWY_INLINE bool computeAsOneRow(const ElementBlock& block, const RowKernel& kernel) {
  const int laneBits = laneBitsOf(kernel);
  VectorRow row{};
  row.output = static_cast<uint8_t*>(block.output);
  row.vectors = block.columns >> laneBits;
  if (block.rows != 1 || row.vectors == 0 || row.vectors << laneBits != block.columns) {
    return false;
  }
  HWY_ALIGN uint8_t spread[ElementBlock::kMostInputs][HWY_MAX(kByteLanes, 8)];
  for (int index = 0; index < ElementBlock::kMostInputs && kernel.inputBytes[index] > 0; ++index) {
    row.inputs[index] = static_cast<const uint8_t*>(block.inputs[index].data);
    row.steps[index] = block.inputs[index].step * kernel.inputBytes[index] << laneBits;
    if (row.steps[index] == 0) {
      spreadElement(row.inputs[index], kernel.inputBytes[index], spread[index]);
      row.inputs[index] = spread[index];
    }
  }
  kernel.compute(row, kernel.variant);
  return true;
}

}  // namespace

void computeByRows(const ElementBlock& block, const RowKernel& kernel) {
  if (!computeAsOneRow(block, kernel)) {
    driveRows(block, kernel);
  }
}

}  // namespace linnet::kernels::LINNET_BUILD
