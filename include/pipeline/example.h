// TensorFlow's Example and SequenceExample messages, one at a time and without
// a schema. Dataset::ParseExample is the fast way to read many. All functions
// are thread-safe.

#ifndef PIPELINE_EXAMPLE_H_
#define PIPELINE_EXAMPLE_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace pipeline {

using Int64List = std::vector<int64_t>;
using FloatList = std::vector<float>;
using BytesList = std::vector<std::string>;
// std::monostate is a feature that is present with no list set.
using FeatureValues =
    std::variant<std::monostate, Int64List, FloatList, BytesList>;

using Example = std::map<std::string, FeatureValues>;

struct SequenceExample {
  Example context;
  std::map<std::string, std::vector<FeatureValues>> sequences;
};

std::string EncodeExample(const Example& example);
std::string EncodeSequenceExample(const SequenceExample& example);

// Throw InvalidArgument if the bytes are not such a message.
Example DecodeExample(std::string_view serialized);
SequenceExample DecodeSequenceExample(std::string_view serialized);

}  // namespace pipeline

#endif  // PIPELINE_EXAMPLE_H_
