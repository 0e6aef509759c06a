// The request that a trainer sends a worker, and the reply.
//
// A worker cannot know a row's file, nor carry the exception of a row that has
// failed already. So it knows each row by its number in the request, which it
// finds in Address::record, and the trainer puts the rest back.

#ifndef PIPELINE_WORKERS_JOB_H_
#define PIPELINE_WORKERS_JOB_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/internal/workers.h"
#include "src/data/block.h"
#include "src/workers/message.h"

namespace pipeline::internal {

// Applies the first ops of a chain to some rows.
struct JobRequest {
  // For one op, as in PortableOp::ApplyArgs.
  struct Step {
    uint64_t key = 0;
    SchemaPtr fields{};
  };

  size_t chain = 0;
  std::vector<Step> steps{};
  int64_t epoch = 0;
  bool skips_errors = false;
  size_t given = 0;
  Block rows = Block(NoFields());
  std::optional<Block> sample{};
};

struct JobReply {
  // For one op.
  struct Step {
    SchemaPtr fields{};  // Of its results, if those have shown them.
    int64_t records = 0;
    int64_t bytes = 0;
    int64_t cpu_nanos = 0;
  };

  std::vector<Step> steps{};
  int64_t nanos = 0;  // That the job took.
  // It has no cursor. Its fields are the last step's, or none.
  Block rows = Block(NoFields());
  // For the trainer: the row of the request that each came from.
  std::vector<uint32_t> sources{};
  // If `rows` ends in an exception that is no Error: the op that it came from.
  size_t failed_step = 0;
};

// The writers refer to the rows' values, which must outlive them.

void WriteRequest(const JobRequest& request, MessageWriter& out);
// The rows are views of `message`. `known(chain, step)` gives the schema that
// the worker had for that step before, and step -1 stands for the input.
JobRequest ReadRequest(const Buffer& message, BufferPool& pool,
                       const std::function<SchemaPtr&(size_t, int)>& known);

void WriteReply(const JobReply& reply, const JobRunner::PackError& pack_error,
                MessageWriter& out);
// `unpack` gets a packed exception, its step and its row's address.
JobReply ReadReply(const Buffer& message, const JobRequest& request,
                   BufferPool& pool,
                   const std::function<std::exception_ptr(
                       std::string_view, size_t, const Address&)>& unpack);

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_JOB_H_
