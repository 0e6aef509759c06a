#include "src/base/secrets.h"

#include <functional>
#include <mutex>
#include <set>

#include "src/base/system/process.h"

namespace pipeline::internal {
namespace {

// In descending order, so a secret is hidden before any that is a prefix of it.
using SecretSet = std::set<std::string, std::greater<>>;

// Under ProcessMutex().
SecretSet& KnownSecrets() {
  static auto& secrets = *new SecretSet;
  return secrets;
}

}  // namespace

void NoteSecret(std::string_view secret) {
  constexpr size_t kShortest = 6;  // Shorter ones would match ordinary code.
  if (secret.size() < kShortest) return;
  const std::lock_guard lock(ProcessMutex());
  KnownSecrets().emplace(secret);
}

std::string HideSecrets(std::string text) {
  const std::lock_guard lock(ProcessMutex());
  for (const std::string& secret : KnownSecrets()) {
    for (size_t at = text.find(secret); at < text.size();
         at = text.find(secret, at)) {
      text.replace(at, secret.size(), "...");
    }
  }
  return text;
}

}  // namespace pipeline::internal
