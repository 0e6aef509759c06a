#include "src/remote/http_store.h"

#include <algorithm>
#include <utility>

#include "src/core/fail.h"
#include "src/core/url.h"
#include "src/remote/text.h"

namespace pipeline {
namespace internal {
namespace {

constexpr int kPartialContent = 206;
constexpr int kRangeNotSatisfiable = 416;

std::string VersionOf(const HttpResponse& response) {
  const std::string tag = BareETag(response.Header("etag"));
  return tag.empty() ? std::string(response.Header("last-modified")) : tag;
}

// Where the body begins in the file, and the file's size.
struct BodyExtent {
  std::optional<int64_t> first;
  std::optional<int64_t> size;
};

BodyExtent ExtentOf(const HttpResponse& response) {
  if (response.status == kPartialContent ||
      response.status == kRangeNotSatisfiable) {
    // "bytes 0-99/1000", where either part may be "*".
    std::string_view range = response.Header("content-range");
    range.remove_prefix(range.find_first_of(" =") + 1);
    return {ParseDigits(range.substr(0, range.find('-'))),
            ParseDigits(range.substr(range.find('/') + 1))};
  }
  if (!response.Header("transfer-encoding").empty()) return {0, std::nullopt};
  return {0, ParseDigits(response.Header("content-length"))};
}

// Not DataLoss, which skip_errors would pass over.
void CheckUnchanged(const FileInfo& file, const HttpResponse& response) {
  const std::optional<int64_t> size = ExtentOf(response).size;
  const std::string version = VersionOf(response);
  if (size && file.size >= 0 && *size != file.size) {
    Fail(Code::kFailedPrecondition,
         "{} changed after it was first seen: it had {} bytes, and has {}.",
         Quote(file.name), file.size, *size);
  }
  if (!version.empty() && !file.version.empty() && version != file.version) {
    Fail(Code::kFailedPrecondition,
         "{} changed after it was first seen: its version was {}, and is {}.",
         Quote(file.name), Quote(file.version), Quote(version));
  }
}

// Takes a file's bytes in order from bodies that may begin before them.
class BodyCursor {
 public:
  BodyCursor(const FileInfo& file, int64_t offset, Backoff& backoff)
      : file_(&file), next_(offset), backoff_(&backoff) {}

  int64_t next() const { return next_; }
  void BeginAttempt() { at_ = -1; }

  // The part of `bytes` that is new.
  std::string_view Take(const HttpResponse& response, std::string_view bytes) {
    if (at_ < 0) {
      CheckUnchanged(*file_, response);
      at_ = ExtentOf(response).first.value_or(INT64_MAX);
      if (at_ > next_) {
        Fail(Code::kFailedPrecondition,
             "Cannot read {}. Asked for byte {} on, the server sent the range "
             "{}.",
             Quote(file_->name), next_,
             Quote(response.Header("content-range")));
      }
    }
    const int64_t old = std::min(next_ - at_, std::ssize(bytes));
    at_ += std::ssize(bytes);
    if (at_ > next_) backoff_->NoteProgress();
    next_ = std::max(next_, at_);
    return bytes.substr(old);
  }

