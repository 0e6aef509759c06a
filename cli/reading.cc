#include "cli/reading.h"

#include <algorithm>
#include <utility>

#include "cli/interrupt.h"
#include "cli/messages.h"

namespace pipeline::cli {
namespace {

LoaderOptions WithWarnings(LoaderOptions options, ProgressBar& progress) {
  options.on_warning = [&progress](const std::string& warning) {
    progress.Erase();
    Say("warning: " + warning);
  };
  return options;
}

struct FileWalker {
  const std::function<void(FileSpan)>& read;
  const std::function<bool(const Error&, const FileInfo*)>& failed;
  int64_t errors = 0;
  bool stopped = false;

  void Report(const Error& error, const FileInfo* file) {
    ++errors;
    stopped = !failed(error, file);
  }

  void Through(FileSpan files) {
    while (!files.empty() && !stopped) {
      try {
        read(files);
        return;
      } catch (const Unopened& unopened) {
        return InHalves(files, unopened.error);
      } catch (const Error& error) {
        const auto at_fault = [&](const FileInfo& file) {
          return files.size() == 1 ||
                 (error.place() != nullptr &&
                  error.place()->file == RedactUrl(file.name));
        };
        const auto file = std::find_if(files.begin(), files.end(), at_fault);
        if (file == files.end()) return Report(error, nullptr);
        Report(error, &*file);
        files = files.subspan(file - files.begin() + 1);
      }
    }
  }

  void InHalves(FileSpan files, const Error& error) {
    if (files.size() == 1) return Report(error, files.data());
    const int64_t before = errors;
    Through(files.first(files.size() / 2));
    Through(files.subspan(files.size() / 2));
    // Each half is sound, but they do not fit together.
    if (errors == before) Report(error, nullptr);
  }
};

}  // namespace

Reading::Reading(const Dataset& dataset, LoaderOptions options,
                 ProgressBar& progress)
    : progress_(&progress),
      loader_(dataset, WithWarnings(std::move(options), progress)) {
  loader_.StartPass();
}

Reading::~Reading() { progress_->AddBytes(loader_.stats().bytes_read); }

std::optional<Element> Reading::Next() {
  do {
    CheckInterrupt();
    if (progress_->Due()) progress_->Draw(loader_.stats().bytes_read);
  } while (!loader_.WaitFor(ProgressBar::kInterval));
  return loader_.Next();
}

void ReadPastErrors(
    FileSpan files, const std::function<void(FileSpan)>& read,
    const std::function<bool(const Error&, const FileInfo*)>& failed) {
  FileWalker{read, failed}.Through(files);
}

}  // namespace pipeline::cli
