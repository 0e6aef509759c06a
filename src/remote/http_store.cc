#include "src/remote/http_store.h"

#include <algorithm>
#include <utility>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/url.h"
#include "src/remote/response.h"

namespace pipeline {
namespace internal {
namespace {

[[noreturn]] void FailGrown(const FileInfo& file) {
  FailChanged(file.name,
              fmt::format("it had {} bytes, and has more", file.size));
}

// Takes a file's bytes in order from bodies that may begin before them.
class BodyCursor {
 public:
  BodyCursor(const FileInfo& file, int64_t offset, Backoff& backoff)
      : file_(&file), next_(offset), backoff_(&backoff) {}

  int64_t next() const { return next_; }
  // How far this attempt has come.
  int64_t reached() const { return std::max<int64_t>(at_, 0); }
  void BeginAttempt() { at_ = -1; }

  // The part of `bytes` that is new.
  std::string_view Take(const HttpResponse& response, std::string_view bytes) {
    if (at_ < 0) BeginBody(response);
    const int64_t old = std::min(next_ - at_, std::ssize(bytes));
    at_ += std::ssize(bytes);
    if (at_ > next_) backoff_->NoteProgress();
    next_ = std::max(next_, at_);
    return bytes.substr(old);
  }

 private:
  void BeginBody(const HttpResponse& response) {
    CheckUnchanged(*file_, response);
    const BodyRange range = RangeOf(response);
    const std::string header = Quote(response.Header("content-range"));
    at_ = range.first.value_or(INT64_MAX);
    if (at_ > next_) {
      Fail(
          Code::kFailedPrecondition,
          "Cannot read {}. Asked for byte {} on, the server sent the range {}.",
          Quote(file_->name), next_, header);
    }
    const std::optional<int64_t> length = BodyLength(response);
    if (length && range.last && *length - 1 > *range.last - at_) {
      Fail(Code::kFailedPrecondition,
           "Cannot read {}. The server sent {} bytes as the range {}.",
           Quote(file_->name), *length, header);
    }
  }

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
  std::string_view authority = std::string_view{url}.substr(host, path - host);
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

HttpResponse HttpStore::Get(const std::string& url, const Prepare& prepare,
                            const BodySink& sink, Backoff& backoff,
                            const std::stop_token& stop) {
  return Retry(
      url, prepare,
      [&](HttpRequest request) { return client_.Send(request, sink, stop); },
      backoff, stop);
}

HttpResponse HttpStore::GetFile(const FileInfo& file,
                                FileRequest::Purpose purpose,
                                const Prepare& prepare, const BodySink& sink,
                                Backoff& backoff, const std::stop_token& stop) {
  FileRequest routed(client_, file, purpose, backoff, stop);
  return Retry(
      file.name, prepare,
      [&](const HttpRequest& request) { return routed.Send(request, sink); },
      backoff, stop);
}

HttpResponse HttpStore::Retry(
    const std::string& url, const Prepare& prepare,
    const std::function<HttpResponse(HttpRequest)>& send, Backoff& backoff,
    const std::stop_token& stop) {
  for (int recoveries = 2;;) {
    const HttpRequest request = prepare();
    HttpResponse response = send(request);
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
  const HttpResponse response = GetFile(
      {url, -1}, FileRequest::Purpose::kStat,
      [&] {
        // A signed URL allows no HEAD.
        HttpRequest request = RequestFor(url);
        request.range = "0-0";
        return request;
      },
      [](const HttpResponse& head, std::string_view /*bytes*/) {
        return RangeOf(head).partial;
      },
      backoff, stop);
  if (response.status == 404 || response.status == 410) {
    if (!Advice(response).empty()) Refuse(url, response);
    return std::nullopt;
  }
  const BodyRange range = RangeOf(response);
  FileInfo file{url, range.size.value_or(-1), VersionOf(url, response)};
  if (response.status == kRangeNotSatisfiable) {
    if (file.size == 0) return FileInfo{url};
    file = {url, -1};  // It is empty, or the server refuses all ranges.
  } else if (!response.ok() || response.failure) {
    Refuse(url, response);
  } else if (!range.partial && file.size == 1) {
    file.size = -1;  // It may be our one-byte range, sent as a 200.
  }
  // With no version, an earlier copy may be out of date.
  if (file.size < 0 || (file.version.empty() && Spool::Find(file))) {
    const std::shared_ptr<Spool> spool = MakeSpool(file);
    if (file.size < 0) file.size = spool->Size(stop);
    if (file.size > 0) Spool::Keep(file, spool, true);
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
    const HttpResponse response = GetFile(
        file, FileRequest::Purpose::kRead,
        [&] {
          cursor.BeginAttempt();
          HttpRequest request = RequestFor(file.name);
          request.range =
              fmt::format("{}-{}", std::min(cursor.next(), end - 1), end - 1);
          return request;
        },
        [&](const HttpResponse& head, std::string_view bytes) {
          if (!whole && !RangeOf(head).partial) return false;
          const int64_t at = std::min(cursor.next(), end);
          cursor.Take(head, bytes).copy(out.data() + (at - offset), end - at);
          return cursor.next() <= end;
        },
        backoff, stop);
    if (response.ok() || response.status == kRangeNotSatisfiable) {
      CheckUnchanged(file, response);
    }
    if (!response.ok() || response.failure) Refuse(file.name, response);
    if (!whole && !RangeOf(response).partial) {
      return Spool::Keep(file, MakeSpool(file), false)->Read(offset, out, stop);
    }
    if (whole && cursor.next() > end) FailGrown(file);
    if (cursor.next() == before) backoff.Pause(EndedEarly(before), stop);
  }
  return out.size();
}

std::shared_ptr<Spool> HttpStore::MakeSpool(const FileInfo& file) {
  return std::make_shared<Spool>(
      file.name, [self = shared_from_this(), file](int64_t offset,
                                                   const Spool::Sink& sink) {
        self->ReadWhole(file, offset, sink);
      });
}

void HttpStore::ReadWhole(const FileInfo& file, int64_t offset,
                          const Spool::Sink& sink) {
  Backoff backoff = MakeBackoff(file.name, false);
  BodyCursor cursor(file, offset, backoff);
  bool wanted = true;
  int64_t likely_size = -1;
  while (true) {
    const HttpResponse response = GetFile(
        file, FileRequest::Purpose::kRead,
        [&] {
          cursor.BeginAttempt();
          return RequestFor(file.name);
        },
        [&](const HttpResponse& head, std::string_view bytes) {
          cursor.Take(head, bytes);
          if (file.size >= 0 && cursor.next() > file.size) FailGrown(file);
          return wanted = sink(cursor.reached() - std::ssize(bytes), bytes);
        },
        backoff, {});
    if (!response.ok() || response.failure) Refuse(file.name, response);
    CheckUnchanged(file, response);
    if (!wanted || cursor.next() == file.size) return;
    const int64_t end = cursor.reached();
    if (file.size >= 0 || end < cursor.next()) {
      backoff.Pause(EndedEarly(end), {});
      continue;
    }
    // If the body ends when the connection closes, a truncated one looks whole.
    // So the size is trusted only when two downloads agree on it.
    if (BodyLength(response) || !response.Header("transfer-encoding").empty() ||
        std::exchange(likely_size, end) == end) {
      return;
    }
  }
}

}  // namespace internal

std::shared_ptr<FileSystem> HttpFileSystem(const HttpOptions& options) {
  return std::make_shared<internal::HttpStore>(options);
}

}  // namespace pipeline
