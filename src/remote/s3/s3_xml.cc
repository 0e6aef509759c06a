#include "src/remote/s3/s3_xml.h"

#include <algorithm>
#include <new>
#include <pugixml.hpp>

#include "src/base/fail.h"
#include "src/base/parse.h"
#include "src/remote/response.h"

namespace pipeline::internal {
namespace {

// After a failure, `document` has what came before the fault.
bool LoadXml(std::string_view text, pugi::xml_document& document) {
  // The second option keeps a key that is only spaces.
  const pugi::xml_parse_result result = document.load_buffer(
      text.data(), text.size(),
      pugi::parse_default | pugi::parse_ws_pcdata_single, pugi::encoding_utf8);
  if (result.status == pugi::status_out_of_memory) throw std::bad_alloc();
  return result.status == pugi::status_ok;
}

std::string_view ChildText(pugi::xml_node parent, const char* name) {
  return parent.child_value(name);
}

}  // namespace

std::string S3ErrorField(std::string_view body, std::string_view name) {
  pugi::xml_document document;
  LoadXml(body, document);
  return document
      .find_node([name](pugi::xml_node node) { return node.name() == name; })
      .child_value();
}

std::string ParseListing(std::string_view page, std::string_view prefix,
                         const std::string& root,
                         std::vector<FileInfo>& files) {
  pugi::xml_document document;
  const bool parsed = LoadXml(page, document);
  const pugi::xml_node listing = document.child("ListBucketResult");
  if (!listing) FailListing(prefix, "is not one of S3's. Check the endpoint");
  if (!parsed) FailListing(prefix, "is cut short, or is not well-formed XML");

  const bool encoded = ChildText(listing, "EncodingType") == "url";
  for (const pugi::xml_node object : listing.children("Contents")) {
    std::string key(ChildText(object, "Key"));
    if (encoded) {
      std::replace(key.begin(), key.end(), '+', ' ');
      key = PercentDecode(key);
    }
    const auto size = ParseDigits(TrimSpace(ChildText(object, "Size")));
    if (key.empty() || !size) FailListing(prefix, "lacks a key or a size");
    files.push_back({root + key, *size, BareETag(ChildText(object, "ETag"))});
  }
  if (TrimSpace(ChildText(listing, "IsTruncated")) != "true") return "";
  std::string token(ChildText(listing, "NextContinuationToken"));
  if (token.empty()) FailListing(prefix, "stops with no way to go on");
  return token;
}

void FailListing(std::string_view prefix, std::string_view fault) {
  Fail(Code::kFailedPrecondition, "The server's listing of {} {}.",
       Quote(prefix), fault);
}

}  // namespace pipeline::internal
