// The GraphOpCreation message, and the records that ops get.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "src/base/op_names.h"
#include "tests/support/support.h"

namespace pipeline::testing {
namespace {

using Builder = GraphOpCreation::Builder;
using Strings = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using std::string_literals::operator""s;

GraphOpCreation Full() {
  return Builder()
      .SetOpType("T")
      .SetOpName("n")
      .SetGraphName("g")
      .SetGraphId("i")
      .SetDeviceName("d")
      .SetInputNames({"a:0"})
      .AddInputName("")
      .SetNumOutputs(2)
      .SetCodeLocation({"h", {"f"}})
      .SetOutputTensorIds({300})
      .AddOutputTensorId(-1)
      .Build();
}

TEST(GraphOpCreation, SerializesAsProtobufDoes) {
  const std::string bytes =
      "\x0a\1T\x12\1n\x1a\1g\x22\1i\x2a\1d\x32\3a:0\x32\0\x38\2"
      "\x42\6\x0a\1h\x12\1f"
      "\x4a\x0c\xac\2\xff\xff\xff\xff\xff\xff\xff\xff\xff\1"s;
  EXPECT_EQ(Full().Serialize(), bytes);
  EXPECT_EQ(GraphOpCreation::Parse(bytes), Full());
  EXPECT_EQ(GraphOpCreation().Serialize(), "");
  EXPECT_EQ(Builder().SetCodeLocation({}).Build().Serialize(), "\x42\0"s);
}

TEST(GraphOpCreation, ParsesPackedAndUnpackedIds) {
  EXPECT_THAT(GraphOpCreation::Parse("\x48\1\x4a\2\2\3\x4a\0\x48\xac\2"s)
                  .output_tensor_ids(),
              ElementsAre(1, 2, 3, 300));
}

TEST(GraphOpCreation, KeepsUnknownFieldsOfEveryWireType) {
  // The last is op_type with a wire type that is not its own.
  const std::string unknown =
      "\x50\5\x59"
      "12345678"
      "\x62\1x\x6b\x08\1\x6c\x75"
      "1234"
      "\x08\7";
  const std::string location = "\x42\5\x0a\1h\x18\x09";
  const auto op = GraphOpCreation::Parse(unknown + "\x12\1n" + location);
  EXPECT_EQ(op.unknown_fields(), unknown);
  EXPECT_EQ(op.code_location().unknown_fields, "\x18\x09");
  EXPECT_EQ(op.ToBuilder().SetOpName("m").Build().Serialize(),
            "\x12\1m" + location + unknown);
  EXPECT_EQ(op.ToBuilder().Clear().Build(), GraphOpCreation());
}

TEST(GraphOpCreation, ClearsEachFieldAlone) {
  using Clear = Builder& (Builder::*)();
  // With the number of bytes that the field takes in Full().
  const std::vector<std::pair<Clear, size_t>> clears = {
      {&Builder::ClearOpType, 3},          {&Builder::ClearOpName, 3},
      {&Builder::ClearGraphName, 3},       {&Builder::ClearGraphId, 3},
      {&Builder::ClearDeviceName, 3},      {&Builder::ClearInputNames, 7},
      {&Builder::ClearNumOutputs, 2},      {&Builder::ClearCodeLocation, 8},
      {&Builder::ClearOutputTensorIds, 14}};
  size_t start = 0;
  for (const auto& [clear, size] : clears) {
    EXPECT_EQ((Full().ToBuilder().*clear)().Build().Serialize(),
              Full().Serialize().erase(start, size));
    start += size;
  }
}

TEST(GraphOpCreation, MergingIsParsingOneAfterTheOther) {
  const std::vector<GraphOpCreation> ops = {
      {},
      Full(),
      GraphOpCreation::Parse("\x12\1m\x38\5\x50\1\x42\5\x12\1e\x18\1"),
      Builder().SetCodeLocation({.host_name = "other"}).Build()};
  for (const GraphOpCreation& a : ops) {
    for (const GraphOpCreation& b : ops) {
      EXPECT_EQ(a.ToBuilder().MergeFrom(b).Build(),
                GraphOpCreation::Parse(a.Serialize() + b.Serialize()));
    }
  }
  const auto merged = Full().ToBuilder().MergeFrom(ops[2]).Build();
  EXPECT_EQ(merged.op_type() + merged.op_name(), "Tm");
  EXPECT_EQ(merged.code_location(), (CodeLocation{"h", {"f", "e"}, "\x18\1"}));
}

TEST(GraphOpCreation, RefusesWhatProtobufWould) {
  for (const char* bytes :
       {"\x0a\5x", "\x4a\1\x80", "\x42\1\x0a", "\x0f", "\x12\1\xff"}) {
    EXPECT_TRUE(
        Fails([&] { GraphOpCreation::Parse(bytes); }, Code::kInvalidArgument));
  }
  EXPECT_TRUE(Fails([] { Builder().SetDeviceName("\xc3").Build(); },
                    Code::kInvalidArgument, {"device_name", "UTF-8"}));
  EXPECT_TRUE(Fails(
      [] {
        Builder().SetCodeLocation({"", {}, "\x0a"}).Build();
      },
      Code::kInvalidArgument));
}

TEST(GraphOpCreation, AnyBytesThatParseSurviveARoundTrip) {
  std::mt19937 random(1);
  int parsed = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string bytes = Full().Serialize();
    bytes[random() % bytes.size()] = static_cast<char>(random());
    GraphOpCreation op;
    if (Fails([&] { op = GraphOpCreation::Parse(bytes); },
              Code::kInvalidArgument)) {
      continue;
    }
    ++parsed;
    ASSERT_EQ(GraphOpCreation::Parse(op.Serialize()), op);
  }
  EXPECT_GT(parsed, 500);
}

TEST(Records, ADatasetListsItsOpsWithTheLinesThatMadeThem) {
  const TempFolder folder;
  const std::string files = WriteTokenShards(folder / "d", {1});
  const int line = __LINE__;
  const Dataset source = ReadTFRecord(files);
  const Dataset shuffled = source.Shuffle(4);
  const Dataset parsed = shuffled.ParseExample(TokenFeatures());
  const std::vector<GraphOpCreation> ops = parsed.Batch(2).Graph();
  const Strings types = {"ReadTFRecord", "Shuffle", "ParseExample", "Batch"};
  ASSERT_EQ(ops.size(), types.size());
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(ops[i].op_type(), types[i]);
    EXPECT_EQ(ops[i].input_names(),
              i == 0 ? Strings{} : Strings{ops[i - 1].op_name() + ":0"});
    EXPECT_EQ(ops[i].graph_name(), "infeed");
    EXPECT_EQ(ops[i].graph_id(), ops[0].graph_id());
    EXPECT_THAT(ops[i].device_name(), HasSubstr("CPU:0"));
    EXPECT_EQ(ops[i].num_outputs(), 1);
    EXPECT_EQ(ops[i].output_tensor_ids().size(), 1);
    EXPECT_NE(ops[i].code_location().host_name, "");
    const Location at =
        MadeAt(GraphOpCreation::Parse(ops[i].Serialize())).value();
    EXPECT_EQ(at.file, __FILE__);
    EXPECT_EQ(at.line, line + 1 + i);
    EXPECT_THAT(at.function, HasSubstr("TestBody"));
  }
  EXPECT_THAT(source.Graph(), ElementsAre(ops[0]));
}

