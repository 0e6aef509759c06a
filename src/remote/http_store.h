// Files that are read with HTTP's range requests. S3 builds on it.

#ifndef PIPELINE_REMOTE_HTTP_STORE_H_
#define PIPELINE_REMOTE_HTTP_STORE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "pipeline/file_system.h"
#include "src/remote/client.h"
#include "src/remote/file_request.h"
#include "src/remote/spool.h"

namespace pipeline::internal {

class HttpStore : public FileSystem,
                  public std::enable_shared_from_this<HttpStore> {
 public:
  explicit HttpStore(const HttpOptions& options) : client_(options) {}

  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& stop) override;
  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& stop) override;

 protected:
  // Makes the request for an attempt, and discards what the last one received.
  using Prepare = std::function<HttpRequest()>;

  // Sends the request again and again, until there is no transient failure.
  HttpResponse Get(const std::string& url, const Prepare& prepare,
                   const BodySink& sink, Backoff& backoff,
                   const std::stop_token& stop);
  Backoff MakeBackoff(const std::string& url, bool first_contact) const {
    return {url, client_.options().retry_seconds, first_contact};
  }
  [[noreturn]] void Refuse(const std::string& url,
                           const HttpResponse& response) const {
    FailResponse(url, response, Advice(response));
  }

  virtual HttpRequest RequestFor(const std::string& url);
  // Reacts to a refusal. Returns whether the request would now be different.
  virtual bool Recover(const std::string& /*url*/, const HttpRequest& /*sent*/,
                       const HttpResponse& /*response*/) {
    return false;
  }
  virtual std::string Advice(const HttpResponse& /*response*/) const {
    return "";
  }

 private:
  // The same for a file, by the route that earlier requests found.
  HttpResponse GetFile(const FileInfo& file, FileRequest::Purpose purpose,
                       const Prepare& prepare, const BodySink& sink,
                       Backoff& backoff, const std::stop_token& stop);
  HttpResponse Retry(const std::string& url, const Prepare& prepare,
                     const std::function<HttpResponse(HttpRequest)>& send,
                     Backoff& backoff, const std::stop_token& stop);
  // A negative size is unknown.
  std::shared_ptr<Spool> MakeSpool(const FileInfo& file);
  void ReadWhole(const FileInfo& file, int64_t offset, const Spool::Sink& sink);

  HttpClient client_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_HTTP_STORE_H_
