// Gives the library the private objects behind its public handles. These are
// templates so that this layer need not include the handles' headers.

#ifndef PIPELINE_BASE_ACCESS_H_
#define PIPELINE_BASE_ACCESS_H_

#include <utility>

namespace pipeline::internal {

struct Access {
  static const auto& Op(const auto& dataset) { return dataset.op_; }
  static auto& Call(auto& dataset) { return dataset.call_; }
  static const auto& Impl(const auto& handle) { return handle.impl_; }
  static const auto& Resource(const auto& handle) { return handle.resource_; }

  template <typename Handle, typename Inside>
  static Handle Wrap(Inside inside) {
    return Handle(std::move(inside));
  }
};

// Of a Queue or a Reader.
const auto& ResourceOf(const auto& handle) { return Access::Resource(handle); }

}  // namespace pipeline::internal

#endif  // PIPELINE_BASE_ACCESS_H_
