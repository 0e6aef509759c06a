// A one-line progress bar on standard error, if that is a terminal.

#ifndef PIPELINE_CLI_PROGRESS_H_
#define PIPELINE_CLI_PROGRESS_H_

#include <chrono>
#include <cstdint>

namespace pipeline::cli {

class ProgressBar {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit ProgressBar(double total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  // Erases the bar.
  ~ProgressBar();

  // Whether it is time to draw. Cheap enough to ask for every record.
  bool Due() const { return enabled_ && Clock::now() >= next_; }
  void Draw(int64_t bytes, int64_t records);

 private:
  using Clock = std::chrono::steady_clock;

  const bool enabled_;
  const double total_bytes_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_PROGRESS_H_
