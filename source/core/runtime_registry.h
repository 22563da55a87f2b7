#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "core/backend.h"

namespace linnet {

/// The backend that is always there. No other may take its name.
inline constexpr std::string_view kHostBackendName = "cpu";

struct RuntimeCreator {
  /// Throws a Failure if it cannot make one.
  std::function<std::shared_ptr<const DeviceRuntime>()> create;

  /// Whether it is offered only if it can make a runtime.
  bool probe = false;
};

/// A creator for each second backend, and the one runtime that it makes. It is thread-safe.
class RuntimeRegistry {
 public:
  /// Refuses a duplicate.
  void add(std::string_view name, RuntimeCreator creator);

  /// Refuses an unknown name, and passes on a creator's failure.
  std::shared_ptr<const DeviceRuntime> runtime(std::string_view name);

  /// The host's name, and then those that are offered.
  Texts available();

 private:
  struct Entry {
    RuntimeCreator creator;
    std::shared_ptr<const DeviceRuntime> runtime{};

    void createOnce();
  };

  std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
};

/// The process's registry.
RuntimeRegistry& runtimeRegistry();

}  // namespace linnet
