#include "src/remote/s3/sha256.h"

#include <sodium/core.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_hash_sha256.h>

#include <atomic>
#include <mutex>

#include "src/base/fail.h"
#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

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

}  // namespace

std::string Sha256(std::string_view data) {
  StartSodium();
  std::string digest(crypto_hash_sha256_BYTES, '\0');
  crypto_hash_sha256(SodiumOutput(digest), SodiumInput(data), data.size());
  return digest;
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

}  // namespace pipeline::internal
