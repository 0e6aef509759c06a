// Tokenizers, and the stage that takes one.

#include "pipeline/tokenizer.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "pipeline/internal/external_tokenizer.h"
#include "python/bindings/call.h"
#include "python/bindings/errors.h"
#include "python/bindings/gil.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

// `encode` is called on the pool's threads, with a list of str and a flag. It
// returns a list of ids for each text.
Tokenizer MakeExternalTokenizer(const nb::bytes& json, const std::string& name,
                                size_t vocab_size, nb::handle encode) {
  const auto call = [encode = KeepAlive(encode)](
                        std::span<const std::string_view> texts, bool splits) {
    return InPython([&] {
      nb::list strings;
      for (const std::string_view text : texts)
        strings.append(Own(NewStr(text)));
      return nb::cast<std::vector<std::vector<uint32_t>>>(
          Call(encode.get(), nb::make_tuple(strings, splits)));
    });
  };
  return internal::ExternalTokenizer(View(json), name, vocab_size, call);
}

nb::object EncodeText(const Tokenizer& self, const nb::bytes& text, bool adds,
                      bool splits) {
  const std::string_view view = View(text);
  return ToPython(Unlocked([&] {
    const std::vector<int32_t> ids = self.Encode(view, {adds, splits});
    return Tensor::Of(std::vector<int64_t>(ids.begin(), ids.end()));
  }));
}

// Each token's id, begin and end, one after another.
nb::object LocateTokens(const Tokenizer& self, const nb::bytes& text) {
  const std::string_view view = View(text);
  return ToPython(Unlocked([&] {
    std::vector<int64_t> numbers;
    for (const auto [id, begin, end] : internal::EncodeWithOffsets(self, view))
      numbers.insert(numbers.end(), {id, begin, end});
    return Tensor::Of(numbers);
  }));
}

const Factory kTokenize("tokenize", [](CallReader& call) {
  const Tokenizer tokenizer = [&] {
    const WithGil locked;
    return nb::cast<Tokenizer>(HeldArgument(call, "tokenizer").attr("_native"));
  }();
  TokenizeOptions options;
  call.Read("to", options.to);
  call.Read("add_special_tokens", options.add_special_tokens);
  call.Read("prepend", options.prepend);
  call.Read("append", options.append);
  call.Read("max_length", options.max_length);
  call.Read("split_special_tokens", options.split_special_tokens);
  return call.input().Tokenize(call.Get<std::string>("field"), tokenizer,
                               options, call.at());
});

}  // namespace

void BindTokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("encode", &EncodeText)
      .def("locate", &LocateTokens)
      .def("token_to_id",
           [](const Tokenizer& self, const std::string& token) {
             return self.TokenToId(token);
           })
      .def("added_tokens",
           [](const Tokenizer& self) {
             nb::list tokens;
             for (const auto& token : internal::AddedTokensOf(self))
               tokens.append(
                   nb::make_tuple(token.content, token.id, token.special));
             return tokens;
           })
      .def("vocab_size", &Tokenizer::vocab_size)
      .def("fingerprint", &Tokenizer::fingerprint);
  module.def("read_tokenizer_file", [](const std::string& path) {
    const auto file =
        Unlocked([&] { return internal::ReadTokenizerFile(path); });
    return nb::make_tuple(file.name, ToBytes(file.json));
  });
  module.def("native_tokenizer",
             [](const nb::bytes& json, const std::string& name) {
               const std::string_view view = View(json);
               const WithoutGil unlocked;
               return Tokenizer::FromJson(view, name);
             });
  module.def("external_tokenizer", &MakeExternalTokenizer);
}

}  // namespace pipeline::python
