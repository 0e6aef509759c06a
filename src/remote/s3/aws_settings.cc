#include "src/remote/s3/aws_settings.h"

#include <unistd.h>

#include <memory>
#include <mutex>
#include <utility>

#include "pipeline/files.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/secrets.h"
#include "src/base/system/process.h"
#include "src/base/url.h"
#include "src/remote/s3/aws_ini.h"
#include "src/remote/settings.h"

namespace pipeline {
namespace internal {
namespace {

IniFile ReadIni(const std::string& path) {
  if (IsRemote(path) || access(path.c_str(), F_OK) != 0 ||
      path == "/dev/null") {
    return {};
  }
  return ParseAwsIni(ReadFile(path), path);
}

std::string AwsFile(const char* variable, const std::string& usual) {
  return ExpandHome(FirstGiven({GetEnv(variable), "~/.aws/" + usual}));
}

// Both files' settings, with those of the profile's `services` section.
IniSection ReadProfile(const AwsProfile& profile) {
  IniFile config = ReadIni(profile.config_file);
  IniSection settings = ReadIni(profile.credentials_file)[profile.name];
  settings.merge(config["profile " + profile.name]);
  if (profile.name == "default") settings.merge(config["default"]);
  if (settings.contains("services")) {
    settings.merge(config["services " + settings["services"]]);
  }
  return settings;
}

using RoleKeysPtr = std::shared_ptr<const std::function<S3Keys(const S3Role&)>>;

// Under ProcessMutex().
RoleKeysPtr& RoleKeys() {
  static auto& keys = *new RoleKeysPtr;
  return keys;
}

// Empty if this program cannot get the keys of roles.
std::function<S3Keys()> KeysOfRole(S3Role role) {
  const std::lock_guard lock(ProcessMutex());
  if (!RoleKeys()) return nullptr;
  return [keys = RoleKeys(), role = std::move(role)] { return (*keys)(role); };
}

// The setting through which a profile gets keys that it does not hold, or null.
const char* RoleSetting(const IniSection& settings) {
  if (settings.contains("role_arn")) return "role_arn";
  if (settings.contains("aws_access_key_id")) return nullptr;
  for (const char* way :
       {"sso_session", "sso_start_url", "credential_process"}) {
    if (settings.contains(way)) return way;
  }
  return nullptr;
}

}  // namespace

AwsKeys CheckKeys(AwsKeys keys, std::string_view source) {
  if (keys.id.empty() != keys.secret.empty()) {
    FailArgument("{} must give both an access key's id and its secret.",
                 source);
  }
  for (std::string* part : {&keys.id, &keys.secret, &keys.token}) {
    *part = TrimSpace(*part);
    NoteSecret(*part);
    if (part->find_first_of("\r\n") != std::string::npos) {
      FailArgument("{} must give keys without line breaks.", source);
    }
  }
  return keys;
}

bool IsHostLabel(std::string_view text) {
  return !text.empty() && text.size() < 64 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
             std::string_view::npos;
}

AwsKeys AwsProfile::ReadKeys() const {
  IniSection settings = ReadProfile(*this);
  if (const char* way = RoleSetting(settings)) {
    Fail(Code::kUnimplemented,
         "The AWS profile {} gets its keys through {}, which only the Python "
         "package follows. Give S3FileSystem a source of keys, put them in the "
         "environment with `aws configure export-credentials --format env`, or "
         "ask for anonymous access.",
         Quote(name), way);
  }
  return CheckKeys(
      {settings["aws_access_key_id"], settings["aws_secret_access_key"],
       settings["aws_session_token"]},
      "The AWS profile " + Quote(name));
}

AwsSettings ResolveAwsSettings(const S3Options& options,
                               std::function<S3Keys()> key_source) {
  const AwsProfile profile = {
      FirstGiven({options.profile, GetEnv("AWS_PROFILE"),
                  GetEnv("AWS_DEFAULT_PROFILE"), "default"}),
      AwsFile("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
      AwsFile("AWS_CONFIG_FILE", "config")};
  IniSection stored = ReadProfile(profile);
  if (stored.empty() && profile.name != "default") {
    Fail(Code::kNotFound, "There is no AWS profile {} in {} or {}.",
         Quote(profile.name), Quote(profile.credentials_file),
         Quote(profile.config_file));
  }

  AwsSettings settings = {
      .endpoint = options.endpoint,
      .region = FirstGiven({options.region, GetEnv("AWS_REGION"),
                            GetEnv("AWS_DEFAULT_REGION"), stored["region"],
                            "us-east-1"}),
      .addressing_style = FirstGiven(
          {options.addressing_style, stored["s3.addressing_style"], "auto"}),
      .http = options.http};
  settings.http.ca_file = FirstGiven(
      {options.http.ca_file, GetEnv("AWS_CA_BUNDLE"), stored["ca_bundle"]});
  if (Lowered(FirstGiven({GetEnv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                          stored["ignore_configured_endpoint_urls"]})) !=
      "true") {
    settings.endpoint =
        FirstGiven({options.endpoint, GetEnv("AWS_ENDPOINT_URL_S3"),
                    GetEnv("AWS_ENDPOINT_URL"), stored["s3.endpoint_url"],
                    stored["endpoint_url"]});
  }
  if (!settings.endpoint.empty())
    settings.endpoint = CheckEndpoint("The S3", settings.endpoint);
  if (!IsHostLabel(settings.region) &&
      (settings.endpoint.empty() ||
       PercentEncode(settings.region) != settings.region)) {
    FailArgument("{} is not the name of a region.", Quote(settings.region));
  }
  const std::string& style = settings.addressing_style;
  if (style != "auto" && style != "path" && style != "virtual") {
    FailArgument("addressing_style is {}, but must be auto, path or virtual.",
                 Quote(style));
  }

  if (key_source) {
    if (options.anonymous || !options.access_key_id.empty()) {
      FailArgument(
          "Give only one of a source of keys, access_key_id and anonymous.");
    }
    settings.key_source = std::move(key_source);
    return settings;
  }
  if (options.anonymous) return settings;
  settings.keys = CheckKeys(
      {options.access_key_id, options.secret_access_key, options.session_token},
      "The options");
  if (settings.keys.id.empty() && options.profile.empty()) {
    settings.keys =
        CheckKeys({GetEnv("AWS_ACCESS_KEY_ID"), GetEnv("AWS_SECRET_ACCESS_KEY"),
                   GetEnv("AWS_SESSION_TOKEN")},
                  "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (!settings.keys.id.empty()) return settings;
  if (RoleSetting(stored) != nullptr) {
    settings.key_source = KeysOfRole(
        {profile.name, profile.credentials_file, profile.config_file});
  } else if (!stored.contains("aws_access_key_id") && options.profile.empty() &&
             !GetEnv("AWS_WEB_IDENTITY_TOKEN_FILE").empty()) {
    settings.key_source =
        KeysOfRole({"", profile.credentials_file, profile.config_file});
  }
  if (settings.key_source) return settings;
  settings.keys = profile.ReadKeys();
  settings.keys_from = profile;
  return settings;
}

}  // namespace internal

void SetS3RoleKeys(std::function<S3Keys(const S3Role&)> keys) {
  internal::RoleKeysPtr given;
  if (keys) {
    given = std::make_shared<const decltype(keys)>(std::move(keys));
  }
  const std::lock_guard lock(internal::ProcessMutex());
  internal::RoleKeys().swap(given);
}

}  // namespace pipeline
