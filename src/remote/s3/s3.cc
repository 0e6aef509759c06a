// S3 is HTTP with signatures and listings. This file addresses the requests and
// gives them their keys, and HttpClient signs each as it is sent.

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/system/process.h"
#include "src/remote/http_store.h"
#include "src/remote/s3/aws_settings.h"
#include "src/remote/s3/renewed_keys.h"
#include "src/remote/s3/s3_xml.h"

namespace pipeline {
namespace internal {
namespace {

struct S3Name {
  explicit S3Name(const std::string& url) {
    const size_t begin = url.find("://") + 3;
    const size_t slash = std::min(url.find('/', begin), url.size());
    bucket = url.substr(begin, slash - begin);
    key = url.substr(std::min(slash + 1, url.size()));
    if (bucket.empty() || PercentEncode(bucket) != bucket) {
      FailArgument("{} must be of the form s3://bucket/key.", Quote(url));
    }
  }

  std::string bucket;
  std::string key;
};

class S3Store : public HttpStore {
 public:
  explicit S3Store(AwsSettings settings)
      : HttpStore(settings.http),
        settings_(std::move(settings)),
        keys_(settings_.keys) {
    if (settings_.key_source) renewed_.emplace(settings_.key_source);
  }

  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& stop) override {
    if (S3Name(url).key.empty() || url.ends_with('/')) return std::nullopt;
    return HttpStore::Stat(url, stop);
  }

  std::vector<FileInfo> List(const std::string& prefix, bool recursive,
                             const std::stop_token& stop) override {
    const S3Name name(prefix);
    if (!prefix.ends_with("/" + name.key)) {
      FailArgument("{} has a wildcard in the bucket's name.", Quote(prefix));
    }
    const std::string root = prefix.substr(0, prefix.size() - name.key.size());
    std::vector<FileInfo> files;
    std::string token;
    do {
      const std::string page =
          Page(prefix,
               fmt::format(
                   "?{}{}encoding-type=url&list-type=2&prefix={}",
                   token.empty()
                       ? ""
                       : "continuation-token=" + PercentEncode(token) + "&",
                   recursive ? "" : "delimiter=%2F&", PercentEncode(name.key)),
               stop);
      const std::string last =
          std::exchange(token, ParseListing(page, prefix, root, files));
      if (!token.empty() && token == last) {
        FailListing(prefix, "stops with no way to go on");
      }
    } while (!token.empty());
    return files;
  }

 private:
  std::string Page(const std::string& prefix, const std::string& query,
                   const std::stop_token& stop) {
    constexpr size_t kMaxBytes = size_t{64} << 20;
    Backoff backoff = MakeBackoff(prefix, true);
    std::string page;
    const HttpResponse response = Get(
        prefix,
        [&] {
          page.clear();
          return Address(S3Name(prefix).bucket, query);
        },
        [&](const HttpResponse& /*response*/, std::string_view bytes) {
          return page.append(bytes).size() < kMaxBytes;
        },
        backoff, stop);
    if (!response.ok() || response.failure) Refuse(prefix, response);
    return page;
  }

  HttpRequest RequestFor(const std::string& url) override {
    const S3Name name(url);
    return Address(name.bucket, PercentEncode(name.key, "/"));
  }

  // `rest` follows the bucket and a slash.
  HttpRequest Address(const std::string& bucket, const std::string& rest) {
    std::unique_lock lock(ProcessMutex());
    const auto learnt = regions_.find(bucket);
    const std::string region =
        learnt != regions_.end() ? learnt->second : settings_.region;
    AwsKeys keys = keys_;
    lock.unlock();
    if (renewed_) keys = renewed_->Get();

    std::string base = settings_.endpoint;
    if (base.empty()) {
      base = fmt::format("https://s3.{}.amazonaws.com{}", region,
                         region.starts_with("cn-") ? ".cn" : "");
    }
    // AWS's certificates do not cover a bucket with dots.
    if (settings_.addressing_style == "virtual" ||
        (settings_.addressing_style == "auto" && settings_.endpoint.empty() &&
         IsHostLabel(bucket))) {
      base.insert(base.find("://") + 3, bucket + ".");
    } else {
      base += "/" + bucket;
    }
    HttpRequest request = {.url = base + "/" + rest};
    if (!keys.id.empty())
      request.secrets = {.aws_keys = keys, .aws_region = region};
    return request;
  }

  // The bucket may be in another region, or the keys may have been renewed.
  bool Recover(const std::string& url, const HttpRequest& sent,
               const HttpResponse& response) override {
    if (response.status / 100 != 3 && response.status != 400 &&
        response.status != 403) {
      return false;
    }
    const std::string bucket = S3Name(url).bucket;
    std::string region(response.Header("x-amz-bucket-region"));
    if (region.empty()) region = S3ErrorField(response.error_body, "Region");
    if (renewed_ && response.status / 100 == 4)
      renewed_->Refused(sent.secrets.aws_keys);
    const std::optional<AwsKeys> keys =
        settings_.keys_from.name.empty()
            ? std::nullopt
            : std::optional(settings_.keys_from.ReadKeys());
    {
      const std::lock_guard lock(ProcessMutex());
      if (IsHostLabel(region)) regions_[bucket] = region;
      if (keys && !keys->id.empty()) keys_ = *keys;
    }
    const HttpRequest now = Address(bucket, "");
    return !sent.url.starts_with(now.url) || now.secrets != sent.secrets;
  }

  std::string Advice(const HttpResponse& response) const override {
    const std::string code = S3ErrorField(response.error_body, "Code");
    if (code == "NoSuchBucket") return "There is no such bucket.";
    if (code == "ExpiredToken") return "The temporary keys have expired.";
    if (code == "RequestTimeTooSkewed") return "Check this machine's clock.";
    if (response.status != 403 || !settings_.keys.id.empty() ||
        (renewed_ && renewed_->HasKeys()))
      return "";
    return "The request was anonymous. Keys come from AWS_ACCESS_KEY_ID and "
           "AWS_SECRET_ACCESS_KEY, a profile file, or with botocore the role "
           "that AWS_ROLE_ARN names. They come from an instance's metadata "
           "only if S3FileSystem is given a boto3 session.";
  }

  const AwsSettings settings_;
  std::optional<RenewedKeys> renewed_;
  // Under ProcessMutex(), since a forked child goes on using them.
  AwsKeys keys_;
  std::map<std::string, std::string> regions_;  // By bucket.
};

}  // namespace
}  // namespace internal

std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options) {
  return std::make_shared<internal::S3Store>(
      internal::ResolveAwsSettings(options));
}

std::shared_ptr<FileSystem> S3FileSystem(const S3Options& options,
                                         std::function<S3Keys()> keys) {
  if (!keys) internal::FailArgument("The source of S3 keys is empty.");
  return std::make_shared<internal::S3Store>(
      internal::ResolveAwsSettings(options, std::move(keys)));
}

}  // namespace pipeline
