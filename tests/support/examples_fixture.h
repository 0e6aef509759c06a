// A fixture that makes Datasets of given records or Examples.

#ifndef PIPELINE_TESTS_SUPPORT_EXAMPLES_FIXTURE_H_
#define PIPELINE_TESTS_SUPPORT_EXAMPLES_FIXTURE_H_

#include <string>
#include <vector>

#include "tests/support/support.h"

namespace pipeline::testing {

class StagesTest : public ::testing::Test {
 protected:
  static Tensor Ints(const std::vector<int64_t>& values, const Shape& shape) {
    return Tensor::Of(values, shape);
  }

  static Tensor Bools(const std::vector<bool>& values, const Shape& shape) {
    return Tensor::Of(values, shape);
  }

  Dataset Records(const std::vector<std::string>& records) {
    const std::string path = folder_ / std::to_string(files_++);
    WriteRecords(path, records);
    return ReadTFRecord(path);
  }

  Dataset Examples(const std::vector<Example>& examples) {
    std::vector<std::string> records;
    records.reserve(examples.size());
    for (const Example& example : examples)
      records.push_back(EncodeExample(example));
    return Records(records);
  }

  // One int64 [-1] field, "x".
  Dataset Rows(const std::vector<Int64List>& rows) {
    std::vector<Example> examples;
    examples.reserve(rows.size());
    for (const Int64List& row : rows) examples.push_back({{"x", row}});
    return Examples(examples).ParseExample({{"x", {DType::kInt64, {-1}}}});
  }

  static Tuple First(const Dataset& dataset) {
    return RunPass(dataset).elements.at(0);
  }

 private:
  TempFolder folder_;
  int files_ = 0;
};

}  // namespace pipeline::testing

#endif  // PIPELINE_TESTS_SUPPORT_EXAMPLES_FIXTURE_H_
