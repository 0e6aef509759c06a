// Only for a build with every optional feature off, as ThreadSanitizer's is.

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

TEST(AbsentFeatures, DecodersNameTheOption) {
  const TempFolder folder;
  WriteRecords(folder / "data", {"a record"});
  const Dataset records = ReadTFRecord(folder / "data");
  EXPECT_TRUE(Fails([&] { (void)records.DecodeImage("value"); },
                    Code::kFailedPrecondition, {"libjpeg", "-Dmedia=enabled"}));
  EXPECT_TRUE(Fails([&] { (void)records.DecodeAudio("value"); },
                    Code::kFailedPrecondition,
                    {"libsndfile", "-Dmedia=enabled"}));
}

TEST(AbsentFeatures, UrlsNameTheOption) {
  const std::vector<std::string> words = {"libcurl", "-Dremote=enabled"};
  EXPECT_TRUE(Fails([] { (void)ReadTFRecord("http://127.0.0.1:1/data"); },
                    Code::kFailedPrecondition, words));
  EXPECT_TRUE(
      Fails([] { (void)S3FileSystem(); }, Code::kFailedPrecondition, words));
}

TEST(AbsentFeatures, AGpuNamesTheToolkit) {
  const Dataset batches =
      FromArrays({{"x", Tensor(DType::kInt64, {4})}}).Batch(2);
  EXPECT_EQ(CudaDeviceCount(), 0);
  EXPECT_TRUE(Fails([&] { const Loader loader(batches, {.device = "cuda:0"}); },
                    Code::kFailedPrecondition, {"without CUDA", "nvcc"}));
}

}  // namespace
}  // namespace pipeline::testing
