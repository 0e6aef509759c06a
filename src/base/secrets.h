// The keys that this process has been given, so that they can be kept out of
// the source code that a graph dump holds. Thread-safe.

#ifndef PIPELINE_BASE_SECRETS_H_
#define PIPELINE_BASE_SECRETS_H_

#include <string>
#include <string_view>

namespace pipeline::internal {

void NoteSecret(std::string_view secret);
// With "..." in place of each.
std::string HideSecrets(std::string text);

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_SECRETS_H_
