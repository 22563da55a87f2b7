/// What the user asked for. docs/command.md describes each flag.
#pragma once

#include <linnet/interpreter.h>
#include <linnet/quantize.h>
#include <linnet/runtime.h>
#include <linnet/session_options.h>

#include <cstddef>
#include <string>
#include <vector>

namespace linnet::command {

enum ExitStatus { kExitSuccess = 0, kExitRefused = 1, kExitWrongUsage = 2 };

struct InputOptions {
  std::vector<std::string> files;   ///< Each is [NAME=]FILE.
  std::vector<std::string> shapes;  ///< Each is [NAME=]1x128.
  std::vector<float> mean;          ///< For images: none, one, or one per channel.
  std::vector<float> deviation;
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
};

}  // namespace linnet::command
