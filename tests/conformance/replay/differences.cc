// Every case in which this library knowingly departs from the recording, and
// what it must do instead. ../README.md lists the same for users.

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "tests/conformance/replay/player.h"

namespace pipeline::conformance {
namespace {

using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

// A case's steps, numbered from 0. New ones go to its first queue and reader.
class Steps {
 public:
  explicit Steps(Json& steps) : steps_(&steps) {
    for (const Json& step : steps) {
      if (queue_.is_null() && step.contains("queue")) queue_ = step["queue"];
      if (reader_.is_null() && step.contains("reader"))
        reader_ = step["reader"];
    }
  }

  Json& operator[](size_t index) { return steps_->at(index); }

  Steps& Expect(size_t index, const Json& outcome) {
    (*this)[index]["expect"] = outcome;
    return *this;
  }
  Steps& Expect(size_t index, const Tuple& outputs) {
    return Expect(index, Gives(outputs));
  }
  // Drops step `index` and all later ones.
  Steps& From(int64_t index) {
    steps_->erase(steps_->begin() + index, steps_->end());
    return *this;
  }

  Steps& Then(const char* op, const Json& outcome, Json step = {}) {
    step["op"] = op;
    step["queue"] = queue_;
    step["expect"] = outcome;
    if (!reader_.is_null()) step["reader"] = reader_;
    steps_->push_back(step);
    return *this;
  }
  Steps& Reads(const std::string& key, const std::string& value) {
    return Then("read", Gives(Tuple{Tensor::Of("files/readers/" + key),
                                    Tensor::Of(value)}));
  }
  Steps& ReadFails(Code code) { return Then("read", Fails(code)); }
  Steps& Counts(int64_t records, int64_t files) {
    return Then("num_records_produced", Gives(Tuple{Tensor::Of(records)}))
        .Then("num_work_units_completed", Gives(Tuple{Tensor::Of(files)}));
  }
  Steps& Ends(int64_t records, int64_t files) {
    return ReadFails(Code::kOutOfRange).Counts(records, files);
  }
  // One error, and the file is not counted as completed.
  Steps& EndsInDataLoss(int64_t records) {
    return ReadFails(Code::kDataLoss).Counts(records, 0).Ends(records, 0);
  }

