// The classic TensorFlow input pipeline, training a linear model:
//
//   ShardedFilespec -> filename queue -> WholeFileReader -> PaddingFIFOQueue
//
// Usage: classic FOLDER. It writes its data there, and fails unless it learns.

#include <Eigen/Dense>
#include <cstdint>
#include <cstring>
#include <exception>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/files.h"
#include "pipeline/filespec.h"
#include "pipeline/runner.h"

namespace {

using pipeline::DType;
using pipeline::KeyValue;
using pipeline::Queue;
using pipeline::Tensor;
using pipeline::Tuple;
using Matrix =
    Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr int kShards = 64;
constexpr int kEpochs = 40;
constexpr int kLongest = 8;

// Each file holds floats: a target, then 1 to kLongest inputs whose weighted
// sum it is.
void WriteShards(const std::string& basename) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the same data every time.
  std::uniform_real_distribution<float> input(-1, 1);
  for (int shard = 0; shard < kShards; ++shard) {
    std::vector<float> values = {0};
    for (int i = 0; i <= shard % kLongest; ++i) {
      values.push_back(input(random));
      values[0] += static_cast<float>(i + 1) * values.back();
    }
    pipeline::WriteFile(pipeline::ShardedFilename(basename, shard, kShards),
                        {reinterpret_cast<const char*>(values.data()),
                         values.size() * sizeof(float)});
  }
}

Tuple Parse(const KeyValue& file) {
  const auto bytes = file.value.scalar<std::string_view>();
  std::vector<float> values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(float));
  const float target = values.at(0);
  values.erase(values.begin());
  return {Tensor::Of(values), Tensor::Of(target)};
}

// One step of gradient descent. Returns the mean squared error before it.
float Step(const Tuple& batch, Eigen::VectorXf& weights) {
  constexpr float kRate = 0.5F;
  const int64_t rows = batch[0].dim(0);
  const int64_t width = batch[0].dim(1);
  const Eigen::Map<const Matrix> inputs(batch[0].flat<float>().data(), rows,
                                        width);
  const Eigen::Map<const Eigen::VectorXf> targets(batch[1].flat<float>().data(),
                                                  rows);
  // Padding is zero, so it adds nothing to either product.
  const Eigen::VectorXf errors =
      inputs.lazyProduct(weights.head(width)) - targets;
  weights.head(width) -= kRate * 2 / static_cast<float>(rows) *
                         inputs.transpose().lazyProduct(errors);
  return errors.squaredNorm() / static_cast<float>(rows);
}

std::vector<float> Train(const std::string& basename) {
  std::vector<float> losses;
  Eigen::VectorXf weights = Eigen::VectorXf::Zero(kLongest);

  pipeline::Coordinator coordinator;
  const Queue filenames =
      pipeline::FilenameProducer(pipeline::ShardedFilespec(basename, kShards),
                                 {.epochs = kEpochs, .seed = 7})
          .Start(coordinator);
  pipeline::PaddingFIFOQueue examples({DType::kFloat32, DType::kFloat32},
                                      {.capacity = 256, .shapes = {{-1}, {}}});
  pipeline::QueueRunner(examples,
                        {{pipeline::WholeFileReader(), filenames, Parse},
                         {pipeline::WholeFileReader(), filenames, Parse}})
      .Start(coordinator);
  while (const auto batch = examples.DequeueUpTo(32)) {
    losses.push_back(Step(*batch, weights));
  }
  coordinator.Join();
  return losses;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "Usage: classic FOLDER\n";
    return 2;
  }
  const std::string basename = std::string(argv[1]) + "/train";
  WriteShards(basename);
  const std::vector<float> losses = Train(basename);
  for (size_t step = 0; step < losses.size(); step += 10) {
    std::cout << "step " << step << ": loss " << losses[step] << "\n";
  }
  const bool complete = losses.size() == kShards * kEpochs / 32;
  return complete && losses.back() < losses.front() / 100 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
