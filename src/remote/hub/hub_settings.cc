#include "src/remote/hub/hub_settings.h"

#include <unistd.h>

#include <algorithm>

#include "pipeline/files.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/secrets.h"
#include "src/base/system/process.h"
#include "src/base/url.h"
#include "src/remote/settings.h"

namespace pipeline::internal {
namespace {

bool IsSwitchedOn(std::string_view text) {
  const std::string value = Lowered(text);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string CheckHubToken(std::string_view text, std::string_view source) {
  const std::string_view token = TrimSpace(text);
  NoteSecret(token);
  if (std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    FailArgument(
        "{} holds no token for the Hub, which is one word of plain ASCII.",
        source);
  }
  return std::string(token);
}

std::string HubTokenFile() {
  const std::string cache = FirstGiven({GetEnv("XDG_CACHE_HOME"), "~/.cache"});
  const std::string home =
      FirstGiven({GetEnv("HF_HOME"), cache + "/huggingface"});
  return ExpandHome(FirstGiven({GetEnv("HF_TOKEN_PATH"), home + "/token"}));
}

}  // namespace

std::string ReadHubToken(const std::string& file) {
  if (IsRemote(file) || file == "/dev/null" || access(file.c_str(), F_OK) != 0)
    return "";
  return CheckHubToken(ReadFile(file), Quote(file));
}

HubSettings ResolveHubSettings(const HubOptions& options) {
  HubSettings settings = {
      .endpoint = CheckEndpoint(
          "The Hub's", FirstGiven({options.endpoint, GetEnv("HF_ENDPOINT"),
                                   "https://huggingface.co"})),
      .offline = IsSwitchedOn(FirstGiven(
          {GetEnv("HF_HUB_OFFLINE"), GetEnv("TRANSFORMERS_OFFLINE")})),
      .http = options.http};
  const bool has_own_header =
      std::ranges::any_of(options.http.headers, [](const auto& header) {
        return EqualsLowered(header.first, "authorization");
      });
  if (options.anonymous || has_own_header) return settings;
  settings.token = CheckHubToken(options.token, "The option `token`");
  if (!settings.token.empty() ||
      IsSwitchedOn(GetEnv("HF_HUB_DISABLE_IMPLICIT_TOKEN")))
    return settings;
  for (const char* variable : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    settings.token = CheckHubToken(GetEnv(variable), variable);
    if (!settings.token.empty()) return settings;
  }
  settings.token_file = HubTokenFile();
  settings.token = ReadHubToken(settings.token_file);
  return settings;
}

}  // namespace pipeline::internal
