// S3's settings, from the options, then the AWS variables, then the profile
// files. No server is ever asked for them.

#ifndef PIPELINE_REMOTE_S3_AWS_SETTINGS_H_
#define PIPELINE_REMOTE_S3_AWS_SETTINGS_H_

#include <functional>
#include <string>

#include "pipeline/file_system.h"
#include "pipeline/stores.h"
#include "src/remote/s3/sigv4.h"

namespace pipeline::internal {

struct AwsProfile {
  // Reads the files now, since tools renew temporary keys in them.
  AwsKeys ReadKeys() const;

  std::string name{};  // Empty if the keys are from elsewhere.
  std::string credentials_file{};
  std::string config_file{};
};

struct AwsSettings {
  std::string endpoint{};  // Empty for AWS itself.
  std::string region{};
  std::string addressing_style{};
  AwsKeys keys{};
  AwsProfile keys_from{};
  std::function<S3Keys()> key_source{};  // If set, there are no `keys`.
  HttpOptions http{};
};

AwsSettings ResolveAwsSettings(const S3Options& options,
                               std::function<S3Keys()> key_source = nullptr);

// Trims them, and notes them as secrets. `source` begins any error.
AwsKeys CheckKeys(AwsKeys keys, std::string_view source);

// Whether it can be a part of a host's name, as a region must.
bool IsHostLabel(std::string_view text);

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_S3_AWS_SETTINGS_H_
