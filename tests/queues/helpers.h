// What the tests in this folder share.

#ifndef PIPELINE_TESTS_QUEUES_HELPERS_H_
#define PIPELINE_TESTS_QUEUES_HELPERS_H_

#include <cstdint>
#include <fstream>
#include <string>
#include <string_view>

#include "tests/support/support.h"

namespace pipeline::testing {

inline std::string Text(const Tensor& scalar) {
  return std::string(scalar.scalar<std::string_view>());
}

inline Tuple Number(int64_t value) { return {Tensor::Of(value)}; }
inline int64_t NumberIn(const Tuple& tuple) {
  return tuple[0].scalar<int64_t>();
}

class FolderTest : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_ / name; }
  std::string Write(const std::string& name, std::string_view bytes) const {
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return Path(name);
  }

 private:
  TempFolder folder_;
};

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_QUEUES_HELPERS_H_
