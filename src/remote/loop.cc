#include "src/remote/loop.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <cstdlib>
#include <new>
#include <thread>
#include <unordered_map>
#include <utility>

#include "src/base/fail.h"
#include "src/base/system/cores.h"
#include "src/io/descriptor.h"
#include "src/remote/libcurl.h"
#include "src/remote/transfer.h"

namespace pipeline::internal {
namespace {

namespace asio = boost::asio;
using TransferPtr = std::shared_ptr<CurlTransfer>;

// A loop decrypts about a gigabyte a second.
constexpr int kCoresPerLoop = 4;
constexpr int kMaxLoops = 8;

// A loop holds its mutex while it is inside libcurl. fork() and exit() take
// them all, since OpenSSL has locks that a child would find held, and state
// that exit() frees.
constinit std::array<std::mutex, kMaxLoops> loop_mutexes;

void LockLoops() {
  for (std::mutex& curl_mutex : loop_mutexes) curl_mutex.lock();
}

void UnlockLoops() {
  for (std::mutex& curl_mutex : loop_mutexes) curl_mutex.unlock();
}

[[gnu::constructor]] void GuardLoopsFromFork() {
  pthread_atfork(LockLoops, UnlockLoops, UnlockLoops);
}

// The caller holds the first mutex.
void StartCurl() {
  static constinit bool started = false;
  if (started) return;
  Curl().global_init(CURL_GLOBAL_DEFAULT);
  started = true;
  std::ignore = std::atexit(LockLoops);  // Runs before OpenSSL's handler.
}

// If memory runs out, the transfer stalls, and the request is then retried.
template <typename Work>
void DespiteFailedAllocation(const Work& work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    return;
  }
}

// Never destroyed.
class Loop {
 public:
  Loop(std::mutex& curl_mutex, int64_t max_sockets)
      : curl_mutex_(&curl_mutex), multi_(Curl().multi_init()) {
    Curl().multi_setopt(multi_, CURLMOPT_SOCKETFUNCTION, OnSocket);
    Curl().multi_setopt(multi_, CURLMOPT_SOCKETDATA, this);
    Curl().multi_setopt(multi_, CURLMOPT_TIMERFUNCTION, OnTimer);
    Curl().multi_setopt(multi_, CURLMOPT_TIMERDATA, this);
    Curl().multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 128L);
    Curl().multi_setopt(multi_, CURLMOPT_MAX_TOTAL_CONNECTIONS, max_sockets);
    StartingThread([this] { std::thread([this] { Run(); }).detach(); });
  }

  HttpResponse Perform(const TransferPtr& transfer,
                       const std::stop_token& stop) {
    Post([this, transfer] { Add(transfer); });
    ++load_;
    return transfer->Wait(
        stop, [&] { Post([this, transfer] { Cancel(transfer); }); });
  }

  int load() const { return load_; }

 private:
  // libcurl owns the socket, and says what to wait for.
  struct Watch {
    asio::posix::stream_descriptor socket;
    int wanted = 0;
    int armed = 0;
  };

  void Run() {
    pthread_setname_np(pthread_self(), "infeed-http");
    sigset_t all;  // OpenSSL's writes raise SIGPIPE.
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const auto busy = asio::make_work_guard(context_);
    while (true) {
      DespiteFailedAllocation([this] { context_.run(); });
    }
  }

  void Post(std::function<void()> work) {
    asio::post(context_, [this, work = std::move(work)] {
      const std::lock_guard lock(*curl_mutex_);
      work();
    });
  }

