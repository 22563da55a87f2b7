#include "memory/weight_cache.h"

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "base/atomic_file.h"
#include "base/failure.h"
#include "base/mapped_file.h"
#include "platform/pages.h"

namespace linnet {
namespace {

Digest digestOfText(std::string_view text) {
  return digestOf(std::as_bytes(std::span(text)));
}

Digest cacheKey(std::string_view build, PackRequests requests, Workers& workers) {
  // Several requests may read one source, which is hashed once.
  std::vector<const Blob*> sources;
  std::map<const Blob*, size_t> indexOfSource;
  for (const PackRequest* request : requests) {
    for (const BlobPtr& source : request->sources) {
      if (indexOfSource.emplace(source.get(), sources.size()).second) {
        sources.push_back(source.get());
      }
    }
  }
  const std::vector<Digest> ofSources = digestBlobs(sources, AfterHashing::kDropPages, workers);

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
                     int64_t bytes, Workers& workers)
    : folder_(std::move(folder)),
      bytes_(bytes),
      workers_(workers),
      key_(cacheKey(build, requests, workers)) {}

std::shared_ptr<const std::byte> CacheFile::load() const {
  BlobPtr file;
  try {
    file = mapFile(path());
  } catch (const Failure&) {
    return nullptr;
  }
  if (file->bytes().size() != bytes_ + sizeof(Digest)) {
    return nullptr;
  }
  const std::byte* const contents = file->bytes().data();
  const Digest seal = sealOf(contents);
  if (std::memcmp(contents + bytes_, seal.data(), sizeof(seal)) != 0) {
    return nullptr;
  }
  return {file, contents};
}

std::shared_ptr<const std::byte> CacheFile::write(FunctionRef<void(std::byte*)> fill) const {
  AtomicFile file(path());
  const std::shared_ptr<std::byte> contents =
      mapNewFile(file.descriptor(), static_cast<int64_t>(bytes_ + sizeof(Digest)), folder_);
  fill(contents.get());
  const Digest seal = sealOf(contents.get());
  std::memcpy(contents.get() + bytes_, seal.data(), sizeof(seal));
  file.commit(AtomicFile::Flush::kNo);
  return contents;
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

Digest CacheFile::sealOf(const std::byte* contents) const {
  const Blob whole({contents, bytes_}, nullptr, Blob::Backing::kMemory);
  const std::array blobs = {&whole};
  const std::array parts = {key_, digestBlobs(blobs, AfterHashing::kKeepPages, workers_).front()};
  return digestOf(std::as_bytes(std::span(parts)));
}

}  // namespace linnet
