#include "src/queues/stoppable.h"

#include <optional>
#include <utility>

namespace pipeline::internal {
namespace {

struct StoppableRequest : Request {
  std::shared_ptr<QueueResource> queue;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

}  // namespace

void StartStoppable(std::shared_ptr<QueueResource> queue, Request&& wanted,
                    const std::stop_token& stop,
                    std::function<void(RequestPtr)> on_finish) {
  const auto request = std::make_shared<StoppableRequest>();
  static_cast<Request&>(*request) = std::move(wanted);
  request->queue = std::move(queue);
  request->on_finish = [request, finish = std::move(on_finish)] {
    finish(request);
  };
  request->on_stop.emplace(stop, [weak = std::weak_ptr(request)] {
    if (const auto alive = weak.lock()) alive->queue->core().GiveUp(alive);
  });
  request->queue->core().Start(request);
  // If the stop came before Start(), the callback found nothing to cancel.
  if (stop.stop_requested()) request->queue->core().GiveUp(request);
}

}  // namespace pipeline::internal
