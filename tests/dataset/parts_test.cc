// Tensors, buffers and kernels, each against a plain model.

#include <cmath>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <random>

#include "kernels/pad.h"
#include "kernels/varint.h"
#include "src/data/buffer_pool.h"
#include "src/data/tensors.h"
#include "src/engine/executor.h"
#include "src/io/crc32c.h"
#include "src/loader/prefetch_depth.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using internal::Simd;

std::vector<Simd> SimdLevels() {
  std::vector<Simd> levels;
  for (const Simd simd : {Simd::kPortable, Simd::kAvx2, Simd::kAvx512}) {
    if (simd <= internal::SimdLevel()) levels.push_back(simd);
  }
  return levels;
}

std::vector<int64_t> Unpack(const std::string& packed, Simd simd) {
  std::vector<int64_t> out(packed.size() + internal::kVarintSlack);
  const std::vector<char> exact(packed.begin(), packed.end());
  out.resize(
      internal::UnpackVarints({exact.data(), exact.size()}, out.data(), simd));
  return out;
}

TEST(Varints, EveryPathUnpacksEveryMixOfLengths) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const int widest = std::array{7, 14, 17, 28, 29, 64}[trial % 6];
    std::vector<int64_t> values(random() % 200);
    std::string packed;
    for (int64_t& value : values) {
      value = static_cast<int64_t>(random() >> (63 - random() % widest));
      protozero::add_varint_to_buffer(&packed, value);
    }
    for (const Simd simd : SimdLevels())
      ASSERT_EQ(Unpack(packed, simd), values);
  }
}

TEST(Varints, EveryPathRefusesCutAndEndlessOnes) {
  for (const Simd simd : SimdLevels()) {
    for (size_t good = 0; good < 140; ++good) {
      const std::string start(good, '\1');
      for (const std::string& bad :
           {std::string("\x80"), std::string(10, '\x80') + '\1',
            std::string(70, '\xff')}) {
        ASSERT_TRUE(
            Fails([&] { Unpack(start + bad, simd); }, Code::kInvalidArgument));
      }
    }
  }
}

TEST(Crc32c, EveryPathAgreesWithTheCheckValue) {
  const std::string noise = Noise(1500);
  for (const Simd simd : SimdLevels()) {
    EXPECT_EQ(internal::Crc32c("123456789", simd), 0xe3069283);
    for (size_t size = 0; size < noise.size(); size += 7) {
      const std::string_view part =
          std::string_view{noise}.substr(size % 5, size);
      ASSERT_EQ(internal::Crc32c(part, simd),
                internal::Crc32c(part, Simd::kPortable));
    }
  }
}

// The value at `flat` in a padded row, found by index arithmetic.
int16_t ModelValue(const std::vector<int16_t>& row, const Shape& shape,
                   const Shape& padded, Side side, int64_t flat,
                   int16_t padding) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; flat /= padded[axis]) {
    const int64_t index =
        flat % padded[axis] -
        (side == Side::kLeft ? padded[axis] - shape[axis] : 0);
    if (index < 0 || index >= shape[axis]) return padding;
    source += index * stride;
    stride *= shape[axis];
  }
  return row[source];
}

TEST(PadKernel, MatchesIndexArithmeticAtAnyRank) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 400; ++trial) {
    Shape padded(trial % 6);
    for (int64_t& size : padded)
      size = static_cast<int64_t>(random() % (trial % 6 == 1 ? 3000 : 4));
    const Side side = random() % 2 == 0 ? Side::kLeft : Side::kRight;
    const auto padding = std::array<int16_t, 3>{0, -1, -100}[random() % 3];
    const int64_t stride = internal::ElementCount(padded);
    std::vector<std::vector<int16_t>> rows(random() % 4);
    std::vector<internal::Cell> cells;
    std::vector<int64_t> shapes;
    std::vector<int16_t> expected;
    for (std::vector<int16_t>& row : rows) {
      Shape shape = padded;
      for (int64_t& size : shape)
        size -= static_cast<int64_t>(random() % 2 * (random() % (size + 1)));
      row.resize(internal::ElementCount(shape));
      for (int16_t& value : row)
        value = static_cast<int16_t>(1 + random() % 999);
      cells.push_back({reinterpret_cast<const char*>(row.data())});
      shapes.insert(shapes.end(), shape.begin(), shape.end());
      for (int64_t i = 0; i < stride; ++i) {
        expected.push_back(ModelValue(row, shape, padded, side, i, padding));
      }
    }
    expected.resize(expected.size() + stride, padding);
    const internal::PadJob job = {cells, shapes, padded, rows.size() + 1, side};
    std::vector<int16_t> out(expected.size(), 12345);
    internal::PadRows(job, sizeof padding, &padding, out.data());
    ASSERT_EQ(out, expected);
    Tensor mask(DType::kBool, {std::ssize(out)});
    internal::MaskRows(job, mask.flat<bool>().data());
    for (size_t i = 0; i < out.size(); ++i)
      ASSERT_EQ(mask.flat<bool>()[i], out[i] > 0);
  }
}

