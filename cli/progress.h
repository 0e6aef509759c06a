// A one-line progress bar on standard error, if that is a terminal.

#ifndef PIPELINE_CLI_PROGRESS_H_
#define PIPELINE_CLI_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <string_view>

namespace pipeline::cli {

class ProgressBar {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  // `phase` must outlive it.
  explicit ProgressBar(double total_bytes, std::string_view phase = "");
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Erase(); }

  void SetTotal(double bytes) { total_bytes_ = bytes; }
  void AddBytes(int64_t bytes) { bytes_ += bytes; }
  void AddRecords(int64_t records) { records_ += records; }

  // Whether it is time to draw. Cheap enough to ask for every record.
  bool Due() const { return enabled_ && Clock::now() >= next_; }
  // With `more_bytes` done than have been added.
  void Draw(int64_t more_bytes = 0);
  void Erase() const;

 private:
  using Clock = std::chrono::steady_clock;

  const bool enabled_;
  const std::string_view phase_;
  double total_bytes_;
  int64_t bytes_ = 0;
  int64_t records_ = 0;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_ = start_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_PROGRESS_H_