TEST(Records, ErrorsOfQueuesAndReadersQuoteThem) {
  const int line = __LINE__;
  PaddingFIFOQueue queue({DType::kString});
  WholeFileReader reader;
  const auto blame = [](const GraphOpCreation& op, int at) {
    EXPECT_EQ(MadeAt(op).value().line, at);
    return op.op_name() + ", made at " __FILE__ ":" + std::to_string(at);
  };
  EXPECT_EQ(queue.creation().op_type(), "PaddingFIFOQueue");
  EXPECT_EQ(reader.creation().op_type(), "WholeFileReader");
  EXPECT_TRUE(Fails([&] { queue.Enqueue({}); }, Code::kInvalidArgument,
                    {blame(queue.creation(), line + 1)}));
  queue.Enqueue({Tensor::Of("no such file")});
  EXPECT_TRUE(Fails([&] { reader.Read(queue); }, Code::kNotFound,
                    {blame(reader.creation(), line + 2)}));
}

TEST(Records, ASharedQueueKeepsItsMakersRecord) {
  const QueueAttrs attrs = {.container = "test", .shared_name = "q"};
  const GraphOpCreation first = FIFOQueue({DType::kBool}, attrs).creation();
  EXPECT_EQ(FIFOQueue({DType::kBool}, attrs).creation(), first);
  ResetContainer("test");
}

