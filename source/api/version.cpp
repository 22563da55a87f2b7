#include <linnet/version.h>

namespace linnet {

std::string_view version() noexcept {
  return LINNET_VERSION;
}

}  // namespace linnet
