#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "base/aligned_bytes.h"

namespace linnet {

class Blob;
using BlobPtr = std::shared_ptr<const Blob>;

/// Memory whose parts are readable only while they are held.
class Pager {
 public:
  /// The bytes that are readable for as long as this lives.
  using Hold = std::shared_ptr<const std::span<const std::byte>>;

  /// Brings back what is missing of `part`, or fails with ErrorCode::kIo.
  virtual Hold hold(std::span<const std::byte> part) = 0;

 protected:
  ~Pager() = default;
};

/// Immutable bytes, shared by whoever needs them: a model file, or one constant within it.
///
/// Most weights are read once, to be packed, and a blob from a file then gives its memory back. So
/// say how long the bytes are needed: `bytes` and `aligned` keep them for the blob's life, and
/// `lease` for a while. Any of them may have to read the file again, and fails with ErrorCode::kIo
/// if that has changed.
class Blob {
 public:
  /// kFolded is memory that holds a result of constant folding, beside the model's own bytes.
  enum class Backing { kMemory, kFolded, kMappedFile, kPagedFile };

  /// Smaller parts of a file are shapes, biases and scales, which every run reads.
  static constexpr size_t kLeastWeightBytes = size_t{32} << 10;

  /// Gives back the memory of part of a mapped file.
  using PageDropper = void (*)(std::span<const std::byte> part);

  Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, Backing backing,
       PageDropper dropper = nullptr)
      : bytes_(bytes), owner_(std::move(owner)), backing_(backing), dropper_(dropper) {}

  /// It holds nothing until it is read.
  Blob(std::span<const std::byte> bytes, std::shared_ptr<Pager> pager)
      : bytes_(bytes), pager_(std::move(pager)), backing_(Backing::kPagedFile) {}

  static BlobPtr adopt(AlignedBytes bytes, size_t size, Backing backing = Backing::kMemory);
  static BlobPtr copyOf(std::span<const std::byte> bytes);

  Backing backing() const { return backing_; }
  size_t size() const { return bytes_.size(); }

  /// Where the bytes lie, which tells blobs apart. Read there only under a lease or a hold.
  const std::byte* address() const { return bytes_.data(); }

  /// Part of this blob's bytes, which stays in memory until its own pages are dropped.
  BlobPtr slice(std::span<const std::byte> part) const;
  BlobPtr slice(size_t offset, size_t size) const { return slice(bytes_.subspan(offset, size)); }

  /// A blob of the same bytes at the same address, which keeps them readable while it lives.
  BlobPtr lease() const;

  /// Keeps a few bytes readable while the result lives. It is quick for neighbours in turn.
  Pager::Hold hold(size_t offset, size_t size) const;

  /// The bytes where they lie. ONNX files do not align them, so read them with memcpy.
  std::span<const std::byte> bytes() const;

  /// The bytes at an address fit for elements of this size: copied, once, if theirs is not.
  const std::byte* aligned(size_t elementSize) const;

  /// The same, but a small part of a mapped file is always copied. Do not slice the result.
  const std::byte* alignedForRuns(size_t elementSize) const;

  /// Gives back the memory of a file's bytes, once no reader needs it. They return if read again.
  void dropPages() const;

 private:
  Pager::Hold holdAll() const;
  const std::byte* alignedCopy() const;

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<Pager> pager_;
  Backing backing_;
  PageDropper dropper_ = nullptr;

  mutable std::mutex mutex_;
  mutable AlignedBytes alignedCopy_;
  mutable Pager::Hold untilDropped_;
  mutable Pager::Hold forLife_;
  mutable Pager::Hold lastPart_;
  mutable Pager::Hold::weak_type whole_;  ///< The hold on all bytes that everyone shares.
};

}  // namespace linnet
