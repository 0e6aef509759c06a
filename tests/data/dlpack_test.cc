#include "pipeline/dlpack.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <tuple>

namespace pipeline {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(DLPack, DescribesTheSameMemory) {
  const Tensor tensor(DType::kInt32, {2, 3, 4});
  const DLPackPtr exported = ToDLPack(tensor);
  const DLTensor& view = exported->dl_tensor;
  EXPECT_EQ(view.data, tensor.data());
  EXPECT_EQ(view.byte_offset, 0U);
  EXPECT_EQ(view.device.device_type, kDLCPU);
  EXPECT_THAT(Shape(view.shape, view.shape + view.ndim), ElementsAre(2, 3, 4));
  EXPECT_THAT(Shape(view.strides, view.strides + 3), ElementsAre(12, 4, 1));
}

TEST(DLPack, OwnsTheMemoryUntilItsDeleterRuns) {
  auto value = std::make_shared<float>(1.5F);
  const std::weak_ptr<float> watcher = value;
  DLPackPtr exported = ToDLPack({DType::kFloat32, {}, value.get(), value});
  value.reset();
  ASSERT_FALSE(watcher.expired());
  EXPECT_EQ(exported->dl_tensor.ndim, 0);
  EXPECT_EQ(*static_cast<float*>(exported->dl_tensor.data), 1.5F);
  exported.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST(DLPack, NamesEveryNumberType) {
  const std::vector<std::tuple<std::string, int, int>> types = {
      {"bool", 6, 8},     {"int8", 0, 8},     {"int16", 0, 16},
      {"int32", 0, 32},   {"int64", 0, 64},   {"uint8", 1, 8},
      {"uint16", 1, 16},  {"uint32", 1, 32},  {"uint64", 1, 64},
      {"float16", 2, 16}, {"float32", 2, 32}, {"float64", 2, 64},
      {"bfloat16", 4, 16}};
  for (const auto& [name, code, bits] : types) {
    const DLDataType type = ToDLDataType(ParseDType(name));
    EXPECT_EQ(type.code, code) << name;
    EXPECT_EQ(type.bits, bits) << name;
    EXPECT_EQ(type.lanes, 1) << name;
  }
}

TEST(DLPack, RefusesStrings) {
  EXPECT_THAT([] { ToDLPack(Tensor::Of("text")); },
              ThrowsMessage<Error>(HasSubstr("this tensor holds bytes")));
}

TEST(DLPack, TensorsOfAnySizeAreAlignedAsJaxNeeds) {
  std::vector<DLPackPtr> held;
  for (const int64_t size : {1, 2, 3, 8, 17, 63, 64, 65, 1000, 100'000}) {
    held.push_back(ToDLPack(Tensor(DType::kUInt8, {size})));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(held.back()->dl_tensor.data) % 64, 0U)
        << size;
  }
}

}  // namespace
}  // namespace pipeline
