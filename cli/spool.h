// Holds any number of records until their total is known, and then gives them
// back in order or shuffled. What does not fit in memory waits in files.

#ifndef PIPELINE_CLI_SPOOL_H_
#define PIPELINE_CLI_SPOOL_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pipeline/tfrecord.h"

namespace pipeline::cli {

class Spool {
 public:
  struct Options {
    std::string prefix;  // What its files' names begin with.
    int64_t memory = 0;
    Compression compression = Compression::kNone;
    // Records are then sorted by a key that is drawn from this and their
    // number, so that the order does not depend on `memory`.
    std::optional<uint64_t> seed{};
  };
  using Visit = std::function<void(std::string_view record)>;

  explicit Spool(Options options, int depth = 0)
      : options_(std::move(options)), depth_(depth) {}

  void Add(std::string_view record);
  // Each file is removed once it has been read, to make room for the output.
  void Drain(const Visit& visit) &&;

 private:
  void AddKeyed(uint64_t key, std::string_view record);
  void Spill();
  void WriteOut(uint64_t key, std::string_view record);
  std::string PartName(size_t part) const;
  void TakePart(size_t part, const Visit& visit) const;

  Options options_;
  int depth_;  // How often these records have been partitioned already.
  uint64_t count_ = 0;
  std::vector<std::pair<uint64_t, std::string>> held_;
  int64_t bytes_ = 0;  // In memory, or once spilled, in the last part.
  // Consecutive runs of records, or if they are shuffled, ranges of keys.
  std::vector<RecordWriter> parts_;
  std::string keyed_;
};

}  // namespace pipeline::cli

#endif  // PIPELINE_CLI_SPOOL_H_
