// A request for part of a file. It reuses the Route that earlier ones found.

#ifndef PIPELINE_REMOTE_FILE_REQUEST_H_
#define PIPELINE_REMOTE_FILE_REQUEST_H_

#include <optional>
#include <stop_token>
#include <string>

#include "pipeline/filespec.h"
#include "src/remote/client.h"
#include "src/remote/routes.h"

namespace pipeline::internal {

// It lasts for all the attempts at one request. Not thread-safe.
class FileRequest {
 public:
  enum class Purpose : uint8_t {
    // Asks the file's own URL, which may redirect elsewhere by now.
    kStat,
    kRead,
  };

  // The references must outlive it.
  FileRequest(const HttpClient& client, const FileInfo& file, Purpose purpose,
              Backoff& backoff, std::stop_token stop);

  // One attempt. It takes further exchanges if a known route is refused, or if
  // the body has the wrong encoding, but `sink` gets only the last one's body.
  HttpResponse Send(const HttpRequest& request, const BodySink& sink);

 private:
  HttpResponse SendBy(const RoutePtr& known, const HttpRequest& request,
                      const BodySink& sink);
  void OpenLookup(const HttpRequest& request, const std::string& version);

  const HttpClient* client_;
  const FileInfo* file_;
  Purpose purpose_;
  Backoff* backoff_;
  std::stop_token stop_;
  std::optional<RouteLookup> lookup_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_FILE_REQUEST_H_
