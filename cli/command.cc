// Runs what the arguments ask for, prints the report and picks the exit status.

#include "cli/command.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <system_error>

#include "cli/arguments.h"
#include "cli/interrupt.h"
#include "cli/messages.h"
#include "cli/reading.h"
#include "cli/report.h"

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

template <typename Result>
void Report(const Request& request, const Result& result) {
  Print(request.json ? JsonReport(result) : TextReport(result));
}

int ReportError(const Error& error) {
  PrintError(ErrorText(error));
  return kFailure;
}

int Perform(const Request& request, const BenchOptions& options) {
  const BenchResult result = Bench(Input(request.input), options);
  Report(request, result);
  const int status = result.error ? ReportError(*result.error) : 0;
  WriteProfiles(result);
  return status;
}

int Perform(const Request& request, InspectOptions options) {
  options.read_file.max_record_bytes =
      request.input.open.source.max_record_bytes;
  const Inspection result = Inspect(Input(request.input), options);
  Report(request, result);
  int status = 0;
  for (const InspectedFile& file : result.files) {
    if (file.error) status = ReportError(*file.error);
  }
  return status;
}

int Perform(const Request& request, VerifyOptions options) {
  options.read_file.max_record_bytes =
      request.input.open.source.max_record_bytes;
  const Verification result = Verify(Input(request.input), options);
  Report(request, result);
  return result.errors.empty() ? 0 : kFailure;
}

int Perform(const Request& request, const ConvertOptions& options) {
  Report(request, Convert(Input(request.input), options));
  return 0;
}

IndexSummary Index(const Dataset& shuffled, std::optional<int> threads) {
  const InterruptGuard guard;
  ProgressBar progress(1);
  const auto show = [&progress](int64_t done, int64_t total) {
    CheckInterrupt();
    progress.SetTotal(static_cast<double>(total));
    if (progress.Due()) progress.Draw(done);
  };
  return BuildIndex(shuffled, {.threads = threads, .on_progress = show});
}

int Perform(const Request& request, const IndexingOptions& options) {
  // This refuses, with the reason, a source that allows no global shuffle.
  const Dataset shuffled = Input(request.input).Read().ShuffleGlobal();
  Report(request, Index(shuffled, options.threads));
  return 0;
}

int Perform(const Request& request, const GraphOptions& options) {
  const GraphDump dump = ReadGraphDump(options.folder);
  if (options.dot) {
    Print(Escaped(ToDot(dump.ops, dump.frames), KeepControls::kLineFeeds));
  } else {
    Report(request, dump);
  }
  return 0;
}

int Perform(const Request& /*request*/, const Help& help) {
  if (help.asked_for) {
    Print(help.text);
    return 0;
  }
  std::fputs(help.text.c_str(), stderr);
  return kBadUsage;
}

}  // namespace

int RunCommand(const std::vector<std::string>& arguments,
               const PythonFormats& python_formats) {
  try {
    Request request = ParseArguments(arguments);
    request.input.python_formats = python_formats;
    return std::visit(
        [&](const auto& options) { return Perform(request, options); },
        request.options);
  } catch (const Interrupted& interrupted) {
    // A shell stops a loop only if the signal itself ended the command.
    std::raise(interrupted.signal);
    return 128 + interrupted.signal;
  } catch (const UsageError& error) {
    PrintError(WithoutSecrets(error.what(), arguments));
    std::fputs("Run with --help for the options.\n", stderr);
    return kBadUsage;
  } catch (const Error& error) {
    PrintError(WithoutSecrets(ErrorText(error), arguments));
  } catch (const std::exception& error) {
    PrintError(WithoutSecrets(error.what(), arguments));
  }
  return kFailure;
}

}  // namespace pipeline::cli