 private:
  Json* steps_;
  Json queue_;
  Json reader_;
};

using Differences = std::map<std::string, std::function<void(Steps&)>>;

template <typename T>
Tuple One(const T& value) {
  return {Tensor::Of(value)};
}

Json Invalid() { return Fails(Code::kInvalidArgument); }

// A Shape cannot have an unknown rank. Its counterpart is to give no shapes,
// and then any rank is taken.
void TakesAnyRank(Steps& steps) {
  steps[0]["shapes"] = Json::array();
  steps.Expect(1, Gives()).Expect(3, One(2));
}

// Elements of any shapes leave one at a time.
void WorksWithoutShapes(Steps& steps) {
  const size_t components = steps[0]["types"].size();
  Tuple matrix(components, Tensor::Of(Ints{1, 2}, {1, 2}));
  Tuple scalar(components, Tensor::Of(3));
  if (steps[0]["kind"] == "PriorityQueue") {
    matrix.insert(matrix.begin(), Tensor::Of(int64_t{1}));
    scalar.insert(scalar.begin(), Tensor::Of(int64_t{2}));
  }
  steps[0]["shapes"] = Json::array();
  steps.Expect(0, Gives())
      .From(1)
      .Then("enqueue", Gives(), {{"components", Gives(matrix)["outputs"]}})
      .Then("enqueue", Gives(), {{"components", Gives(scalar)["outputs"]}})
      .Then("dequeue_many", Invalid(), {{"n", 1}})
      .Then("dequeue_up_to", Invalid(), {{"n", 1}})
      .Then("dequeue", Gives(matrix))
      .Then("dequeue", Gives(scalar));
}

Differences Queues() {
  return {
      {"priority/closed_short_many_then_up_to",
       [](Steps& s) {
         const Strings strings = {"xa", "c", std::string("\xff\0", 2)};
         s.Expect(5, Tuple{Tensor::Of(Longs{-54, -14, 62}),
                           Tensor::Of(Ints{42, 55, 93}),
                           Tensor::Of(strings, {3, 1})});
       }},
      {"pending/priority_up_to_finished_by_close",
       [](Steps& s) {
         s.Expect(5,
                  Tuple{Tensor::Of(Longs{-3, 40}), Tensor::Of(Ints{28, 81})});
       }},
      {"priority/ties",
       [](Steps& s) {
         s.Expect(2, Tuple{Tensor::Of(Longs(8, 7)),
                           Tensor::Of(Ints{0, 1, 2, 3, 4, 5, 6, 7})});
       }},
      {"padding/rank5_variable",
       [](Steps& s) {
         const Ints padded = {2, 31, 0, 0, 84, 15, 2147483647, 68};
         s.Expect(3, Tuple{Tensor::Of(padded, {2, 2, 1, 1, 1, 2})});
       }},
      {"priority/no_shapes", WorksWithoutShapes},
      {"padding/no_shapes", WorksWithoutShapes},
      {"padding/create_unknown_rank", WorksWithoutShapes},
      {"fifo/create_unknown_rank", TakesAnyRank},
      {"shuffle/create_unknown_rank", TakesAnyRank},
      {"priority/create_unknown_rank", TakesAnyRank},
  };
}

Differences Sharing() {
  // The second handle is refused, and the first is none the worse.
  const auto refused = [](Steps& s) {
    s.Expect(4, Invalid())
        .From(8)
        .Then("read", Gives(Tuple{Tensor::Of("files/sharing/one.txt:2"),
                                  Tensor::Of("b")}));
  };
  return {{"reader/other_attributes", refused}, {"reader/other_kind", refused}};
}

// The three records that most of the damaged TFRecord files began with.
Steps& ReadsThree(Steps& steps, const std::string& file, int64_t start = 0) {
  const auto key = [&](int64_t offset) {
    return file + ":" + std::to_string(start + offset);
  };
  return steps.Reads(key(0), "first")
      .Reads(key(21), "")
      .Reads(key(37), std::string("\0\xff\0\xff\0\xff", 6));
}

// Every reader has state, also in mid-file. Steps 5 and 9 read two records,
// each followed by the counts.
void HasState(Steps& steps) {
  const Json first = steps[5]["expect"];
  const Json second = steps[9]["expect"];
  const Json next_file = steps[17]["expect"];
  const Json empty = {{"state", ToJson(Tensor::Of(""))}};
  steps.From(4)
      .Then("serialize_state", Gives(One("")))
      .Then("read", first)
      .Then("save", Gives())
      .Then("read", second)
      .Then("restore_state", Gives(), empty)
      .Counts(0, 0)
      .Then("read", next_file)
      .Then("restore_saved", Gives())
      .Counts(1, 0)
      .Then("read", second)
      .Counts(2, 0);
}

// In these cases, step 0 makes the reader, and step 4 is the first to read.
Differences Readers() {
  const auto goes_on_after = [](Code code) {
    return [code](Steps& s) {
      s.From(4)
          .ReadFails(code)
          .Counts(0, 0)
          .Reads("b.txt", "b1\nb2\n")
          .Ends(1, 1);
    };
  };
  const auto cut_after = [](int64_t records) {
    return [=](Steps& s) { s.From(4 + 3 * records).EndsInDataLoss(records); };
  };
  const auto refused = [](Steps& s) { s.Expect(0, Invalid()).From(1); };
  Differences differences = {
      {"whole_file/missing_file", goes_on_after(Code::kNotFound)},
      {"whole_file/directory", goes_on_after(Code::kFailedPrecondition)},
      {"tfrecord/reads_after_damage",
       [](Steps& s) { s.From(13).Reads("b.tfr:0", "b1").Ends(3, 1); }},
      {"text/state", HasState},
      {"fixed/state", HasState},
      {"tfrecord/state", HasState},
      {"text/up_to_negative",
       [](Steps& s) { s.Expect(4, Invalid()).Reads("a.txt:1", "a1"); }},
      {"identity/restore_more_finished_than_started",
       [](Steps& s) {
         s.Expect(7, Invalid())
             .From(8)
             .Counts(0, 0)
             .Then("read", Gives(Tuple{Tensor::Of("y"), Tensor::Of("y")}));
       }},
      {"fixed/header_longer_than_file",
       [](Steps& s) { s.Expect(4, Fails(Code::kDataLoss)); }},
      {"fixed/zero_record_bytes", refused},
      {"tfrecord/unknown_compression",  // Its "LZ4" is understood.
       [=](Steps& s) {
         s[0]["compression_type"] = "SNAPPY";
         refused(s);
       }},
      {"fixed/unknown_encoding",  // "gzip", which is understood.
       [](Steps& s) {
         s.From(4).Reads("abc.gzip:0", "abcdefghijklmnopqrst").Ends(1, 1);
       }},
      {"tfrecord/cut_in_length", cut_after(2)},
      {"tfrecord/zlib_two_streams",
       [](Steps& s) {
         ReadsThree(s.From(13), "two_streams.zlib", 59).Ends(6, 1);
       }},
      {"tfrecord/up_to_meets_damage",
       [](Steps& s) {
         const std::string file = "files/readers/flipped_data.tfr";
         s.Expect(4, Tuple{Tensor::Of(Strings{file + ":0", file + ":21"}),
                           Tensor::Of(Strings{"first", ""})})
             .Then("read_up_to", Fails(Code::kDataLoss), {{"n", 5}})
             .Ends(2, 0);
       }},
  };
  for (const std::string codec : {"gzip", "zlib"}) {
    differences["fixed/" + codec + "_truncated"] = cut_after(2);
    const std::string name = "tfrecord/" + codec;
    differences[name + "_truncated"] = cut_after(1);
    differences[name + "_trailer_cut_off"] = cut_after(3);
    // The records before the damage come first.
    differences[name + "_flipped_trailer"] = [codec](Steps& s) {
      ReadsThree(s.From(4), "flipped_trailer." + codec).EndsInDataLoss(3);
    };
    differences[name + "_flipped_bit"] = [codec](Steps& s) {
      s.From(4).Reads("flipped_bit." + codec + ":0", "first").EndsInDataLoss(1);
    };
  }
  return differences;
}

// The filespec must find the files of the case's tree, made in its last step
// but one.
void FindsEveryShard(Steps& steps, size_t tree, const std::string& filespec) {
  for (size_t i = 1; i < tree; i += 2) steps.Expect(i, One(filespec));
  Strings files = steps[tree]["tree"];
  std::sort(files.begin(), files.end());
  steps[tree + 1]["pattern"] = ToJson(Tensor::Of(filespec));
  steps.Expect(tree + 1, One(files));
}

Differences Sharding() {
  using std::string_literals::operator""s;
  return {
      {"name/nul_in_basename",
       [](Steps& s) {
         s.Expect(0, One("a\0b-00001-of-00002"s))
             .Expect(1, One("a\0b-????\?-of-00002"s));
       }},
      // The same fault as in the round trip, though not marked as a quirk.
      {"name/100001_shards",
       [](Steps& s) { s.Expect(1, One("d-?????*-of-100001"s)); }},
      {"name/int32_max",
       [](Steps& s) { s.Expect(1, One("d-?????*-of-2147483647"s)); }},
      {"random/name_s1_07",
       [](Steps& s) { s.Expect(1, One("c-?????*-of-2647413"s)); }},
      {"round_trip/100001_shards",
       [](Steps& s) { FindsEveryShard(s, 6, "d/data-?????*-of-100001"); }},
      {"round_trip/brackets_in_basename",
       [](Steps& s) { FindsEveryShard(s, 4, R"(d/run\[1]-?????-of-00002)"); }},
      {"match/star_with_slash",
       [](Steps& s) {
         s.Expect(1, One(Strings{"d/sub.x/", "d/sub/"}));
       }},
      {"match/doubled_slash",
       [](Steps& s) { s.Expect(1, One(Strings{"d//c.csv"})); }},
  };
}

// An encoding case parses the feature "a" four ways: as a list of any length
// and as a pair with a default, each in a batch and alone.
template <typename T>
std::function<void(Steps&)> Holds(const std::vector<T>& values) {
  return [values](Steps& s) {
    const int64_t count = std::ssize(values);
    Longs in_batch;
    Longs alone;
    for (int64_t i = 0; i < count; ++i) {
      in_batch.insert(in_batch.end(), {0, i});
      alone.push_back(i);
    }
    s.Expect(0, Tuple{Tensor::Of(in_batch, {count, 2}), Tensor::Of(values),
                      Tensor::Of(Longs{1, count})});
    s.Expect(2, Tuple{Tensor::Of(alone, {count, 1}), Tensor::Of(values),
                      Tensor::Of(Longs{count})});
    if (count == 0 || count == 2) {
      const Tensor pair =
          Tensor::Of(count == 0 ? std::vector<T>{-7, -8} : values);
      s.Expect(1, Tuple{pair.Reshape({1, 2})}).Expect(3, Tuple{pair});
    } else {
      s.Expect(1, Invalid()).Expect(3, Invalid());
    }
  };
}

void IsRefused(Steps& steps) {
  for (size_t i = 0; i < 4; ++i) steps.Expect(i, Invalid());
}

// Each is what protobuf makes of the bytes.
Differences Examples() {
  return {
      {"encoding/ints_packed_twice", Holds(Longs{1, 2, 3})},
      {"encoding/ints_packed_then_unpacked", Holds(Longs{1, 2, 3})},
      {"encoding/ints_unpacked_then_packed", Holds(Longs{3, 1, 2})},
      {"encoding/floats_packed_twice", Holds(Floats{1, 2, 3})},
      {"encoding/floats_packed_then_unpacked", Holds(Floats{1, 2, 3})},
      {"encoding/floats_unpacked_then_packed", Holds(Floats{3, 1, 2})},
      {"encoding/kind_repeated", Holds(Longs{1, 2, 3})},
      {"encoding/two_kinds_first_asked", IsRefused},
      {"encoding/two_kinds_last_asked", Holds(Floats{3, 4})},
      {"encoding/duplicate_key_last_has_no_kind", Holds(Longs{})},
      {"encoding/truncated_between_entries", IsRefused},
      {"encoding/unknown_group_in_example", Holds(Longs{1, 2})},
      {"encoding/unknown_field_in_features", Holds(Longs{1, 2})},
      {"encoding/unknown_field_in_entry", Holds(Longs{1, 2})},
      {"encoding/unknown_field_before_kind", Holds(Longs{1, 2})},
      {"encoding/unknown_field_before_values", Holds(Longs{1, 2})},
      {"encoding/entry_without_value", Holds(Longs{})},
      {"encoding/entry_without_key", Holds(Longs{})},
      {"sequence/value_before_key",
       [](Steps& s) {
         s.Expect(
             0, Tuple{Tensor::Of(Longs{1, 2}, {1, 2}), Tensor::Of(int64_t{1})});
       }},
      // A Loader has no batch of no records: it ends.
      {"spec/empty_batch", [](Steps& s) { s.Expect(0, Gives(std::nullopt)); }},
  };
}

// A row that is too large ends the pass, after the rows before it.
Differences Batching() {
  const auto fails_after = [](int64_t step, const Tensor& rows) {
    return [=](Steps& s) {
      s.From(step)
          .Then("next", Gives(Tuple{rows}))
          .Then("next", Invalid())
          .Then("next", Invalid());
    };
  };
  return {
      {"padded_batch/too_long",
       fails_after(2, Tensor::Of(Ints{4, 0, 0}, {1, 3}))},
      {"padded_batch/rank2_too_wide",
       fails_after(1, Tensor::Of(Ints{63, 11, 0}, {1, 1, 3}))},
      {"padded_batch/too_long_in_dropped_remainder",
       [](Steps& s) { s.Expect(2, Invalid()); }},
      {"bucket/to_boundary_too_long",
       fails_after(1, Tensor::Of(Ints{1, 0}, {1, 2}))},
      // Mistakes are refused when the Dataset is built.
      {"bucket/unsorted_boundaries",
       [](Steps& s) { s.From(1).Expect(0, Invalid()); }},
      {"bucket/batch_size_0", [](Steps& s) { s.From(1).Expect(0, Invalid()); }},
      // There is no option that forbids padding.
      {"bucket/no_padding_uneven",
       [](Steps& s) {
         s.Expect(1, Tuple{Tensor::Of(Ints{1, 0, 2, 3}, {2, 2})});
       }},
  };
}

const Differences& DifferencesOf(const std::string& suite) {
  static const std::map<std::string, Differences> all = {
      {"queues", Queues()},    {"sharing", Sharing()},
      {"readers", Readers()},  {"sharding", Sharding()},
      {"example", Examples()}, {"batching", Batching()},
  };
  return all.at(suite);
}

}  // namespace

bool ApplyDifferences(const std::string& suite, const std::string& name,
                      Json& steps) {
  const auto found = DifferencesOf(suite).find(name);
  if (found == DifferencesOf(suite).end()) return false;
  Steps editor(steps);
  found->second(editor);
  return true;
}

size_t CountDifferences(const std::string& suite) {
  return DifferencesOf(suite).size();
}

}  // namespace pipeline::conformance
