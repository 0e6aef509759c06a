// Doing a Loader's costly work in other processes, for language bindings. This
// is not part of the public API.
//
// A chain is a run of ops that take each record by itself. The Loader still
// reads, orders, batches and remembers the position. It sends a worker a job,
// which is some rows and all else that decides the chain's output, and gets the
// finished rows back. Workers keep no state, so a job can be made again.
//
// A binding gets the ChainsOf() a Dataset, and starts workers. Each builds the
// chains again from their calls, and gives them to a JobRunner. UseWorkers()
// then tells the Loader.

#ifndef PIPELINE_INTERNAL_WORKERS_H_
#define PIPELINE_INTERNAL_WORKERS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/internal/call.h"
#include "pipeline/loader.h"

namespace pipeline::internal {

// In the trainer's process.

struct Chain {
  // The `processes` of its callbacks, or 0 if it is for remote workers. Chains
  // with the same number share their workers.
  int processes = 0;
  // The argument `description` of the call "chain_input", which makes a Dataset
  // that stands in for the chain's input.
  std::string input;
  // To be applied to that in turn, in place of their own inputs.
  std::vector<const Call*> calls;
};

struct Chains {
  std::vector<Chain> chains;
  // For each costly op that remote workers cannot take: why, and what to do.
  std::vector<std::string> left_behind;
};

// If there are `remote` workers, they take all the costly ops that they can.
Chains ChainsOf(const Dataset& dataset, bool remote);

// Bytes that a worker sent.
struct Message {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  // Whether rows may be views of it. If not, it is copied and let go of at
  // once.
  bool lasts = false;
};

// How far a worker had come in a job.
struct JobProgress {
  uint32_t op = 0;  // In the chain.
  uint32_t row = 0;
};

// The trainer's end of some workers. Thread-safe.
class Workers {
 public:
  struct Limits {
    int count = 1;
    // A job should take about this long, and have at most these bytes and
    // records. Only the last is certain, since records may grow at any time.
    std::chrono::nanoseconds job_time{};
    size_t job_bytes = 0;
    size_t job_records = 1024;
    // The Loader's budget is at least this, unless the user gave one.
    size_t default_memory = 0;
    // Whether a lost worker's Answer says which row it was at.
    bool tracks_progress = false;
  };
  // Each worker has one job waiting while it works on another.
  static constexpr int kJobsPerWorker = 2;

  struct Request {
    size_t size = 0;
    std::function<void(char* out)> write;
    size_t expected_reply_size = 0;
    // It is suspected of killing workers, so it needs a live one to itself.
    bool alone = false;
  };
  struct Answer {
    std::optional<Message> reply{};
    // Without a reply, the worker was lost. This says how.
    std::string loss{};
    std::optional<JobProgress> progress{};
  };

  virtual ~Workers() = default;
  virtual Limits limits() const = 0;
  // Waits for a worker, and then for its answer. A lost worker is replaced.
  // Throws Cancelled soon after `stop`.
  virtual Answer Run(const Request& request, const std::stop_token& stop) = 0;
};

// Turns what JobRunner's `pack_error` made back into an exception. `where`
// names the record and the op.
using UnpackError = std::function<std::exception_ptr(std::string_view packed,
                                                     const std::string& where)>;

// Call it before the Loader's first pass. `workers` are by Chain::processes.
void UseWorkers(Loader& loader, std::map<int, std::shared_ptr<Workers>> workers,
                UnpackError unpack_error);

struct ProcessOptions {
  int count = 1;
  // Of a program that calls ServeTrainer(). It is looked for in no PATH.
  std::vector<std::string> command{};
  std::vector<std::string> environment{};  // Each is "NAME=value".
  // What each process finds in the file of AttachToTrainer(), end to end.
  std::vector<std::string_view> setup{};
  // The Loader's. Results in shared memory take no more.
  std::optional<int64_t> memory{};
};

// Starts processes on this machine. They end with the result, or with this
// process.
std::shared_ptr<Workers> StartProcesses(const ProcessOptions& options);

// In a worker.

// For one thread.
class JobRunner {
 public:
  // For an exception that is not an Error.
  using PackError = std::function<std::string(const std::exception_ptr&)>;

  struct Hooks {
    // Where the reply will be written. Results are made in place there.
    std::span<char> reply_area{};
    // Called before each call of a callback. False gives up the job.
    std::function<bool(JobProgress)> proceed{};
    // Returns room for a reply that does not fit `reply_area`.
    std::function<char*(size_t size)> allocate;
  };

  // `chains` are those of one Chain::processes, in order. If they could not be
  // built, every job fails with the packed `setup_error`.
  JobRunner(const std::vector<Dataset>& chains, std::string setup_error,
            PackError pack_error);
  JobRunner(const JobRunner&) = delete;
  JobRunner& operator=(const JobRunner&) = delete;
  ~JobRunner();

  // Returns the reply. Errors about records travel inside it.
  std::string_view Run(std::string_view request, const Hooks& hooks);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// For a program that StartProcesses() started, before all else: from now on it
// ends when the trainer does. Returns the descriptor of the file of `setup`.
int AttachToTrainer();
// Then runs jobs, until the trainer has no more.
void ServeTrainer(JobRunner& runner);

}  // namespace pipeline::internal

#endif  // PIPELINE_INTERNAL_WORKERS_H_
