// Running a Dataset as a command does: with a progress bar, heeding Ctrl-C.

#ifndef PIPELINE_CLI_READING_H_
#define PIPELINE_CLI_READING_H_

#include <functional>
#include <optional>
#include <span>

#include "cli/progress.h"
#include "pipeline/loader.h"

namespace pipeline::cli {

// A Loader that updates the progress bar, and erases it to print a warning.
class Reading {
 public:
  // It starts the first pass.
  Reading(const Dataset& dataset, LoaderOptions options, ProgressBar& progress);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  // Adds the bytes that it read to the bar's.
  ~Reading();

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
struct Unopened {
  Error error;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_READING_H_
