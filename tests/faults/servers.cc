#include "tests/faults/servers.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "pipeline/error.h"
#include "tests/faults/injection.h"

namespace pipeline::testing {
namespace {

// Negative if there is no such file.
int64_t SizeOfFile(const std::string& path) {
  std::error_code missing;
  return static_cast<int64_t>(std::filesystem::file_size(path, missing));
}

void ReadPart(const std::string& path, int64_t offset, std::span<char> out) {
  std::ifstream(path).seekg(offset).read(out.data(), std::ssize(out));
}

class ByPath : public FileSystem {
 public:
  std::optional<FileInfo> Stat(const std::string& url,
                               const std::stop_token& /*stop*/) override {
    const int64_t size = SizeOfFile(PathOf(url));
    if (size < 0) return std::nullopt;
    return FileInfo{url, size, "1"};
  }

  size_t Read(const FileInfo& file, int64_t offset, std::span<char> out,
              const std::stop_token& /*stop*/) override {
    if (Fails(Failure::kRead)) {
      throw Error(Code::kUnavailable, "Input/output error.");
    }
    out = out.first(Stutter(out.size()));
    const Spared spared;  // A stream would hide a failure.
    ReadPart(PathOf(file.name), offset, out);
    return out.size();
  }

 private:
  static std::string PathOf(const std::string& url) {
    return url.substr(url.find("://") + 3);
  }
};

std::string Answer(const std::string& request) {
  const size_t name = request.find(' ') + 1;
  const std::string path = request.substr(name, request.find(' ', name) - name);
  const int64_t size = SizeOfFile(path);
  if (size < 0) return "HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n";
  int64_t first = 0;
  int64_t last = size - 1;
  if (const size_t range = request.find("bytes="); range < request.size()) {
    char* dash = nullptr;
    first = std::strtoll(&request[range + 6], &dash, 10);
    last = std::min<int64_t>(last, std::strtoll(dash + 1, nullptr, 10));
  }
  std::string body(last + 1 - first, '\0');
  ReadPart(path, first, body);
  return fmt::format(
      "HTTP/1.1 206 Partial Content\r\nConnection: close\r\nETag: \"1\"\r\n"
      "Content-Range: bytes {}-{}/{}\r\nContent-Length: {}\r\n\r\n{}",
      first, last, size, body.size(), body);
}

void Serve(int listener) {
  const Spared spared;
  for (int client = 0; (client = accept(listener, nullptr, nullptr)) >= 0;
       close(client)) {
    const timeval patience = {.tv_sec = 1, .tv_usec = 0};
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    std::string request;
    std::array<char, 4096> part{};
    for (ssize_t size = 1; size > 0 && !request.ends_with("\r\n\r\n");) {
      size = recv(client, part.data(), part.size(), 0);
      request.append(part.data(), std::max<ssize_t>(size, 0));
    }
    if (!request.ends_with("\r\n\r\n")) continue;
    const std::string answer = Answer(request);
    send(client, answer.data(), answer.size(), MSG_NOSIGNAL);
  }
}

}  // namespace

std::shared_ptr<FileSystem> TestFileSystem() {
  return std::make_shared<ByPath>();
}

HttpServer::HttpServer() : listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  auto* any = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, any, size) != 0 || listen(listener_, 512) != 0 ||
      getsockname(listener_, any, &size) != 0) {
    throw std::runtime_error("Cannot listen on loopback.");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  for (int i = 0; i < 4; ++i) threads_.emplace_back(Serve, listener_);
}

HttpServer::~HttpServer() {
  shutdown(listener_, SHUT_RDWR);
  threads_.clear();
  close(listener_);
}

}  // namespace pipeline::testing
