#include "src/remote/client.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <random>
#include <utility>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/secrets.h"
#include "src/base/system/process.h"
#include "src/base/url.h"
#include "src/io/file.h"
#include "src/io/hub/hub_url.h"
#include "src/remote/response.h"
#include "src/remote/s3/s3_xml.h"
#include "src/remote/s3/sigv4.h"

namespace pipeline::internal {
namespace {

// Where libcurl was built need not be where it runs.
std::string SystemCertificates() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",
                           "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

void CheckSeconds(std::string_view name, double seconds, double min) {
  constexpr double kMax = 1e8;
  if (seconds >= min && seconds <= kMax) return;
  FailArgument("{} is {:g}, but must be from {:g} to {:.0f}.", name, seconds,
               min, kMax);
}

// The scheme, host and port.
std::string OriginOf(std::string_view url) {
  const std::string clean = RedactUrl(url);
  return Lowered(clean.substr(0, clean.find('/', clean.find("://") + 3)));
}

std::string DescribeResponse(const HttpResponse& response) {
  if (response.failure) {
    std::string text(response.failure->message());
    if (text.ends_with('.')) text.pop_back();
    return text;
  }
  // The rest of the body may repeat the request, with its signature.
  const std::string code = S3ErrorField(response.error_body, "Code");
  const bool plain =
      !code.empty() && code.size() < 64 && PercentEncode(code) == code;
  return fmt::format("The server answered with status {}{}", response.status,
                     plain ? " (" + code + ")" : "");
}

Code CodeOfStatus(int status) {
  switch (status) {
    case 401:
    case 403:
    case 407:
      return Code::kPermissionDenied;
    case 404:
    case 410:
      return Code::kNotFound;
    case 400:
    case 414:
      return Code::kInvalidArgument;
    default:
      return Code::kFailedPrecondition;
  }
}

// S3's codes for a time-out or throttling, which AWS's SDKs retry whatever the
// status is.
bool IsTransientS3Code(std::string_view code) {
  constexpr std::array<std::string_view, 12> kCodes = {
      "RequestTimeout",
      "RequestTimeoutException",
      "PriorRequestNotComplete",
      "SlowDown",
      "Throttling",
      "ThrottlingException",
      "ThrottledException",
      "RequestThrottled",
      "RequestThrottledException",
      "RequestLimitExceeded",
      "BandwidthLimitExceeded",
      "TooManyRequestsException"};
  return std::find(kCodes.begin(), kCodes.end(), code) != kCodes.end();
}

// S3 redirects to the bucket's region, which needs another signature.
bool NamesAnotherRegion(const HttpRequest& sent, const HttpResponse& response) {
  const std::string_view region = response.Header("x-amz-bucket-region");
  return !sent.secrets.aws_region.empty() && !region.empty() &&
         region != sent.secrets.aws_region;
}

void SleepUntil(SteadyTime time, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  WaitForStorage(
      never, lock, stop, [] { return false; }, time);
}

// From 0 to 1. It keeps ranks that failed together from coming back together.
double Jitter() { return std::ldexp(std::random_device()(), -32); }

}  // namespace

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)) {
  CheckSeconds("retry_seconds", options_.retry_seconds, 0);
  CheckSeconds("stall_seconds", options_.stall_seconds, 0.001);
  for (const auto& [name, value] : options_.headers) {
    if (name.empty() || PercentEncode(name, "!#$%&'*+^`|") != name) {
      FailArgument("A header's name is empty, or holds a colon or a space.");
    }
    if (value.find_first_of({"\r\n\0", 3}) != std::string::npos) {
      FailArgument("The header {} holds a line break.", Quote(name));
    }
    NoteSecret(value.substr(value.rfind(' ') + 1));  // As after "Bearer".
  }
  std::string& ca_file = options_.ca_file;
  if (!ca_file.empty()) {
    if (access(ca_file.c_str(), R_OK) != 0) FailErrno("open", ca_file);
    ca_file = std::filesystem::absolute(ca_file);
    return;
  }
  ca_file = GetEnv("SSL_CERT_FILE");
  if (ca_file.empty()) ca_file = GetEnv("CURL_CA_BUNDLE");
  if (ca_file.empty()) ca_file = SystemCertificates();
  ca_folder_ = GetEnv("SSL_CERT_DIR");
}

HttpRequest HttpClient::Complete(HttpRequest request) const {
  request.ca_file = options_.ca_file;
  request.ca_folder = ca_folder_;
  request.stall_seconds = options_.stall_seconds;
  HttpSecrets& secrets = request.secrets;
  if (request.left_origin) {
    secrets = {};
    return request;
  }
  const bool sign =
      !secrets.aws_keys.id.empty() &&
      std::ranges::none_of(options_.headers, [](const auto& header) {
        return EqualsLowered(header.first, "authorization");
      });
  // Only the headers that S3 requires to be signed are, since proxies rewrite
  // others. libcurl does not send an empty one.
  HttpHeaders to_sign;
  for (const auto& [name, value] : options_.headers) {
    const std::string lower = Lowered(name);
    if (sign && (lower == "host" || lower.starts_with("x-amz-"))) {
      if (!TrimSpace(value).empty()) to_sign[lower] = value;
    } else {
      secrets.headers.push_back(fmt::format("{}: {}", name, value));
    }
  }
  if (!sign) return request;
  for (const auto& [name, value] :
       SignS3Request(request.url, std::move(to_sign), secrets.aws_keys,
                     secrets.aws_region, std::chrono::system_clock::now())) {
    secrets.headers.push_back(fmt::format("{}: {}", name, value));
  }
  return request;
}

