#include "pipeline/example.h"

#include <variant>

#include "python/bindings/bindings.h"
#include "python/bindings/tensors.h"

namespace pipeline::python {
namespace {

template <typename List, typename T>
List Elements(const Tensor& tensor) {
  const std::span<const T> elements = tensor.flat<T>();
  return List(elements.begin(), elements.end());
}

FeatureValues ToValues(nb::handle packed) {
  if (packed.is_none()) return {};
  const Tensor tensor = ToTensor(packed);
  if (tensor.dtype() == DType::kInt64) {
    return Elements<Int64List, int64_t>(tensor);
  }
  if (tensor.dtype() == DType::kFloat32) {
    return Elements<FloatList, float>(tensor);
  }
  return Elements<BytesList, std::string_view>(tensor);
}

Example ToExample(const nb::dict& features) {
  Example example;
  for (const auto [name, packed] : features) {
    example[nb::cast<std::string>(name)] = ToValues(packed);
  }
  return example;
}

nb::object FromValues(const FeatureValues& values) {
  return std::visit(
      []<typename List>(const List& list) -> nb::object {
        if constexpr (std::is_same_v<List, std::monostate>) {
          return nb::none();
        } else {
          return ToPython(Tensor::Of(list));
        }
      },
      values);
}

nb::dict FromExample(const Example& example) {
  nb::dict features;
  for (const auto& [name, values] : example) {
    features[nb::cast(name)] = FromValues(values);
  }
  return features;
}

nb::bytes EncodeSequences(const nb::dict& context, const nb::dict& sequences) {
  SequenceExample example{ToExample(context), {}};
  for (const auto [name, steps] : sequences) {
    auto& values = example.sequences[nb::cast<std::string>(name)];
    for (const nb::handle step : steps) values.push_back(ToValues(step));
  }
  return ToBytes(EncodeSequenceExample(example));
}

nb::tuple DecodeSequences(const nb::bytes& serialized) {
  const SequenceExample example = DecodeSequenceExample(View(serialized));
  nb::dict sequences;
  for (const auto& [name, values] : example.sequences) {
    nb::list steps;
    for (const FeatureValues& step : values) steps.append(FromValues(step));
    sequences[nb::cast(name)] = steps;
  }
  return nb::make_tuple(FromExample(example.context), sequences);
}

}  // namespace

void BindExample(nb::module_& module) {
  module.def("encode_example", [](const nb::dict& features) {
    return ToBytes(EncodeExample(ToExample(features)));
  });
  module.def("decode_example", [](const nb::bytes& serialized) {
    return FromExample(DecodeExample(View(serialized)));
  });
  module.def("encode_sequence_example", &EncodeSequences);
  module.def("decode_sequence_example", &DecodeSequences);
}

}  // namespace pipeline::python
