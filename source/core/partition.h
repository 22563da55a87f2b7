/// Shares a graph between the host and a second backend, which is called the device here.
///
/// A node that the device claims is renamed "backend:Op". The host's passes know no such operator,
/// so they leave it alone.
#pragma once

#include <string>
#include <string_view>

#include "core/backend.h"
#include "ops/operator_registry.h"

namespace linnet {

class Partition {
 public:
  /// The operators of the device are added to the registry as they are needed.
  Partition(const std::string& backend, const DeviceRuntime& device, OperatorRegistry& registry);

  /// Offers the device each node whose shapes are known at resize, and that resize does not
  /// compute.
  void claimNodes(Graph& graph) const;

  /// Copies values to the device once in each segment that needs them there, and back if the host
  /// needs them. Constants and shape inputs stay on the host.
  void insertTransfers(Graph& graph) const;

 private:
  std::string prefix_;
  const DeviceRuntime& device_;
  OperatorRegistry& registry_;
};

inline constexpr char kBackendSeparator = ':';
inline constexpr std::string_view kUploadOperator = "Upload";
inline constexpr std::string_view kDownloadOperator = "Download";

/// Also true of the transfers.
bool runsOnDevice(const Node& node);
bool writesOnDevice(const Node& node);

/// The operator without its backend's name.
std::string_view plainOperator(const Node& node);

}  // namespace linnet
