/// Finds a language model's parts: in its GGUF metadata, or in the files that transformers and ONNX
/// Runtime GenAI write beside it.

#include <linnet/text/language_model.h>

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/boundary.h"
#include "text/gguf_keys.h"
#include "text/json_reader.h"

namespace linnet::text {
namespace {

namespace fs = std::filesystem;

bool isFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

/// Python writes Infinity and NaN, which JSON lacks. They become null.
std::string withoutNonFinite(std::string_view text) {
  std::string json;
  for (bool isQuoted = false; !text.empty();) {
    size_t length = isQuoted && text[0] == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
      if (!isQuoted && text.starts_with(word)) {
        length = word.size();
        piece = "null";
      }
    }
    isQuoted = isQuoted != (piece == "\"");
    json += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return json;
}

/// Calls `read` with the JSON of a file, if there is one.
void readConfig(const fs::path& path, const std::function<void(const Json&)>& read) {
  if (isFile(path)) {
    const std::string json = withoutNonFinite(TextFile(path).text());
    concerning(quote(path.string()), [&] { readingJson([&] { read(parseJson(json)); }); });
  }
}

/// The one model file in a folder, or an empty path if it has none.
fs::path onlyModelIn(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path extension = entry->path().extension();
    if (extension == ".onnx" || extension == ".lnn" || extension == ".gguf") {
      found.push_back(entry->path());
    }
  }
  if (found.size() > 1) {
    fail(ErrorCode::kBadInput, quote(folder.string()), " holds ", found.size(),
         " models; name one, such as ",
         quote(std::min_element(found.begin(), found.end())->string()));
  }
  return found.empty() ? fs::path() : found.front();
}

fs::path decoderIn(const fs::path& folder) {
  std::string named;
  readConfig(folder / "genai_config.json", [&](const Json& config) {
    named = memberOr<std::string>(memberOf(memberOf(config, "model"), "decoder"), "filename", "");
    const fs::path path = fs::path(named).lexically_normal();
    require(!path.has_root_path() && (path.empty() || *path.begin() != "..") &&
                named.find('\0') == std::string::npos,
            "the decoder ", quote(named), " is outside the model's folder");
  });
  if (!named.empty()) {
    return folder / named;
  }
  // Optimum writes these names, and repositories on the hub keep them in a folder of their own.
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const char* const name : {"model.onnx", "decoder_model_merged.onnx"}) {
      if (isFile(place / name)) {
        return place / name;
      }
    }
    if (fs::path only = onlyModelIn(place); !only.empty()) {
      return only;
    }
  }
  fail(ErrorCode::kIo, quote(folder.string()), " holds no .onnx, .lnn or .gguf file");
}

fs::path tokenizerFolderOf(const fs::path& decoder) {
  std::error_code ignored;
  const fs::path folder = fs::absolute(decoder, ignored).lexically_normal().parent_path();
  if (isFile(folder / "tokenizer.json")) {
    return folder;
  }
  if (folder.filename() == "onnx" && isFile(folder.parent_path() / "tokenizer.json")) {
    return folder.parent_path();
  }
  fail(ErrorCode::kIo, quote(decoder.string()),
       " has no tokenizer in it, and no tokenizer.json beside it");
}

void addEndToken(Token token, LanguageModel& model) {
  constexpr size_t kMaxEndTokens = 256;
  std::vector<Token>& ends = model.endTokens;
  if (token != kNoToken && std::find(ends.begin(), ends.end(), token) == ends.end()) {
    requireSupported(ends.size() < kMaxEndTokens, "there are more than ", kMaxEndTokens,
                     " end tokens");
    ends.push_back(token);
  }
}

void readGgufSettings(LanguageModel& model) {
  const GgufKeys keys(model.decoder.properties());
  const std::string architecture(keys.text("general.architecture").value_or(""));
  model.contextLength = keys.integer(architecture + ".context_length").value_or(0);
  require(model.contextLength >= 0, "the context length is ", model.contextLength);
  for (const char* const role : {"eos", "eot", "eom"}) {
    addEndToken(keys.token(role, model.tokenizer.size()), model);
  }
  if (const Token begin = keys.token("bos", model.tokenizer.size()); begin != kNoToken) {
    model.beginToken = begin;
  }
  model.chatTemplate = keys.text("tokenizer.chat_template").value_or("");
}

