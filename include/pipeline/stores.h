// The Hugging Face Hub, S3 keys that expire, and schemes that nobody has
// registered. See docs/remote.md. All functions are thread-safe.

#ifndef PIPELINE_STORES_H_
#define PIPELINE_STORES_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/file_system.h"

namespace pipeline {

// What is left empty comes from where huggingface_hub looks for it.
struct HubOptions {
  std::string endpoint{};
  std::string token{};
  bool anonymous = false;  // As it is when no token is found.
  HttpOptions http{};
};

// What reads hf://datasets/OWNER/NAME@REVISION/PATH, with other than the
// default settings.
std::shared_ptr<FileSystem> HubFileSystem(const HubOptions& options = {});

// The specs, with the commit that each hf:// one stands for now in place of its
// branch or tag. Sources do this themselves.
std::vector<std::string> PinRevisions(std::vector<std::string> specs);

struct S3Keys {
  std::string access_key_id{};
  std::string secret_access_key{};
  std::string session_token{};
  // Without it, the keys are used until the server refuses them.
  std::optional<std::chrono::system_clock::time_point> expires{};
};

// Signs with what `keys` gives. That is called for the first request, before
// the keys expire and after a refusal, on a thread that may block.
std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options,
                                         std::function<S3Keys()> keys);

// A role, SSO or credential_process that AWS's settings name.
struct S3Role {
  std::string profile;  // Empty for the role of AWS_ROLE_ARN.
  std::string credentials_file;
  std::string config_file;
};

// Has `keys` get the keys of such roles, as Python does through botocore. Empty
// keys mean anonymous access. Without it, a profile that names one is refused.
void SetS3RoleKeys(std::function<S3Keys(const S3Role&)> keys);

// Has it serve the schemes that are neither built in nor registered, as Python
// does through fsspec. For one that it does not know, Stat("scheme://") throws.
void SetFallbackFileSystem(std::shared_ptr<FileSystem> file_system);

}  // namespace pipeline

#endif  // PIPELINE_STORES_H_
