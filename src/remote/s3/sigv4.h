// AWS Signature Version 4, for S3 requests that are a GET with no body.
// libcurl has a signer too, but what that signs differs between its versions.

#ifndef PIPELINE_REMOTE_S3_SIGV4_H_
#define PIPELINE_REMOTE_S3_SIGV4_H_

#include <chrono>
#include <map>
#include <string>
#include <string_view>

namespace pipeline::internal {

struct AwsKeys {
  bool operator==(const AwsKeys&) const = default;

  std::string id{};  // Empty for anonymous access.
  std::string secret{};
  std::string token{};
};

// By lower-case name.
using HttpHeaders = std::map<std::string, std::string>;

// Signs `url` and all of `headers`. Returns those headers with the ones that S3
// requires added: host, authorization and x-amz-*. Thread-safe.
HttpHeaders SignS3Request(std::string_view url, HttpHeaders headers,
                          const AwsKeys& keys, std::string_view region,
                          std::chrono::system_clock::time_point time);

// The 32 bytes of a hash. Neither function may be called under ProcessMutex().
std::string Sha256(std::string_view data);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_SIGV4_H_
