// What this process has learnt about how to ask for each file: where its URL
// redirects to, and which encoding gives its bytes as stored. A hub allows few
// resolutions of a URL, and a file takes hundreds of range requests.
//
// When the target refuses a request, or fails it four times in a row, one
// request resolves the URL again while the others wait.

#ifndef PIPELINE_REMOTE_ROUTES_H_
#define PIPELINE_REMOTE_ROUTES_H_

#include <memory>
#include <stop_token>
#include <string>

namespace pipeline::internal {

struct Route {
  bool operator==(const Route&) const = default;

  std::string url{};  // The end of the redirects. Empty if there are none.
  bool left_origin = false;  // As in HttpRequest.
  bool accept_gzip = false;
};

using RoutePtr = std::shared_ptr<const Route>;

// One request's access to the process's table of routes, which keeps the most
// recently used. The table is thread-safe; a RouteLookup is not.
class RouteLookup {
 public:
  // With `exclusive`, only one request at a time looks for an unknown route,
  // and the others wait for what it finds.
  RouteLookup(std::string key, bool exclusive, std::stop_token stop);
  RouteLookup(const RouteLookup&) = delete;
  RouteLookup& operator=(const RouteLookup&) = delete;
  ~RouteLookup();

  // Null if the caller is to ask the file's own URL. Other requests may then be
  // waiting, until Store() or the destructor. Throws Cancelled after `stop`.
  RoutePtr Find();
  void Store(Route route);
  // Does nothing if `route` has been replaced since Find() returned it.
  void Forget(const RoutePtr& route);

 private:
  struct Search;
  struct Table;

  void EndSearch(RoutePtr found);

  Table* table_;
  std::string key_;
  bool exclusive_;
  std::stop_token stop_;
  std::shared_ptr<Search> search_;  // Set while others wait for this request.
};

}  // namespace pipeline::internal

#endif  // PIPELINE_REMOTE_ROUTES_H_
