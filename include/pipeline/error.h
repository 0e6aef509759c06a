// The one exception type that the library throws.

#ifndef PIPELINE_ERROR_H_
#define PIPELINE_ERROR_H_

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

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

// what() is the code's name, a colon and the message. Immutable.
class Error : public std::runtime_error {
 public:
  Error(Code code, std::string_view message);
  Error(Code code, std::string_view message, RecordPlace place);

  Code code() const { return code_; }
  std::string_view message() const;
  // The record at fault, or null if the error is not about one.
  const RecordPlace* place() const { return place_.get(); }

 private:
  Code code_;
  std::shared_ptr<const RecordPlace> place_;
};

}  // namespace pipeline

#endif  // PIPELINE_ERROR_H_
