// The signatures are those of the examples in Amazon S3's API reference, under
// "Signature Calculations for the Authorization Header".

#include "src/remote/s3/sigv4.h"

#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <utility>

namespace pipeline::internal {
namespace {

HttpHeaders SignAsInTheExamples(const std::string& url,
                                HttpHeaders headers = {}) {
  const std::chrono::sys_days day = std::chrono::year(2013) / 5 / 24;
  return SignS3Request(
      url, std::move(headers),
      {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
      "us-east-1", day);
}

std::string ExampleSignature(const std::string& url) {
  const std::string header = SignAsInTheExamples(url).at("authorization");
  return header.substr(header.rfind('=') + 1);
}

TEST(SigV4, GetObject) {
  const HttpHeaders expected = {
      {"authorization",
       "AWS4-HMAC-SHA256 "
       "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
       "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
       "Signature="
       "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
      {"host", "examplebucket.s3.amazonaws.com"},
      {"range", "bytes=0-9"},
      {"x-amz-content-sha256",
       "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
      {"x-amz-date", "20130524T000000Z"}};
  EXPECT_EQ(
      SignAsInTheExamples("https://examplebucket.s3.amazonaws.com/test.txt",
                          {{"range", "bytes=0-9"}}),
      expected);
}

TEST(SigV4, AParameterWithNoValue) {
  EXPECT_EQ(
      ExampleSignature("https://examplebucket.s3.amazonaws.com/?lifecycle"),
      "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
}

TEST(SigV4, AListingInAnySpelling) {
  for (const std::string rest :
       {"/?max-keys=2&prefix=J", ":443?prefix=%4a&max-keys=2#part"}) {
    EXPECT_EQ(
        ExampleSignature("https://examplebucket.s3.amazonaws.com" + rest),
        "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
  }
}

}  // namespace
}  // namespace pipeline::internal
