// Writing tfdbg2 dumps, and reading ours and the one that TensorFlow wrote.

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Strings = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const char* const kRecorded = TENSORFLOW_DUMP "/tfdbg_events.1700000000.host";

Json ExpectedEvents(const std::string& suffix) {
  return Json::parse(ReadFile(TENSORFLOW_DUMP "/expected.json"))
      .at(fs::path(kRecorded).filename().string() + suffix);
}

Strings RecordsOf(const std::string& path) {
  return RunPass(ReadTFRecord(path)).Strings();
}

Json ToJson(const GraphOpCreation& op) {
  return {{"op_type", op.op_type()},
          {"op_name", op.op_name()},
          {"graph_name", op.graph_name()},
          {"graph_id", op.graph_id()},
          {"device_name", op.device_name()},
          {"input_names", op.input_names()},
          {"num_outputs", op.num_outputs()},
          {"code_location",
           {{"host_name", op.code_location().host_name},
            {"stack_frame_ids", op.code_location().stack_frame_ids}}},
          {"output_tensor_ids", op.output_tensor_ids()}};
}

void ExpectRecordedOpsAndFrames(const GraphDump& dump) {
  const Json events = ExpectedEvents(".graphs");
  ASSERT_EQ(dump.ops.size(), 5);
  for (size_t i = 0; i < dump.ops.size(); ++i) {
    EXPECT_EQ(ToJson(dump.ops[i]), events.at(i + 1).at("graph_op_creation"));
  }
  EXPECT_EQ(dump.frames.size(), 6);
  for (const Json& event : ExpectedEvents(".stack_frames")) {
    const Json& frame = event.at("stack_frame_with_id");
    const Location& at = dump.frames.at(frame.at("id"));
    EXPECT_EQ(at.file, "model.py");
    EXPECT_EQ(at.line, frame.at("file_line_col").at("line"));
    EXPECT_EQ(at.function, frame.at("file_line_col").at("func"));
  }
}

TEST(DebugEvents, ReadsWhatTensorFlowReadBack) {
  const GraphDump dump = ReadGraphDump(TENSORFLOW_DUMP);
  ExpectRecordedOpsAndFrames(dump);
  EXPECT_EQ(
      Json(dump.sources.at("model.py")),
      ExpectedEvents(".source_files").at(0).at("source_file").at("lines"));
}

TEST(DebugEvents, SerializesToTensorFlowsVeryBytes) {
  const Strings events = RecordsOf(std::string(kRecorded) + ".graphs");
  const GraphDump dump = ReadGraphDump(TENSORFLOW_DUMP);
  ASSERT_EQ(events.size(), dump.ops.size() + 1);
  for (size_t i = 0; i < dump.ops.size(); ++i) {
    // After the time (9 bytes), a tag (1) and a length (2).
    EXPECT_EQ(dump.ops[i].Serialize(), events[i + 1].substr(12));
  }
}

TEST(DebugEvents, WritesTensorFlowsOpsAndFramesAgain) {
  const TempFolder folder;
  const GraphDump dump = ReadGraphDump(TENSORFLOW_DUMP);
  DumpGraph(dump.ops, folder / "copy", dump.frames);
  ExpectRecordedOpsAndFrames(ReadGraphDump(folder / "copy"));
  // But for their times, the events are TensorFlow's.
  for (const std::string suffix : {".graphs", ".stack_frames"}) {
    const Strings ours = RecordsOf(folder / "copy/*" + suffix);
    const Strings theirs = RecordsOf(kRecorded + suffix);
    ASSERT_EQ(ours.size(), theirs.size());
    for (size_t i = 0; i < ours.size(); ++i) {
      EXPECT_EQ(ours[i].substr(9), theirs[i].substr(9));
    }
  }
}

class Dump : public ::testing::Test {
 protected:
  std::string Folder() const { return scratch_ / "dump[1]"; }
  std::string Scratch(const std::string& name) const { return scratch_ / name; }

  static GraphOpCreation MadeIn(const std::string& file, int line = 1) {
    return FIFOQueue({DType::kBool}, {}, {file, line, "main"}).creation();
  }

  void CopyTensorFlows() const {
    fs::remove_all(Folder());
    fs::create_directory(Folder());
    for (const auto& entry : fs::directory_iterator(TENSORFLOW_DUMP)) {
      if (entry.path().extension() == ".json") continue;
      WriteFile(Folder() / entry.path().filename(), ReadFile(entry.path()));
    }
  }

  Strings Files() const {
    Strings files;
    for (const auto& entry : fs::directory_iterator(Folder())) {
      files.push_back(entry.path());
    }
    return files;
  }

  ::testing::AssertionResult IsDataLoss(const Strings& words = {}) const {
    return Fails([&] { ReadGraphDump(Folder()); }, Code::kDataLoss, words);
  }

 private:
  TempFolder scratch_;
};

TEST_F(Dump, HoldsADatasetsOpsInSixFiles) {
  const Dataset dataset =
      ReadTFRecord(WriteTokenShards(Scratch("d"), {1})).Shuffle(2).Batch(2);
  dataset.DumpGraph(Folder());
  EXPECT_EQ(Files().size(), 6);
  const GraphDump dump = ReadGraphDump(Folder() + "/");
  EXPECT_EQ(dump.ops, dataset.Graph());
  EXPECT_EQ(ToDot(dump.ops, dump.frames), dataset.ToDot());
  EXPECT_THAT(dataset.ToDot(), HasSubstr("n0 -> n1;\n  n1 -> n2;"));
}

