#include <linnet/c_api.h>
#include <linnet/linnet.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <new>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct LinnetModel {
  explicit LinnetModel(linnet::Interpreter loaded) : interpreter(std::move(loaded)) {
    for (const auto& entry : interpreter.properties().metadata) {
      metadata.push_back(&entry);
    }
  }

  linnet::Interpreter interpreter;
  std::vector<const std::pair<const std::string, std::string>*> metadata;
  bool mapsFiles = false;
};

struct LinnetOptions {
  linnet::RuntimeOptions runtime;
  linnet::SessionOptions session;
};

struct LinnetSession {
  linnet::Session session;
  linnet::Tensor copiedState{};
};

namespace linnet::c_api {
namespace {

static_assert(LINNET_MAX_RANK == kMaxRank);
static_assert(LINNET_INTERNAL == static_cast<int>(ErrorCode::kInternal));
static_assert(LINNET_PRECISION_BF16 == static_cast<int>(Precision::kBf16));
static_assert(LINNET_MEMORY_HIGH == static_cast<int>(MemoryMode::kHigh));
static_assert(LINNET_POWER_HIGH == static_cast<int>(PowerMode::kHigh));

/// Of a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 2048> lastMessage{};

LinnetStatus refuse(LinnetStatus status, std::string_view message) {
  size_t size = std::min(message.size(), lastMessage.size() - 1);
  const auto continuesCharacter = [](char byte) { return (byte & 0xC0) == 0x80; };
  while (size > 0 && size < message.size() && continuesCharacter(message[size])) {
    --size;
  }
  *std::copy_n(message.begin(), size, lastMessage.begin()) = '\0';
  return status;
}

template <typename Outcome>
LinnetStatus statusOf(const Outcome& outcome) {
  return outcome
             ? LINNET_OK
             : refuse(static_cast<LinnetStatus>(outcome.error().code()), outcome.error().message());
}

/// Calls `action` unless one of the pointers is null.
template <typename Action>
LinnetStatus withArguments(std::initializer_list<const void*> pointers,
                           const Action& action) noexcept {
  if (std::ranges::find(pointers, nullptr) != pointers.end()) {
    return refuse(LINNET_BAD_OPTION, "an argument is null");
  }
  try {
    return action();
  } catch (const std::bad_alloc&) {
    return refuse(LINNET_OUT_OF_MEMORY, "out of memory");
  }
}

template <typename Handle, typename Value>
LinnetStatus makeHandle(Result<Value> result, Handle** handle) {
  if (result) {
    *handle = new Handle{std::move(*result)};
  }
  return statusOf(result);
}

/// Each mode has three values.
template <typename Mode>
LinnetStatus setMode(Mode& mode, int32_t value) {
  if (value < 0 || value > 2) {
    return refuse(LINNET_BAD_OPTION, "there is no such mode");
  }
  mode = static_cast<Mode>(value);
  return LINNET_OK;
}

LinnetText textOf(const std::string& text) {
  return {text.c_str(), text.size()};
}

LinnetStatus describe(const std::vector<TensorInfo>& tensors, size_t index,
                      LinnetTensorInfo& info) {
  if (index >= tensors.size()) {
    return refuse(LINNET_BAD_OPTION, "the index is past the last input or output");
  }
  const TensorInfo& tensor = tensors[index];
  info = {tensor.name.c_str(), static_cast<LinnetType>(tensor.type), -1, {}};
  if (tensor.shape) {
    info.rank = static_cast<int32_t>(tensor.shape->size());
    std::ranges::transform(*tensor.shape, info.shape,
                           [](const Dimension& axis) { return axis.size.value_or(-1); });
  }
  return LINNET_OK;
}

LinnetTensor tensorOf(const TensorView& view) {
  LinnetTensor tensor{static_cast<LinnetType>(view.type()),
                      static_cast<int32_t>(view.shape().rank()),
                      {},
                      const_cast<void*>(view.data())};
  std::ranges::copy(view.shape(), tensor.shape);
  return tensor;
}

template <typename Use>
LinnetStatus withView(LinnetSession* session, const LinnetTensor* tensor, const Use& use) {
  return withArguments({session, tensor}, [&] {
    const auto type = static_cast<DataType>(tensor->type);
    if (tensor->rank < 0 || tensor->rank > LINNET_MAX_RANK ||
        static_cast<LinnetType>(type) != tensor->type) {
      return refuse(LINNET_BAD_INPUT, "the tensor's rank or type is out of range");
    }
    const Shape shape(std::span<const int64_t>(tensor->shape, tensor->rank));
    return statusOf(use(session->session, MutableTensorView(type, tensor->data, shape)));
  });
}

}  // namespace

// Defined in a namespace, they do not take their visibility from the header.
#pragma GCC visibility push(default)
extern "C" {

const char* linnet_version() {
  return version().data();
}

const char* linnet_error_message() {
  return lastMessage.data();
}

LinnetStatus linnet_model_from_file(const char* path, LinnetModel** model) {
  return withArguments({path, model},
                       [&] { return makeHandle(Interpreter::fromFile(path), model); });
}

LinnetStatus linnet_model_from_mapped_file(const char* path, LinnetModel** model) {
  return withArguments({path, model}, [&] {
    const LinnetStatus status = makeHandle(Interpreter::fromFile(path, {.mapFiles = true}), model);
    if (status == LINNET_OK) {
      (*model)->mapsFiles = true;
    }
    return status;
  });
}

LinnetStatus linnet_model_from_buffer(const void* bytes, size_t size, LinnetModel** model) {
  return withArguments({bytes, model}, [&] {
    return makeHandle(Interpreter::fromBuffer({static_cast<const std::byte*>(bytes), size}), model);
  });
}

void linnet_model_free(LinnetModel* model) {
  delete model;
}

size_t linnet_model_input_count(const LinnetModel* model) {
  return model != nullptr ? model->interpreter.inputs().size() : 0;
}

size_t linnet_model_output_count(const LinnetModel* model) {
  return model != nullptr ? model->interpreter.outputs().size() : 0;
}

LinnetStatus linnet_model_input(const LinnetModel* model, size_t index, LinnetTensorInfo* info) {
  return withArguments({model, info},
                       [&] { return describe(model->interpreter.inputs(), index, *info); });
}

LinnetStatus linnet_model_output(const LinnetModel* model, size_t index, LinnetTensorInfo* info) {
  return withArguments({model, info},
                       [&] { return describe(model->interpreter.outputs(), index, *info); });
}

LinnetStatus linnet_model_properties(const LinnetModel* model, LinnetModelProperties* properties) {
  return withArguments({model, properties}, [&] {
    const ModelProperties& given = model->interpreter.properties();
    *properties = {textOf(model->interpreter.summary().producer),
                   textOf(given.description),
                   textOf(given.domain),
                   given.version,
                   textOf(given.graphName),
                   textOf(given.graphDescription)};
    return LINNET_OK;
  });
}

size_t linnet_model_metadata_count(const LinnetModel* model) {
  return model != nullptr ? model->metadata.size() : 0;
}

LinnetStatus linnet_model_metadata(const LinnetModel* model, size_t index, LinnetText* key,
                                   LinnetText* value) {
  return withArguments({model, key, value}, [&]() -> LinnetStatus {
    if (index >= model->metadata.size()) {
      return refuse(LINNET_BAD_OPTION, "the index is past the last entry");
    }
    *key = textOf(model->metadata[index]->first);
    *value = textOf(model->metadata[index]->second);
    return LINNET_OK;
  });
}

LinnetStatus linnet_model_save(const LinnetModel* model, const char* path) {
  return withArguments({model, path}, [&] { return statusOf(model->interpreter.save(path)); });
}

LinnetStatus linnet_options_create(LinnetOptions** options) {
  return withArguments({options}, [&] {
    *options = new LinnetOptions;
    return LINNET_OK;
  });
}

void linnet_options_free(LinnetOptions* options) {
  delete options;
}

LinnetStatus linnet_options_set_threads(LinnetOptions* options, int32_t threads) {
  return withArguments({options}, [&] {
    options->runtime.threads = threads;
    return LINNET_OK;
  });
}

LinnetStatus linnet_options_set_precision(LinnetOptions* options, int32_t precision) {
  return withArguments({options}, [&] { return setMode(options->session.precision, precision); });
}

LinnetStatus linnet_options_set_memory_mode(LinnetOptions* options, int32_t mode) {
  return withArguments({options}, [&] { return setMode(options->session.memory, mode); });
}

LinnetStatus linnet_options_set_power_mode(LinnetOptions* options, int32_t mode) {
  return withArguments({options}, [&] { return setMode(options->runtime.power, mode); });
}

LinnetStatus linnet_options_set_memory_limit(LinnetOptions* options, size_t bytes) {
  return withArguments({options}, [&] {
    options->session.memoryLimit = bytes;
    return LINNET_OK;
  });
}

LinnetStatus linnet_options_set_weight_cache(LinnetOptions* options, const char* folder) {
  return withArguments({options, folder}, [&] {
    options->runtime.weightFolder = folder;
    options->runtime.cacheWeights = true;
    return LINNET_OK;
  });
}

LinnetStatus linnet_options_add_state(LinnetOptions* options, const char* input,
                                      const char* output) {
  return withArguments({options, input, output}, [&] {
    options->session.state.push_back({input, output});
    return LINNET_OK;
  });
}

LinnetStatus linnet_options_add_caches(LinnetOptions* options, const LinnetModel* model) {
  return withArguments({options, model}, [&] {
    const Result<std::vector<StatePair>> pairs = model->interpreter.cachePairs();
    if (pairs) {
      std::ranges::copy(*pairs, std::back_inserter(options->session.state));
    }
    return statusOf(pairs);
  });
}

LinnetStatus linnet_options_add_last_token_output(LinnetOptions* options, const char* output) {
  return withArguments({options, output}, [&] {
    options->session.lastTokenOutputs.emplace_back(output);
    return LINNET_OK;
  });
}

LinnetStatus linnet_session_create(const LinnetModel* model, const LinnetOptions* options,
                                   LinnetSession** session) {
  return withArguments({model, session}, [&] {
    LinnetOptions settings = options != nullptr ? *options : LinnetOptions();
    settings.runtime.mapWeightCache = model->mapsFiles;
    const Result<Runtime> runtime = Runtime::create(settings.runtime);
    if (!runtime) {
      return statusOf(runtime);
    }
    settings.session.runtime = *runtime;
    return makeHandle(model->interpreter.createSession(settings.session), session);
  });
}

void linnet_session_free(LinnetSession* session) {
  delete session;
}

LinnetStatus linnet_session_set_input(LinnetSession* session, size_t index,
                                      const LinnetTensor* value) {
  return withView(session, value, [&](Session& target, const TensorView& view) {
    return target.setInput(index, view);
  });
}

LinnetStatus linnet_session_bind_input(LinnetSession* session, size_t index,
                                       const LinnetTensor* value) {
  return withView(session, value, [&](Session& target, const TensorView& view) {
    return target.bindInput(index, view);
  });
}

LinnetStatus linnet_session_bind_output(LinnetSession* session, size_t index,
                                        const LinnetTensor* buffer) {
  return withView(session, buffer, [&](Session& target, const MutableTensorView& view) {
    return target.bindOutput(index, view);
  });
}

LinnetStatus linnet_session_run(LinnetSession* session) {
  return withArguments({session}, [&] { return statusOf(session->session.run()); });
}

void linnet_session_cancel(LinnetSession* session) {
  if (session != nullptr) {
    session->session.cancel();
  }
}

LinnetStatus linnet_session_output(const LinnetSession* session, size_t index,
                                   LinnetTensor* value) {
  return withArguments({session, value}, [&] {
    const Result<TensorView> view = session->session.output(index);
    if (view) {
      *value = tensorOf(*view);
    }
    return statusOf(view);
  });
}

LinnetStatus linnet_session_reset_state(LinnetSession* session) {
  return withArguments({session}, [&] { return statusOf(session->session.resetState()); });
}

LinnetStatus linnet_session_copy_state(LinnetSession* session, const char* input,
                                       LinnetTensor* value) {
  return withArguments({session, input, value}, [&] {
    Result<Tensor> copy = session->session.copyState(input);
    if (copy) {
      session->copiedState = std::move(*copy);
      *value = tensorOf(session->copiedState);
    }
    return statusOf(copy);
  });
}

int64_t linnet_session_cache_length(const LinnetSession* session) {
  return session != nullptr ? session->session.cacheLength() : 0;
}

LinnetStatus linnet_session_truncate_cache(LinnetSession* session, int64_t length) {
  return withArguments({session}, [&] { return statusOf(session->session.truncateCache(length)); });
}

LinnetStatus linnet_session_reserve_cache(LinnetSession* session, int64_t length) {
  return withArguments({session}, [&] { return statusOf(session->session.reserveCache(length)); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace linnet::c_api
