#include "pipeline/device.h"

#include <charconv>

#include "src/base/fail.h"
#include "src/data/device_memory.h"

namespace pipeline {

Device::Device(std::string_view name) {
  if (name == "cpu" || name == "cpu:0") return;
  cuda_ = true;
  index_ = -1;
  if (name == "cuda") return;
  constexpr std::string_view kPrefix = "cuda:";
  if (name.starts_with(kPrefix)) {
    const std::string_view digits = name.substr(kPrefix.size());
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, index_).ptr == end && index_ >= 0) {
      return;
    }
  }
  internal::FailArgument(
      "There is no device {}. A device is 'cpu', 'cuda', or a GPU with its "
      "number, such as 'cuda:0'.",
      internal::Quote(name));
}

Device Device::Cuda(int index) { return {fmt::format("cuda:{}", index)}; }

std::string Device::name() const {
  if (!cuda_) return "cpu";
  return index_ < 0 ? "cuda" : fmt::format("cuda:{}", index_);
}

void internal::RequireHost(const Tensor& tensor) {
  if (!tensor.device().is_cuda()) return;
  FailArgument(
      "The tensor is on {}, where the CPU cannot read it. ToHost() copies it.",
      tensor.device().name());
}

}  // namespace pipeline
