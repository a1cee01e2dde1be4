#include "format/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <span>
#include <system_error>
#include <utility>

#include "core/data_type.h"
#include "format/json.h"

namespace opgraph::format {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

/// The format's own limit.
constexpr uint64_t kMostHeaderBytes = 100'000'000;
constexpr const char* kMetadataKey = "__metadata__";

DataType stored_type(std::string_view name) {
  using enum DataType;
  static const std::map<std::string_view, DataType> types = {
      {"F64", DOUBLE},       {"F32", FLOAT},        {"F16", HALF},   {"BF16", BFLOAT16}, {"F8_E4M3", FP8_E4M3},
      {"F8_E5M2", FP8_E5M2}, {"F8_E8M0", FP8_E8M0}, {"I64", INT64},  {"I32", INT32},     {"I16", INT16},
      {"I8", INT8},          {"U32", UINT32},       {"U16", UINT16}, {"U8", UINT8},      {"BOOL", BOOLEAN}};
  const auto found = types.find(name);
  return found == types.end() ? NOT_SET : found->second;
}

/// As in RFC 1950.
uint32_t adler32(std::span<const uint8_t> bytes) {
  constexpr uint64_t kModulus = 65521;
  constexpr size_t kBlockSize = size_t{1} << 20;  // over which the sums cannot overflow
  uint64_t sum = 1;
  uint64_t sum_of_sums = 0;
  for (size_t done = 0; done < bytes.size(); done += kBlockSize) {
    for (const uint8_t byte : bytes.subspan(done, std::min(kBlockSize, bytes.size() - done)))
      sum_of_sums += sum += byte;
    sum %= kModulus;
    sum_of_sums %= kModulus;
  }
  return (sum_of_sums << 16) | sum;
}

/// Its offset counts from the end of the header.
Safetensors::Entry read_entry(const Field& field) {
  const Field shape = field["shape"];
  const Field offsets = field["data_offsets"];
  const Dims dims = shape.integers();
  const Dims range = offsets.integers();
  if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; }) || !is_addressable(dims, {}, 64)) {
    shape.refuse("is ", dims, ", which no tensor can have");
  }
  if (range.size() != 2 || range[0] < 0 || range[1] < range[0])
    offsets.refuse("is ", range, "; it must be a start and an end");
  const DataType type = stored_type(field["dtype"].text());
  if (type != DataType::NOT_SET && range[1] - range[0] != byte_size(type, volume(dims))) {
    offsets.refuse("spans ", range[1] - range[0], " bytes, but ", type, ' ', dims, " takes ",
                   byte_size(type, volume(dims)));
  }
  return {type, dims, range[0], range[1] - range[0]};
}

}  // namespace

template <class... Parts>
void Safetensors::check(bool condition, const Parts&... problem) const {
  require(condition, ErrorCode::UNSUPPORTED_GRAPH_FORMAT, label_, ' ', problem...);
}

Safetensors::Safetensors(const std::filesystem::path& path) : label_("the weights file " + quote(path.native())) {
  std::error_code failure;
  const auto file_size = static_cast<int64_t>(std::filesystem::file_size(path, failure));
  if (!failure) file_.open(path, std::ios::binary);
  if (!failure && !file_) failure.assign(errno, std::generic_category());
  check(!failure, "could not be read: ", failure.message());

  uint64_t header_size = 0;
  read_bytes(0, &header_size, sizeof header_size);
  check(header_size != std::bit_cast<uint64_t>(std::array{'v', 'e', 'r', 's', 'i', 'o', 'n', ' '}),
        "is a pointer of Git LFS: fetch the file itself");
  check(header_size <= kMostHeaderBytes, "is not in the safetensors format: it does not begin with a header's length");
  const auto data_offset = static_cast<int64_t>(sizeof header_size + header_size);
  check(data_offset <= file_size, "is truncated");
  std::string header(header_size, '\0');
  read_bytes(sizeof header_size, header.data(), std::ssize(header));
  read_header(header, data_offset, file_size);
}

void Safetensors::read_header(const std::string& text, int64_t data_offset, int64_t file_size) {
  try {
    const Json json = parse(text, "header");
    const Field root(json, "header");
    for (const std::string& name : root.keys()) {
      if (name == kMetadataKey) continue;
      Entry& entry = entries_[name] = read_entry(root[name]);
      if (const Field checksum = root[kMetadataKey]["adler32:" + name]; !checksum.is_null())
        entry.checksum = checksum.text();
    }
  } catch (const Error& error) {
    check(false, "is damaged: ", error.what());
  }

  std::vector<Entry*> in_order;
  for (auto& [name, entry] : entries_) in_order.push_back(&entry);
  std::ranges::sort(in_order, {}, [](const Entry* entry) { return std::pair(entry->byte_offset, entry->byte_size); });
  int64_t end = data_offset;
  for (Entry* entry : in_order) {
    check(entry->byte_offset == end - data_offset, "is damaged: its tensors overlap or leave a gap at byte ", end);
    check(entry->byte_size <= file_size - end, "is truncated: a tensor goes past its ", file_size, " bytes");
    entry->byte_offset = std::exchange(end, end + entry->byte_size);
  }
  check(end == file_size, "is damaged: ", file_size - end, " bytes follow its last tensor");
}

const Safetensors::Entry& Safetensors::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  check(found != entries_.end(), "has no tensor ", quote(name));
  return found->second;
}

void Safetensors::read(const std::string& name, void* to) {
  const Entry& stored = entry(name);
  read_bytes(stored.byte_offset, to, stored.byte_size);
  const std::span bytes(static_cast<const uint8_t*>(to), stored.byte_size);
  check(!stored.checksum || *stored.checksum == concat(adler32(bytes)), "is damaged: tensor ", quote(name),
        " does not match its checksum");
}

void Safetensors::read_bytes(int64_t byte_offset, void* to, int64_t byte_size) {
  file_.seekg(byte_offset).read(static_cast<char*>(to), byte_size);
  check(file_.good(), file_.eof() ? "is truncated" : "could not be read");
}

}  // namespace opgraph::format