  void Add(const TransferPtr& transfer) {
    CURL* easy = nullptr;
    DespiteFailedAllocation([&] {
      CURL* begun = transfer->Begin();
      if (begun != nullptr) transfers_[begun] = transfer;
      easy = begun;
    });
    if (easy != nullptr) {
      Curl().easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, OnClose);
      Curl().easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, this);
      if (Curl().multi_add_handle(multi_, easy) == CURLM_OK) return;
    }
    transfers_.erase(easy);
    --load_;
    transfer->End(CURLE_OUT_OF_MEMORY);
  }

  void Cancel(const TransferPtr& transfer) {
    for (const auto& [easy, candidate] : transfers_) {
      if (candidate == transfer) return Remove(easy, CURLE_ABORTED_BY_CALLBACK);
    }
  }

  void Remove(CURL* easy, CURLcode result) {
    Curl().multi_remove_handle(multi_, easy);
    --load_;
    transfers_.extract(easy).mapped()->End(result);
  }

  void Act(curl_socket_t socket, int events) {
    const std::lock_guard lock(*curl_mutex_);
    int count = 0;
    Curl().multi_socket_action(multi_, socket, events, &count);
    while (const CURLMsg* message = Curl().multi_info_read(multi_, &count)) {
      if (message->msg != CURLMSG_DONE) continue;
      Remove(message->easy_handle, message->data.result);
    }
  }

  void Arm(const std::shared_ptr<Watch>& watch) {
    static_assert(CURL_POLL_IN == CURL_CSELECT_IN &&
                  CURL_POLL_OUT == CURL_CSELECT_OUT);
    for (const int event : {CURL_POLL_IN, CURL_POLL_OUT}) {
      if ((watch->wanted & ~watch->armed & event) == 0) continue;
      watch->armed |= event;
      watch->socket.async_wait(
          event == CURL_POLL_IN ? asio::posix::descriptor_base::wait_read
                                : asio::posix::descriptor_base::wait_write,
          [this, watch, event](const boost::system::error_code& error) {
            watch->armed &= ~event;
            if ((watch->wanted & event) == 0) return;
            Act(watch->socket.native_handle(),
                error ? CURL_CSELECT_ERR : event);
            Arm(watch);
          });
    }
  }

  void Follow(curl_socket_t socket, int what) {
    if (what == CURL_POLL_REMOVE) {
      const auto entry = watches_.extract(socket);
      if (!entry || !entry.mapped()) return;
      entry.mapped()->wanted = 0;
      entry.mapped()->socket.release();
      return;
    }
    std::shared_ptr<Watch>& watch = watches_[socket];
    if (!watch) {
      watch = std::make_shared<Watch>(
          Watch{asio::posix::stream_descriptor(context_)});
      boost::system::error_code ignored;  // Waiting reports it.
      watch->socket.assign(socket, ignored);
    }
    watch->wanted = what;
    Arm(watch);
  }

  void SetTimer(std::chrono::milliseconds delay) {
    timer_.cancel();
    if (delay.count() < 0) return;
    timer_.expires_after(delay);
    timer_.async_wait([this](const boost::system::error_code& error) {
      if (!error) Act(CURL_SOCKET_TIMEOUT, 0);
    });
  }

  static int OnSocket(CURL* /*easy*/, curl_socket_t socket, int what,
                      void* self, void* /*assigned*/) {
    DespiteFailedAllocation(
        [=] { static_cast<Loop*>(self)->Follow(socket, what); });
    return 0;
  }

  // libcurl may close a socket before it says to stop watching it, by when the
  // number can be another thread's.
  static int OnClose(void* self, curl_socket_t socket) {
    OnSocket(nullptr, socket, CURL_POLL_REMOVE, self, nullptr);
    return close(socket);
  }

  // NOLINTNEXTLINE(google-runtime-int): libcurl's type.
  static int OnTimer(CURLM* /*multi*/, long milliseconds, void* self) {
    DespiteFailedAllocation([=] {
      static_cast<Loop*>(self)->SetTimer(
          std::chrono::milliseconds(milliseconds));
    });
    return 0;
  }

  std::mutex* curl_mutex_;
  asio::io_context context_{1};
  asio::steady_timer timer_{context_};
  CURLM* multi_;
  std::atomic<int> load_ = 0;
  std::unordered_map<CURL*, TransferPtr> transfers_;
  std::unordered_map<curl_socket_t, std::shared_ptr<Watch>> watches_;
};

// A forked child leaves its parent's loops, and their connections, alone.
class Loops {
 public:
  Loop& LeastLoaded() {
    constexpr int kBusy = 4;
    const std::lock_guard lock(mutex_);
    const auto idlest = std::ranges::min_element(loops_, {}, &Loop::load);
    if (idlest != loops_.end() &&
        ((*idlest)->load() < kBusy || loops_.size() == max_loops_)) {
      return **idlest;
    }
    const std::lock_guard curl_mutex(loop_mutexes[0]);
    StartCurl();
    loops_.reserve(max_loops_);
    const int64_t sockets =
        DescriptorLimit() / 2 / static_cast<int64_t>(max_loops_);
    return *loops_.emplace_back(new Loop(loop_mutexes.at(loops_.size()),
                                         std::max<int64_t>(sockets, 1)));
  }

 private:
  std::mutex mutex_;
  std::vector<Loop*> loops_;
  size_t max_loops_ =
      std::clamp(RecentDefaultThreads() / kCoresPerLoop, 1, kMaxLoops);
};

}  // namespace

HttpResponse Exchange(const HttpRequest& request, const BodySink& sink,
                      const std::stop_token& stop) {
  if (stop.stop_requested()) Fail(Code::kCancelled, "Reading was stopped.");
  return PerProcess<Loops>().LeastLoaded().Perform(
      std::make_shared<CurlTransfer>(request, sink), stop);
}

}  // namespace pipeline::internal
