#include "src/remote/s3/sigv4.h"

#include <sodium/core.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_hash_sha256.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

// Unlike OpenSSL's, libsodium's hashes take no lock that fork() could leave
// held, and use no state that exit() frees.
void StartSodium() {
  static constinit std::atomic<bool> started = false;
  if (started) return;
  // It takes a lock of its own, which a forked child must not find held.
  const std::lock_guard lock(ProcessMutex());
  if (sodium_init() < 0) Fail(Code::kInternal, "libsodium did not start.");
  started = true;
}

const unsigned char* SodiumInput(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* SodiumOutput(std::string& bytes) {
  return reinterpret_cast<unsigned char*>(bytes.data());
}

std::string HmacSha256(std::string_view key, std::string_view data) {
  StartSodium();
  std::string digest(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, SodiumInput(key), key.size());
  crypto_auth_hmacsha256_update(&state, SodiumInput(data), data.size());
  crypto_auth_hmacsha256_final(&state, SodiumOutput(digest));
  return digest;
}

std::string HexDigest(std::string_view digest) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : digest) {
    hex += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return hex;
}

// Such as 20130524T000000Z.
std::string AmzDate(std::chrono::system_clock::time_point time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(
      std::chrono::floor<std::chrono::seconds>(time - day));
  return fmt::format(
      "{:04}{:02}{:02}T{:02}{:02}{:02}Z", static_cast<int>(date.year()),
      static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
      clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

// The host and port, without a port that the scheme implies.
std::string HostHeader(std::string_view scheme, std::string_view authority) {
  const std::string_view usual =
      EqualsLowered(scheme, "https") ? ":443" : ":80";
  if (authority.ends_with(usual)) authority.remove_suffix(usual.size());
  return std::string(authority);
}

// Sorted, and escaped in the one way that the signature allows.
std::string CanonicalQuery(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> parameters;
  while (!query.empty()) {
    std::string_view value = TakeUntil(query, '&');
    if (value.empty()) continue;
    const std::string_view name = TakeUntil(value, '=');
    parameters.emplace_back(PercentEncode(PercentDecode(name)),
                            PercentEncode(PercentDecode(value)));
  }
  std::sort(parameters.begin(), parameters.end());
  std::string canonical;
  for (const auto& [name, value] : parameters) {
    canonical +=
        fmt::format("{}{}={}", canonical.empty() ? "" : "&", name, value);
  }
  return canonical;
}

// Trimmed, with each run of spaces made one.
std::string CanonicalValue(std::string_view value) {
  std::string canonical;
  for (const char c : TrimSpace(value)) {
    if (c != ' ' || !canonical.ends_with(' ')) canonical += c;
  }
  return canonical;
}

}  // namespace

HttpHeaders SignS3Request(std::string_view url, HttpHeaders headers,
                          const AwsKeys& keys, std::string_view region,
                          std::chrono::system_clock::time_point time) {
  const std::string_view scheme = url.substr(0, url.find("://"));
  std::string_view query =
      url.substr(0, url.find('#')).substr(scheme.size() + 3);
  std::string_view path = TakeUntil(query, '?');
  const std::string_view authority = TakeUntil(path, '/');

  const std::string date = AmzDate(time);
  const std::string payload_hash = HexDigest(Sha256(""));
  // Sent as it is signed, so that libcurl's spelling of it does not matter.
  headers.try_emplace("host", HostHeader(scheme, authority));
  headers["x-amz-content-sha256"] = payload_hash;
  headers["x-amz-date"] = date;
  if (!keys.token.empty()) headers["x-amz-security-token"] = keys.token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : headers) {
    lines += fmt::format("{}:{}\n", name, CanonicalValue(value));
    names.append(names.empty() ? "" : ";").append(name);
  }
  // Unlike other services, S3 leaves "//" and ".." in a path as they are.
  const std::string canonical_request = fmt::format(
      "GET\n/{}\n{}\n{}\n{}\n{}", PercentEncode(PercentDecode(path), "/"),
      CanonicalQuery(query), lines, names, payload_hash);

  const std::string_view day = std::string_view{date}.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, region);
  std::string key = HmacSha256("AWS4" + keys.secret, day);
  key = HmacSha256(key, region);
  key = HmacSha256(key, "s3");
  key = HmacSha256(key, "aws4_request");
  const std::string signature = HexDigest(
      HmacSha256(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", date, scope,
                                  HexDigest(Sha256(canonical_request)))));
  headers["authorization"] = fmt::format(
      "AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
      keys.id, scope, names, signature);
  return headers;
}

std::string Sha256(std::string_view data) {
  StartSodium();
  std::string digest(crypto_hash_sha256_BYTES, '\0');
  crypto_hash_sha256(SodiumOutput(digest), SodiumInput(data), data.size());
  return digest;
}

}  // namespace pipeline::internal
