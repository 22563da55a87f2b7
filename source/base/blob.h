#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>

#include "base/aligned_bytes.h"

namespace linnet {

class Blob;
using BlobPtr = std::shared_ptr<const Blob>;

/// Immutable bytes, shared by whoever needs them: a model file, or one constant within it.
class Blob {
 public:
  /// kFolded is memory that holds a result of constant folding, beside the model's own bytes.
  enum class Backing { kMemory, kFolded, kMappedFile };

  Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, Backing backing)
      : bytes_(bytes), owner_(std::move(owner)), backing_(backing) {}

  static BlobPtr adopt(AlignedBytes bytes, size_t size, Backing backing = Backing::kMemory);
  static BlobPtr copyOf(std::span<const std::byte> bytes);

  Backing backing() const { return backing_; }

  /// Part of this blob's bytes, kept alive by the same owner.
  BlobPtr slice(std::span<const std::byte> part) const;

  /// The bytes where they lie. ONNX files do not align them, so read them with memcpy.
  std::span<const std::byte> bytes() const { return bytes_; }

  /// The bytes at an address fit for elements of this size: copied, once, if theirs is not.
  const std::byte* aligned(size_t elementSize) const;

  /// The same, but a small part of a mapped file is always copied. Do not slice the result.
  const std::byte* alignedForRuns(size_t elementSize) const;

  /// Lets the system take back the pages of a mapped file. They return if read again.
  void dropPages() const { dropPages(bytes_); }
  void dropPages(std::span<const std::byte> part) const;

 private:
  const std::byte* alignedCopy() const;

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
  Backing backing_;
  mutable std::mutex copyMutex_;
  mutable AlignedBytes alignedCopy_;
};

}  // namespace linnet
