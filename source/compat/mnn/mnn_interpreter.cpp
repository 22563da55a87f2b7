#include <linnet/linnet.h>

#include <MNN/Interpreter.hpp>
#include <algorithm>
#include <mutex>
#include <optional>
#include <span>

#include "compat/mnn/mnn_session.h"
#include "compat/mnn/report.h"
#include "compat/mnn/schedule.h"
#include "compat/mnn/tensor_access.h"

namespace MNN {

/// Programs only pass it around.
class Backend {};

struct Interpreter::State {
  /// Null, with the reason printed, for a model that could not be loaded.
  static Interpreter* open(linnet::Result<linnet::Interpreter> loaded, std::string path);

  /// Null, with the reason printed, for a session that is not one of this model's.
  Session* find(const Session* session);

  std::mutex mutex;
  std::optional<linnet::Interpreter> model;
  std::string path;
  std::vector<std::byte> bytes;  ///< Copied only when they are asked for.
  std::string version;
  std::string bizCode;
  std::string uuid;
  SessionHints hints;
  Backend backend;
  std::vector<std::unique_ptr<Session>> sessions;
};

namespace {

std::string metadataOf(const linnet::Interpreter& model, const std::string& key) {
  const auto found = model.properties().metadata.find(key);
  return found != model.properties().metadata.end() ? found->second : "";
}

Tensor* findTensor(const Session::Tensors& tensors, const char* name) {
  const auto found = name != nullptr ? tensors.find(name) : tensors.begin();
  if (found != tensors.end()) {
    return found->second;
  }
  std::string message =
      "there is no tensor '" + std::string(name != nullptr ? name : "") + "' among:";
  for (const auto& entry : tensors) {
    message += " " + entry.first;
  }
  report(INVALID_VALUE, message);
  return nullptr;
}

const Session::Tensors& noTensors() {
  static const Session::Tensors none;
  return none;
}

TensorCallBackWithInfo withInfo(const TensorCallBack& callback) {
  if (!callback) {
    return {};
  }
  return [&callback](const std::vector<Tensor*>& tensors, const OperatorInfo* info) {
    return callback(tensors, info->name());
  };
}

}  // namespace

Interpreter* Interpreter::State::open(linnet::Result<linnet::Interpreter> loaded,
                                      std::string path) {
  if (!loaded) {
    report(loaded.error());
    return nullptr;
  }
  auto state = std::make_unique<State>();
  const std::string& producer = loaded->summary().producer;
  state->version = producer.substr(producer.rfind(' ') + 1);
  state->bizCode = metadataOf(*loaded, "bizCode");
  state->uuid = metadataOf(*loaded, "uuid");
  state->model = *std::move(loaded);
  state->path = std::move(path);
  return new Interpreter(std::move(state));
}

Session* Interpreter::State::find(const Session* session) {
  const std::lock_guard lock(mutex);
  for (const std::unique_ptr<Session>& own : sessions) {
    if (own.get() == session) {
      return own.get();
    }
  }
  report(INVALID_VALUE, "the session is null, released or another model's");
  return nullptr;
}

Interpreter::Interpreter(std::unique_ptr<State> state) : state_(std::move(state)) {}
Interpreter::~Interpreter() = default;

Interpreter* Interpreter::createFromFile(const char* path) {
  const std::string name = path != nullptr ? path : "";
  return State::open(linnet::Interpreter::fromFile(name), name);
}

Interpreter* Interpreter::createFromBuffer(const void* bytes, size_t size) {
  const std::span given(static_cast<const std::byte*>(bytes), bytes != nullptr ? size : 0);
  return State::open(linnet::Interpreter::fromBuffer(given), "");
}

void Interpreter::destroy(Interpreter* net) {
  delete net;
}

void Interpreter::setSessionMode(SessionMode mode) {
  const std::lock_guard lock(state_->mutex);
  if (mode == Session_Debug || mode == Session_Release) {
    state_->hints.runsCallbacks = mode == Session_Debug;
  } else if (mode == Session_Resize_Direct || mode == Session_Resize_Defer) {
    state_->hints.defersResize = mode == Session_Resize_Defer;
  }
}

void Interpreter::setSessionHint(HintMode hint, int value) {
  const std::lock_guard lock(state_->mutex);
  if (hint == WINOGRAD_MEMORY_LEVEL) {
    state_->hints.growsWeights = value != 0;
  } else if (hint == CPU_LITTLECORE_DECREASE_RATE) {
    state_->hints.decreaseRate = value;
  }
}

void Interpreter::setSessionHint(HintMode hint, int* values, size_t count) {
  const std::lock_guard lock(state_->mutex);
  if (hint == CPU_CORE_IDS) {
    state_->hints.cpus.assign(values, values + count);
  }
}

RuntimeInfo Interpreter::createRuntime(const std::vector<ScheduleConfig>& configs) {
  linnet::Result<linnet::Runtime> runtime =
      createRuntimeFor(configs.empty() ? ScheduleConfig() : configs.front(), {});
  if (!runtime) {
    report(runtime.error());
    return {};
  }
  const auto shared = std::make_shared<Runtime>(*std::move(runtime));
  return {{{MNN_FORWARD_CPU, shared}}, shared};
}

Session* Interpreter::createSession(const ScheduleConfig& config) {
  return createMultiPathSession({config}, {});
}

Session* Interpreter::createSession(const ScheduleConfig& config, const RuntimeInfo& runtime) {
  return createMultiPathSession({config}, runtime);
}

Session* Interpreter::createMultiPathSession(const std::vector<ScheduleConfig>& configs) {
  return createMultiPathSession(configs, {});
}

Session* Interpreter::createMultiPathSession(const std::vector<ScheduleConfig>& configs,
                                             const RuntimeInfo& runtime) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->model || configs.empty()) {
    report(INVALID_VALUE, "a session needs a configuration, and a model that is not released");
    return nullptr;
  }
  const linnet::Interpreter& model = *state_->model;
  linnet::Result<Schedule> schedule = scheduleFor(model, configs, state_->hints);
  const linnet::Result<linnet::Runtime> threads =
      runtime.second ? runtime.second->handle : createRuntimeFor(configs.front(), state_->hints);
  if (!schedule || !threads) {
    report(schedule ? threads.error() : schedule.error());
    return nullptr;
  }
  schedule->options.runtime = *threads;
  linnet::Result<linnet::Session> session = model.createSession(schedule->options);
  if (!session) {
    report(session.error());
    return nullptr;
  }
  const auto reopen = [model, options = schedule->options] {
    const auto varying = model.reload({.varyInputSizes = true});
    return varying ? varying->createSession(options) : varying.error();
  };
  state_->sessions.push_back(std::make_unique<Session>(*std::move(session), reopen, model,
                                                       *schedule, configs.size(), state_->hints));
  return state_->sessions.back().get();
}

