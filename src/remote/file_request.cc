#include "src/remote/file_request.h"

#include <fmt/core.h>

#include <chrono>
#include <utility>

#include "src/base/url.h"
#include "src/io/hub/hub_url.h"
#include "src/remote/response.h"
#include "src/remote/s3/sigv4.h"

namespace pipeline::internal {
namespace {

bool ReachedFile(const HttpResponse& response) {
  return response.ok() || response.status == kRangeNotSatisfiable;
}

// An object store seldom redirects, so waiting for another request to find the
// route would only lose a round trip.
bool MayRedirect(std::string_view url) { return IsHttp(url) || IsHubUrl(url); }

}  // namespace

FileRequest::FileRequest(const HttpClient& client, const FileInfo& file,
                         Purpose purpose, Backoff& backoff,
                         std::stop_token stop)
    : client_(&client),
      file_(&file),
      purpose_(purpose),
      backoff_(&backoff),
      stop_(std::move(stop)) {}

void FileRequest::OpenLookup(const HttpRequest& request,
                             const std::string& version) {
  // A signed URL is given only to requests with the credentials that got it.
  std::string key = fmt::format("{}\n{}\n{}\n{}", file_->name, version,
                                request.url, request.secrets.aws_keys.id);
  for (const auto& [name, value] : client_->options().headers) {
    key += fmt::format("\n{}: {}", name, value);
  }
  for (const std::string& header : request.secrets.headers)
    key.append("\n").append(header);
  lookup_.emplace(Sha256(key), MayRedirect(file_->name), stop_);
}

HttpResponse FileRequest::Send(const HttpRequest& request,
                               const BodySink& sink) {
  if (purpose_ == Purpose::kStat) return SendBy(nullptr, request, sink);
  if (!lookup_) OpenLookup(request, file_->version);
  // Two refusals mean that this server's signed URLs work only once.
  for (int refusals = 0; refusals < 2; ++refusals) {
    const SteadyTime before = std::chrono::steady_clock::now();
    const RoutePtr known = lookup_->Find();
    if (known) backoff_->Extend(std::chrono::steady_clock::now() - before);
    HttpResponse response = SendBy(known, request, sink);
    if (!known || known->url.empty() || ReachedFile(response)) return response;
    if (IsTransient(response)) {
      // It may be a mirror that is down, while the file's URL knows another.
      constexpr int kTriesPerRoute = 4;
      if ((backoff_->failures() + 1) % kTriesPerRoute == 0) {
        lookup_->Forget(known);
      }
      return response;
    }
    lookup_->Forget(known);
  }
  return SendBy(nullptr, request, sink);
}

HttpResponse FileRequest::SendBy(const RoutePtr& known,
                                 const HttpRequest& request,
                                 const BodySink& sink) {
  HttpRequest sent = request;
  if (known) {
    if (!known->url.empty()) sent.url = known->url;
    // An expired URL may redirect to a web page, which is not the file.
    sent.follow_redirects = known->url.empty();
    sent.left_origin = known->left_origin;
    sent.accept_gzip = known->accept_gzip;
  }
  const auto store_route = [&] {
    Route route = {sent.url == request.url ? "" : sent.url, sent.left_origin,
                   sent.accept_gzip};
    if (route != (known ? *known : Route{}) ||
        (!known && MayRedirect(file_->name))) {
      lookup_->Store(std::move(route));
    }
  };

  for (bool first = true;; first = false) {
    bool begun = false;
    bool ask_again = false;
    // Runs at the first bytes, since other requests may wait for the route.
    const auto begin = [&](const HttpResponse& response) {
      begun = true;
      ask_again = sent.accept_gzip ? WasCompressedInTransit(*file_, response)
                                   : first && WasDecompressed(*file_, response);
      if (!ask_again && purpose_ == Purpose::kRead &&
          HasVersion(*file_, response)) {
        store_route();
      }
    };
    HttpResponse response = client_->Send(
        sent,
        [&](const HttpResponse& head, std::string_view bytes) {
          if (!begun) begin(head);
          return !ask_again && sink(head, bytes);
        },
        stop_);
    if (!begun && response.ok()) begin(response);
    if (ask_again) {
      sent.accept_gzip = !sent.accept_gzip;
      continue;
    }
    if (purpose_ == Purpose::kStat) {
      if (!response.ok()) return response;
      OpenLookup(request, VersionOf(file_->name, response));
      store_route();
    } else if (!begun && sent.url != request.url && IsTransient(response)) {
      store_route();  // The redirect was good, though what came next failed.
    }
    return response;
  }
}

}  // namespace pipeline::internal
