// How a trainer and a worker process talk.
//
// They have a channel for each job that may be under way: a socket, and a
// shared file that is the mailbox. The trainer puts a request in the mailbox,
// and sends an Order. The worker puts the reply where the order says, or if it
// does not fit there, further on in the mailbox. Then it sends a Receipt.

#ifndef PIPELINE_WORKERS_PROCESS_PROTOCOL_H_
#define PIPELINE_WORKERS_PROCESS_PROTOCOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace pipeline::internal {

// The variable that tells a worker what it has inherited. It has numbers: the
// trainer's process id, the setup's descriptor, the arena's and the arena's
// size, and each channel's socket and mailbox.
inline constexpr const char* kWorkerVariable = "INFEED_WORKER";

// The start of a mailbox. The request follows it.
struct alignas(64) MailboxHeader {
  static constexpr uint64_t kNoCall = UINT64_MAX;

  // The JobProgress of the call under way, which outlasts the worker.
  std::atomic<uint64_t> progress;
  std::atomic<bool> cancelled;
};

// A range of the mailbox, or of the ReplyArena.
struct SharedRange {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t in_arena = 0;
};

struct Order {
  uint64_t request_size = 0;
  SharedRange reply_area;
};

using Receipt = SharedRange;

// The first offset from `end` on at which a reply may begin.
inline size_t ReplyOffsetAfter(size_t end) {
  constexpr size_t kAlignment = alignof(MailboxHeader);
  return (end + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_PROCESS_PROTOCOL_H_