HttpResponse HttpClient::Send(HttpRequest& request, const BodySink& sink,
                              const std::stop_token& stop) const {
  constexpr int kMaxRedirects = 10;
  for (int redirects = 0;; ++redirects) {
    const HttpRequest sent = Complete(request);
    HttpResponse response = Exchange(sent, sink, stop);
    if (response.failure || response.redirect.empty() ||
        !request.follow_redirects || NamesAnotherRegion(sent, response)) {
      return response;
    }
    const std::string from = OriginOf(request.url);
    const std::string to = OriginOf(response.redirect);
    const char* refusal = nullptr;
    if (redirects == kMaxRedirects) {
      refusal = "The server redirects without end";
    } else if (!IsHttp(response.redirect)) {
      refusal = "The server redirects to something other than HTTP";
    } else if (from.starts_with("https:") && !to.starts_with("https:")) {
      refusal = "The server redirects from HTTPS to plain HTTP";
    }
    if (refusal != nullptr) {
      response.failure.emplace(Code::kFailedPrecondition, refusal);
      return response;
    }
    if (to != from) request.left_origin = true;
    request.url = response.redirect;
  }
}

bool IsTransient(const HttpResponse& response) {
  const int status = response.status;
  // A refusal stands, even if its explanation was cut off.
  if (status / 100 == 4) {
    return status == 408 || status == 429 ||
           IsTransientS3Code(S3ErrorField(response.error_body, "Code"));
  }
  if (response.failure) return response.failure->code() == Code::kUnavailable;
  return status / 100 == 5 && status != 501 && status != 505;
}

void FailResponse(std::string_view name, const HttpResponse& response,
                  std::string_view advice) {
  const bool broken = response.failure && response.status / 100 != 4;
  Fail(broken ? response.failure->code() : CodeOfStatus(response.status),
       "Cannot read {}. {}.{}{}", Quote(name), DescribeResponse(response),
       advice.empty() ? "" : " ", advice);
}

void Backoff::NoteProgress() {
  failures_ = 0;
  since_ = std::chrono::steady_clock::now();
}

void Backoff::Pause(const HttpResponse& response, const std::stop_token& stop) {
  constexpr double kFirstPause = 0.05;
  constexpr double kLongestPause = 5;
  constexpr double kUnreachableSeconds = 5;
  const SteadyTime now = std::chrono::steady_clock::now();
  const double spent = std::chrono::duration<double>(now - since_).count();
  first_contact_ = first_contact_ && response.unreachable;
  const double left =
      (first_contact_ ? std::min(seconds_, kUnreachableSeconds) : seconds_) -
      spent;
  ++failures_;
  // A rate limit's window may be longer than retry_seconds: the Hugging Face
  // Hub's is 300 s. So only a part of that wait counts against the time left.
  constexpr double kQuotaPatience = 5;
  const std::optional<double> quota_reset = RateLimitSeconds(response);
  const double asked =
      std::max(RetryAfterSeconds(response), quota_reset.value_or(0));
  // With hf:// none of it does, since many ranks may need many windows.
  constexpr double kLongestWindow = 3600;
  if (IsHubUrl(name_) && seconds_ > 0 && quota_reset > 0 &&
      asked <= kLongestWindow) {
    SleepUntil(now + SteadySeconds(asked * (1 + Jitter() / 50)), stop);
    NoteProgress();
    return;
  }
  const double counted = quota_reset ? asked / kQuotaPatience : asked;
  if (left <= 0 || counted > left) {
    Fail(Code::kUnavailable, "Cannot read {}, after {} {} in {:.1f} s. {}.{}",
         Quote(name_), failures_, failures_ == 1 ? "try" : "tries", spent,
         DescribeResponse(response),
         asked == 0
             ? ""
             : fmt::format(" Its {} header asks for a wait of {:.0f} s, which "
                           "is more than retry_seconds={:g} allows. Raise "
                           "that, or try again later.",
                           asked == quota_reset ? "RateLimit" : "Retry-After",
                           asked, seconds_));
  }
  Extend(SteadySeconds(asked - counted));
  const double pause =
      std::min(std::ldexp(kFirstPause, std::min(failures_, 16) - 1),
               kLongestPause) *
      (0.5 + Jitter() / 2);
  SleepUntil(now + SteadySeconds(asked + std::min(pause, left - counted)),
             stop);
}

}  // namespace pipeline::internal
