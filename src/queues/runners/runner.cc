#include "pipeline/runner.h"

#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "src/base/access.h"
#include "src/base/fail.h"
#include "src/queues/runners/coordinator.h"

namespace pipeline {
namespace {

using internal::CoordinatorImpl;
using internal::Fail;
using internal::FailArgument;

CoordinatorImpl& Usable(CoordinatorImpl& impl) {
  if (impl.inherited()) {
    Fail(Code::kFailedPrecondition,
         "This Coordinator was made before a fork, and its threads are not in "
         "this process. Make a new one.");
  }
  return impl;
}

}  // namespace

Coordinator::Coordinator(std::shared_ptr<Executor> executor) {
  if (!executor) FailArgument("A Coordinator's executor is null.");
  impl_ = std::make_shared<CoordinatorImpl>(std::move(executor));
}

Coordinator::~Coordinator() {
  if (!impl_->inherited() && !impl_->IsCaller()) {
    impl_->Shutdown();
    return;
  }
  // A thread cannot join itself, and a forked child cannot join its parent's.
  RequestStop();
  impl_->Leak();
}

void Coordinator::RequestStop(std::exception_ptr error) {
  if (!impl_->inherited()) impl_->RequestStop(std::move(error));
}

bool Coordinator::ShouldStop() const {
  return impl_->inherited() || impl_->stop_token().stop_requested();
}

std::stop_token Coordinator::stop_token() const {
  if (!impl_->inherited()) return impl_->stop_token();
  std::stop_source stopped;
  stopped.request_stop();
  return stopped.get_token();
}

bool Coordinator::WaitForStop(const Wait& wait) const {
  return ShouldStop() || impl_->WaitForStop(wait);
}

void Coordinator::Join(const Wait& wait) { Usable(*impl_).Join(wait); }

QueueRunner::QueueRunner(Queue queue, const std::vector<Producer>& producers)
    : queue_(std::move(queue)) {
  if (producers.empty()) {
    FailArgument("The runner of {} needs at least one producer.",
                 queue_.name());
  }
  for (const Producer& producer : producers) {
    feeds_.push_back(producer.make_feed_());
  }
}

QueueRunner::QueueRunner(std::unique_ptr<internal::Feed> feed, Queue queue)
    : queue_(std::move(queue)) {
  feeds_.push_back(std::move(feed));
}

QueueRunner::QueueRunner(QueueRunner&&) noexcept = default;
QueueRunner& QueueRunner::operator=(QueueRunner&&) noexcept = default;
QueueRunner::~QueueRunner() = default;

Queue QueueRunner::Start(Coordinator& coordinator) {
  if (feeds_.empty()) {
    Fail(Code::kFailedPrecondition, "The runner has been started before.");
  }
  Usable(*coordinator.impl_).Start(internal::ResourceOf(queue_), feeds_);
  return queue_;
}

QueueRunner FilenameProducer(const Files& files, const FilenameOptions& options,
                             const Location& at) {
  const FIFOQueue queue({DType::kString},
                        {.capacity = options.capacity, .shapes = {Shape{}}},
                        at);
  std::vector<std::string> names;
  internal::ResourceOf(queue)->info().Annotating([&] {
    internal::CheckPositive("epochs", options.epochs.value_or(1));
    if (options.capacity == 0 || (options.capacity < 0 && !options.epochs)) {
      FailArgument(
          "capacity is {}, but must be at least 1. It may be negative, for no "
          "limit, only if there is a number of epochs.",
          options.capacity);
    }
    if (files.specs().empty()) FailArgument("The list of files is empty.");
    for (FileInfo& file : ExpandFiles(files)) {
      names.push_back(std::move(file.name));
    }
  });
  if (!options.epochs) {
    const std::unordered_set<std::string_view> distinct(names.begin(),
                                                        names.end());
    internal::ResourceOf(queue)->empty_files().emplace(distinct.size());
  }
  return {internal::FilenameFeed(std::move(names), options), queue};
}

}  // namespace pipeline
