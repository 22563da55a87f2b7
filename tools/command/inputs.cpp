#include "command/inputs.h"

#include <algorithm>
#include <random>
#include <string>
#include <utility>

#include "base/element_type.h"
#include "base/mapped_file.h"
#include "command/file_text.h"
#include "command/image.h"
#include "command/image_input.h"
#include "command/input_arguments.h"
#include "command/input_shapes.h"
#include "command/npy.h"
#include "command/terminal.h"
#include "command/unwrap.h"
#include "formats/model_file.h"

namespace linnet::command {
namespace {

/// A file is told by its content, but for a TensorProto, which has no signature.
Tensor parseInputFile(const std::string& path, const BlobPtr& file, const TensorInfo& input,
                      const InputOptions& options) {
  const std::string_view bytes = textOf(*file);
  if (bytes.starts_with(kNpyMagic)) {
    return readNpy(bytes);
  }
  if (isImageFile(bytes)) {
    return readImageInput(bytes, input, options);
  }
  if (bytes.empty()) {
    fail(ErrorCode::kBadInput, "the file is empty");
  }
  if (path.ends_with(".pb")) {
    const Constant tensor = readOnnxTensor(file);
    const void* const data =
        kPlainTypes.contains(tensor.type()) ? tensor.data() : tensor.blob()->bytes().data();
    return unwrap(Tensor::copyOf({tensor.type(), data, Shape(tensor.dims())}));
  }
  fail(ErrorCode::kBadInput, bytes.starts_with("PK") ? "this is an archive, such as .npz; " : "",
       "expected a .npy array, an ONNX .pb tensor, a JPEG or a PNG");
}

Tensor convertedTo(DataType type, Tensor tensor) {
  if (tensor.type() == type) {
    return tensor;
  }
  Tensor converted = unwrap(Tensor::zeros(type, tensor.shape()));
  unwrap(copyTensor(tensor, converted.mutableView()));
  return converted;
}

Tensor readInput(const std::string& path, TensorInfo& input, const InputOptions& options) {
  const BlobPtr file = mapFile(path);
  return concerning(quote(path), [&] {
    Tensor tensor = parseInputFile(path, file, input, options);
    settleShape(input, tensor.shape());
    return convertedTo(input.type, std::move(tensor));
  });
}

/// Floats lie between 0 and 1, and bytes take any value. Booleans and wider integers are 1, which
/// serves as a token, an index, a length and an open mask alike.
Tensor makeUpInput(DataType type, const Shape& shape) {
  Tensor tensor = unwrap(Tensor::zeros(type, shape));
  const MutableTensorView view = tensor.mutableView();
  std::mt19937 random;
  if (type != kBool && bitsOf(type) <= 8) {
    std::generate_n(static_cast<uint8_t*>(view.data()), view.byteSize(), random);
    return tensor;
  }
  std::uniform_real_distribution<double> fraction;
  for (int64_t index = 0; index < shape.elementCount(); ++index) {
    writeReal(type, view.data(), index, kFloatTypes.contains(type) ? fraction(random) : 1);
  }
  return tensor;
}

}  // namespace

std::vector<Tensor> loadInputs(const std::vector<TensorInfo>& declared, const InputOptions& options,
                               MissingInputs missing) {
  const auto paths = matchArguments(options.files, declared);
  std::vector<TensorInfo> inputs = applyShapes(declared, options.shapes);
  std::vector<Tensor> tensors(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (paths[index]) {
      tensors[index] = readInput(*paths[index], inputs[index], options);
    } else if (missing == MissingInputs::kRefuse) {
      fail(ErrorCode::kBadInput, "input ", describeInput(inputs[index]),
           " is missing; give it with --input");
    }
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!paths[index]) {
      const GuessedShape guess = guessShape(inputs[index], inputs);
      if (!guess.certain) {
        printMessage(concat("taking input ", describeInput(inputs[index]), " as ",
                            guess.shape.toString(), "; --shape chooses another size"));
      }
      tensors[index] = makeUpInput(inputs[index].type, guess.shape);
    }
  }
  return tensors;
}

void bindInputs(Session& session, const std::vector<Tensor>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    unwrap(session.bindInput(index, inputs[index]));
  }
}

}  // namespace linnet::command