#ifdef PIPELINE_ADDRESS_SANITIZER
TEST(BufferPool, HidesNothingFromAddressSanitizer) {
  const auto pool = std::make_shared<internal::BufferPool>(1 << 20);
  for (const size_t size : {100, 99'000}) {
    internal::Buffer buffer = pool->Allocate(size);
    EXPECT_TRUE(__asan_address_is_poisoned(buffer.data + size));
    buffer.owner.reset();
    EXPECT_TRUE(__asan_address_is_poisoned(buffer.data));
  }
  internal::Arena arena(*pool, 1000);
  EXPECT_TRUE(__asan_address_is_poisoned(arena.Reserve(10) + 10));
}
#endif

TEST(BufferPool, ReusesOnlyWhatNobodyHolds) {
  if (internal::kAddressSanitizer)
    GTEST_SKIP() << "A sanitized pool reuses nothing.";
  auto pool = std::make_shared<internal::BufferPool>(1 << 20);
  internal::Buffer first = pool->Allocate(100'000);
  const char* address = first.data;
  const internal::Buffer second = pool->Allocate(100'000);
  EXPECT_NE(second.data, address);
  first = {};
  EXPECT_EQ(pool->Allocate(99'000).data, address);
  pool = nullptr;
  second.data[second.capacity - 1] = 'x';
  EXPECT_EQ(reinterpret_cast<uintptr_t>(second.data) % 64, 0);
}

TEST(Tensor, OwnsItsStringsAndChecksItsUse) {
  const Tensor strings =
      Tensor::Of(std::vector<std::string>{std::string(99, 'a'), ""});
  EXPECT_THAT(strings.flat<std::string_view>()[0], std::string(99, 'a'));
  const Tensor ints = Tensor::Of(std::vector<int32_t>{1, 2, 3, 4}, {2, 2});
  EXPECT_EQ(ints.Reshape({4}), Tensor::Of(std::vector<int32_t>{1, 2, 3, 4}));
  EXPECT_TRUE(
      Fails([&] { ints.flat<float>(); }, Code::kInvalidArgument, {"int32"}));
  EXPECT_TRUE(Fails([&] { ints.Reshape({3}); }, Code::kInvalidArgument));
  EXPECT_TRUE(Fails([&] { ints.scalar<int32_t>(); }, Code::kInvalidArgument));
  EXPECT_TRUE(Fails(
      [] {
        Tensor(DType::kInt8, {1L << 40, 1L << 40});
      },
      Code::kResourceExhausted));
}

TEST(Float16, RoundTripsEveryValueAndRoundsTiesToEven) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto half = static_cast<float>(Float16{static_cast<uint16_t>(bits)});
    const auto brain =
        static_cast<float>(BFloat16{static_cast<uint16_t>(bits)});
    ASSERT_TRUE(std::isnan(half) || Float16::From(half).bits == bits);
    ASSERT_TRUE(std::isnan(brain) || BFloat16::From(brain).bits == bits);
  }
  EXPECT_EQ(static_cast<float>(Float16::From(2049)), 2048);
  EXPECT_EQ(static_cast<float>(Float16::From(2051)), 2052);
  EXPECT_EQ(static_cast<float>(BFloat16::From(257)), 256);
  EXPECT_EQ(static_cast<float>(BFloat16::From(259)), 260);
}

TEST(Utf8, RefusesWhatPythonRefuses) {
  for (const char* good :
       {"", "a", "\xc3\xa9", "\xe2\x82\xac", "\xf4\x8f\xbf\xbf"}) {
    EXPECT_TRUE(internal::IsUtf8(good)) << good;
  }
  for (const char* bad : {"\x80", "\xc3", "\xc3z", "\xc0\x80", "\xed\xa0\x80",
                          "\xf4\x90\x80\x80", "\xff"}) {
    EXPECT_FALSE(internal::IsUtf8(bad)) << bad;
  }
}

// The producer refills at once, between bursts. Returns how often the consumer
// found nothing in the last one.
int TakeBursts(internal::PrefetchDepth& depth, size_t bursts, size_t burst) {
  int waits = 0;
  for (size_t ready = 0; bursts-- > 0;) {
    if (ready <= depth.low_water()) depth.NoteFull(ready = depth.high_water());
    waits = 0;
    for (size_t i = 0; i < burst; ++i) {
      if (ready == 0) {
        depth.NoteEmpty();
        ++waits;
        ++ready;
      }
      depth.NoteTaken(--ready);
    }
  }
  return waits;
}

TEST(PrefetchDepth, GrowsForBurstsAndShrinksForASteadyConsumer) {
  internal::PrefetchDepth depth;
  const size_t start = depth.high_water();
  EXPECT_GT(TakeBursts(depth, 1, 16), 0);
  for (int i = 0; i < 2; ++i) TakeBursts(depth, 1, 16);
  EXPECT_EQ(TakeBursts(depth, 100, 16), 0);
  EXPECT_EQ(depth.high_water(), 16);
  EXPECT_FALSE(depth.relaxed());

  TakeBursts(depth, 200, 1);
  EXPECT_EQ(depth.high_water(), start);
  EXPECT_TRUE(depth.relaxed());
  depth.NoteEmpty();
  EXPECT_FALSE(depth.relaxed());
}

TEST(PrefetchDepth, StaysAsItIsForAProducerThatNeverCatchesUp) {
  internal::PrefetchDepth depth;
  const size_t start = depth.high_water();
  for (int i = 0; i < 1000; ++i) {
    if (i % 100 == 0) depth.NoteEmpty();
    depth.NoteTaken(0);
  }
  EXPECT_EQ(depth.high_water(), start);
  EXPECT_FALSE(depth.relaxed());
}

TEST(Executor, ATaskMayGoFirst) {
  const std::shared_ptr<Executor> executor = ThreadExecutor(1);
  std::string order;
  executor->Submit([&] { order += 'a'; });
  executor->Submit([&] { order += 'b'; });
  internal::SubmitFirst(*executor, [&] { order += 'c'; });
  while (executor->RunOne()) {
  }
  EXPECT_EQ(order, "cab");
}

}  // namespace
}  // namespace pipeline::testing
