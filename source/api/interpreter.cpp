#include <linnet/interpreter.h>

#include <utility>

#include "api/model.h"
#include "api/session_state.h"
#include "base/boundary.h"

namespace linnet {
namespace {

Interpreter loadSource(const std::shared_ptr<ModelSource>& source, const LoadOptions& options) {
  const ReadOptions reading{.makeUpMissingWeights = options.makeUpMissingWeights,
                            .varyInputSizes = options.varyInputSizes};
  const auto read = [source, reading](const OperatorRegistry& registry) {
    return source->read(reading, registry);
  };
  return makeInterpreter(read, options, source);
}

Interpreter loadBuffer(BlobPtr bytes, const LoadOptions& options) {
  return loadSource(
      std::make_shared<ModelSource>(std::move(bytes), options.externalDataFolder, options.mapFiles),
      options);
}

}  // namespace

Interpreter::Interpreter(std::shared_ptr<const State> state) noexcept : state_(std::move(state)) {}

Result<Interpreter> Interpreter::fromFile(const std::string& path,
                                          const LoadOptions& options) noexcept {
  return guarded(
      [&] { return loadSource(std::make_shared<ModelSource>(path, options.mapFiles), options); });
}

Result<Interpreter> Interpreter::fromBuffer(std::span<const std::byte> bytes,
                                            const LoadOptions& options) noexcept {
  return guarded([&] { return loadBuffer(Blob::copyOf(bytes), options); });
}

Result<Interpreter> Interpreter::fromBuffer(std::span<const std::byte> bytes,
                                            std::shared_ptr<const void> owner,
                                            const LoadOptions& options) noexcept {
  return guarded([&] {
    return loadBuffer(std::make_shared<Blob>(bytes, std::move(owner), Blob::Backing::kMemory),
                      options);
  });
}

const std::vector<TensorInfo>& Interpreter::inputs() const noexcept {
  return state_->inputs();
}

const std::vector<TensorInfo>& Interpreter::outputs() const noexcept {
  return state_->outputs();
}

const ModelSummary& Interpreter::summary() const noexcept {
  return state_->summary();
}

const ModelProperties& Interpreter::properties() const noexcept {
  return state_->properties();
}

Result<std::vector<StatePair>> Interpreter::cachePairs() const noexcept {
  return guarded([&] { return findCachePairs(*state_); });
}

Result<Interpreter> Interpreter::reload(const LoadOptions& options) const noexcept {
  return guarded([&] { return loadSource(state_->source(), options); });
}

Result<std::vector<std::byte>> Interpreter::sourceBytes() const noexcept {
  return guarded([&] {
    const BlobPtr file = state_->source()->bytes();
    return std::vector(file->bytes().begin(), file->bytes().end());
  });
}

Result<Session> Interpreter::createSession(const SessionOptions& options) const noexcept {
  return guarded([&] {
    return ApiAccess::make<Session>(std::make_unique<ApiAccess::SessionState>(state_, options));
  });
}

Status Interpreter::save(const std::string& path) const noexcept {
  return guarded([&] {
    writeModel(state_->graph(), summary().producer, properties(), path, state_->readAccess());
  });
}

}  // namespace linnet
