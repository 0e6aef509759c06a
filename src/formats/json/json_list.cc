// Finds the elements of a JSON list as the file is read. Only strings and
// brackets are followed here; the parser checks each element.

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "src/base/fail.h"
#include "src/formats/json/json_framing.h"
#include "src/text/json_syntax.h"
#include "src/text/text_scan.h"

namespace pipeline::internal {
namespace {

[[noreturn]] void FailCutList() {
  Fail(Code::kDataLoss, "The file ends before its JSON list does.");
}

// The quote that ends the string in which `from` lies, or kNotFound.
size_t EndOfJsonString(ByteReader& in, size_t from) {
  for (size_t at = from;; at += 2) {
    at = Seek(in, at, '"', '\\');
    if (at == kNotFound || in.Peek(0)[at] == '"') return at;
  }
}

// The comma or closing bracket that follows the element ahead.
size_t EndOfJsonElement(ByteReader& in) {
  int64_t depth = 0;
  for (size_t at = 0;; ++at) {
    at = depth > 0 ? Seek(in, at, '"', '[', ']', '{', '}')
                   : Seek(in, at, '"', '[', ']', '{', ',');
    if (at == kNotFound) FailCutList();
    const char c = in.Peek(0)[at];
    if (c == '"') {
      at = EndOfJsonString(in, at + 1);
      if (at == kNotFound) FailCutList();
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if (depth == 0) {
      return at;
    } else {
      --depth;
    }
  }
}

// Steps through the objects around a list. It holds none of the values that it
// passes, so they may have any size.
class ObjectWalker {
 public:
  explicit ObjectWalker(ByteReader& in) : in_(&in) {}

  // The next byte that is not white space, or nothing at the file's end.
  std::optional<char> Ahead() {
    in_->Skip(AfterJsonSpace(*in_, 0));
    const std::string_view bytes = in_->Peek(1);
    return bytes.empty() ? std::nullopt : std::optional(bytes[0]);
  }

  bool Accept(char wanted) { return Ahead() == wanted && in_->Skip(1) == 1; }

  // From an object's opening brace, or from the end of one of its values: goes
  // to the next value and returns its key, or else passes the closing brace.
  std::optional<std::string> NextKey(bool is_first) {
    if (is_first) Expect('{');
    if (Accept('}')) return std::nullopt;
    if (!is_first) Expect(',');
    if (Ahead() != '"') FailUnexpected("a key");
    const size_t end = EndOfJsonString(*in_, 1);
    if (end == kNotFound) FailCutObject();
    const auto key = nlohmann::json::parse(in_->Peek(0).substr(0, end + 1),
                                           nullptr, /*allow_exceptions=*/false);
    if (!key.is_string()) FailUnexpected("a valid key");
    in_->Skip(end + 1);
    Expect(':');
    return key.get<std::string>();
  }

  // False if it gave up on coming to the offset `limit`.
  bool SkipValue(int64_t limit = INT64_MAX) {
    for (int64_t depth = 0; in_->offset() < limit;) {
      const char mark =
          SkipUntil('"', '[', ']', '{', '}', depth > 0 ? '"' : ',');
      const bool opens = mark == '[' || mark == '{';
      if (depth == 0 && mark != '"' && !opens) return true;  // After a number.
      in_->Skip(1);
      if (mark == '"') {
        while (SkipUntil('"', '\\') == '\\') in_->Skip(2);
        in_->Skip(1);
      } else {
        depth += opens ? 1 : -1;
      }
      if (depth == 0) return true;
    }
    return false;
  }

 private:
  template <typename... Marks>
  char SkipUntil(Marks... marks) {
    while (true) {
      const std::string_view bytes = in_->Peek(1);
      if (bytes.empty()) FailCutObject();
      const size_t at = FindAny(bytes, 0, marks...);
      in_->Skip(std::min(at, bytes.size()));
      if (at != kNotFound) return bytes[at];
    }
  }

  void Expect(char wanted) {
    if (!Accept(wanted)) FailUnexpected(Quote({&wanted, 1}));
  }

  [[noreturn]] void FailUnexpected(std::string_view wanted) {
    if (!Ahead()) FailCutObject();
    Fail(Code::kDataLoss, "The JSON object should have {} at byte {}, not {}.",
         wanted, in_->offset(),
         Excerpt(in_->PeekBeforeDamage(64).substr(0, 64)));
  }

  [[noreturn]] static void FailCutObject() {
    Fail(Code::kDataLoss, "The file ends before its JSON object does.");
  }

  ByteReader* in_;
};

constexpr std::string_view kForJsonLines =
    "The file holds one object after another, as JSON Lines does, and not one "
    "JSON list. Read it with read_jsonl.";

// Finds the list under a key, or says which lists there are.
class ListFinder {
 public:
  explicit ListFinder(ByteReader& in) : walker_(in) {}

  // From an object's start, it goes past the list's opening bracket.
  void Find(std::string_view key) {
    // Without a key it fails in any case, so it looks only a little way.
    constexpr int64_t kSearchedBytes = int64_t{16} << 20;
    if (key.empty()) limit_ = kSearchedBytes;
    if (Search(key, "")) return;
    if (!gave_up_ && walker_.Ahead() == '{') FailArgument("{}", kForJsonLines);
    const std::string lacks =
        key.empty() ? "The file should hold one JSON list, but holds an object"
                    : "The file's object has no list under " + Quote(key);
    if (lists_.empty()) {
      FailArgument(
          "{}. No key of it has a list. An object on a line of its own is read "
          "with read_jsonl.",
          lacks);
    }
    FailArgument("{}. It has {} under {}. Give {}.", lacks,
                 lists_.size() > 1 ? "lists" : "a list", Join(lists_, Quote),
                 lists_.size() > 1
                     ? Option("key")
                     : Option("key=" + Quote(lists_[0]), "key=" + lists_[0]));
  }

 private:
  // `key` is the rest of the path, and `path` the part that led here.
  bool Search(std::string_view key, const std::string& path) {
    constexpr size_t kMaxNamed = 8;
    for (auto name = walker_.NextKey(true); name;
         name = walker_.NextKey(false)) {
      if (walker_.Ahead() == '[') {
        if (!key.empty() && *name == key) return walker_.Accept('[');
        if (lists_.size() < kMaxNamed) lists_.push_back(path + *name);
      }
      const std::string step = *name + ".";
      if (walker_.Ahead() == '{' && key.starts_with(step)) {
        if (Search(key.substr(step.size()), path + step)) return true;
      } else if (!walker_.SkipValue(limit_)) {
        gave_up_ = true;
        break;
      }
    }
    return false;
  }

  ObjectWalker walker_;
  int64_t limit_ = INT64_MAX;
  bool gave_up_ = false;
  std::vector<std::string> lists_;
};

// Between records, the reader stands at an element or at the closing bracket.
class JsonList : public Format {
 public:
  JsonList(std::string encoding, std::string key)
      : encoding_(std::move(encoding)), key_(std::move(key)) {
    constexpr int64_t kMaxDots = 64;
    if (dots() > kMaxDots)
      FailArgument("{} has over {} dots.", Option("key"), kMaxDots);
  }

  std::string Name() const override { return "Json"; }
  std::string Settings() const override {
    return "encoding=" + encoding_ +
           (key_.empty() ? "" : ", key=" + Quote(key_));
  }
  bool IsText() const override { return true; }
  std::string Encoding() const override { return encoding_; }
  bool Refuses(FileKind kind) const override {
    return kind == FileKind::kWebPage;
  }

  void SkipHeader(ByteReader& in) const override {
    SkipTextHeader(in, encoding_);
    const std::optional<char> first = ObjectWalker(in).Ahead();
    if (!first) FailCutList();
    if (first == '{') return ListFinder(in).Find(key_);
    if (first != '[') {
      FailArgument("The file should hold one JSON list, but begins with {}.",
                   Excerpt(in.PeekBeforeDamage(64)));
    }
    if (!key_.empty()) {
      FailArgument("The file is itself a JSON list, so leave out {}.",
                   Option("key"));
    }
    in.Skip(1);
  }

  void SkipGap(ByteReader& in) const override {
    in.Skip(AfterJsonSpace(in, 0));
  }

  std::optional<std::string_view> Next(ByteReader& in) const override {
    if (in.Peek(1).starts_with(']')) {
      CheckRest(in);
      return std::nullopt;
    }
    const size_t end = EndOfJsonElement(in);
    const std::string_view bytes = in.Peek(0);
    in.Skip(bytes[end] == ',' ? end + 1 : end);
    return WithoutTrailingSpace(bytes.data(), bytes.data() + end);
  }

 private:
  int64_t dots() const { return std::ranges::count(key_, '.'); }

  // What follows the list must hold no records that would go unread.
  void CheckRest(ByteReader& in) const {
    in.Skip(1);
    ObjectWalker walker(in);
    if (!key_.empty()) {
      while (const std::optional<std::string> name = walker.NextKey(false)) {
        if (*name == key_ || key_.ends_with("." + *name))
          Fail(Code::kDataLoss, "The key {} comes twice.", Quote(*name));
        walker.SkipValue();
      }
    }
    // A dot may be part of a name, so there may be fewer objects than dots.
    for (int64_t i = 0; i < dots() && walker.Ahead().value_or('{') != '{';
         ++i) {
      while (walker.NextKey(false)) walker.SkipValue();
    }
    if (!walker.Ahead()) return;
    Fail(Code::kDataLoss, "{}",
         !key_.empty() && walker.Ahead() == '{'
             ? kForJsonLines
             : "More text follows the end of the JSON list.");
  }

  std::string encoding_;
  std::string key_;
};

}  // namespace

std::shared_ptr<const Format> JsonListFormat(std::string encoding,
                                             std::string key) {
  return std::make_shared<JsonList>(std::move(encoding), std::move(key));
}

}  // namespace pipeline::internal
