#include "cli/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "cli/text.h"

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

}  // namespace pipeline::cli
