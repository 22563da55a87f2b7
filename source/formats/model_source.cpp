#include "formats/model_source.h"

#include <filesystem>
#include <utility>

#include "graph/weights.h"

namespace linnet {
namespace {

/// Up to this much of a model's files stays in memory, so a small model never needs them again.
constexpr size_t kMostKeptBytes = size_t{8} << 20;

/// An open file outlasts its name. But some models have a file for each of a thousand tensors.
constexpr size_t kMostOpenFiles = 32;

}  // namespace

ModelSource::ModelSource(const std::string& path, bool mapsFiles)
    : mapsFiles_(mapsFiles), externalData_(path, opener()) {
  bytes_ = open(path);
  image_ = images_.empty() ? nullptr : images_.front();
}

ModelSource::ModelSource(BlobPtr buffer, const std::string& folder, bool mapsFiles)
    : mapsFiles_(mapsFiles),
      bytes_(std::move(buffer)),
      externalData_(std::filesystem::path(folder) / "", opener()) {}

ModelFile ModelSource::read(ReadOptions options, const OperatorRegistry& registry) {
  const std::lock_guard lock(mutex_);
  options.externalData = &externalData_;
  ModelFile model;
  try {
    model = readModel(bytes(), options, registry);
  } catch (const Failure&) {
    finishImages();  // A file that changed meanwhile only seems damaged.
    throw;
  }
  finishImages();
  if (std::exchange(hasBeenRead_, true)) {
    // The weights may be packed already, and then nothing else would drop them.
    forEachWeight(model.graph, [](const Constant& weights) { weights.blob()->dropPages(); });
  }
  model.readAccess = readAccess_;
  return model;
}

BlobPtr ModelSource::open(const std::string& path) {
  InputFile file(path);
  readAccess_.narrowTo(file.readAccess());
  if (mapsFiles_) {
    return file.map();
  }
  // A bias stays in memory in any case, so its file should not take a descriptor from a weight's.
  if (file.size() < Blob::kLeastWeightBytes || keptBytes_ + file.size() <= kMostKeptBytes) {
    keptBytes_ += file.size();
    return file.readAll();
  }
  images_.push_back(std::make_shared<FileImage>(std::move(file), images_.size() < kMostOpenFiles));
  return images_.back()->blob();
}

void ModelSource::finishImages() {
  for (const std::shared_ptr<FileImage>& image : images_) {
    image->finishLoading();
  }
}

ExternalData::Opener ModelSource::opener() {
  return [this](const std::string& path) { return open(path); };
}

}  // namespace linnet
