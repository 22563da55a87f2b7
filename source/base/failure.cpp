#include "base/failure.h"

namespace linnet {

void throwFailure(ErrorCode code, std::initializer_list<TextPiece> message) {
  throw Failure(Error(code, joinPieces(message)));
}

}  // namespace linnet
