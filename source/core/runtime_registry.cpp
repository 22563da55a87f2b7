#include "core/runtime_registry.h"

#include <utility>

namespace linnet {

void RuntimeRegistry::Entry::createOnce() {
  if (!runtime) {
    runtime = creator.create();
  }
}

void RuntimeRegistry::add(std::string_view name, RuntimeCreator creator) {
  const std::lock_guard lock(mutex_);
  if (name == kHostBackendName || !entries_.emplace(name, Entry{std::move(creator)}).second) {
    fail(ErrorCode::kBadOption, "backend ", quote(name), " is already registered");
  }
}

std::shared_ptr<const DeviceRuntime> RuntimeRegistry::runtime(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    fail(ErrorCode::kBadOption, "no backend named ", quote(name), " is registered");
  }
  try {
    found->second.createOnce();
  } catch (const Failure& failure) {
    failWithin(failure, "backend ", quote(name));
  }
  return found->second.runtime;
}

Texts RuntimeRegistry::available() {
  const std::lock_guard lock(mutex_);
  Texts names = {std::string(kHostBackendName)};
  for (auto& [name, entry] : entries_) {
    try {
      if (entry.creator.probe) {
        entry.createOnce();
      }
      names.push_back(name);
    } catch (const Failure&) {
      continue;
    }
  }
  return names;
}

RuntimeRegistry& runtimeRegistry() {
  static RuntimeRegistry registry;
  return registry;
}

}  // namespace linnet
