/// MNN's Session API over Linnet. A call that fails prints the reason with MNN_ERROR.
#pragma once

#include <MNN/MNNForwardType.h>

#include <MNN/ErrorCode.hpp>
#include <MNN/Tensor.hpp>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace MNN {

class Backend;
class Runtime;
class Session;

struct ScheduleConfig {
  /// Tensors inside the model that become outputs too.
  std::vector<std::string> saveTensors;

  MNNForwardType type = MNN_FORWARD_CPU;

  union {
    int numThread = 4;  ///< Limited to the CPUs that the process may use.
    int mode;
  };

  /// Tensors named in `outputs` take the place of the model's outputs. `inputs` may only name the
  /// model's own.
  struct Path {
    enum Mode { Op, Tensor };

    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    Mode mode = Op;
  };
  Path path;

  MNNForwardType backupType = MNN_FORWARD_CPU;
  BackendConfig* backendConfig = nullptr;
};

/// One of Linnet's operators, which may stand for several of the model's.
class OperatorInfo {
 public:
  OperatorInfo(std::string operatorName, std::string operatorType, float millions)
      : name_(std::move(operatorName)), type_(std::move(operatorType)), flops_(millions) {}

  const std::string& name() const { return name_; }
  const std::string& type() const { return type_; }

  /// Millions of multiply-adds.
  float flops() const { return flops_; }

 private:
  std::string name_;
  std::string type_;
  float flops_;
};

using TensorCallBack = std::function<bool(const std::vector<Tensor*>&, const std::string&)>;
using TensorCallBackWithInfo =
    std::function<bool(const std::vector<Tensor*>&, const OperatorInfo*)>;
using RuntimeInfo =
    std::pair<std::map<MNNForwardType, std::shared_ptr<Runtime>>, std::shared_ptr<Runtime>>;

inline const char* getVersion() {
  return MNN_VERSION;
}

/// A `.mnn`, ONNX or `.lnn` model. It owns its sessions, and they own their tensors.
class MNN_PUBLIC Interpreter {
 public:
  /// Session_Release turns callbacks off, and Session_Resize_Defer leaves a new session to be
  /// resized. The others change nothing.
  enum SessionMode {
    Session_Debug,
    Session_Release,
    Session_Input_Inside,
    Session_Input_User,
    Session_Output_Inside,
    Session_Output_User,
    Session_Resize_Direct,
    Session_Resize_Defer,
    Session_Backend_Fix,
    Session_Backend_Auto,
    Session_Memory_Collect,
    Session_Memory_Cache,
    Session_Codegen_Disable,
    Session_Codegen_Enable,
    Session_Resize_Check,
    Session_Resize_Fix,
    Module_Forward_Separate,
    Module_Forward_Combine,
  };

  /// WINOGRAD_MEMORY_LEVEL, CPU_LITTLECORE_DECREASE_RATE and CPU_CORE_IDS have an effect.
  enum HintMode {
    MAX_TUNING_NUMBER,
    STRICT_CHECK_MODEL,
    MEM_ALLOCATOR_TYPE,
    WINOGRAD_MEMORY_LEVEL,
    GEOMETRY_COMPUTE_MASK,
    DYNAMIC_QUANT_OPTIONS,
    CPU_LITTLECORE_DECREASE_RATE,
    ATTENTION_OPTION,
    KVCACHE_SIZE_LIMIT,
    OP_ENCODER_NUMBER_FOR_COMMIT,
    KVCACHE_INFO,
    MMAP_FILE_SIZE,
    USE_CACHED_MMAP,
    INIT_THREAD_NUMBER,
    CPU_CORE_IDS,
    CPU_SME2_INSTRUCTIONS,
    CPU_ENABLE_KLEIDIAI,
    CPU_SME2_NEON_DIVISION_RATIO,
    CPU_SME_CORES,
  };

  enum SessionInfoCode {
    MEMORY,         ///< A float, in MB.
    FLOPS,          ///< A float, in millions of multiply-adds. Finding it runs the model once.
    BACKENDS,       ///< An int for each ScheduleConfig.
    RESIZE_STATUS,  ///< An int: 0 if it is ready to run, and 2 if it needs resizeSession.
    THREAD_NUMBER,  ///< An int.
    ALL,
  };

  /// Null on failure. The buffer is copied.
  static Interpreter* createFromFile(const char* path);
  static Interpreter* createFromBuffer(const void* bytes, size_t size);
  static void destroy(Interpreter* net);

  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  /// These hold for sessions that are created later.
  void setSessionMode(SessionMode mode);
  void setSessionHint(HintMode hint, int value);
  void setSessionHint(HintMode hint, int* values, size_t count);

  /// Threads and memory for several sessions to share.
  static RuntimeInfo createRuntime(const std::vector<ScheduleConfig>& configs);

  /// Null on failure. The session is resized if the model fixes its inputs' dimensions.
  Session* createSession(const ScheduleConfig& config);
  Session* createSession(const ScheduleConfig& config, const RuntimeInfo& runtime);

  /// Has the outputs of all the configurations, and the other settings of the first.
  Session* createMultiPathSession(const std::vector<ScheduleConfig>& configs);
  Session* createMultiPathSession(const std::vector<ScheduleConfig>& configs,
                                  const RuntimeInfo& runtime);

  bool releaseSession(Session* session);

  /// No session can be created afterwards.
  void releaseModel();

  /// Null for an unknown name. A null name means the first in alphabetical order.
  Tensor* getSessionInput(const Session* session, const char* name);
  Tensor* getSessionOutput(const Session* session, const char* name);
  const std::map<std::string, Tensor*>& getSessionInputAll(const Session* session) const;
  const std::map<std::string, Tensor*>& getSessionOutputAll(const Session* session) const;

  /// Call resizeSession next. Pointers to tensors stay valid, but not those to their elements.
  void resizeTensor(Tensor* tensor, const std::vector<int>& shape);
  void resizeTensor(Tensor* tensor, int batch, int channel, int height, int width);
  void resizeSession(Session* session, int reallocate = 0);

  ErrorCode runSession(Session* session) const;

  /// `before` sees an operator's inputs and `after` its outputs, in Linnet's own layouts. False
  /// ends the run: from `after` with CALL_BACK_STOP, and from `before` with NOT_SUPPORT, as an
  /// operator cannot be skipped.
  ErrorCode runSessionWithCallBack(const Session* session, const TensorCallBack& before,
                                   const TensorCallBack& after, bool sync = false) const;
  ErrorCode runSessionWithCallBackInfo(const Session* session, const TensorCallBackWithInfo& before,
                                       const TensorCallBackWithInfo& after,
                                       bool sync = false) const;

  bool getSessionInfo(const Session* session, SessionInfoCode code, void* answer);
  const Backend* getBackend(const Session* session, const Tensor* tensor) const;

  /// External weights are read when the model is created, from its path with ".weight" added. Any
  /// other path is reported as unsupported.
  void setExternalFile(const char* path, size_t flag = 128);

  /// The cache is for GPUs, so these two have nothing to do.
  void setCacheFile(const char* path, size_t keySize = 128);
  ErrorCode updateCacheFile(Session* session, int flag = 0);

  /// For training, so it gives NOT_SUPPORT.
  ErrorCode updateSessionToModel(Session* session);

  /// The bytes of the model's file, until releaseModel.
  std::pair<const void*, size_t> getModelBuffer() const;

  /// The version of the converter that wrote the model.
  const char* getModelVersion() const;

  /// Empty if the model has none.
  const char* bizCode() const;
  const char* uuid() const;

 private:
  struct State;
  explicit Interpreter(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace MNN
