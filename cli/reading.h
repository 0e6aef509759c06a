// Running a Dataset as a command does: with a progress bar, until Ctrl-C.

#ifndef PIPELINE_CLI_READING_H_
#define PIPELINE_CLI_READING_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "pipeline/loader.h"

namespace pipeline::cli {

// A one-line progress bar on standard error, if that is a terminal.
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
  // Counts `more_bytes` as done, on top of those that have been added.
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

// A Loader that updates the progress bar, and erases it to print a warning.
class ProgressLoader {
 public:
  // It starts the first pass.
  ProgressLoader(const Dataset& dataset, LoaderOptions options,
                 ProgressBar& progress);
  ProgressLoader(const ProgressLoader&) = delete;
  ProgressLoader& operator=(const ProgressLoader&) = delete;
  // Adds the bytes that it read to the bar's.
  ~ProgressLoader();

  std::optional<Element> Next();
  Loader& loader() { return loader_; }

 private:
  ProgressBar* progress_;
  Loader loader_;
};

// Calls `read` with the files, and after an error with those that follow the
// one at fault. `failed` gets each error with its file, or with null if no one
// file has it. It returns whether to go on.
using FileSpan = std::span<const FileInfo>;
void ReadPastErrors(
    FileSpan files, const std::function<void(FileSpan)>& read,
    const std::function<bool(const Error&, const FileInfo*)>& failed);

// `read` throws this if it cannot even open the files together. Each half of
// them is then tried by itself.
struct OpenFailure {
  Error error;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_READING_H_
