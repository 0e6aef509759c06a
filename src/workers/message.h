// The bytes that pass between a trainer and a worker. Both have the same
// release and byte order, so this is no stored format.
//
// A message is its attachments, then its numbers and texts, and then 8 bytes
// that say where those begin. Attachments are the rows' values. They are copied
// at most once, and are read as views.

#ifndef PIPELINE_WORKERS_MESSAGE_H_
#define PIPELINE_WORKERS_MESSAGE_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline::internal {

class MessageWriter {
 public:
  // The message will begin with `in_place`. Attachments that lie in it need no
  // copy, if the message is written there.
  explicit MessageWriter(std::string_view in_place = {})
      : in_place_(in_place), attached_(in_place.size()) {}

  void Number(uint64_t number) {
    numbers_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void Text(std::string_view text) {
    Number(text.size());
    numbers_ += text;
  }
  // The bytes must live until CopyTo().
  void Attach(std::string_view bytes);

  size_t size() const { return attached_ + numbers_.size() + sizeof(uint64_t); }
  void CopyTo(char* out) const;

 private:
  std::string_view in_place_;
  std::vector<std::string_view> parts_;  // They follow `in_place_`.
  size_t attached_;                      // The size of both.
  std::string numbers_;
};

// Reads in the order of writing. Throws Internal if the message ends early.
class MessageReader {
 public:
  explicit MessageReader(std::string_view message);

  template <typename T = uint64_t>
  T Number() {
    return static_cast<T>(TakeNumber());
  }
  std::string_view Text() { return Take(TakeNumber()); }
  std::string_view Attachment();

 private:
  uint64_t TakeNumber();
  std::string_view Take(size_t size);

  std::string_view attached_;
  std::string_view rest_;
};

}  // namespace pipeline::internal

#endif  // PIPELINE_WORKERS_MESSAGE_H_
