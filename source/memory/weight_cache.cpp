#include "memory/weight_cache.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "base/failure.h"
#include "system/files.h"

namespace linnet {
namespace {

Digest digestOfText(std::string_view text) {
  return digestOf(std::as_bytes(std::span(text)));
}

Digest cacheKey(std::string_view build, PackRequests requests, Workers& workers) {
  // Several requests may read one source, which is hashed once.
  std::vector<BlobPtr> sources;
  std::map<const Blob*, size_t> indexOfSource;
  for (const PackRequest* request : requests) {
    for (const BlobPtr& source : request->sources) {
      if (indexOfSource.emplace(source.get(), sources.size()).second) {
        sources.push_back(source);
      }
    }
  }
  const std::vector<Digest> ofSources = digestBlobs(sources, workers);

  std::vector<Digest> parts = {digestOfText(build)};
  for (const PackRequest* request : requests) {
    parts.push_back(digestOfText(request->recipe));
    parts.push_back({static_cast<uint64_t>(request->bytes), request->sources.size()});
    for (const BlobPtr& source : request->sources) {
      parts.push_back(ofSources[indexOfSource[source.get()]]);
    }
  }
  return digestOf(std::as_bytes(std::span(parts)));
}

}  // namespace

CacheFile::CacheFile(std::string folder, std::string_view build, PackRequests requests,
                     std::span<const int64_t> offsets, Workers& workers)
    : folder_(std::move(folder)),
      requests_(requests),
      offsets_(offsets),
      workers_(workers),
      key_(cacheKey(build, requests, workers)) {}

void CacheFile::fill(Targets targets) const {
  const auto read = [&](const InputFile& file) {
    // Before the packed weights come in, so that both are never resident.
    dropSources(requests_);
    readInParallel(file, targets);
    Digest checksum{};
    file.read(contentBytes(), std::as_writable_bytes(std::span(checksum)));
    return checksum == checksumOf(targets);
  };
  if (tryToLoad(read)) {
    return;
  }
  AtomicFile file(path(), ReadAccess::ownerOnly());
  packInParallel(requests_, targets, workers_);
  for (size_t index = 0; index < targets.size(); ++index) {
    file.append({targets[index], static_cast<size_t>(requests_[index]->bytes)});
    file.append(std::vector<std::byte>(offsets_[index + 1] - file.size()));
  }
  const Digest checksum = checksumOf(targets);
  file.append(std::as_bytes(std::span(checksum)));
  file.commit(AtomicFile::Flush::kNo);
}

std::shared_ptr<const std::byte> CacheFile::map() const {
  BlobPtr found;
  const auto check = [&](const InputFile& file) {
    dropSources(requests_);
    found = file.map();
    const Digest checksum =
        checksumOf(targetsWithin(const_cast<std::byte*>(found->address()), offsets_));
    return std::memcmp(found->address() + contentBytes(), checksum.data(), sizeof(checksum)) == 0;
  };
  if (tryToLoad(check)) {
    return {found, found->address()};
  }
  AtomicFile file(path(), ReadAccess::ownerOnly());
  const std::shared_ptr<std::byte> contents =
      file.map(static_cast<int64_t>(contentBytes() + sizeof(Digest)));
  const std::vector<std::byte*> targets = targetsWithin(contents.get(), offsets_);
  packInParallel(requests_, targets, workers_);
  const Digest checksum = checksumOf(targets);
  std::memcpy(contents.get() + contentBytes(), checksum.data(), sizeof(checksum));
  file.commit(AtomicFile::Flush::kNo);
  return contents;
}

bool CacheFile::tryToLoad(FunctionRef<bool(const InputFile&)> load) const {
  try {
    const InputFile file(path());
    return file.size() == contentBytes() + sizeof(Digest) && load(file);
  } catch (const Failure& failure) {
    if (failure.error().code() != ErrorCode::kIo) {
      throw;
    }
    return false;
  }
}

void CacheFile::readInParallel(const InputFile& file, Targets targets) const {
  // A huge page each, so that two workers seldom clear the same one.
  constexpr int64_t kPartBytes = int64_t{2} << 20;
  std::vector<std::pair<int64_t, std::span<std::byte>>> parts;
  for (size_t index = 0; index < targets.size(); ++index) {
    const int64_t bytes = requests_[index]->bytes;
    for (int64_t start = 0; start < bytes; start += kPartBytes) {
      parts.emplace_back(offsets_[index] + start,
                         std::span(targets[index] + start, std::min(kPartBytes, bytes - start)));
    }
  }
  const Loop loop{.count = std::ssize(parts), .bytesPerItem = kPartBytes};
  workers_.parallelFor(loop, [&](int64_t begin, int64_t end, int) {
    for (const auto& [offset, target] : std::span(parts).subspan(begin, end - begin)) {
      file.read(offset, target);
    }
  });
}

std::string CacheFile::path() const {
  std::string name;
  for (const uint64_t word : key_) {
    for (int shift = 60; shift >= 0; shift -= 4) {
      name += "0123456789abcdef"[(word >> shift) & 0xF];
    }
  }
  return concat(folder_, "/", name, ".weights");
}

Digest CacheFile::checksumOf(Targets packed) const {
  std::vector<BlobPtr> blobs;
  for (size_t index = 0; index < packed.size(); ++index) {
    blobs.push_back(std::make_shared<Blob>(std::span(packed[index], requests_[index]->bytes),
                                           nullptr, Blob::Backing::kMemory));
  }
  std::vector<Digest> parts = digestBlobs(blobs, workers_);
  parts.push_back(key_);
  return digestOf(std::as_bytes(std::span(parts)));
}

}  // namespace linnet
