#include "pipeline/internal/async_call.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include "pipeline/error.h"
#include "python/bindings/bindings.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

using internal::AsyncCall;
using internal::AsyncResult;

// Tells an event loop of a result through a descriptor, so that the thread
// which finishes the call needs no GIL.
class Mailbox {
 public:
  Mailbox() : descriptor_(eventfd(0, EFD_CLOEXEC)) {
    if (descriptor_ >= 0) return;
    throw Error(Code::kResourceExhausted,
                "Each awaited queue call needs a file descriptor: " +
                    std::generic_category().message(errno) + ".");
  }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void Put(AsyncResult result) {
    const std::lock_guard lock(mutex_);
    result_.emplace(std::move(result));
    eventfd_write(descriptor_, 1);
  }

  // Only once the descriptor is readable.
  AsyncResult Take() {
    const std::lock_guard lock(mutex_);
    return std::move(result_.value());
  }

 private:
  int descriptor_;
  std::mutex mutex_;
  std::optional<AsyncResult> result_;
};

class PostToMailbox : public internal::AsyncHandler {
 public:
  explicit PostToMailbox(std::shared_ptr<Mailbox> mailbox)
      : mailbox_(std::move(mailbox)) {}

  void Post(AsyncResult result) override { mailbox_->Put(std::move(result)); }

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

class PendingCall {
 public:
  PendingCall(const Queue& queue, AsyncCall::Method method,
              const nb::list& elements, int64_t count, bool lengths,
              const std::string& device, int64_t max_batch_bytes) {
    internal::StartAsync(
        {.queue = queue,
         .method = method,
         .elements = ToTuple(elements),
         .count = count,
         .dequeue_options = {lengths, device, max_batch_bytes}},
        std::make_unique<PostToMailbox>(mailbox_), abandon_.get_token());
  }
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  ~PendingCall() { Abandon(); }

  int descriptor() const { return mailbox_->descriptor(); }

  nb::object Take() {
    std::exception_ptr error;
    const std::optional<Tuple> result =
        Unlocked([&] { return mailbox_->Take().Take(error); });
    if (error) std::rethrow_exception(error);
    return ToPython(result);
  }

  // Elements that were dequeued and not taken go back.
  void Abandon() {
    abandon_.request_stop();
    mailbox_ = nullptr;
  }

 private:
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::stop_source abandon_;
};

}  // namespace

void BindAsyncCall(nb::module_& module) {
  using Method = AsyncCall::Method;
  nb::enum_<Method>(module, "Method")
      .value("ENQUEUE", Method::kEnqueue)
      .value("ENQUEUE_MANY", Method::kEnqueueMany)
      .value("DEQUEUE", Method::kDequeue)
      .value("DEQUEUE_MANY", Method::kDequeueMany)
      .value("DEQUEUE_UP_TO", Method::kDequeueUpTo)
      .value("CLOSE", Method::kClose);
  nb::class_<PendingCall>(module, "PendingCall")
      .def(nb::init<const Queue&, Method, const nb::list&, int64_t, bool,
                    const std::string&, int64_t>())
      .def("fileno", &PendingCall::descriptor)
      .def("take", &PendingCall::Take)
      .def("abandon", &PendingCall::Abandon);
}

}  // namespace pipeline::python
