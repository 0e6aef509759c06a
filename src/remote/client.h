// HTTP requests with redirects, certificates, signing and back-off.

#ifndef PIPELINE_REMOTE_CLIENT_H_
#define PIPELINE_REMOTE_CLIENT_H_

#include <chrono>
#include <stop_token>
#include <string>
#include <string_view>

#include "pipeline/file_system.h"
#include "src/io/io_threads.h"
#include "src/remote/loop.h"

namespace pipeline::internal {

// Thread-safe.
class HttpClient {
 public:
  // Throws InvalidArgument for bad options.
  explicit HttpClient(HttpOptions options);

  // One attempt, through any redirects. Each of those updates the request's
  // `url` and `left_origin` before the next exchange begins.
  HttpResponse Send(HttpRequest& request, const BodySink& sink,
                    const std::stop_token& stop) const;

  const HttpOptions& options() const { return options_; }

 private:
  // With the options applied, and signed if it has keys.
  HttpRequest Complete(HttpRequest request) const;

  HttpOptions options_;
  std::string ca_folder_;
};

// Whether the failure or the status is one that a retry may cure.
bool IsTransient(const HttpResponse& response);

// Throws the error for a failed response. `advice` may be empty.
[[noreturn]] void FailResponse(std::string_view name,
                               const HttpResponse& response,
                               std::string_view advice);

// Exponential back-off between the attempts at one request.
class Backoff {
 public:
  // At `first_contact`, a server that cannot be reached is more likely a
  // mistake than an outage, and gets only a few seconds.
  Backoff(std::string_view name, double seconds, bool first_contact)
      : name_(name), seconds_(seconds), first_contact_(first_contact) {}

  // New bytes have arrived, so the time and the pauses start anew.
  void NoteProgress();
  // Allows this much more time.
  void Extend(SteadyTime::duration time) { since_ += time; }
  // The failures since the last progress.
  int failures() const { return failures_; }
  // Sleeps after a transient failure. Throws Unavailable if time is up, or
  // would be before the wait that the server asks for ends. The Hub's rate
  // limits are waited out for as many windows as it takes.
  void Pause(const HttpResponse& response, const std::stop_token& stop);

 private:
  std::string_view name_;
  double seconds_;
  bool first_contact_;
  int failures_ = 0;
  SteadyTime since_ = std::chrono::steady_clock::now();
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_CLIENT_H_
