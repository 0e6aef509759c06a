// ArrowNode, to and from Arrow's C data interface.

#include <cstring>
#include <memory>

#include "pipeline/internal/parquet_table.h"
#include "src/formats/arrow/arrow_abi.h"

namespace pipeline {
namespace {

int32_t TakeMetadataSize(const char*& at) {
  int32_t size = 0;
  std::memcpy(&size, at, sizeof size);
  at += sizeof size;
  return size;
}

std::string TakeMetadataText(const char*& at) {
  const int32_t size = TakeMetadataSize(at);
  return {std::exchange(at, at + size), static_cast<size_t>(size)};
}

void AppendMetadataSize(std::string& out, size_t size) {
  const auto narrow = static_cast<int32_t>(size);
  out.append(reinterpret_cast<const char*>(&narrow), sizeof narrow);
}

// What an exported schema points to.
struct ExportedNode {
  ~ExportedNode() {
    for (ArrowSchema& schema : below) {
      if (schema.release != nullptr) schema.release(&schema);
    }
  }

  std::string format;
  std::string name;
  std::string metadata;
  std::vector<ArrowSchema> below;  // The children, and then any dictionary.
  std::vector<ArrowSchema*> children;
};

}  // namespace

ArrowNode ArrowNode::From(const ArrowSchema& schema) {
  ArrowNode node = {schema.format, schema.name != nullptr ? schema.name : ""};
  node.flags = schema.flags;
  node.children.reserve(schema.n_children);
  for (int64_t i = 0; i < schema.n_children; ++i)
    node.children.push_back(From(*schema.children[i]));
  if (schema.dictionary != nullptr)
    node.dictionary.push_back(From(*schema.dictionary));
  if (const char* at = schema.metadata) {
    for (int32_t left = TakeMetadataSize(at); left > 0; --left) {
      std::string key = TakeMetadataText(at);
      node.metadata.emplace_back(std::move(key), TakeMetadataText(at));
    }
  }
  return node;
}

void ArrowNode::Export(ArrowSchema* out) const {
  auto held = std::make_unique<ExportedNode>();
  held->format = format;
  held->name = name;
  AppendMetadataSize(held->metadata, metadata.size());
  for (const auto& [key, value] : metadata) {
    for (const std::string* text : {&key, &value}) {
      AppendMetadataSize(held->metadata, text->size());
      held->metadata += *text;
    }
  }
  held->below.resize(children.size() + dictionary.size());
  for (size_t i = 0; i < children.size(); ++i) {
    children[i].Export(&held->below[i]);
    held->children.push_back(&held->below[i]);
  }
  if (!dictionary.empty()) dictionary[0].Export(&held->below.back());
  *out = {.format = held->format.c_str(),
          .name = held->name.c_str(),
          .metadata = metadata.empty() ? nullptr : held->metadata.data(),
          .flags = flags,
          .n_children = std::ssize(children),
          .children = held->children.data(),
          .dictionary = dictionary.empty() ? nullptr : &held->below.back(),
          .release =
              [](ArrowSchema* schema) {
                delete static_cast<ExportedNode*>(schema->private_data);
                schema->release = nullptr;
              },
          .private_data = held.release()};
}

ArrowSchema* ArrowNode::NewSchema() const {
  auto schema = std::make_unique<ArrowSchema>();
  Export(schema.get());
  return schema.release();
}

void ArrowNode::DeleteSchema(ArrowSchema* schema) {
  if (schema->release != nullptr) schema->release(schema);
  delete schema;
}

const std::string* ArrowNode::Metadata(std::string_view key) const {
  for (const auto& entry : metadata) {
    if (entry.first == key) return &entry.second;
  }
  return nullptr;
}

}  // namespace pipeline
