#include <algorithm>
#include <filesystem>
#include <system_error>

#include "api/boundary.h"
#include "core/file.h"
#include "core/limits.h"
#include "core/log.h"
#include "format/json.h"
#include "graph/version.h"
#include "legacy/descriptor.h"

namespace opgraph::legacy {
namespace {

using format::Field;

/// The dims on one of two ports of the graph's first convolution; empty if it has none.
Dims convolution_dims(const GraphDescriptor& graph, const char* port, const char* gradient_port) {
  for (const DescriptorPtr& given : graph.operations) {
    const auto& operation = finalized<OperationDescriptor>(given, "an operation");
    if (!operation.tag.starts_with("Conv")) continue;
    const Attributes& node = operation.node;
    return (node.inputs.contains(port) ? node.inputs.at(port) : node.outputs.at(gradient_port))->get_dim();
  }
  return {};
}

bool has_shape(const Field& rule, const char* key, Dims dims) {
  if (rule[key].is_null()) return true;
  const Field format = rule["shape_format"];
  const bool is_channels_last = !format.is_null() && format.choice("NCHW, NHWC") == 1;
  if (is_channels_last && dims.size() > 2) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return std::ranges::equal(rule[key].integers(), dims,
                            [](int64_t wanted, int64_t size) { return wanted == -1 || wanted == size; });
}

bool is_match(const Field& rule, const std::string& tag, const GraphDescriptor* graph) {
  int64_t first_version = 0;
  int64_t end_version = -1;
  rule["cudnn_version_start"].read(first_version);
  rule["cudnn_version_end"].read(end_version);
  const auto version = static_cast<int64_t>(backend_version());
  const auto is_in_tag = [&](const Field& knob) { return tag.find(knob.text()) != std::string::npos; };
  return tag.starts_with(concat(rule["operation"].text(), "_eng", rule["engine"].integer(), '_')) &&
         std::ranges::all_of(rule["knob"].items(), is_in_tag) && version >= first_version &&
         (end_version == -1 || version < end_version) &&
         (graph == nullptr || (has_shape(rule, "input_shape", convolution_dims(*graph, "X", "DX")) &&
                               has_shape(rule, "filter_shape", convolution_dims(*graph, "W", "DW"))));
}

}  // namespace

Status read_errata(const std::string& path, std::string& json) {
  return api::guarded(ErrorCode::INVALID_VALUE, [&] {
    const std::string_view named = environment("CUDNN_ERRATA_JSON_FILE");
    const std::string chosen = named.empty() ? path : std::string(named);
    if (!std::filesystem::exists(chosen)) return;
    const std::string what = concat("errata file ", quote(chosen));
    try {
      json = format::dump(format::parse(read_file(chosen, kMostFileBytes), what));
    } catch (const std::system_error& error) {
      fail(ErrorCode::INVALID_VALUE, "the ", what, " could not be read: ", error.code().message());
    }
  });
}

Status match_errata(const std::string& json, const std::string& tag, const Descriptor* graph, bool& is_matched) {
  return api::guarded(ErrorCode::INVALID_VALUE, [&] {
    const format::Json errata = format::parse(json, "list of errata");
    if (errata.is_null()) return;
    const GraphDescriptor* shapes = graph != nullptr ? &finalized<GraphDescriptor>(graph, "the graph") : nullptr;
    is_matched = std::ranges::any_of(Field(errata, "errata")["rules"].items(),
                                     [&](const Field& rule) { return is_match(rule, tag, shapes); });
  });
}

}  // namespace opgraph::legacy