TEST_F(Dump, HoldsTheSourceFilesThatCanBeRead) {
  WriteFile(Scratch("a\xff.py"), "one\r\n\n\xe9 é");
  const std::vector ops = {MadeIn(Scratch("a\xff.py"), 3), MadeIn("<stdin>"),
                           MadeIn(Scratch(""))};
  DumpGraph({ops[0], ops[1], ops[0], ops[2]}, Folder());
  const GraphDump dump = ReadGraphDump(Folder());
  EXPECT_EQ(dump.ops, ops);
  EXPECT_THAT(dump.sources.at(Scratch("a�.py")), ElementsAre("one", "", "� é"));
  EXPECT_THAT(dump.sources.at("<stdin>"), ElementsAre());
  EXPECT_EQ(MadeAt(ops[1], dump.frames).value().file, "<stdin>");
}

TEST_F(Dump, ReplacesOurOwnButNotTensorFlows) {
  DumpGraph({MadeIn("a"), MadeIn("b")}, Folder());
  const GraphOpCreation op = IdentityReader().creation();
  DumpGraph({op}, Folder());
  EXPECT_EQ(Files().size(), 6);
  EXPECT_THAT(ReadGraphDump(Folder()).ops, ElementsAre(op));
  DumpGraph({}, Folder());
  EXPECT_THAT(ReadGraphDump(Folder()).ops, ElementsAre());

  CopyTensorFlows();
  EXPECT_TRUE(Fails([&] { DumpGraph({op}, Folder()); }, Code::kAlreadyExists,
                    {"tfdbg_events.1700000000.host"}));
  ExpectRecordedOpsAndFrames(ReadGraphDump(Folder()));
}

TEST_F(Dump, RefusesWhatTensorFlowCouldNotOpenAndKeepsTheLast) {
  const GraphOpCreation op = MadeIn("a");
  DumpGraph({op}, Folder());
  const auto refuses = [&](const GraphOpCreation::Builder& other,
                           const std::string& word) {
    return Fails(
        [&] {
          DumpGraph({op, other.Build()}, Folder());
        },
        Code::kInvalidArgument, {word});
  };
  const auto other = [&] { return op.ToBuilder().SetOpName("other"); };
  EXPECT_TRUE(refuses(op.ToBuilder().SetOpType("Other"), "Two different ops"));
  EXPECT_TRUE(refuses(other().ClearGraphId(), "graph id"));
  EXPECT_TRUE(refuses(other().ClearOpName(), "a name"));
  EXPECT_TRUE(refuses(other().SetCodeLocation({"", {"lost"}}), "'lost'"));
  for (const char* input : {"a", "a:", "a:b", "a:0:0"}) {
    EXPECT_TRUE(refuses(other().AddInputName(input), "name:slot"));
  }
  EXPECT_THAT(ReadGraphDump(Folder()).ops, ElementsAre(op));
}

TEST_F(Dump, AFolderWithoutOneIsNotFound) {
  EXPECT_TRUE(
      Fails([&] { ReadGraphDump(Folder()); }, Code::kNotFound, {Folder()}));
  EXPECT_TRUE(Fails([] { DumpGraph({}, ""); }, Code::kInvalidArgument));
}

TEST_F(Dump, EveryFlippedByteOrMissingFileIsDataLoss) {
  CopyTensorFlows();
  for (const std::string& file : Files()) {
    const std::string whole = ReadFile(file);
    for (size_t i = 0; i < whole.size(); i += 3) {
      std::string damaged = whole;
      damaged[i] ^= 1;
      std::ofstream(file) << damaged;
      ASSERT_TRUE(IsDataLoss({file, "offset"})) << i;
    }
    std::ofstream(file) << whole << "x";
    EXPECT_TRUE(IsDataLoss({file}));
    fs::remove(file);
    EXPECT_TRUE(IsDataLoss({file}));
    WriteFile(file, whole);
  }
}

TEST_F(Dump, OursCutAnywhereIsDataLoss) {
  DumpGraph({MadeIn("a"), MadeIn("b")}, Folder());
  for (const std::string& file : Files()) {
    const std::string whole = ReadFile(file);
    for (size_t size = whole.size(); size-- > 0;) {
      fs::resize_file(file, size);
      ASSERT_TRUE(IsDataLoss()) << file << " cut to " << size;
    }
    WriteFile(file, whole);
  }
}

TEST_F(Dump, AnEventThatIsLostOrMalformedIsDataLoss) {
  const auto replace = [&](const std::string& suffix, const Strings& events) {
    CopyTensorFlows();
    WriteRecords(Folder() + "/tfdbg_events.1700000000.host" + suffix, events);
  };
  replace(".source_files", {});
  EXPECT_TRUE(IsDataLoss({"source file 0"}));
  replace(".stack_frames", {});
  EXPECT_TRUE(IsDataLoss({"stack frame", "model/Identity_55"}));
  replace(".stack_frames", {""});
  EXPECT_TRUE(IsDataLoss({"no stack frame"}));
  const Strings graphs = RecordsOf(std::string(kRecorded) + ".graphs");
  replace(".graphs", {graphs[1]});
  EXPECT_TRUE(IsDataLoss({"lacks the graph"}));
  replace(".graphs", {graphs[0], "\x3a\x01\x0a"});
  EXPECT_TRUE(IsDataLoss({"record 1", "protobuf"}));
}

}  // namespace
}  // namespace pipeline::testing
