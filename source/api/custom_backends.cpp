#include <linnet/extension.h>

#include <memory>
#include <utility>

#include "api/extension_adapters.h"
#include "base/boundary.h"
#include "core/partition.h"
#include "core/runtime_registry.h"

namespace linnet {
namespace {

template <typename Pointer>
Pointer unwrapPointer(Result<Pointer> result, const char* what) {
  Pointer pointer = unwrap(std::move(result));
  if (!pointer) {
    fail(ErrorCode::kInternal, "a backend gave a null ", what);
  }
  return pointer;
}

class TransferExecution final : public ext::Execution {
 public:
  TransferExecution(ext::Backend& backend, bool uploads) : backend_(backend), uploads_(uploads) {}

  Result<ext::Task> resize(ext::ResizeContext& /*context*/) override {
    return ext::Task([this](const ext::RunContext& run) {
      return uploads_ ? backend_.upload(run.inputs()[0], run.outputs()[0])
                      : backend_.download(run.inputs()[0], run.outputs()[0]);
    });
  }

 private:
  ext::Backend& backend_;
  bool uploads_;
};

class BackendAdapter final : public Backend {
 public:
  explicit BackendAdapter(std::unique_ptr<ext::Backend> backend) : backend_(std::move(backend)) {}

  std::unique_ptr<Execution> createExecution(const Graph& graph, const Node& node) override {
    const std::string_view op = plainOperator(node);
    if (op == kUploadOperator || op == kDownloadOperator) {
      return adaptExecution(std::make_unique<TransferExecution>(*backend_, op == kUploadOperator));
    }
    return adaptExecution(unwrap(backend_->createExecution(NodeAdapter(graph, node))));
  }

  std::byte* reserveArena(int64_t bytes) override {
    return static_cast<std::byte*>(unwrapPointer(backend_->reserveArena(bytes), "arena"));
  }

  void releaseArena() override { backend_->releaseArena(); }

 private:
  std::unique_ptr<ext::Backend> backend_;
};

class RuntimeAdapter final : public DeviceRuntime {
 public:
  explicit RuntimeAdapter(std::shared_ptr<const ext::BackendRuntime> runtime)
      : runtime_(std::move(runtime)) {}

  bool accepts(const Graph& graph, const Node& node) const override {
    return runtime_->accepts(NodeAdapter(graph, node));
  }

  std::unique_ptr<Backend> createBackend() const override {
    return std::make_unique<BackendAdapter>(unwrapPointer(runtime_->createBackend(), "Backend"));
  }

 private:
  std::shared_ptr<const ext::BackendRuntime> runtime_;
};

}  // namespace

Status ext::registerBackend(std::string_view name, BackendCreator creator) noexcept {
  return guarded([&] {
    if (name.empty() || !creator.create) {
      fail(ErrorCode::kBadOption, "a backend needs a name and a function that creates its runtime");
    }
    auto create = [make = std::move(creator.create)] {
      return std::make_shared<RuntimeAdapter>(unwrapPointer(make(), "runtime"));
    };
    runtimeRegistry().add(name, {std::move(create), creator.probe});
  });
}

Result<std::vector<std::string>> ext::availableBackends() noexcept {
  return guarded([] { return runtimeRegistry().available(); });
}

}  // namespace linnet
