#include "format/plan_file.h"

#include <charconv>
#include <cmath>

#include "core/hash.h"
#include "format/json.h"

namespace opgraph::format {
namespace {

constexpr std::string_view kFormat = "opgraph plan";
constexpr int64_t kFormatVersion = 1;
constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string to_base64(std::string_view bytes) {
  std::string text;
  uint32_t pending = 0;
  int bit_count = 0;
  for (const char byte : bytes) {
    pending = (pending << 8) | static_cast<uint8_t>(byte);
    for (bit_count += 8; bit_count >= 6; bit_count -= 6) text += kBase64Digits[(pending >> (bit_count - 6)) % 64];
  }
  if (bit_count > 0) text += kBase64Digits[(pending << (6 - bit_count)) % 64];
  text.resize(round_up(std::ssize(text), 4), '=');
  return text;
}

std::string from_base64(const Field& field) {
  std::string bytes;
  uint32_t pending = 0;
  int bit_count = 0;
  for (const char digit : field.text()) {
    if (digit == '=') break;
    const size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) field.refuse("is not base64");
    pending = (pending << 6) | static_cast<uint32_t>(value);
    for (bit_count += 6; bit_count >= 8; bit_count -= 8) bytes += static_cast<char>(pending >> (bit_count - 8));
  }
  return bytes;
}

/// Of the content, not the text: a file may be indented anew or have its line ends changed.
std::string checksum(const Json& json) { return to_hex(hash_bytes(dump(json))); }

StoredKernel read_kernel(const Field& field) {
  StoredKernel kernel{.engine = field["engine"].text(), .time = field["time"].real()};
  kernel.artifact = from_base64(field["artifact"]);
  const std::string id = field["id"].text();
  std::from_chars(id.data(), id.data() + id.size(), kernel.id, 16);
  if (!(kernel.time >= 0) || std::isinf(kernel.time)) field["time"].refuse("is ", kernel.time, "; it must be a time");
  return kernel;
}

}  // namespace

std::string to_json(const PlanFile& plan) {
  Json json = {{"format", kFormat},
               {"format_version", kFormatVersion},
               {"description", write_description(plan.description)},
               {"device", plan.device},
               {"rewrites", plan.rewrites},
               {"forbidden_notes", Json::array()},
               {"kernels", Json::array()}};
  for (const NumericalNote note : plan.forbidden_notes) json["forbidden_notes"].push_back(name_of(note));
  for (const StoredKernel& kernel : plan.kernels) {
    json["kernels"].push_back({{"id", to_hex(kernel.id)},
                               {"engine", kernel.engine},
                               {"time", kernel.time},
                               {"artifact", to_base64(kernel.artifact)}});
  }
  json["checksum"] = checksum(json);
  return dump(json);
}

std::string resealed(std::string_view text) {
  Json json = parse(text, "plan file");
  if (!json.is_object()) return std::string(text);
  json.erase("checksum");
  json["checksum"] = checksum(json);
  return dump(json);
}

PlanFile plan_from_json(std::string_view text) {
  Json json = parse(text, "plan file");
  const Field root(json, "plan");
  require(json.is_object() && root["format"].json() == kFormat, ErrorCode::UNSUPPORTED_GRAPH_FORMAT,
          "this is not an opgraph plan file", json.contains("nodes") ? ": it is a graph description" : "");
  if (const Field version = root["format_version"]; version.integer() > kFormatVersion) {
    version.refuse("is ", version.integer(), ", newer than the ", kFormatVersion,
                   " that this release of opgraph reads");
  }
  const std::string stored = root["checksum"].text();
  json.erase("checksum");
  require(stored == checksum(json), ErrorCode::UNSUPPORTED_GRAPH_FORMAT,
          "the plan file has been altered: its checksum does not match its content");

  PlanFile plan{.description = read_description(root["description"]), .device = root["device"].text()};
  for (const Field& name : root["rewrites"].items()) plan.rewrites.push_back(name.text());
  for (const Field& note : root["forbidden_notes"].items()) note.read(plan.forbidden_notes.emplace_back());
  for (const Field& kernel : root["kernels"].items()) plan.kernels.push_back(read_kernel(kernel));
  return plan;
}

}  // namespace opgraph::format
