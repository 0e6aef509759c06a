// The GPU's kernel against the CPU's back end, bit for bit: run thread by
// thread on the host, and through the driver if there is one.

#include <cstring>
#include <random>
#include <vector>

#include "kernels/cast.h"
#include "kernels/grid_plan.h"
#include "pipeline/eigen.h"
#include "src/data/tensors.h"
#include "tests/support/support.h"

namespace pipeline::internal {
namespace {

using testing::Fails;

enum class Where : uint8_t { kHostLoop, kDriver };

class KernelTest : public ::testing::TestWithParam<Where> {
 protected:
  void SetUp() override {
    if (GetParam() == Where::kHostLoop) return;
    if (CudaDeviceCount() == 0) GTEST_SKIP() << "There is no CUDA driver.";
    gpu_ = MakeCudaBackend("cuda:0");
  }

  int64_t Draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  Tensor Noise(DType dtype, Shape shape) {
    Tensor noise(dtype, std::move(shape));
    std::generate_n(static_cast<uint8_t*>(noise.data()), noise.byte_size(),
                    [&] { return random_(); });
    return noise;
  }

  // Rows of noise, each misaligned and alone in its allocation. An axis of
  // `padded` that is negative has that size in every row.
  void CheckRandomRows(Shape padded, DType to, const Conversion* conversion,
                       bool mask = false) {
    const size_t size = DTypeSize(conversion ? conversion->from : to);
    const size_t count = conversion && !conversion->flips.empty()
                             ? conversion->flips.size()
                             : Draw(0, 4);
    std::vector<std::string> storage(count);
    std::vector<Cell> rows;
    Shape shapes;
    for (std::string& bytes : storage) {
      Shape shape;
      for (const int64_t most : padded) {
        shape.push_back(most < 0 ? -most : Draw(0, 2) ? Draw(0, most) : most);
      }
      bytes = testing::Noise(ElementCount(shape) * size + 1, random_());
      rows.push_back({bytes.data() + 1});
      shapes.insert(shapes.end(), shape.begin(), shape.end());
    }
    for (int64_t& most : padded) most = std::abs(most);
    const Tensor padding = Noise(to, {});
    Check({{RowPointers(rows), shapes, padded, count + Draw(0, 1),
            Draw(0, 1) ? Side::kLeft : Side::kRight},
           to,
           mask ? nullptr : padding.data(),
           conversion,
           mask});
  }

  void Check(const FillJob& job) {
    const Tensor expected = CpuBackend().Fill(job, *pool_, nullptr).Finish();
    const Tensor actual =
        gpu_ ? gpu_->Fill(job, *pool_, nullptr).Finish() : RunOnHost(job);
    EXPECT_TRUE(actual == expected)
        << DTypeName(job.conversion ? job.conversion->from : job.dtype)
        << " to " << DTypeName(job.dtype) << ShapeString(expected.shape());
  }

 private:
  // In buffers of the exact sizes, so that AddressSanitizer sees any overrun.
  Tensor RunOnHost(const FillJob& job) {
    const GridPlan plan(job);
    std::vector<char> in(plan.input_bytes());
    plan.WriteInput(in.data(), nullptr);
    std::vector<char> out(ElementCount(job.BatchShape()) * DTypeSize(job.dtype),
                          0x5a);
    if (plan.blocks() == 0) {
      EXPECT_EQ(in.size(), out.size());
      out = in;
    }
    // Sometimes fewer blocks, as a very large batch has.
    const int64_t blocks = Draw(0, 3) ? plan.blocks() : (plan.blocks() + 2) / 3;
    for (int64_t block = 0; block < blocks; ++block) {
      for (int thread = 0; thread < kGridBlockThreads; ++thread) {
        RunGridThread(plan.job(), in.data(), out.data(), blocks, block, thread);
      }
    }
    return CopyToTensor(job.dtype, job.BatchShape(), out.data(), nullptr);
  }

