// Two ways to reach local files by URL.

#ifndef PIPELINE_TESTS_FAULTS_SERVERS_H_
#define PIPELINE_TESTS_FAULTS_SERVERS_H_

#include <list>
#include <memory>
#include <string>
#include <thread>

#include "pipeline/file_system.h"

namespace pipeline::testing {

// "test://" and then a path. Its reads fail and stutter as local ones do.
std::shared_ptr<FileSystem> TestFileSystem();

// On loopback. It never fails: it is there for the client's allocations to.
class HttpServer {
 public:
  HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  // A path follows it.
  const std::string& url() const { return url_; }

 private:
  int listener_;
  std::string url_;
  std::list<std::jthread> threads_;
};

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_FAULTS_SERVERS_H_
