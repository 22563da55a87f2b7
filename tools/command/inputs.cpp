#include "command/inputs.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <span>
#include <string>
#include <utility>

#include "command/element_types.h"
#include "command/failure.h"
#include "command/formatting.h"
#include "command/image.h"
#include "command/image_input.h"
#include "command/input_arguments.h"
#include "command/npy.h"
#include "command/terminal.h"
#include "system/files.h"

namespace linnet::command {
namespace {

/// A file is told by its content, but for a TensorProto, which has no signature.
Tensor parseInputFile(const std::string& path, std::string_view bytes, const TensorInfo& input,
                      const InputOptions& options) {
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
    return unwrap(Tensor::fromOnnxProto(std::as_bytes(std::span(bytes))));
  }
  fail(ErrorCode::kBadInput, bytes.starts_with("PK") ? "this is an archive, such as .npz; " : "",
       "expected a .npy array, an ONNX .pb tensor, a JPEG or a PNG");
}

Tensor readInput(const std::string& path, TensorInfo& input, const InputOptions& options) {
  const std::string file = readFile(path);
  return concerning(quote(path), [&] {
    Tensor tensor = parseInputFile(path, file, input, options);
    settleShape(input, tensor.shape());
    return tensor.type() == input.type ? std::move(tensor) : convertedTo(input.type, tensor);
  });
}

/// Floats lie between 0 and 1, and bytes take any value. Booleans and wider integers are 1, which
/// serves as a token, an index, a length and an open mask alike.
Tensor makeUpInput(DataType type, const Shape& shape, size_t memoryLimit) {
  const double needed =
      std::accumulate(shape.begin(), shape.end(), bitsOf(type) / 8.0, std::multiplies<double>());
  if (memoryLimit != 0 && needed > static_cast<double>(memoryLimit)) {
    fail(ErrorCode::kOutOfMemory, "it alone passes the memory limit of ",
         describeBytes(memoryLimit));
  }
  std::mt19937 random;
  if (type != DataType::kBool && bitsOf(type) <= 8) {
    Tensor bytes = unwrap(Tensor::zeros(type, shape));
    std::generate_n(static_cast<uint8_t*>(bytes.mutableView().data()), bytes.view().byteSize(),
                    random);
    return bytes;
  }
  Tensor floats = unwrap(Tensor::zeros(DataType::kFloat32, shape));
  std::uniform_real_distribution<float> fraction;
  for (float& value : floats.values<float>()) {
    value = isFloat(type) ? fraction(random) : 1;
  }
  return convertedTo(type, floats);
}

}  // namespace

std::string readFile(const std::string& path) {
  const InputFile file(path);
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  file.checkForWrites();
  return bytes;
}

std::vector<Tensor> loadInputs(const std::vector<TensorInfo>& declared, const InputOptions& options,
                               MissingInputs missing, size_t memoryLimit) {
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
      tensors[index] = concerning(
          concat("input ", quote(inputs[index].name), " of shape ", guess.shape.toString()),
          [&] { return makeUpInput(inputs[index].type, guess.shape, memoryLimit); });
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