bool Interpreter::releaseSession(Session* session) {
  const std::lock_guard lock(state_->mutex);
  return std::erase_if(state_->sessions, [&](const auto& own) { return own.get() == session; }) > 0;
}

void Interpreter::releaseModel() {
  const std::lock_guard lock(state_->mutex);
  state_->model.reset();
  state_->bytes = std::vector<std::byte>();
}

Tensor* Interpreter::getSessionInput(const Session* session, const char* name) {
  return findTensor(getSessionInputAll(session), name);
}

Tensor* Interpreter::getSessionOutput(const Session* session, const char* name) {
  return findTensor(getSessionOutputAll(session), name);
}

const Session::Tensors& Interpreter::getSessionInputAll(const Session* session) const {
  return state_->find(session) != nullptr ? session->inputs() : noTensors();
}

const Session::Tensors& Interpreter::getSessionOutputAll(const Session* session) const {
  return state_->find(session) != nullptr ? session->outputs() : noTensors();
}

void Interpreter::resizeTensor(Tensor* tensor, const std::vector<int>& shape) {
  if (tensor != nullptr) {
    TensorAccess::setShape(*tensor, shape);
    TensorAccess::allocate(*tensor);
  }
}

void Interpreter::resizeTensor(Tensor* tensor, int batch, int channel, int height, int width) {
  const bool channelsLast = tensor != nullptr && tensor->getDimensionType() == Tensor::TENSORFLOW;
  resizeTensor(tensor, channelsLast ? std::vector{batch, height, width, channel}
                                    : std::vector{batch, channel, height, width});
}

void Interpreter::setCacheFile(const char* /*path*/, size_t /*keySize*/) {}

ErrorCode Interpreter::updateCacheFile(Session* /*session*/, int /*flag*/) {
  return NO_ERROR;
}

ErrorCode Interpreter::updateSessionToModel(Session* /*session*/) {
  return report(NOT_SUPPORT, "a session cannot be written back to its model");
}

const char* Interpreter::bizCode() const {
  return state_->bizCode.c_str();
}

const char* Interpreter::uuid() const {
  return state_->uuid.c_str();
}

void Interpreter::resizeSession(Session* session, int /*reallocate*/) {
  if (state_->find(session) != nullptr) {
    session->resize();
  }
}

ErrorCode Interpreter::runSession(Session* session) const {
  return runSessionWithCallBackInfo(session, {}, {});
}

ErrorCode Interpreter::runSessionWithCallBack(const Session* session, const TensorCallBack& before,
                                              const TensorCallBack& after, bool sync) const {
  return runSessionWithCallBackInfo(session, withInfo(before), withInfo(after), sync);
}

ErrorCode Interpreter::runSessionWithCallBackInfo(const Session* session,
                                                  const TensorCallBackWithInfo& before,
                                                  const TensorCallBackWithInfo& after,
                                                  bool /*sync*/) const {
  Session* own = state_->find(session);
  return own != nullptr ? own->run(before, after) : INVALID_VALUE;
}

bool Interpreter::getSessionInfo(const Session* session, SessionInfoCode code, void* answer) {
  Session* own = state_->find(session);
  return own != nullptr && answer != nullptr && own->describe(code, answer);
}

const Backend* Interpreter::getBackend(const Session* /*session*/, const Tensor* /*tensor*/) const {
  return &state_->backend;
}

void Interpreter::setExternalFile(const char* path, size_t /*flag*/) {
  if (path == nullptr || path != state_->path + ".weight") {
    report(NOT_SUPPORT, "external weights are read only from the model's path plus '.weight'");
  }
}

std::pair<const void*, size_t> Interpreter::getModelBuffer() const {
  const std::lock_guard lock(state_->mutex);
  if (!state_->model) {
    return {nullptr, 0};
  }
  if (state_->bytes.empty()) {
    linnet::Result<std::vector<std::byte>> bytes = state_->model->sourceBytes();
    if (!bytes) {
      report(bytes.error());
      return {nullptr, 0};
    }
    state_->bytes = *std::move(bytes);
  }
  return {state_->bytes.data(), state_->bytes.size()};
}

const char* Interpreter::getModelVersion() const {
  return state_->version.c_str();
}

}  // namespace MNN
