// Reads Parquet as its argument, a JSON object, says. Prints a JSON object with
// the rows and the state after them, or with the error.

#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "pipeline/error.h"
#include "pipeline/loader.h"
#include "pipeline/parquet.h"

namespace {

using Json = nlohmann::json;

// Its shape, and the bytes of its numbers or of each string.
Json Described(const pipeline::Tensor& tensor) {
  std::vector<std::vector<uint8_t>> values;
  if (pipeline::IsString(tensor.dtype())) {
    for (const std::string_view text : tensor.flat<std::string_view>())
      values.emplace_back(text.begin(), text.end());
  } else {
    const auto* bytes = static_cast<const uint8_t*>(tensor.data());
    values.emplace_back(bytes, bytes + tensor.byte_size());
  }
  return {{"shape", tensor.shape()}, {"bytes", values}};
}

pipeline::Dataset RequestedDataset(const Json& request) {
  pipeline::ReadParquetOptions options;
  options.columns = request.value("columns", options.columns);
  options.shapes = request.value("shapes", options.shapes);
  const Json defaults = request.value("defaults", Json::object());
  for (const auto& entry : defaults.items()) {
    if (entry.value().is_string()) {
      options.defaults[entry.key()] = entry.value().get<std::string>();
    } else {
      options.defaults[entry.key()] = entry.value().get<int64_t>();
    }
  }
  pipeline::Dataset dataset = pipeline::ReadParquet(
      request.at("files").get<std::vector<std::string>>(), options);
  if (request.contains("shard"))
    dataset = dataset.Shard(request["shard"][0], request["shard"][1]);
  if (request.contains("shuffle"))
    dataset = dataset.Shuffle(request["shuffle"], {.seed = 7});
  return dataset;
}

Json RequestedRows(const Json& request) {
  pipeline::Loader loader(RequestedDataset(request));
  if (request.contains("state")) loader.RestoreState(request["state"].dump());
  Json rows = Json::array();
  for (const pipeline::Element& element : loader) {
    Json row = Json::array();
    for (const pipeline::Field& field : element.fields())
      row.push_back({field.name, Described(element[field.name])});
    rows.push_back(std::move(row));
    if (rows.size() == request.value("stop", size_t{0})) break;
  }
  return {{"rows", rows}, {"state", Json::parse(loader.SaveState())}};
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) return 2;
  try {
    std::cout << RequestedRows(Json::parse(arguments[1]));
  } catch (const pipeline::Error& error) {
    std::cout << Json{{"code", pipeline::CodeName(error.code())},
                      {"message", error.message()}};
  }
}