TEST(Records, AnyFileNameComesBackExactly) {
  for (const char* file : {"", "C:\\a%41:1:.py", "é.py", "\xff%", "a\nb"}) {
    const FIFOQueue queue({DType::kBool}, {}, {file, 7, "ns::f(a, b)"});
    const Location at = MadeAt(queue.creation()).value();
    EXPECT_EQ(at.file, file);
    EXPECT_EQ(at.line, 7);
    EXPECT_EQ(at.function, "ns::f(a, b)");
  }
}

TEST(Records, MadeAtLooksPastInstalledPackages) {
  const StackFrames frames = {{"a", {"main.py", 1, ""}},
                              {"b", {"model.py", 2, ""}},
                              {"c", {"/lib/site-packages/ops.py", 3, ""}}};
  const auto op = [](Strings ids) {
    return Builder().SetCodeLocation({"", std::move(ids)}).Build();
  };
  EXPECT_EQ(MadeAt(op({"a", "b", "c"}), frames).value().line, 2);
  EXPECT_EQ(MadeAt(op({"c"}), frames).value().line, 3);
  EXPECT_FALSE(MadeAt(op({}), frames));
  EXPECT_TRUE(Fails([&] { MadeAt(op({"x:y:z"}), frames); },
                    Code::kInvalidArgument, {"'x:y:z'"}));
}

TEST(OpNames, APickedNameIsNeverGivenAgain) {
  const std::string base = IdentityReader().name();
  const size_t bar = base.find('_');
  const int last =
      bar == std::string::npos ? 0 : std::stoi(base.substr(bar + 1));
  const auto numbered = [&](int ahead) {
    return "IdentityReader_" + std::to_string(last + ahead);
  };
  const IdentityReader early({.container = "test", .name = numbered(1)});
  EXPECT_EQ(early.name(), numbered(1));
  EXPECT_EQ(IdentityReader().name(), numbered(2));
  const WholeFileReader late({.container = "test", .name = numbered(2)});
  EXPECT_EQ(late.name(), numbered(2) + "_1");
  EXPECT_EQ(IdentityReader({.container = "test", .name = "a:1\xff"}).name(),
            "a_1\xef\xbf\xbd");
  ResetContainer("test");
}

TEST(OpNames, NoTwoLiveOpsShareOneWhateverIsPicked) {
  const Strings suffixes = {"", "_0", "_1", "_2", "_01", "_3", "_", "_-1"};
  std::mt19937 random(1);
  std::map<std::string, internal::OpName> live;
  for (int i = 0; i < 5000; ++i) {
    const std::string base =
        "x" + suffixes[random() % 8] + suffixes[random() % 3];
    const internal::OpName name = internal::TakeOpName(base, true);
    ASSERT_TRUE(live.emplace(name.text, name).second) << name.text;
    while (live.size() > random() % 60) {
      live.erase(std::next(live.begin(), random() % live.size()));
    }
  }
}

TEST(OpNames, NothingAccumulates) {
  for (int i = 0; i < 3000; ++i) {
    const FIFOQueue queue({DType::kBool});
    const IdentityReader reader(
        {.container = "test", .name = "reader" + std::to_string(i)});
    ResetContainer("test");
  }
  EXPECT_LT(internal::OpNameTableSize(), 300);
}

TEST(OpNames, AChildCanMakeOpsWhateverTheParentWasDoing) {
  const FIFOQueue inherited({DType::kBool});
  const std::string graph = inherited.creation().graph_id();
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) FIFOQueue({DType::kBool}).creation();
  });
  for (int i = 0; i < 50; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      const GraphOpCreation op = FIFOQueue({DType::kBool}).creation();
      _exit(op.op_name() != inherited.name() && op.graph_id() == graph ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(ToDot, DrawsEachOpOnceAndEscapesEverything) {
  const GraphOpCreation odd = Builder()
                                  .SetOpType("&lt;\n")
                                  .SetOpName("a\"\\")
                                  .SetCodeLocation({"", {"f"}})
                                  .Build();
  const GraphOpCreation user =
      Builder().SetOpName("b").SetInputNames({"a\"\\:0", "gone:2"}).Build();
  EXPECT_EQ(ToDot({odd, user, odd, odd.ToBuilder().SetGraphId("2").Build()},
                  {{"f", {"\xff\".py", 3, ""}}}),
            R"(digraph {
  node [shape=box];
  n0 [label="a\"\\\n&amp;lt;\\x0a\n�\".py:3"];
  n1 [label="b\n"];
  n2 [label="a\"\\\n&amp;lt;\\x0a\n�\".py:3"];
  n0 -> n1;
  n3 [label="gone", style=dashed];
  n3 -> n1 [label="2"];
}
)");
}

}  // namespace
}  // namespace pipeline::testing
