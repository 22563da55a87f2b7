#include <linnet/interpreter.h>

#include <utility>

#include "api/boundary.h"
#include "api/model.h"
#include "api/session_state.h"
#include "base/mapped_file.h"

namespace linnet {
namespace {

Interpreter loadBlob(BlobPtr bytes, ReadOptions reading, const LoadOptions& options) {
  reading.makeUpMissingWeights = options.makeUpMissingWeights;
  reading.varyInputSizes = options.varyInputSizes;
  auto read = [bytes = std::move(bytes), reading = std::move(reading)](
                  const OperatorRegistry& registry) { return readModel(bytes, reading, registry); };
  return makeInterpreter(std::move(read), options);
}

ReadOptions placeOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) {
    return {.folder = ".", .fileName = path};
  }
  return {.folder = path.substr(0, slash + 1), .fileName = path.substr(slash + 1)};
}

}  // namespace

Interpreter::Interpreter(std::shared_ptr<const State> state) noexcept : state_(std::move(state)) {}

Result<Interpreter> Interpreter::fromFile(const std::string& path,
                                          const LoadOptions& options) noexcept {
  return guarded([&] { return loadBlob(mapFile(path), placeOf(path), options); });
}

Result<Interpreter> Interpreter::fromBuffer(std::span<const std::byte> bytes,
                                            const LoadOptions& options) noexcept {
  return guarded(
      [&] { return loadBlob(Blob::copyOf(bytes), {options.externalDataFolder}, options); });
}

Result<Interpreter> Interpreter::fromBuffer(std::span<const std::byte> bytes,
                                            std::shared_ptr<const void> owner,
                                            const LoadOptions& options) noexcept {
  return guarded([&] {
    return loadBlob(std::make_shared<Blob>(bytes, std::move(owner), Blob::Backing::kMemory),
                    {options.externalDataFolder}, options);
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

Result<Session> Interpreter::createSession(const SessionOptions& options) const noexcept {
  return guarded([&] {
    return ApiAccess::make<Session>(std::make_unique<ApiAccess::SessionState>(state_, options));
  });
}

Status Interpreter::save(const std::string& path) const noexcept {
  return guarded([&] { writeModel(state_->graph(), state_->summary().producer, path); });
}

}  // namespace linnet
