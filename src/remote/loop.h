// One HTTP exchange, run by libcurl on a Boost.Asio loop that keeps connections
// alive. It neither retries nor follows redirects.

#ifndef PIPELINE_REMOTE_LOOP_H_
#define PIPELINE_REMOTE_LOOP_H_

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/error.h"
#include "src/remote/s3/sigv4.h"

namespace pipeline::internal {

// What must not reach another host.
struct HttpSecrets {
  bool operator==(const HttpSecrets&) const = default;

  std::vector<std::string> headers{};
  std::string user{};
  std::string password{};
  // With keys, HttpClient signs the request for S3.
  AwsKeys aws_keys{};
  std::string aws_region{};
};

// Always a GET.
struct HttpRequest {
  std::string url{};
  std::string range{};  // Such as "0-99".
  // Otherwise it asks for no encoding. The body is never decoded.
  bool accept_gzip = false;
  HttpSecrets secrets{};
  // For HttpClient. `left_origin` says that a redirect has changed the scheme,
  // host or port, after which no secrets are sent.
  bool left_origin = false;
  bool follow_redirects = true;
  std::string ca_file{};
  std::string ca_folder{};
  double stall_seconds = 0;
};

struct HttpResponse {
  // By its lower-case name. Empty if it is absent.
  std::string_view Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : std::string_view{found->second};
  }
  // Other successes, such as 202 and 204, do not carry the file.
  bool ok() const { return status == 200 || status == 203 || status == 206; }

  int status = 0;  // 0 if there was no answer.
  std::map<std::string, std::string> headers;
  std::string redirect;    // A whole URL.
  std::string error_body;  // Its beginning, unless ok().
  // Why the exchange broke off. Only Unavailable is worth another try.
  std::optional<Error> failure;
  bool unreachable = false;  // No connection was made.
};

// Gets the body of an ok() response in parts, on the loop's thread, and returns
// whether it wants more. It may throw.
using BodySink = std::function<bool(const HttpResponse&, std::string_view)>;

// Blocks. Throws Cancelled after `stop`.
HttpResponse Exchange(const HttpRequest& request, const BodySink& sink,
                      const std::stop_token& stop);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_LOOP_H_