/// The first file to give a length counts. transformers writes 1e30 for none.
void takeContextLength(const Json& length, LanguageModel& model) {
  constexpr int64_t kLongestRealContext = int64_t{1} << 40;
  if (model.contextLength == 0 && length.is_number_unsigned() &&
      length.get<uint64_t>() <= kLongestRealContext) {
    model.contextLength = length.get<int64_t>();
  }
}

/// From one id or a list of them.
void addEndTokens(const Json& config, LanguageModel& model) {
  for (const Json& id : memberOf(config, "eos_token_id")) {
    require(id.is_number_integer() && id >= kNoToken && id < kMaxVocabularySize,
            "eos_token_id is not a token's id");
    addEndToken(id.get<Token>(), model);
  }
}

/// A token of tokenizer_config.json is its spelling, or an object with that as its content.
std::optional<Token> configuredToken(const Json& entry, const Tokenizer& tokenizer) {
  const Json& spelling = entry.is_object() ? memberOf(entry, "content") : entry;
  return spelling.is_null() ? std::nullopt : tokenizer.find(spelling.get<std::string>());
}

/// A template is one text, or the one called "default" in a list.
std::string configuredTemplate(const Json& entry) {
  if (entry.is_string()) {
    return entry.get<std::string>();
  }
  for (const Json& named : entry) {
    if (memberOf(named, "name") == "default") {
      return named.at("template").get<std::string>();
    }
  }
  return {};
}

void readFolderSettings(const fs::path& folder, LanguageModel& model) {
  readConfig(folder / "genai_config.json", [&](const Json& config) {
    takeContextLength(memberOf(memberOf(config, "model"), "context_length"), model);
    addEndTokens(memberOf(config, "model"), model);
  });
  readConfig(folder / "generation_config.json",
             [&](const Json& config) { addEndTokens(config, model); });
  readConfig(folder / "config.json", [&](const Json& config) {
    for (const char* const key : {"max_position_embeddings", "n_positions", "max_seq_len"}) {
      takeContextLength(memberOf(config, key), model);
    }
    addEndTokens(config, model);
  });
  readConfig(folder / "tokenizer_config.json", [&](const Json& config) {
    takeContextLength(memberOf(config, "model_max_length"), model);
    addEndToken(configuredToken(memberOf(config, "eos_token"), model.tokenizer).value_or(kNoToken),
                model);
    model.beginToken = configuredToken(memberOf(config, "bos_token"), model.tokenizer);
    model.chatTemplate = configuredTemplate(memberOf(config, "chat_template"));
  });
  if (const fs::path file = folder / "chat_template.jinja"; isFile(file)) {
    model.chatTemplate = TextFile(file).text();
  }
}

}  // namespace

Result<LanguageModel> LanguageModel::open(const std::string& path,
                                          const LoadOptions& options) noexcept {
  return guarded([&] {
    std::error_code ignored;
    const bool isFolder = fs::is_directory(path, ignored);
    const fs::path file = isFolder ? decoderIn(path) : fs::path(path);
    const Interpreter loaded = unwrap(Interpreter::fromFile(file.string(), options));
    if (loaded.properties().metadata.contains("tokenizer.ggml.model")) {
      return concerning(quote(file.string()), [&] {
        LanguageModel model{loaded, unwrap(Tokenizer::fromMetadata(loaded.properties()))};
        readGgufSettings(model);
        return model;
      });
    }
    const fs::path folder = isFolder && isFile(fs::path(path) / "tokenizer.json")
                                ? fs::path(path)
                                : tokenizerFolderOf(file);
    LanguageModel model{loaded, unwrap(Tokenizer::fromFile((folder / "tokenizer.json").string()))};
    readFolderSettings(folder, model);
    return model;
  });
}

}  // namespace linnet::text
