/// What the user asked for, and the subcommands that do it. docs/command.md describes each flag.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/quantize.h>
#include <linnet/runtime.h>
#include <linnet/session.h>
#include <linnet/session_options.h>
#include <linnet/text/chat.h>
#include <linnet/text/generator.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace linnet::command {

enum ExitStatus { kExitSuccess = 0, kExitRefused = 1, kExitWrongUsage = 2 };

struct InputOptions {
  std::vector<std::string> values;  ///< Each is [NAME=]FILE or NAME=LITERAL.
  std::vector<std::string> shapes;  ///< Each is [INPUT=]1x128 or DIMENSION=128.
  std::vector<float> mean;          ///< For images: none, one, or one per channel.
  std::vector<float> deviation;
};

struct GenerateFlags {
  std::optional<std::string> prompt;
  std::string tokensPath;
  std::string scoresPath;
  bool chat = false;
  text::ChatOptions conversation;
  text::GenerateOptions answer;
  int64_t chunkSize = text::GeneratorOptions().chunkSize;
};

struct Options {
  std::vector<std::string> models;
  InputOptions inputs;
  LoadOptions loading;
  RuntimeOptions runtime;
  SessionOptions session;

  std::string outputFolder;
  size_t top = 0;
  std::string labelsPath;

  int warmup = 3;
  int runs = 20;
  bool json = false;
  bool profile = false;
  std::string tracePath;

  std::string convertedPath;
  QuantizeOptions quantizing;
  std::string sampleFolder;

  GenerateFlags generating;
};

/// A session on a runtime of its own, as the common flags describe them.
Session openSession(const Interpreter& model, const Options& options);

/// Says so if the session computes in another precision than the one asked for.
void reportPrecision(const Session& session, Precision wanted);

/// Each subcommand prints its result, and throws a Failure for what it refuses.
ExitStatus runModel(const Options& options);
ExitStatus generateText(const Options& options);
ExitStatus benchModels(const Options& options);
ExitStatus convertModel(const Options& options);
ExitStatus quantizeModel(const Options& options);
ExitStatus describeModel(const Options& options);
ExitStatus describeCpu(const Options& options);

/// Parses the arguments and runs the subcommand that they name, or prints help.
ExitStatus runCommandLine(int argumentCount, const char* const* arguments);

}  // namespace linnet::command