  std::mt19937_64 random_{7};  // NOLINT(cert-msc51-cpp)
  std::shared_ptr<BufferPool> pool_ = std::make_shared<BufferPool>(0);
  std::shared_ptr<Backend> gpu_;
};

constexpr std::array kWordTypes = {DType::kUInt8, DType::kBFloat16,
                                   DType::kFloat32, DType::kInt64};

TEST_P(KernelTest, PadsAndMasksAnyRankAndType) {
  for (int round = 0; round < 500; ++round) {
    Shape padded(Draw(0, 5));
    for (int64_t& size : padded) size = Draw(-4, 4);
    if (!padded.empty() && padded.size() < 4 && Draw(0, 1)) {
      padded.back() = Draw(-600, 600);
    }
    const bool mask = round % 5 == 0;
    CheckRandomRows(padded, mask ? DType::kBool : kWordTypes.at(Draw(0, 3)),
                    nullptr, mask);
  }
}

TEST_P(KernelTest, FlipsNormalisesAndTransposes) {
  for (int round = 0; round < 500; ++round) {
    const int64_t channels = round % 50 == 0 ? 37 : Draw(1, 4);
    Conversion conversion;
    DType to = DType::kUInt8;
    if (Draw(0, 3) > 0) {
      to = kWordTypes.at(Draw(0, 3));
      conversion.table = Noise(to, {Draw(0, 2) ? channels : 1, 256});
      conversion.channels_first = Draw(0, 1) != 0;
    }
    conversion.flips.resize(Draw(0, 4));
    for (uint8_t& flip : conversion.flips) flip = Draw(0, 1);
    const bool free = conversion.table_channels() == 1;
    Shape padded = {Draw(-4, 4), Draw(0, 3) ? Draw(-9, 9) : Draw(-300, 300)};
    const int64_t axis = Draw(0, 1) ? channels : -channels;
    if (conversion.channels_first) {
      padded.insert(padded.begin(), axis);
    } else if (!free || Draw(0, 2)) {
      padded.push_back(axis);
    }
    CheckRandomRows(padded, to, &conversion);
  }
}

TEST_P(KernelTest, CastsEveryPairThatWidens) {
  int pairs = 0;
  for (int i = 0; i < 13 * 13; ++i) {
    const auto from = static_cast<DType>(i / 13);
    const auto to = static_cast<DType>(i % 13);
    if (from == to || DTypeSize(from) == 1 || DTypeSize(to) < DTypeSize(from) ||
        !NeverOverflows(from, to)) {
      continue;
    }
    ++pairs;
    const Conversion conversion = {from};
    for (int round = 0; round < 4; ++round) {
      CheckRandomRows({3, Draw(-300, 300)}, to, &conversion);
    }
    // Every 16-bit value, or every value of a wider one's top 16 bits.
    const Shape shape = {1 << 16};
    Tensor all = Noise(from, shape);
    for (int value = 0; value < shape[0]; ++value) {
      std::memcpy(
          static_cast<char*>(all.data()) + (value + 1) * DTypeSize(from) - 2,
          &value, 2);
    }
    Check({{{all.data(), 1}, shape, shape, 1}, to, nullptr, &conversion});
  }
  EXPECT_EQ(pairs, 28);
}

TEST_P(KernelTest, RoundsFloatsTo16BitsAsEigenDoes) {
  // Ties, and their neighbours, from below the subnormals to 32768.
  std::vector<float> values;
  for (uint32_t bits = 0x32000000; bits < 0x47000000; bits += 0x7000) {
    for (const uint32_t near : {bits - 1, bits, bits + 1, bits | 1U << 31}) {
      values.push_back(std::bit_cast<float>(near));
    }
  }
  for (const float value : values) {
    ASSERT_EQ(Float16::From(value).bits,
              Eigen::numext::bit_cast<uint16_t>(Eigen::half(value)));
    ASSERT_EQ(BFloat16::From(value).bits,
              Eigen::numext::bit_cast<uint16_t>(Eigen::bfloat16(value)));
  }
  const Shape shape = {std::ssize(values)};
  const Conversion conversion = {DType::kFloat32};
  for (const DType to : {DType::kFloat16, DType::kBFloat16}) {
    Check({{{values.data(), 1}, shape, shape, 1}, to, nullptr, &conversion});
  }
}

INSTANTIATE_TEST_SUITE_P(HostLoop, KernelTest,
                         ::testing::Values(Where::kHostLoop));
INSTANTIATE_TEST_SUITE_P(Driver, KernelTest, ::testing::Values(Where::kDriver));

TEST(DeviceTest, NamesAreChecked) {
  EXPECT_EQ(Device("cuda:3"), Device::Cuda(3));
  EXPECT_EQ(Device("cuda").name(), "cuda");
  EXPECT_EQ(Device("cpu"), Device());
  for (const char* name :
       {"", "gpu", "cuda:", "cuda:-1", "cuda:0 ", "cuda:99999999999"}) {
    EXPECT_TRUE(Fails([&] { Device{name}.name(); }, Code::kInvalidArgument));
  }
}

TEST(DeviceTest, EigenViewsShareTheElements) {
  Tensor tensor = Tensor::Of<float>({0, 1, 2, 3, 4, 5}, {2, 1, 3});
  AsEigenTensor<float, 3>(tensor)(1, 0, 2) = 9;
  const auto matrix = AsEigenMatrix<const float>(std::as_const(tensor));
  EXPECT_EQ(matrix.data(), tensor.data());
  EXPECT_EQ(matrix.cols(), 3);
  EXPECT_EQ(matrix(1, 2), 9);
  const Tensor half = Tensor::Of(Float16::From(1.5));
  EXPECT_EQ((AsEigenTensor<const Eigen::half, 0>(half)()), Eigen::half(1.5));
  EXPECT_TRUE(Fails([&] { AsEigenTensor<float, 2>(tensor); },
                    Code::kInvalidArgument, {"[2, 1, 3]", "2 axes"}));
  EXPECT_TRUE(Fails([&] { AsEigenMatrix<double>(tensor); },
                    Code::kInvalidArgument, {"float32, not float64"}));
}

TEST(DeviceTest, TheHostCannotReadADeviceTensorByMistake) {
  if (CudaDeviceCount() == 0) GTEST_SKIP() << "There is no CUDA driver.";
  const Tensor host = Tensor::Of<int32_t>({1, 2, 3, 4}, {2, 2});
  Tensor tensor =
      (*Loader(FromArrays({{"x", host}}).Batch(2), {.device = "cuda"})
            .Next())["x"];
  EXPECT_EQ(tensor.device(), "cuda:0");
  EXPECT_EQ(tensor.View(1, {2}).ToHost(), Tensor::Of<int32_t>({2, 3}));
  EXPECT_EQ(AsEigenMatrix<int32_t>(tensor).data(), tensor.data());
  const auto refused = [](const std::function<void()>& action) {
    return Fails(action, Code::kInvalidArgument, {"cuda:0", "ToHost()"});
  };
  EXPECT_TRUE(refused([&] { tensor.flat<int32_t>(); }));
  EXPECT_TRUE(refused([&] { return FromArrays({{"x", tensor}}); }));
  EXPECT_TRUE(refused([&] { FIFOQueue({DType::kInt32}).Enqueue({tensor}); }));
  EXPECT_TRUE(refused([&] {
    Loader(FromArrays({{"x", host}}).Map([&](const Element&) {
      return Element{{"x", tensor}};
    })).Next();
  }));
}

}  // namespace
}  // namespace pipeline::internal
