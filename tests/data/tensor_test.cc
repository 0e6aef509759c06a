// Tensors, their element types and the buffers that hold them.

#include <cmath>
#include "src/base/text.h"
#include "src/data/buffer_pool.h"
#include "src/data/column_builder.h"
#include "src/data/tensors.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

#ifdef PIPELINE_ADDRESS_SANITIZER
TEST(BufferPool, HidesNothingFromAddressSanitizer) {
  const auto pool = std::make_shared<internal::BufferPool>(1 << 20);
  for (const size_t size : {100, 99'000}) {
    internal::Buffer buffer = pool->Allocate(size);
    EXPECT_TRUE(__asan_address_is_poisoned(buffer.data + size));
    buffer.owner.reset();
    EXPECT_TRUE(__asan_address_is_poisoned(buffer.data));
  }
  const Field field;
  internal::ColumnBuilder column(field, 100, pool.get());
  EXPECT_TRUE(__asan_address_is_poisoned(column.Reserve(10) + 10));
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

}  // namespace
}  // namespace pipeline::testing
