// Tensors and outcomes as the recordings spell them.

#ifndef PIPELINE_TESTS_CONFORMANCE_REPLAY_JSON_H_
#define PIPELINE_TESTS_CONFORMANCE_REPLAY_JSON_H_

#include <nlohmann/json.hpp>
#include <optional>

#include "pipeline/error.h"
#include "pipeline/tensor.h"

namespace pipeline::conformance {

using Json = nlohmann::json;

Tensor ToTensor(const Json& tensor);
Tuple ToTuple(const Json& tensors);
// Equal tensors have the same dump(), which tells -0.0 from 0.0.
Json ToJson(const Tensor& tensor);
// The value of a tensor of one element.
Scalar ToScalar(const Json& tensor);

// What a step's "expect" holds. No tuple is TensorFlow's OutOfRange.
Json Gives(const std::optional<Tuple>& outputs = Tuple{});
Json Fails(Code code);

// Row `index` of the first axis.
Json Row(const Json& tensor, int64_t index);

}  // namespace pipeline::conformance

#endif  // PIPELINE_TESTS_CONFORMANCE_REPLAY_JSON_H_
