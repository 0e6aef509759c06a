// SHA-256 and its HMAC, from libsodium. Unlike OpenSSL's, they take no lock
// that fork() could leave held, and use no state that exit() frees.

#ifndef PIPELINE_REMOTE_S3_SHA256_H_
#define PIPELINE_REMOTE_S3_SHA256_H_

#include <string>
#include <string_view>

namespace pipeline::internal {

// Each returns 32 bytes. Thread-safe, but not to be called under
// ProcessMutex().
std::string Sha256(std::string_view data);
std::string HmacSha256(std::string_view key, std::string_view data);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_SHA256_H_
