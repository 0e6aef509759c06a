// The source of a producer's elements. A Feed never blocks on its input. It
// returns a request, and is called again when that has finished.

#ifndef PIPELINE_QUEUES_RUNNERS_FEED_H_
#define PIPELINE_QUEUES_RUNNERS_FEED_H_

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "pipeline/runner.h"
#include "src/queues/queue_resource.h"

namespace pipeline::internal {

// Not thread-safe.
class Feed {
 public:
  struct End {};
  // Elements to enqueue, a request to make of input(), or the end.
  using Action = std::variant<Run, Request, End>;

  virtual ~Feed() = default;

  // The queue that it draws from, or null.
  virtual std::shared_ptr<QueueResource> input() const { return nullptr; }
  // `answer` is the finished request that the last call returned, or null.
  virtual Action Next(const QueueResource& output, Request* answer) = 0;
};

// The other kinds are made by the constructors of Producer.
std::unique_ptr<Feed> FilenameFeed(std::vector<std::string> names,
                                   const FilenameOptions& options);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_RUNNERS_FEED_H_
