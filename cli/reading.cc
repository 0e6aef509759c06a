#include "cli/reading.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "cli/interrupt.h"
#include "cli/messages.h"

namespace pipeline::cli {
namespace {

constexpr const char* kEraseLine = "\r\x1b[K";

bool CanDraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t Columns() {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  return size.ws_col > 0 ? size.ws_col : 80;
}

LoaderOptions WithWarnings(LoaderOptions options, ProgressBar& progress) {
  options.on_warning = [&progress](const std::string& warning) {
    progress.Erase();
    PrintError("warning: " + warning);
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
      } catch (const OpenFailure& failure) {
        return InHalves(files, failure.error);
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

ProgressBar::ProgressBar(double total_bytes, std::string_view phase)
    : enabled_(CanDraw()), phase_(phase), total_bytes_(total_bytes) {
  if (enabled_) Draw();
}

void ProgressBar::Erase() const {
  if (enabled_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::Draw(int64_t more_bytes) {
  constexpr int kCells = 30;
  const Clock::time_point now = Clock::now();
  next_ = now + kInterval;
  const auto bytes = static_cast<double>(bytes_ + more_bytes);
  const double done = std::min(bytes / std::max(total_bytes_, 1.0), 1.0);
  std::string line =
      fmt::format("[{:.<{}}] {:3}%  {}{:.0f} s  {}",
                  std::string(static_cast<size_t>(done * kCells), '#'), kCells,
                  static_cast<int>(done * 100),
                  records_ > 0 ? Counted(records_, "record") + "  " : "",
                  std::chrono::duration<double>(now - start_).count(), phase_);
  // A line that wraps could not be drawn over.
  line.resize(std::min(line.size(), Columns() - 1));
  std::fputs((kEraseLine + line).c_str(), stderr);
}

ProgressLoader::ProgressLoader(const Dataset& dataset, LoaderOptions options,
                               ProgressBar& progress)
    : progress_(&progress),
      loader_(dataset, WithWarnings(std::move(options), progress)) {
  loader_.StartPass();
}

ProgressLoader::~ProgressLoader() {
  progress_->AddBytes(loader_.stats().bytes_read);
}

std::optional<Element> ProgressLoader::Next() {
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
