#include "src/remote/transfer.h"

#include <sys/socket.h>

#include <utility>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/base/url.h"
#include "src/remote/libcurl.h"
#include "src/remote/response.h"

namespace pipeline::internal {
namespace {

constexpr size_t kMaxErrorBody = size_t{16} << 10;

curl_socket_t OpenSocket(void* /*user*/, curlsocktype /*purpose*/,
                         curl_sockaddr* address) {
  return socket(address->family, address->socktype | SOCK_CLOEXEC,
                address->protocol);
}

Code CodeOfCurl(CURLcode result) {
  switch (result) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_SSL_ISSUER_ERROR:
      return Code::kFailedPrecondition;
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_BAD_FUNCTION_ARGUMENT:
      return Code::kInvalidArgument;
    case CURLE_OUT_OF_MEMORY:
      return Code::kResourceExhausted;
    default:
      return Code::kUnavailable;
  }
}

}  // namespace

CurlTransfer::CurlTransfer(HttpRequest request, const BodySink& sink)
    : request_(std::move(request)),
      headers_(nullptr, Curl().slist_free_all),
      easy_(nullptr, Curl().easy_cleanup),
      sink_(&sink) {}

CURL* CurlTransfer::Begin() {
  easy_.reset(Curl().easy_init());
  if (!easy_) return nullptr;
  const auto set = [this](CURLoption option, auto value) {
    Curl().easy_setopt(easy_.get(), option, value);
  };
  const auto or_null = [](const std::string& text) {
    return text.empty() ? nullptr : text.c_str();
  };
  set(CURLOPT_URL, request_.url.c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_PATH_AS_IS, 1L);  // A key may hold "..".
  set(CURLOPT_RANGE, or_null(request_.range));
  // HTTP/2 would put all requests on one connection, which stores throttle.
  set(CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  set(CURLOPT_USERAGENT, "infeed");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_OPENSOCKETFUNCTION, OpenSocket);
  set(CURLOPT_ERRORBUFFER, detail_.data());
  set(CURLOPT_HEADERFUNCTION, OnHeader);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, OnBody);
  set(CURLOPT_WRITEDATA, this);
  if (!request_.ca_file.empty() || !request_.ca_folder.empty()) {
    set(CURLOPT_CAINFO, or_null(request_.ca_file));
    set(CURLOPT_CAPATH, or_null(request_.ca_folder));
  }

  const HttpSecrets& secrets = request_.secrets;
  if (!secrets.user.empty() || !secrets.password.empty()) {
    set(CURLOPT_USERNAME, secrets.user.c_str());
    set(CURLOPT_PASSWORD, secrets.password.c_str());
  }
  // Offsets are in the bytes as stored. Without this, any coding would do.
  headers_.reset(Curl().slist_append(
      nullptr, request_.accept_gzip ? "Accept-Encoding: gzip"
                                    : "Accept-Encoding: identity"));
  for (const std::string& header : secrets.headers) {
    if (!headers_ || !Curl().slist_append(headers_.get(), header.c_str())) {
      return nullptr;
    }
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
  return easy_.get();
}

size_t CurlTransfer::OnHeader(char* data, size_t /*size*/, size_t count,
                              void* self) {
  auto& transfer = *static_cast<CurlTransfer*>(self);
  const std::lock_guard lock(transfer.mutex_);
  if (transfer.sink_ == nullptr) return 0;
  transfer.last_activity_ = std::chrono::steady_clock::now();
  try {
    AddHeaderLine({data, count}, transfer.response_);
    return count;
  } catch (const std::exception&) {
    transfer.sink_error_ = std::current_exception();
    return 0;
  }
}

size_t CurlTransfer::OnBody(char* data, size_t /*size*/, size_t count,
                            void* self) {
  auto& transfer = *static_cast<CurlTransfer*>(self);
  const std::lock_guard lock(transfer.mutex_);
  if (transfer.sink_ == nullptr || count == 0) return 0;
  transfer.last_activity_ = std::chrono::steady_clock::now();
  HttpResponse& response = transfer.response_;
  try {
    if (response.ok()) {
      if ((*transfer.sink_)(response, {data, count})) return count;
    } else if (response.error_body.append(data, count).size() < kMaxErrorBody) {
      return count;
    }
  } catch (...) {
    transfer.sink_error_ = std::current_exception();
  }
  transfer.enough_ = true;
  return 0;
}

void CurlTransfer::NoteFailure(CURLcode result) {
  const char* text =
      detail_[0] != 0 ? detail_.data() : Curl().easy_strerror(result);
  response_.failure.emplace(CodeOfCurl(result), RedactUrlsIn(TrimSpace(text)));
  response_.unreachable = result == CURLE_COULDNT_RESOLVE_HOST ||
                          result == CURLE_COULDNT_RESOLVE_PROXY ||
                          result == CURLE_COULDNT_CONNECT ||
                          result == CURLE_SSL_CONNECT_ERROR;
}

void CurlTransfer::End(CURLcode result) {
  const char* redirect = nullptr;
  if (easy_) Curl().easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &redirect);
  {
    const std::lock_guard lock(mutex_);
    try {
      response_.redirect = redirect != nullptr ? redirect : "";
      if (result != CURLE_OK && !enough_) NoteFailure(result);
    } catch (const std::exception&) {
      sink_error_ = std::current_exception();
    }
    done_ = true;
  }
  easy_.reset();
  ended_.notify_all();
}

HttpResponse CurlTransfer::Wait(const std::stop_token& stop,
                                const std::function<void()>& cancel) {
  const auto patience = SteadySeconds(request_.stall_seconds);
  std::unique_lock lock(mutex_);
  const auto abandon = [&] {
    if (!lock) lock.lock();
    sink_ = nullptr;
    cancel();
  };
  try {
    const auto done = [this] { return done_; };
    while (
        !WaitForStorage(ended_, lock, stop, done, last_activity_ + patience)) {
      if (std::chrono::steady_clock::now() < last_activity_ + patience)
        continue;
      abandon();
      response_.failure.emplace(Code::kUnavailable,
                                fmt::format("The server was silent for {:g} s",
                                            request_.stall_seconds));
      break;
    }
  } catch (...) {
    abandon();
    throw;
  }
  // Moved out, so that the loop does not destroy what the caller is reading.
  if (sink_error_) std::rethrow_exception(std::exchange(sink_error_, nullptr));
  return std::move(response_);
}

}  // namespace pipeline::internal
