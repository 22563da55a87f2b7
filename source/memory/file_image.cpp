#include "memory/file_image.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "system/pages.h"

namespace linnet {
namespace {

/// A bias keeps a whole chunk resident, and each chunk costs 32 bytes.
constexpr int64_t kLeastChunkBytes = int64_t{16} << 10;

/// Few enough that the bytes are still in the cache when they are hashed.
constexpr size_t kChunksAtOnce = 16;

}  // namespace

struct FileImage::Holder {
  explicit Holder(std::shared_ptr<FileImage> held) : image(std::move(held)) {}
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;

  ~Holder() {
    const std::lock_guard lock(image->mutex_);
    for (size_t index = first; index < end; ++index) {
      --image->chunks_[index].holds;
    }
    image->discardUnheld(first, end);
  }

  std::shared_ptr<FileImage> image;
  size_t first = 0;
  size_t end = 0;
  std::span<const std::byte> bytes;
};

FileImage::FileImage(InputFile file, bool staysOpen)
    : path_(file.path()),
      size_(file.size()),
      chunkBytes_(std::max(kLeastChunkBytes, pageBytes())),
      memory_(ownPages(mapPages(static_cast<int64_t>((size_ / chunkBytes_ + 1) * chunkBytes_)))),
      chunks_((size_ + chunkBytes_ - 1) / chunkBytes_) {
  if (staysOpen) {
    file_ = std::move(file);
  }
}

BlobPtr FileImage::blob() {
  return std::make_shared<Blob>(std::span(memory_.get(), size_), shared_from_this());
}

Pager::Hold FileImage::hold(std::span<const std::byte> part) {
  const auto offset = static_cast<size_t>(part.data() - memory_.get());
  const size_t first = offset / chunkBytes_;
  const size_t end = (offset + part.size() + chunkBytes_ - 1) / chunkBytes_;
  const auto holder = std::make_shared<Holder>(shared_from_this());
  const std::lock_guard lock(mutex_);
  try {
    forEachUnheldRange(first, end, [&](size_t from, size_t to) {
      withFile([&](const InputFile& file) { readChunks(file, from, to); });
    });
  } catch (...) {
    discardUnheld(first, end);
    throw;
  }
  for (size_t index = first; index < end; ++index) {
    ++chunks_[index].holds;
  }
  holder->first = first;
  holder->end = end;
  holder->bytes = bytesOf(first, end);
  return {holder, &holder->bytes};
}

void FileImage::finishLoading() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(loaded_, true)) {
    return;
  }
  // Huge pages made the first reading quick. Now they would fill in what has been given back.
  avoidHugePages({memory_.get(), chunks_.size() * chunkBytes_});
  withFile([&](const InputFile& file) {
    if (!file.checkForWrites()) {
      return;
    }
    std::vector<std::byte> buffer(chunkBytes_);
    for (size_t index = 0; index < chunks_.size(); ++index) {
      if (chunks_[index].digest) {
        const std::span again(buffer.data(), bytesOf(index, index + 1).size());
        file.read(index * chunkBytes_, again);
        if (digestOf(again) != chunks_[index].digest) {
          file.failAsChanged();
        }
      }
    }
  });
}

std::span<std::byte> FileImage::bytesOf(size_t first, size_t end) const {
  return {memory_.get() + first * chunkBytes_, memory_.get() + std::min(end * chunkBytes_, size_)};
}

void FileImage::withFile(FunctionRef<void(const InputFile&)> use) const {
  if (file_) {
    use(*file_);
  } else {
    use(InputFile(path_));
  }
}

void FileImage::readChunks(const InputFile& file, size_t first, size_t end) {
  for (size_t index = first; index < end; ++index) {
    if ((index - first) % kChunksAtOnce == 0) {
      file.read(index * chunkBytes_, bytesOf(index, std::min(index + kChunksAtOnce, end)));
    }
    const Digest found = digestOf(bytesOf(index, index + 1));
    std::optional<Digest>& known = chunks_[index].digest;
    if (!known && !loaded_) {
      known = found;
    } else if (known != found) {
      file.failAsChanged();
    }
  }
}

void FileImage::forEachUnheldRange(size_t first, size_t end,
                                   FunctionRef<void(size_t, size_t)> action) {
  for (size_t index = first; index <= end; ++index) {
    if (index == end || chunks_[index].holds > 0) {
      if (first < index) {
        action(first, index);
      }
      first = index + 1;
    }
  }
}

void FileImage::discardUnheld(size_t first, size_t end) {
  forEachUnheldRange(first, end, [&](size_t from, size_t to) {
    discardPages({memory_.get() + from * chunkBytes_, (to - from) * chunkBytes_});
  });
}

}  // namespace linnet
