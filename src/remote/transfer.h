// An exchange as libcurl sees it. The loop's thread makes all of its calls to
// libcurl.

#ifndef PIPELINE_REMOTE_TRANSFER_H_
#define PIPELINE_REMOTE_TRANSFER_H_

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

#include "src/io/io_threads.h"
#include "src/remote/loop.h"

namespace pipeline::internal {

class CurlTransfer {
 public:
  CurlTransfer(HttpRequest request, const BodySink& sink);

  // For the loop's thread. Begin() returns null if it fails.
  CURL* Begin();
  void End(CURLcode result);

  // For the requesting thread. Once it has returned or thrown, the sink is
  // never called again. If that is before End(), it has called `cancel`.
  HttpResponse Wait(const std::stop_token& stop,
                    const std::function<void()>& cancel);

 private:
  static size_t OnHeader(char* data, size_t size, size_t count, void* self);
  static size_t OnBody(char* data, size_t size, size_t count, void* self);
  void NoteFailure(CURLcode result);

  const HttpRequest request_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_;

  std::mutex mutex_;
  std::condition_variable_any ended_;
  const BodySink* sink_;  // Null when nobody waits.
  HttpResponse response_;
  std::exception_ptr sink_error_;
  SteadyTime last_activity_ = std::chrono::steady_clock::now();
  bool enough_ = false;  // The body was cut off on purpose.
  bool done_ = false;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_TRANSFER_H_
