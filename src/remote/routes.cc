#include "src/remote/routes.h"

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "src/io/io_threads.h"

namespace pipeline::internal {

// Under the table's mutex.
struct RouteLookup::Search {
  std::condition_variable_any ended;
  bool done = false;
  bool cancelled = false;
  RoutePtr found;
};

// Its methods need the mutex.
struct RouteLookup::Table {
  struct Entry {
    size_t bytes() const {
      constexpr size_t kOverhead = 256;
      return kOverhead + key.size() + route->url.size();
    }

    std::string key;
    RoutePtr route;
  };

  RoutePtr Use(std::string_view key) {
    const auto found = by_key.find(key);
    if (found == by_key.end()) return nullptr;
    entries.splice(entries.begin(), entries, found->second);
    return found->second->route;
  }

  void Erase(std::string_view key) {
    const auto node = by_key.extract(key);
    if (!node) return;
    bytes -= node.mapped()->bytes();
    entries.erase(node.mapped());
  }

  void Put(const std::string& key, const RoutePtr& route) {
    // Enough for some 20,000 signed URLs.
    constexpr size_t kMaxBytes = size_t{32} << 20;
    Erase(key);
    // In this order, a failed allocation leaves the table whole.
    std::list<Entry> added = {{key, route}};
    by_key.emplace(added.front().key, added.begin());
    bytes += added.front().bytes();
    entries.splice(entries.begin(), added);
    while (bytes > kMaxBytes) Erase(entries.back().key);
  }

  std::mutex mutex;
  std::list<Entry> entries;  // The most recently used comes first.
  std::map<std::string_view, std::list<Entry>::iterator> by_key;
  size_t bytes = 0;
  std::map<std::string, std::shared_ptr<Search>> searches;
};

RouteLookup::RouteLookup(std::string key, bool exclusive, std::stop_token stop)
    : table_(&PerProcess<Table>()),
      key_(std::move(key)),
      exclusive_(exclusive),
      stop_(std::move(stop)) {}

RouteLookup::~RouteLookup() {
  if (!search_) return;
  const std::lock_guard lock(table_->mutex);
  EndSearch(nullptr);
}

RoutePtr RouteLookup::Find() {
  std::unique_lock lock(table_->mutex);
  while (true) {
    RoutePtr route = table_->Use(key_);
    if (route || !exclusive_ || search_) return route;
    const auto [entry, first] =
        table_->searches.try_emplace(key_, std::make_shared<Search>());
    const std::shared_ptr<Search> search = entry->second;
    if (first) {
      search_ = search;
      return nullptr;
    }
    WaitForStorage(search->ended, lock, stop_, [&] { return search->done; });
    if (search->found) return search->found;
    // After a failure, all try at once, since failing in turn would be slow.
    exclusive_ = search->cancelled;
  }
}

void RouteLookup::Store(Route route) {
  const auto stored = std::make_shared<const Route>(std::move(route));
  const std::lock_guard lock(table_->mutex);
  table_->Put(key_, stored);
  if (search_) EndSearch(stored);
}

void RouteLookup::Forget(const RoutePtr& route) {
  const std::lock_guard lock(table_->mutex);
  if (table_->Use(key_) == route) table_->Erase(key_);
}

// The caller holds the table's mutex.
void RouteLookup::EndSearch(RoutePtr found) {
  search_->done = true;
  search_->cancelled = stop_.stop_requested();
  search_->found = std::move(found);
  search_->ended.notify_all();
  search_.reset();
  table_->searches.erase(key_);
}

}  // namespace pipeline::internal
