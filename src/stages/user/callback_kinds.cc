// The five kinds of callback that C++ has.

#include <utility>

#include "pipeline/internal/callback.h"

namespace pipeline {

using internal::AddCallback;
using internal::Callback;

Dataset Dataset::Map(std::function<Element(Element)> function,
                     const CallbackOptions& options, const Location& at) const {
  auto call = [function = std::move(function)](auto& group, Callback::Seeds) {
    group[0] = function(std::move(group[0]));
  };
  return AddCallback(*this, "Map", {std::move(call)}, options, at);
}

Dataset Dataset::FlatMap(std::function<std::vector<Element>(Element)> function,
                         const CallbackOptions& options,
                         const Location& at) const {
  auto call = [function = std::move(function)](auto& group, Callback::Seeds) {
    group = function(std::move(group[0]));
  };
  return AddCallback(*this, "FlatMap",
                     {std::move(call), Callback::Results::kAny}, options, at);
}

Dataset Dataset::Filter(std::function<bool(const Element&)> keep,
                        const CallbackOptions& options,
                        const Location& at) const {
  auto call = [keep = std::move(keep)](auto& group, Callback::Seeds) {
    if (!keep(group[0])) group.clear();
  };
  return AddCallback(*this, "Filter",
                     {std::move(call), Callback::Results::kItselfOrNone},
                     options, at);
}

Dataset Dataset::RandomMap(std::function<Element(Element, uint64_t)> function,
                           const RandomMapOptions& options,
                           const Location& at) const {
  auto call = [function = std::move(function)](auto& group,
                                               Callback::Seeds seeds) {
    group[0] = function(std::move(group[0]), seeds.random);
  };
  return AddCallback(*this, "RandomMap",
                     {.call = std::move(call), .seed = options.seed},
                     options.callback, at);
}

Dataset Dataset::MapMany(
    std::function<std::vector<Element>(std::vector<Element>)> function,
    int64_t size, const CallbackOptions& options, const Location& at) const {
  auto call = [function = std::move(function)](auto& group, Callback::Seeds) {
    group = function(std::move(group));
  };
  return AddCallback(*this, "MapMany",
                     {std::move(call), Callback::Results::kAny, size}, options,
                     at);
}

}  // namespace pipeline
