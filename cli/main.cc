// The infeed command's options and exit statuses. CLI11 is slow to compile, so
// no other file includes it.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <exception>
#include <string>
#include <system_error>
#include <vector>

#include "cli/bench.h"
#include "cli/inspect.h"
#include "cli/report.h"
#include "cli/text.h"

namespace pipeline::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

void Print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
      std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(),
                            "Cannot write to standard output");
  }
}

int Complain(const std::exception& error) {
  std::fprintf(stderr, "infeed: %s\n", Printable(error.what()).c_str());
  return kFailure;
}

// CLI11's own range check words its complaint in terms of C++ types.
CLI::Validator Between(int64_t least, int64_t most) {
  const auto check = [least, most](const std::string& text) {
    int64_t number = 0;
    if (CLI::detail::lexical_cast(text, number) && number >= least &&
        number <= most) {
      return std::string();
    }
    return fmt::format("'{}' is not a whole number from {} to {}.", text,
                       Grouped(least), Grouped(most));
  };
  return {check, ""};
}

template <typename T>
void AddCount(CLI::App& command, const std::string& name, T& count,
              const std::string& help, int64_t least, int64_t most) {
  command.add_option(name, count, help)
      ->option_text("N")
      ->check(Between(least, most));
}

void AddFilesAndJson(CLI::App& command, std::vector<std::string>& files,
                     bool& json) {
  command
      .add_option("FILES", files,
                  "Paths, globs, name@N or {000..127} ranges of TFRecord files")
      ->option_text(" ")
      ->required();
  command.add_flag("--json", json, "Print JSON, for scripts");
}

void AddBench(CLI::App& app, int& status) {
  struct Arguments {
    BenchOptions options;
    uint64_t memory = 0;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  BenchOptions& options = arguments->options;
  CLI::App& command = *app.add_subcommand(
      "bench", "Measure how fast the files become padded batches");
  command.footer(
      "No schema is needed: the features are inferred from a sample.\n"
      "Example: infeed bench data/train@16 --shuffle 10000 --passes 3");
  AddFilesAndJson(command, options.files, arguments->json);
  AddCount(command, "-b,--batch-size", options.batch_size,
           fmt::format("Records per batch (default: {})", options.batch_size),
           1, INT32_MAX);
  AddCount(command, "-s,--shuffle", options.shuffle,
           "Shuffle in windows of N records (default: no shuffle)", 0,
           INT32_MAX);
  AddCount(command, "-t,--threads", options.threads,
           "Threads that work at once (default: one per core)", 1, 1024);
  command
      .add_option("-m,--memory", arguments->memory,
                  "Limit on read-ahead, such as 64MiB (default: 256MiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(Between(1, int64_t{1} << 50))
      ->option_text("SIZE");
  AddCount(command, "-p,--passes", options.passes,
           "Passes over the files (default: 1)", 1, INT32_MAX);
  command.add_flag("--raw", options.raw,
                   "Batch the records as bytes, without parsing them");
  command.callback([arguments, &status] {
    if (arguments->memory > 0) arguments->options.memory = arguments->memory;
    const BenchResult result = Bench(arguments->options);
    Print(arguments->json ? JsonReport(result) : TextReport(result));
    if (result.error) status = Complain(*result.error);
  });
}

void AddInspect(CLI::App& app, int& status) {
  struct Arguments {
    InspectOptions options;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(
      "inspect", "Show the files' format, compression, records and features");
  command.footer(
      "Every checksum is verified, so this also finds damaged files.\n"
      "Example: infeed inspect 'data/*.tfrecord' --limit 10000");
  AddFilesAndJson(command, arguments->options.files, arguments->json);
  AddCount(command, "-n,--limit", arguments->options.limit,
           "Stop after N records (default: read them all)", 1,
           int64_t{1} << 50);
  command.callback([arguments, &status] {
    const Inspection result = Inspect(arguments->options);
    Print(arguments->json ? JsonReport(result) : TextReport(result));
    for (const InspectedFile& file : result.files) {
      if (file.error) status = Complain(*file.error);
    }
  });
}

void AddGraph(CLI::App& app) {
  struct Arguments {
    std::string folder;
    bool json = false;
    bool dot = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand(
      "graph", "List the ops in a tfdbg2 dump, ours or TensorFlow's");
  command.footer("Example: infeed graph dump --dot | dot -Tsvg > graph.svg");
  command.add_option("FOLDER", arguments->folder, "The dump's folder")
      ->option_text(" ")
      ->required();
  command.add_flag("--json", arguments->json, "Print JSON, for scripts");
  command.add_flag("--dot", arguments->dot, "Print a drawing, for Graphviz")
      ->excludes("--json");
  command.callback([arguments] {
    const GraphDump dump = ReadGraphDump(arguments->folder);
    if (arguments->dot) return Print(ToDot(dump.ops, dump.frames));
    Print(arguments->json ? JsonReport(dump) : TextReport(dump));
  });
}

int Run(int argc, char** argv) {
  CLI::App app("Look into training data, and measure how fast it loads.",
               "infeed");
  app.set_version_flag("--version", "infeed " INFEED_VERSION,
                       "Print the version and exit");
  app.require_subcommand(0, 1);
  int status = 0;
  AddBench(app, status);
  AddInspect(app, status);
  AddGraph(app);
  app.footer("`infeed SUBCOMMAND --help` lists a subcommand's options.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    Complain(error);
    std::fputs("Run with --help for the options.\n", stderr);
    return kBadUsage;
  }
  if (!app.get_subcommands().empty()) return status;
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace pipeline::cli

int main(int argc, char** argv) {
  try {
    return pipeline::cli::Run(argc, argv);
  } catch (const std::exception& error) {
    return pipeline::cli::Complain(error);
  }
}
