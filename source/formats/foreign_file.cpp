#include "formats/foreign_file.h"

#include <algorithm>
#include <array>

namespace linnet {
namespace {

constexpr size_t kMostExamined = 256;

struct FileSignature {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

template <size_t kSize>
constexpr FileSignature signature(size_t offset, const char (&bytes)[kSize],
                                  std::string_view kind) {
  return {offset, {bytes, kSize - 1}, kind};
}

// Those that do not start the file include a zero byte, which an ONNX producer's name there lacks.
constexpr std::array kFileSignatures{
    signature(0, "version https://git-lfs",
              "a Git LFS pointer; fetch the real file with 'git lfs pull'"),
    signature(0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"),
    signature(0, "PK\x03\x04", "a zip archive; unpack it first"),
    signature(0, "\x89HDF", "an HDF5 (Keras) file; export the model to ONNX"),
    signature(0, "\x93NUMPY", "a NumPy array"),
    signature(0, "\x89PNG", "a PNG image"),
    signature(0, "\xff\xd8\xff", "a JPEG image"),
    signature(0, "tjgg", "in GGML's old format; convert it to GGUF"),
    signature(3, "\0TFL3", "a TensorFlow Lite model; convert it to ONNX"),
    signature(3, "\0ORTM", "in ONNX Runtime's own format; use the .onnx file that it came from"),
    signature(4, "\0\0\0\0{\"",
              "a safetensors file, which holds weights but no graph; export the model to ONNX"),
};

bool isPyTorchFile(std::string_view start) {
  // torch.save writes a zip archive that starts with a pickle; before version 1.6, a bare pickle.
  return (start.starts_with("PK") && (start.find("/data.pkl") != std::string_view::npos ||
                                      start.find("/data/") != std::string_view::npos)) ||
         start.starts_with("\x80\x02");
}

}  // namespace

std::string_view recognizeForeignFile(std::span<const std::byte> bytes) {
  std::string_view start(reinterpret_cast<const char*>(bytes.data()),
                         std::min(bytes.size(), kMostExamined));
  if (start.empty()) {
    return "empty";
  }
  if (isPyTorchFile(start)) {
    return "a PyTorch checkpoint; export the model with torch.onnx.export";
  }
  for (const FileSignature& known : kFileSignatures) {
    if (start.substr(std::min(known.offset, start.size())).starts_with(known.bytes)) {
      return known.kind;
    }
  }
  // White space, and the bytes of UTF-8's byte order mark.
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n\xef\xbb\xbf"), start.size()));
  if (start.starts_with('<')) {
    return "an HTML or XML page; download the raw file that it stands for";
  }
  return start.starts_with('{') ? "JSON text" : "";
}

BlobPtr headOf(const Blob& file) {
  return file.slice(0, std::min(file.size(), kMostExamined));
}

}  // namespace linnet
