// Native stages of your own: one that makes several rows of one, and a random
// one.
//
// Usage: own_stage FOLDER. It writes its data there, and fails unless the
// batches are right, and the same after a resume with other threads.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <exception>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/files.h"
#include "pipeline/loader.h"
#include "pipeline/transform.h"

namespace {

using pipeline::DType;

// Reads a line of ids, such as "4 8 15", and gives each window of `width`.
class Windows : public pipeline::Transform {
 public:
  explicit Windows(int64_t width) : width_(width) {}

  pipeline::TransformInfo Info() const override {
    return {.type = "Windows",
            .arguments = "width=" + std::to_string(width_),
            .writes = {"ids"},
            .rows = pipeline::OutputRows::kAny};
  }

  void ChangeFields(std::vector<pipeline::Field>& fields) const override {
    pipeline::FindField(fields, "value") = {"ids", DType::kInt64, {width_}};
  }

  void Apply(pipeline::RowBlock& rows) const override {
    const pipeline::ColumnReader lines = rows.Read("value");
    const pipeline::ColumnWriter out = rows.Write("ids");
    auto& ids = rows.WorkerState<std::vector<int64_t>>();
    rows.ForEachRow([&](size_t row) {
      Parse(lines.scalar<std::string_view>(row), ids);
      for (int64_t at = 0; at + width_ <= std::ssize(ids); ++at) {
        const auto window = std::span(ids).subspan(at, width_);
        out.Set<int64_t>(rows.AddOutput(row), window, {width_});
      }
    });
  }

 private:
  static void Parse(std::string_view line, std::vector<int64_t>& ids) {
    ids.clear();
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find(' '));
      const char* end = word.data() + word.size();
      const auto read = std::from_chars(word.data(), end, ids.emplace_back());
      if (read.ec != std::errc() || read.ptr != end) {
        throw pipeline::Error(pipeline::Code::kDataLoss,
                              "'" + std::string(word) + "' is not an id.");
      }
      line.remove_prefix(std::min(word.size() + 1, line.size()));
    }
  }

  int64_t width_;
};

// Replaces each id by 0, with the chance `p`.
class MaskIds : public pipeline::Transform {
 public:
  MaskIds(double p, uint64_t seed) : p_(p), seed_(seed) {}

  pipeline::TransformInfo Info() const override {
    return {.type = "MaskIds",
            .arguments = "p=" + std::to_string(p_),
            .writes = {"masked"},
            .seed = seed_};
  }

  void ChangeFields(std::vector<pipeline::Field>& fields) const override {
    const pipeline::Field ids = pipeline::FindField(fields, "ids");
    if (ids.dtype != DType::kInt64 || ids.shape.size() != 1) {
      throw pipeline::Error(pipeline::Code::kInvalidArgument,
                            "The ids must be a vector of int64.");
    }
    fields.push_back({"masked", ids.dtype, ids.shape});
  }

  void Apply(pipeline::RowBlock& rows) const override {
    const pipeline::ColumnReader in = rows.Read("ids");
    const pipeline::ColumnWriter out = rows.Write("masked");
    rows.ForEachRow([&](size_t row) {
      const auto ids = in.flat<int64_t>(row);
      const auto masked = out.Allocate<int64_t>(row, {std::ssize(ids)});
      pipeline::RowRandom random = rows.Random(row);
      for (size_t i = 0; i < ids.size(); ++i)
        masked[i] = random.Uniform() < p_ ? 0 : ids[i];
    });
  }

 private:
  double p_;
  uint64_t seed_;
};

using Ids = std::vector<int64_t>;

void Append(const pipeline::Tensor& tensor, Ids& ids) {
  const auto values = tensor.flat<int64_t>();
  ids.insert(ids.end(), values.begin(), values.end());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: own_stage FOLDER\n";
    return 2;
  }
  const std::string file = std::string(argv[1]) + "/ids.txt";
  pipeline::WriteFile(file, "1 2 3 4 5\n6\n7 eight 9\n10 11 12\n");
  const pipeline::Dataset dataset =
      pipeline::ReadLines(file)
          .Apply(std::make_shared<Windows>(3))
          .SkipErrors(1)
          .Apply(std::make_shared<MaskIds>(0.5, /*seed=*/7))
          .Batch(2);

  Ids ids;
  Ids masked;
  std::string state;  // After the first batch, among the first line's windows.
  pipeline::Loader loader(dataset, {.threads = 4});
  for (const pipeline::Element& batch : loader) {
    Append(batch["ids"], ids);
    Append(batch["masked"], masked);
    if (state.empty()) state = loader.SaveState();
  }
  std::cout << "Skipped: " << loader.skipped().at(0).error.what() << "\n";

  Ids again(masked.begin(), masked.begin() + 6);
  pipeline::Loader resumed(dataset, {.threads = 1});
  resumed.RestoreState(state);
  for (const pipeline::Element& batch : resumed) Append(batch["masked"], again);

  const bool right = ids == Ids{1, 2, 3, 2, 3, 4, 3, 4, 5, 10, 11, 12} &&
                     masked != ids && again == masked;
  std::cout << (right ? "The batches are right, also after resuming.\n"
                      : "The batches are wrong.\n");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
