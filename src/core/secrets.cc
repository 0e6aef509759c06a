#include "src/core/secrets.h"

#include <mutex>
#include <set>

#include "src/core/process.h"

namespace pipeline::internal {
namespace {

// Under ProcessMutex().
std::set<std::string>& KnownSecrets() {
  static constinit std::set<std::string>* secrets = nullptr;
  if (secrets == nullptr) secrets = new std::set<std::string>;
  return *secrets;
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
  // Backwards, a secret comes before any that it begins with.
  for (auto secret = KnownSecrets().rbegin(); secret != KnownSecrets().rend();
       ++secret) {
    for (size_t at = text.find(*secret); at < text.size();
         at = text.find(*secret, at)) {
      text.replace(at, secret->size(), "...");
    }
  }
  return text;
}

}  // namespace pipeline::internal