 private:
  const FileInfo* file_;
  int64_t next_;
  int64_t at_ = -1;
  Backoff* backoff_;
};

HttpResponse EndedEarly(int64_t offset) {
  HttpResponse response;
  response.failure.emplace(
      Code::kUnavailable,
      fmt::format("The server's answer ended early, at byte {}", offset));
  return response;
}

}  // namespace

HttpRequest HttpStore::RequestFor(const std::string& url) {
  if (!IsHttp(url)) FailArgument("{} is not an HTTP URL.", Quote(url));
  HttpRequest request;
  const size_t host = url.find("://") + 3;
  const size_t path = std::min(url.find_first_of("/?#", host), url.size());
  std::string_view authority = std::string_view(url).substr(host, path - host);
  if (const size_t at = authority.rfind('@'); at < authority.size()) {
    const size_t colon = std::min(authority.find(':'), at);
    request.secrets.user = PercentDecode(authority.substr(0, colon));
    request.secrets.password =
        PercentDecode(authority.substr(0, at).substr(std::min(colon + 1, at)));
    authority.remove_prefix(at + 1);
  }
  // As a browser does, it escapes only what cannot stand in a URL.
  request.url =
      fmt::format("{}{}{}", url.substr(0, host), authority,
                  PercentEncode(url.substr(path), "%/?#:@!$&'()*+,;=[]"));
  return request;
}

HttpResponse HttpStore::Get(const std::string& url,
                            const std::function<HttpRequest()>& prepare,
                            const BodySink& sink, Backoff& backoff,
                            const std::stop_token& stop) {
  for (int recoveries = 2;;) {
    const HttpRequest request = prepare();
    HttpResponse response = client_.Send(request, sink, stop);
    if (IsTransient(response)) {
      backoff.Pause(response, stop);
    } else if (response.ok() || recoveries-- == 0 ||
               !Recover(url, request, response)) {
      return response;
    }
  }
}

std::optional<FileInfo> HttpStore::Stat(const std::string& url,
                                        const std::stop_token& stop) {
  Backoff backoff = MakeBackoff(url, true);
  const HttpResponse response = Get(
      url,
      [&] {
        // A signed URL allows no HEAD.
        HttpRequest request = RequestFor(url);
        request.range = "0-0";
        return request;
      },
      [](const HttpResponse& answer, std::string_view /*bytes*/) {
        return answer.status == kPartialContent;
      },
      backoff, stop);
  if (response.status == 404 || response.status == 410) {
    if (!Advice(response).empty()) Refuse(url, response);
    return std::nullopt;
  }
  if (response.status == kRangeNotSatisfiable) return FileInfo{url};
  if (!response.ok() || response.failure) Refuse(url, response);
  FileInfo file{url, ExtentOf(response).size.value_or(-1), VersionOf(response)};
  // With no version, an earlier copy may be out of date.
  if (file.size < 0 || (file.version.empty() && Spool::Find(file))) {
    const std::shared_ptr<Spool> spool = MakeSpool(file);
    if (file.size < 0) file.size = spool->Size(stop);
    Spool::Keep(file, spool, true);
  }
  return file;
}

size_t HttpStore::Read(const FileInfo& file, int64_t offset,
                       std::span<char> out, const std::stop_token& stop) {
  if (const std::shared_ptr<Spool> spool = Spool::Find(file)) {
    return spool->Read(offset, out, stop);
  }
  const int64_t end = offset + std::ssize(out);
  const bool whole = offset == 0 && end == file.size;
  Backoff backoff = MakeBackoff(file.name, false);
  BodyCursor cursor(file, offset, backoff);
  while (cursor.next() < end) {
    const int64_t before = cursor.next();
    const HttpResponse response = Get(
        file.name,
        [&] {
          cursor.BeginAttempt();
          HttpRequest request = RequestFor(file.name);
          request.range =
              fmt::format("{}-{}", std::min(cursor.next(), end - 1), end - 1);
          return request;
        },
        [&](const HttpResponse& answer, std::string_view bytes) {
          if (answer.status != kPartialContent && !whole) return false;
          const int64_t at = std::min(cursor.next(), end);
          cursor.Take(answer, bytes).copy(out.data() + (at - offset), end - at);
          return cursor.next() <= end;
        },
        backoff, stop);
    if (response.ok() || response.status == kRangeNotSatisfiable) {
      CheckUnchanged(file, response);
    }
    if (!response.ok() || response.failure) Refuse(file.name, response);
    if (response.status != kPartialContent && !whole) {
      return Spool::Keep(file, MakeSpool(file), false)->Read(offset, out, stop);
    }
    if (whole && cursor.next() > end) {
      Fail(Code::kFailedPrecondition,
           "{} changed after it was first seen: it had {} bytes, and has more.",
           Quote(file.name), file.size);
    }
    if (cursor.next() == before) backoff.Pause(EndedEarly(before), stop);
  }
  return out.size();
}

std::shared_ptr<Spool> HttpStore::MakeSpool(const FileInfo& file) {
  return std::make_shared<Spool>(
      file.name,
      [self = shared_from_this(), file](
          int64_t offset, const std::function<bool(std::string_view)>& append) {
        self->ReadWhole(file, offset, append);
      });
}

void HttpStore::ReadWhole(const FileInfo& file, int64_t offset,
                          const std::function<bool(std::string_view)>& append) {
  Backoff backoff = MakeBackoff(file.name, false);
  BodyCursor cursor(file, offset, backoff);
  bool wanted = true;
  while (true) {
    const HttpResponse response = Get(
        file.name,
        [&] {
          cursor.BeginAttempt();
          return RequestFor(file.name);
        },
        [&](const HttpResponse& answer, std::string_view bytes) {
          bytes = cursor.Take(answer, bytes);
          if (file.size >= 0 && cursor.next() > file.size) {
            Fail(Code::kFailedPrecondition,
                 "{} changed after it was first seen: it had {} bytes, and has "
                 "more.",
                 Quote(file.name), file.size);
          }
          return wanted = append(bytes);
        },
        backoff, {});
    if (!response.ok() || response.failure) Refuse(file.name, response);
    CheckUnchanged(file, response);
    if (!wanted || cursor.next() >= file.size) return;
    backoff.Pause(EndedEarly(cursor.next()), {});
  }
}

}  // namespace internal

std::shared_ptr<FileSystem> HttpFileSystem(const HttpOptions& options) {
  return std::make_shared<internal::HttpStore>(options);
}

}  // namespace pipeline
