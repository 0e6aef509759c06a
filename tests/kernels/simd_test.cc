// Every SIMD path of the kernels and the CRC, against a plain model.

#include <sys/mman.h>
#include <unistd.h>

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <random>
#include "kernels/pad.h"
#include "kernels/varint.h"
#include "src/data/tensors.h"
#include "src/io/crc32c.h"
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
    const internal::PadJob job = {internal::RowPointers(cells), shapes, padded,
                                  rows.size() + 1, side};
    std::vector<int16_t> out(expected.size(), 12345);
    internal::PadRows(job, sizeof padding, &padding, out.data());
    ASSERT_EQ(out, expected);
    Tensor mask(DType::kBool, {std::ssize(out)});
    internal::MaskRows(job, mask.flat<bool>().data());
    for (size_t i = 0; i < out.size(); ++i)
      ASSERT_EQ(mask.flat<bool>()[i], out[i] > 0);
  }
}

// Each row ends where the memory does, so reading past it is a crash.
TEST(PadKernel, ShortRowsOfEveryLengthStayWithinTheirMemory) {
  const auto page = static_cast<size_t>(getpagesize());
  void* mapped = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  char* const end = static_cast<char*>(mapped) + page;
  ASSERT_EQ(mprotect(end, page, PROT_NONE), 0);
  Noise(page).copy(end - page, page);
  for (const size_t size : {1, 2, 8}) {
    const std::string padding(size, '-');
    for (const int64_t width : {1, 7, 8, 31, 32, 33, 100, 128}) {
      const size_t row_bytes = width * size;
      std::vector<internal::Cell> cells = {{}};  // An empty row may be null.
      std::vector<int64_t> lengths = {0};
      std::string expected(row_bytes, '-');
      for (int64_t length = 0; length <= width; ++length) {
        const size_t bytes = length * size;
        cells.push_back({end - bytes});
        lengths.push_back(length);
        expected.append(end - bytes, bytes).append(row_bytes - bytes, '-');
      }
      expected.append(2 * row_bytes, '-');
      std::string out(expected.size() + 64, '!');
      const internal::PadJob job = {
          internal::RowPointers(cells), lengths, {&width, 1}, cells.size() + 2};
      internal::PadRows(job, size, padding.data(), out.data());
      ASSERT_EQ(out, expected + std::string(64, '!')) << size << " " << width;
    }
  }
  munmap(mapped, 2 * page);
}

}  // namespace
}  // namespace pipeline::testing
