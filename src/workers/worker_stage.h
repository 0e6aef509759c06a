// The stage that has workers run a chain. It sizes the jobs, makes a job again
// if its worker is lost, and finds the record that kills workers.

#ifndef PIPELINE_WORKERS_WORKER_STAGE_H_
#define PIPELINE_WORKERS_WORKER_STAGE_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "pipeline/internal/workers.h"
#include "src/engine/op.h"

namespace pipeline::internal {

// All of it outlives the pass.
struct WorkerChain {
  size_t index;  // Among the chains of these workers.
  const Op& input;
  const Op& last;  // It may be earlier than the chain's last.
  Workers& workers;
  const UnpackError& unpack_error;
  // The most records that a job of it has had, in any pass.
  std::atomic<size_t>& largest_job;
};

std::unique_ptr<Stage> OpenOnWorkers(const WorkerChain& chain,
                                     const OpenArgs& args);

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_WORKER_STAGE_H_
