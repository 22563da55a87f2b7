#include "command/command_line.h"

#include <linnet/version.h>

#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "command/failure.h"
#include "command/formatting.h"
#include "command/terminal.h"

namespace linnet::command {
namespace {

const char* const kSessionGroup = "Session options";

CLI::Range atLeast(int lowest) {
  return {lowest, std::numeric_limits<int>::max(), ""};
}

/// `placeholder` stands for the value in the help.
template <typename Value>
CLI::Option* addOption(CLI::App& command, const char* flag, const char* placeholder, Value& target,
                       const char* help) {
  return command.add_option(flag, target, help)->option_text(placeholder);
}

template <typename Enum>
void addChoice(CLI::App& command, const std::string& flag, Enum& target,
               const std::map<std::string, Enum>& choices, const std::string& help) {
  std::string names;
  for (const auto& choice : choices) {
    names += (names.empty() ? "" : "|") + choice.first;
  }
  const auto store = [&target, choices](const std::string& name) { target = choices.at(name); };
  command.add_option_function<std::string>(flag, store, help)
      ->check(CLI::IsMember(choices))
      ->option_text(names);
}

void addThreadsFlag(CLI::App& command, RuntimeOptions& runtime) {
  addOption(command, "--threads", "N", runtime.threads,
            "Threads to use (default: the physical cores allowed)")
      ->check(atLeast(0));
}

void addRuntimeFlags(CLI::App& command, RuntimeOptions& runtime) {
  addThreadsFlag(command, runtime);
  addChoice(command, "--power", runtime.power,
            {{"low", PowerMode::kLow}, {"normal", PowerMode::kNormal}, {"high", PowerMode::kHigh}},
            "low uses the slowest cores; high keeps workers awake (default: normal)");
  addOption(command, "--cpus", "0,2", runtime.cpus, "Bind the threads to these CPUs")
      ->delimiter(',')
      ->allow_extra_args(false);
  addOption(command, "--decrease-rate", "PERCENT", runtime.decreaseRate,
            "A core's share of work beside a faster one's (default: 50)");

  const auto cacheWeights = [&runtime](const std::string& folder) {
    runtime.weightFolder = folder;
    runtime.cacheWeights = true;
  };
  CLI::Option* const cache =
      command
          .add_option_function<std::string>("--weight-cache", cacheWeights,
                                            "Keep packed weights here, for a faster next start")
          ->option_text("DIR");
  addOption(command, "--weight-dir", "DIR", runtime.weightFolder,
            "Map packed weights from temporary files here")
      ->excludes(cache);
  addOption(command, "--activation-dir", "DIR", runtime.activationFolder,
            "Map activations from temporary files here");
}

void addMappingFlag(CLI::App& command, Options& options) {
  command.add_flag_callback(
      "--map-files",
      [&options] { options.loading.mapFiles = options.runtime.mapWeightCache = true; },
      "Use the model and the weight cache in place; they must not change");
}

/// Flags added after these would join their group in the help.
void addSessionFlags(CLI::App& command, Options& options) {
  command.option_defaults()->group(kSessionGroup);
  addRuntimeFlags(command, options.runtime);
  addMappingFlag(command, options);

  SessionOptions& session = options.session;
  addChoice(command, "--precision", session.precision,
            {{"fp32", Precision::kFp32}, {"fp16", Precision::kFp16}, {"bf16", Precision::kBf16}},
            "The lowest precision to allow (default: fp32)");
  addChoice(
      command, "--memory", session.memory,
      {{"low", MemoryMode::kLow}, {"normal", MemoryMode::kNormal}, {"high", MemoryMode::kHigh}},
      "How much memory to trade for speed (default: normal)");
  const auto limitMemory = [&session](size_t megabytes) { session.memoryLimit = megabytes << 20; };
  command
      .add_option_function<size_t>("--memory-limit", limitMemory,
                                   "Refuse a model whose weights and activations need more")
      ->check(atLeast(1))
      ->option_text("MB");
  command.add_flag("--check-nan", session.checkNan,
                   "Stop at the first operator to meet a NaN or an infinity");
  command
      .add_option_function<uint64_t>(
          "--seed", [&session](uint64_t seed) { session.seed = seed; },
          "Make sampling and random operators repeatable")
      ->check(atLeast(0))
      ->option_text("N");
  command.add_flag_callback(
      "--no-optimize", [&session] { session.optimize = false; },
      "Fuse nothing, so that the model's own nodes are what runs");
}

/// A name may hold a comma too, so only one that follows NAME=SIZES parts two settings.
void appendShapes(std::string_view text, std::vector<std::string>& shapes) {
  for (size_t equals = 0; (equals = text.find('=', equals)) != std::string_view::npos;) {
    const size_t end = text.find_first_not_of("0123456789x", ++equals);
    if (end != std::string_view::npos && text[end] == ',' &&
        text.find('=', end) != std::string_view::npos) {
      shapes.emplace_back(text.substr(0, end));
      text.remove_prefix(text.find_first_not_of(", ", end));
      equals = 0;
    }
  }
  shapes.emplace_back(text);
}

void addShapeFlag(CLI::App& command, InputOptions& inputs, const std::string& help) {
  const auto store = [&inputs](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      appendShapes(text, inputs.shapes);
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--shape", store,
                                                     help + ", or sizes by name: rows=8")
      ->allow_extra_args(false)
      ->option_text("[NAME=]1x128");
}

void addImageFlags(CLI::App& command, InputOptions& inputs) {
  addOption(command, "--mean", "R,G,B", inputs.mean,
            "Subtract from an image's values, which run from 0 to 1 (default: 0)")
      ->delimiter(',');
  addOption(command, "--std", "R,G,B", inputs.deviation, "Then divide by this (default: 1)")
      ->delimiter(',');
}

void addInputFlags(CLI::App& command, InputOptions& inputs) {
  addOption(command, "--input", "[NAME=]FILE...", inputs.values,
            "A .npy, .npz, .pb, JPEG or PNG file, or values: speed=1.0");
  addImageFlags(command, inputs);
}

void addModel(CLI::App& command, Options& options,
              const char* help = "An ONNX, GGUF, .mnn or .lnn file") {
  command
      .add_option_function<std::string>(
          "MODEL", [&options](const std::string& path) { options.models = {path}; }, help)
      ->required()
      ->option_text(" ");
}

void defineRun(CLI::App& command, Options& options) {
  addModel(command, options);
  addInputFlags(command, options.inputs);
  addShapeFlag(command, options.inputs, "The shape to fit an image to");
  addOption(command, "--output-dir", "DIR", options.outputFolder,
            "Write output_0.npy, output_1.npy, ... here");
  addOption(command, "--top", "K", options.top, "Print the highest scores of the first output")
      ->check(atLeast(1));
  addOption(command, "--labels", "FILE", options.labelsPath,
            "Class names for --top, one to a line");
  addOption(command, "--extra-output", "NAME", options.session.extraOutputs,
            "Also give this value from inside the model")
      ->allow_extra_args(false);
  addSessionFlags(command, options);
  command.footer(
      "Files without a name go to the inputs in the model's order.\n\n"
      "Examples:\n"
      "  linnet run speech.onnx --input arrays.npz speed=1.2\n"
      "  linnet run model.onnx --input ids=ids.npy mask=mask.npy --output-dir results\n"
      "  linnet run resnet18.onnx --input photo.jpg --mean 0.485,0.456,0.406 \\\n"
      "      --std 0.229,0.224,0.225 --top 5 --labels labels.txt");
}

void addSamplingFlags(CLI::App& command, text::SamplingOptions& sampling) {
  command.option_defaults()->group("Sampling options");
  addOption(command, "--temperature", "T", sampling.temperature,
            "0 always takes the likeliest token (default: 0.7)");
  addOption(command, "--top-k", "K", sampling.topK,
            "Keep the K likeliest tokens; 0 for all (default: 40)");
  addOption(command, "--top-p", "P", sampling.topP,
            "Keep the likeliest that hold this much probability (default: 1)");
  addOption(command, "--min-p", "P", sampling.minP,
            "Keep those at least P times as likely as the first (default: 0)");
  addOption(command, "--repetition-penalty", "X", sampling.repetitionPenalty,
            "Above 1 makes recent tokens less likely (default: 1)");
  addOption(command, "--penalty-window", "N", sampling.penaltyWindow,
            "How many tokens count as recent; 0 for all (default: 64)")
      ->check(atLeast(0));
}

void defineGenerate(CLI::App& command, Options& options) {
  GenerateFlags& flags = options.generating;
  const auto addText = [&](const char* flag, std::optional<std::string>& target, const char* help) {
    const auto store = [&target](const std::string& text) { target = text; };
    return command.add_option_function<std::string>(flag, store, help)->option_text("TEXT");
  };
  addModel(command, options, "A .gguf or .lnn file, or a folder with an ONNX decoder");
  CLI::Option* const prompt =
      addText("--prompt", flags.prompt, "The text to continue; with --chat, the only message");
  CLI::Option* const chat =
      command.add_flag("--chat", flags.chat, "Answer each line of the input, in a conversation");
  addText("--system", flags.conversation.system, "The chat's system prompt")->needs(chat);
  command
      .add_flag_callback(
          "--no-thinking", [&flags] { flags.conversation.thinking = false; },
          "Have a model such as Qwen3 answer without reasoning first")
      ->needs(chat)
      ->option_text(" ");
  addOption(command, "--tokens", "IDS.npy", flags.tokensPath,
            "A prompt of token ids, used as they are")
      ->excludes(prompt, chat);
  addOption(command, "--max-tokens", "N", flags.answer.maxTokens,
            "The most to generate (default: until the context is full)")
      ->check(atLeast(1));
  command.add_flag("--ignore-end", flags.answer.ignoreEnd, "Go on after an end token");
  addOption(command, "--chunk-size", "N", flags.chunkSize,
            "Tokens of a prompt to read at a time (default: 128 or 256)")
      ->check(atLeast(1));
  addOption(command, "--logits", "OUT.npy", flags.scoresPath, "Save the scores of each new token");
  command.add_flag("--json", options.json, "Print a JSON object in the place of the text");
  addSamplingFlags(command, flags.answer.sampling);
  addSessionFlags(command, options);
  command.footer(
      "Ctrl-C ends an answer. Between answers it ends the chat, as Ctrl-D does.\n\n"
      "Examples:\n"
      "  linnet generate model.gguf --chat\n"
      "  linnet generate onnx_folder --prompt 'Once upon a time' --max-tokens 100");
}

void defineBench(CLI::App& command, Options& options) {
  command.add_option("MODEL", options.models, "ONNX, GGUF, .mnn or .lnn files, or folders of them")
      ->required()
      ->option_text("...");
  addInputFlags(command, options.inputs);
  addShapeFlag(command, options.inputs, "The shape of a made-up input");
  addOption(command, "--warmup", "N", options.warmup, "Untimed runs after the first (default: 3)")
      ->check(atLeast(0));
  addOption(command, "--runs", "N", options.runs, "Timed runs (default: 20)")->check(atLeast(1));
  command.add_flag("--json", options.json, "Print a JSON array with an object per model");
  command.add_flag("--profile", options.profile, "Also time each operator");
  addOption(command, "--trace", "FILE", options.tracePath,
            "Profile, and write a trace for Perfetto");
  addSessionFlags(command, options);
  command.footer(
      "Inputs that are not given are made up.\n\n"
      "Examples:\n"
      "  linnet bench models/ --threads 2\n"
      "  linnet bench bert.onnx --shape input_ids=1x128 --profile\n"
      "  linnet bench decoder.onnx --shape past_sequence_length=1000");
}

void defineConvert(CLI::App& command, Options& options) {
  addModel(command, options);
  command.add_option("OUTPUT", options.convertedPath, "The .lnn file to write")
      ->required()
      ->option_text(" ");
  addMappingFlag(command, options);
}

void defineQuantize(CLI::App& command, Options& options) {
  defineConvert(command, options);
  QuantizeOptions& settings = options.quantizing;
  addChoice(command, "--to", settings.type,
            {{"fp16-weights", Quantization::kFp16Weights},
             {"int8-weights", Quantization::kInt8Weights},
             {"int4-weights", Quantization::kInt4Weights},
             {"int8", Quantization::kInt8}},
            "int8 also rounds activations, and needs --samples (default: int8-weights)");
  addOption(command, "--samples", "DIR", options.sampleFolder,
            "Images or .npy files; for several inputs, a .npz or a folder for each sample");
  addImageFlags(command, options.inputs);
  addShapeFlag(command, options.inputs, "The shape to fit an image to");
  addChoice(command, "--calibration", settings.calibration,
            {{"minmax", Calibration::kMinMax}, {"percentile", Calibration::kPercentile}},
            "How samples set the range of an activation (default: minmax)");
  addOption(command, "--percentile", "PERCENT", settings.percentile,
            "The share of values kept at each end of a range (default: 99.999)");
  addOption(command, "--block-size", "N", settings.blockSize,
            "int4 weights to a scale (default: 32)");
  addOption(command, "--keep", "NAME", settings.keepFloat,
            "Leave this layer of the report in float32")
      ->allow_extra_args(false);
  addThreadsFlag(command, options.runtime);
  command.footer(
      "Examples:\n"
      "  linnet quantize bert.onnx bert.lnn --to int4-weights\n"
      "  linnet quantize resnet18.onnx resnet18.lnn --to int8 --samples photos \\\n"
      "      --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225");
}

void defineInfo(CLI::App& command, Options& options) {
  addModel(command, options);
  addShapeFlag(command, options.inputs, "The input shape to plan memory for");
  command.add_flag("--json", options.json, "Print a JSON object");
  addSessionFlags(command, options);
}

struct Subcommand {
  const char* name;
  const char* description;
  void (*define)(CLI::App&, Options&);
  ExitStatus (*run)(const Options&);
};

}  // namespace

ExitStatus runCommandLine(int argumentCount, const char* const* arguments) {
  const std::vector<Subcommand> subcommands = {
      {"run", "Run a model once, and print or save its outputs", defineRun, runModel},
      {"generate", "Continue a text, or chat, with a language model", defineGenerate, generateText},
      {"bench", "Time models, or the operators within them", defineBench, benchModels},
      {"convert", "Write a model in Linnet's own format, .lnn", defineConvert, convertModel},
      {"quantize", "Write a smaller model, and report its errors", defineQuantize, quantizeModel},
      {"info", "Show a model's metadata, tensors, operators and memory", defineInfo, describeModel},
      {"cpu", "Show the kernel tier, core groups and default threads", nullptr, describeCpu},
  };

  CLI::App app("Runs neural networks on the CPU.", "linnet");
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", "linnet " + std::string(version()));
  app.require_subcommand(0, 1);
  Options options;
  for (const Subcommand& subcommand : subcommands) {
    CLI::App& parser = *app.add_subcommand(subcommand.name, subcommand.description);
    if (subcommand.define != nullptr) {
      subcommand.define(parser, options);
    }
  }
  app.footer(
      "'linnet SUBCOMMAND --help' lists a subcommand's flags.\n"
      "Exit status: 0 success; 1 a refused model or input; 2 wrong usage.");

  try {
    app.parse(argumentCount, arguments);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) {
      fail(ErrorCode::kBadOption, error.what(), "; see --help");
    }
    app.exit(error);  // Prints the help or the version.
    return kExitSuccess;
  }
  for (const Subcommand& subcommand : subcommands) {
    if (app.got_subcommand(subcommand.name)) {
      return subcommand.run(options);
    }
  }
  std::cerr << app.help();
  return kExitWrongUsage;
}

Session openSession(const Interpreter& model, const Options& options) {
  SessionOptions settings = options.session;
  settings.runtime = unwrap(Runtime::create(options.runtime));
  Session session = unwrap(model.createSession(settings));
  reportPrecision(session, settings.precision);
  return session;
}

void reportPrecision(const Session& session, Precision wanted) {
  if (session.precision() != wanted) {
    printMessage(concat("this CPU has no ", describePrecision(wanted),
                        " arithmetic; weights are kept in ",
                        describePrecision(session.weightPrecision()), " and widened to ",
                        describePrecision(session.precision())));
  }
}

}  // namespace linnet::command
