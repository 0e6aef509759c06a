// File specs and URLs, and what servers and AWS's files say. Nothing here has a
// way to the network: URLs go to a store in memory, and answers are only bytes.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "pipeline/pipeline.h"
#include "src/base/ascii.h"
#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/url.h"
#include "src/remote/client.h"
#include "src/remote/response.h"
#include "src/remote/s3/aws_ini.h"
#include "src/remote/s3/aws_settings.h"
#include "src/remote/s3/s3_xml.h"
#include "src/remote/s3/sigv4.h"
#include "src/sharding/glob.h"
#include "tests/fuzz/harness.h"

namespace pipeline::fuzz {
namespace {

constexpr const char* kStoreRoot = "fuzz://store/";
constexpr std::array kTreeNames = {"t-00000-of-00002",
                                   "t-00001-of-00002",
                                   "g-00000-of-00001.gz",
                                   "0",
                                   "1",
                                   "p-08.rec",
                                   "p-09.rec",
                                   "p-10.rec",
                                   "a/0",
                                   "a/b/1",
                                   "a/b/c/d/e/f/g/h/2",
                                   "a/.hidden",
                                   "Thumbs.db",
                                   "w[*]?",
                                   "n@2",
                                   "{0..1}x",
                                   "caf\xc3\xa9"};

class TreeStore : public FileSystem {
 public:
  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& stop) override {
    for (const FileInfo& file : List(url, true, stop)) {
      if (file.name == url) return file;
    }
    return std::nullopt;
  }
  std::vector<FileInfo> List(const std::string& prefix, bool /*recursive*/,
                             const std::stop_token& /*stop*/) override {
    std::vector<FileInfo> files;
    for (const char* name : kTreeNames) {
      const std::string url = std::string(kStoreRoot) + name;
      if (url.starts_with(prefix)) files.push_back({url});
    }
    return files;
  }
  size_t Read(const FileInfo& /*file*/, int64_t /*offset*/,
              std::span<char> /*out*/,
              const std::stop_token& /*stop*/) override {
    Broken("naming files reads none");
  }
};

// The same names in a folder and in the store. Returns the folder.
std::string PlantTree() {
  RegisterFileSystem(kStoreRoot, std::make_shared<TreeStore>());
  for (const char* name : kTreeNames) WriteFile(Scratch("tree/") + name, "");
  return Scratch("tree/");
}

void CheckUrlSyntax(const std::string& text) {
  Require(internal::QueryStart(text) <= text.size(), "a query is in its URL");
  internal::WithoutSignature(text);
  internal::Quote(text);
  Require(RedactUrl(text).size() <= text.size(), "redaction only removes");
  Require(internal::PercentDecode(internal::PercentEncode(text)) == text,
          "percent-encoding can be undone");
  const std::string secret = "\x80SECRET\x80";
  if (text.find(secret) != std::string::npos) return;
  const std::string path = internal::PercentEncode(text, "/.:@");
  const Strings urls = {"https://u:" + secret + "@h/" + text,
                        "https://h/" + path + "?sig=" + secret};
  for (const std::string& url : urls) {
    Require(RedactUrl(url).find(secret) == std::string::npos,
            "a URL's password and signature are never shown");
  }
}

void FuzzFilespec(Input& input) {
  static const std::string folder = PlantTree();
  const std::string& spec = input.body();
  CheckUrlSyntax(spec);
  // Only such a part leads out of the folder, since no wildcard matches it.
  for (const std::string_view part : Split(spec.c_str(), '/')) {
    if (part == "..") return;
  }
  // Choices in braces could make one.
  if (spec.find(',') != spec.npos && spec.find('.') != spec.rfind('.')) return;
  const std::string root = input.OneIn(4) ? kStoreRoot : folder;
  Attempt([&] { MatchingFiles(root + spec); });
  std::set<std::string> names;
  for (const FileInfo& file : ExpandFiles(root + spec, 200)) {
    Require(names.insert(file.name).second, "a spec gives no file twice");
    Require(file.name.starts_with(root), "files lie where the spec says");
    Require(root != folder ||
                MatchingFiles(internal::EscapeGlob(file.name)).size() == 1,
            "an escaped name matches itself");
  }
  Require(!names.empty(), "a spec that names nothing is an error");
}

const Registration kFilespecTarget(
    {"filespec", FuzzFilespec, [] {
       return Strings{"t@2",
                      "g@1.gz",
                      "p-{08..10}.rec",
                      R"(t-?????-of-00002)",
                      "**",
                      "a/**/[0-2]",
                      "w\\[*",
                      "*/{0..0}",
                      "{t-*,a/{0,b/1}}",
                      "[gt]@1.gz",
                      "HTTPS://u:p/w@h:80/k?X-Amz-Signature=1&sig=2&se=3#f"};
     }});

void CheckAnswer(const std::string& bytes) {
  internal::HttpResponse response;
  for (const std::string_view line : Split(bytes, '\n')) {
    internal::AddHeaderLine(line, response);
  }
  response.error_body = bytes;
  const internal::BodyRange extent = internal::RangeOf(response);
  for (const auto& number : {extent.first, extent.last, extent.size}) {
    Require(number.value_or(0) >= 0, "no offset is negative");
  }
  const FileInfo file = {"https://host.invalid/file", 1000, "tag"};
  internal::IsTransient(response);
  Require(internal::RetryAfterSeconds(response) >= 0 &&
              internal::RateLimitSeconds(response).value_or(0) >= 0,
          "no wait is negative");
  Require(!internal::WasDecompressed({"s3://b/k", 1000}, response) ||
              !internal::WasCompressedInTransit({"s3://b/k", 1000}, response),
          "a body is not both decompressed and compressed");
  // A redirect within the endpoint is signed, whatever its path and query are.
  const std::string target =
      "https://host.invalid/" + std::string(response.Header("location"));
  Require(internal::SignS3Request(target, {}, {"id", "secret"}, "r", {})
                  .at("host") == "host.invalid",
          "a path cannot choose the signed host");
  Attempt([&] { internal::CheckUnchanged(file, response); });
  internal::FailResponse(file.name, response, "");
}

void CheckListing(const std::string& page) {
  std::string key = "k";
  std::string escaped = "k";
  for (const char c : page) {
    if (c == '\0') continue;  // XML cannot hold it.
    key += c;
    escaped += c == '&'    ? "&amp;"
               : c == '<'  ? "&#x3C;"
               : c == '\r' ? "&#13;"
                           : std::string(1, c);
  }
  std::vector<FileInfo> files;
  internal::ParseListing("<ListBucketResult><Contents><Size>0</Size><Key>" +
                             escaped + "</Key></Contents></ListBucketResult>",
                         kStoreRoot, "", files);
  Require(files.size() == 1 && files[0].name == key, "a key survives escaping");
  files.clear();
  internal::ParseListing(page, kStoreRoot, kStoreRoot, files);
  for (const FileInfo& file : files) {
    Require(file.size >= 0 && file.name.starts_with(kStoreRoot),
            "a listed file has a size, and lies in its bucket");
  }
}

// At any length, and whatever it holds.
void CheckIniValue(std::string text) {
  std::erase_if(text,
                [](char c) { return c == '\0' || (c >= '\n' && c <= '\r'); });
  const std::string value = "v" + text + "v";
  Require(internal::ParseAwsIni("[s]\nk = " + value + "\n", "file")["s"]["k"] ==
              value,
          "a setting is read whole");
}

// It only works out the settings: no client is made of them.
void CheckAwsSettings(const std::string& text, Input& input) {
  const size_t cut = input.Pick(text.size());
  setenv("AWS_SHARED_CREDENTIALS_FILE",
         Store("credentials", text.substr(0, cut)).c_str(), 1);
  setenv("AWS_CONFIG_FILE", Store("config", text.substr(cut)).c_str(), 1);
  const internal::AwsSettings settings = internal::ResolveAwsSettings(
      {.profile = input.OneOf<std::string>({"", "p"})});
  const internal::AwsKeys& keys = settings.keys;
  Require((keys.id + keys.secret + keys.token + settings.region)
                  .find_first_of("\r\n") == std::string::npos,
          "no setting can add a header");
  Require(!settings.endpoint.empty() || internal::IsHostLabel(settings.region),
          "a region cannot choose another host");
  Require(settings.endpoint.empty() || internal::IsHttp(settings.endpoint),
          "an endpoint is an HTTP URL");
}

void FuzzRemote(Input& input) {
  input.Stretch();
  const std::string& body = input.body();
  if (body.starts_with('<')) return CheckListing(body);
  if (body.starts_with('H')) return CheckAnswer(body);
  CheckIniValue(body);
  CheckAwsSettings(body, input);
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): samples take several lines.
const Registration kRemoteTarget(
    {"remote", FuzzRemote, [] {
       return Strings{
           "HTTP/1.1 206 OK\r\nContent-Range: bytes 0-99/1000\r\nETag: "
           "W/\"tag\"\r\n"
           "Content-Length: 100\r\nLast-Modified: then\r\nContent-Encoding: "
           "gzip\r\n",
           "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Range: "
           "bytes "
           "5-9/*\r\n\r\n<Code>NoSuchKey</Code>",
           "HTTP/1.1 429 No\r\nRetry-After: Mon, 01 Jan 2024 00:00:09 "
           "GMT\r\nDate: Mon, 01 Jan 2024 00:00:00 GMT\r\nRateLimit: "
           "\"a\";r=0;t=5, \"b\";r=1\r\nLocation: "
           "a%2b/..?z&y=%=#f\r\nx-goog-stored-content-encoding: gzip\r\n",
           "<ListBucketResult><EncodingType>url</"
           "EncodingType><Contents><Key>a+b%2F&amp;&#65;</Key><Size>7</"
           "Size><ETag>&quot;e&quot;</ETag></Contents><IsTruncated>true</"
           "IsTruncated><NextContinuationToken><![CDATA[t]]></"
           "NextContinuationToken></ListBucketResult>",
           "[default]\naws_access_key_id = id\naws_secret_access_key=key\n# "
           "note\n"
           "[profile p]\nregion = eu-west-1\nservices = s\nrole_arn = r\n"
           "[services s]\ns3 =\n  endpoint_url = http://host.invalid/\n"
           "  addressing_style = path\n",
           "[default]\nendpoint_url = https://host.invalid\nregion = auto\n"};
     }});
// NOLINTEND(bugprone-suspicious-missing-comma)

}  // namespace
}  // namespace pipeline::fuzz
