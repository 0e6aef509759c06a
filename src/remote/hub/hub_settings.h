// The Hub's address and the user's token, from the options, and then from the
// variables and the file that huggingface_hub reads.

#ifndef PIPELINE_REMOTE_HUB_HUB_SETTINGS_H_
#define PIPELINE_REMOTE_HUB_HUB_SETTINGS_H_

#include <string>

#include "pipeline/stores.h"

namespace pipeline::internal {

struct HubSettings {
  std::string endpoint{};    // Without a final slash.
  std::string token{};       // Empty for anonymous access.
  std::string token_file{};  // Empty if the token is from elsewhere.
  bool offline = false;
  HttpOptions http{};
};

HubSettings ResolveHubSettings(const HubOptions& options);

// Empty if there is no such file.
std::string ReadHubToken(const std::string& file);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_HUB_HUB_SETTINGS_H_
