// The one exception type that the library throws.

#ifndef PIPELINE_ERROR_H_
#define PIPELINE_ERROR_H_

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace pipeline {

// TensorFlow's status codes, with the same numbers.
enum class Code : uint8_t {
  kCancelled = 1,
  kUnknown,
  kInvalidArgument,
  kDeadlineExceeded,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kAborted,
  kOutOfRange,
  kUnimplemented,
  kInternal,
  kUnavailable,
  kDataLoss,
};

// "DataLoss" for Code::kDataLoss, and so on.
std::string_view CodeName(Code code);

// Where a record is stored.
struct RecordPlace {
  std::string file;
  // Within the file, from 0. Or -1, if the file was read in pieces and the
  // record lies more than 2 GiB into it, since those before it would have to be
  // counted.
  int64_t record = 0;
  // Of the record's first byte, after decompression. Or -1 for a row of a
  // columnar file, which has no such byte.
  int64_t offset = 0;
};

// A stretch of an error's message. A program that has its own names for the
// options, as the command has flags, words the message from these.
struct MessagePart {
  enum class Kind : uint8_t {
    kText,
    kOption,  // It names an option.
    kOp,      // It says which op failed, and which line made that op.
  };

  Kind kind = Kind::kText;
  std::string text;
  std::string option{};  // Such as "header".
  std::string value{};   // Such as "False", if the message suggests one.
};

// For use in an Error's message: `words`, marked as naming an option. The
// `setting` is "name" or "name=value", and by default the words without their
// backticks. So Option("header=False") or Option("their names", "names").
std::string Option(std::string_view words, std::string_view setting = {});

// what() is the code's name, a colon and the message. Immutable.
class Error : public std::runtime_error {
 public:
  Error(Code code, std::string_view message);
  Error(Code code, std::string_view message, RecordPlace place);

  Code code() const { return code_; }
  std::string_view message() const;
  // message(), cut into parts.
  std::vector<MessagePart> parts() const;
  // message() with its marks, to be quoted in the message of another Error.
  std::string_view marked_message() const {
    return marked_ ? *marked_ : message();
  }
  // The record at fault, or null if the error is not about one.
  const RecordPlace* place() const { return place_.get(); }

 private:
  Code code_;
  std::shared_ptr<const RecordPlace> place_;
  std::shared_ptr<const std::string> marked_;  // Null if it has no marks.
};

}  // namespace pipeline

#endif  // PIPELINE_ERROR_H_
