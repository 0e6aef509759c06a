// Requests that hold no thread, and give up when a token says so.

#ifndef PIPELINE_QUEUES_STOPPABLE_H_
#define PIPELINE_QUEUES_STOPPABLE_H_

#include <functional>
#include <memory>
#include <stop_token>

#include "src/queues/queue_resource.h"

namespace pipeline::internal {

// `on_finish` is called once, perhaps before this returns, on whichever thread
// finishes the request. It must not throw.
void StartStoppable(std::shared_ptr<QueueResource> queue, Request&& wanted,
                    const std::stop_token& stop,
                    std::function<void(RequestPtr)> on_finish);

}  // namespace pipeline::internal

#endif  // PIPELINE_QUEUES_STOPPABLE_H_
