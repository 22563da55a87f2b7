#pragma once

#include <memory>

#include "core/control_flow.h"

namespace linnet {

std::unique_ptr<ControlFlow> makeLoop(const ControlFlowSite& site);
std::unique_ptr<ControlFlow> makeScan(const ControlFlowSite& site);

}  // namespace linnet
