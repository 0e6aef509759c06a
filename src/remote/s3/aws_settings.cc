#include "src/remote/s3/aws_settings.h"

#include <unistd.h>

#include <initializer_list>

#include "pipeline/files.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/secrets.h"
#include "src/base/system/process.h"
#include "src/base/url.h"
#include "src/remote/s3/aws_ini.h"

namespace pipeline::internal {
namespace {

IniFile ReadIni(const std::string& path) {
  if (IsRemote(path) || access(path.c_str(), F_OK) != 0 ||
      path == "/dev/null") {
    return {};
  }
  return ParseAwsIni(ReadFile(path), path);
}

std::string FirstGiven(std::initializer_list<std::string> choices) {
  for (const std::string& choice : choices) {
    if (!choice.empty()) return choice;
  }
  return "";
}

// libcurl would take the bucket's name, which comes next, for the host.
bool LacksHost(std::string_view url) {
  url.remove_prefix(url.find("://") + 3);
  return url.empty() || url[0] == '/' || url[0] == ':';
}

std::string AwsFile(const char* variable, const std::string& usual) {
  const std::string path = FirstGiven({GetEnv(variable), "~/.aws/" + usual});
  return path.starts_with("~/") ? GetEnv("HOME") + path.substr(1) : path;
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

}  // namespace

bool IsHostLabel(std::string_view text) {
  return !text.empty() && text.size() < 64 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") ==
             std::string_view::npos;
}

AwsKeys AwsProfile::ReadKeys() const {
  IniSection settings = ReadProfile(*this);
  const bool has_keys = settings.contains("aws_access_key_id");
  for (const char* way :
       {"role_arn", "sso_session", "sso_start_url", "credential_process"}) {
    if (!settings.contains(way)) continue;
    if (has_keys && way != std::string_view("role_arn")) continue;
    Fail(Code::kUnimplemented,
         "The AWS profile {} gets its keys through {}, but only keys that are "
         "given are used. Put them in the environment with `aws configure "
         "export-credentials --format env`, or ask for anonymous access.",
         Quote(name), way);
  }
  return CheckKeys(
      {settings["aws_access_key_id"], settings["aws_secret_access_key"],
       settings["aws_session_token"]},
      "The AWS profile " + Quote(name));
}

AwsSettings ResolveAwsSettings(const S3Options& options) {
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
  if (!settings.endpoint.empty() &&
      (!IsHttp(settings.endpoint) || LacksHost(settings.endpoint) ||
       RedactUrl(settings.endpoint) != settings.endpoint)) {
    FailArgument(
        "The S3 endpoint is {}, but must begin with http:// or https:// and a "
        "host, and have no password or query.",
        Quote(settings.endpoint));
  }
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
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
  if (settings.keys.id.empty()) {
    settings.keys = profile.ReadKeys();
    settings.keys_from = profile;
  }
  return settings;
}

}  // namespace pipeline::internal
