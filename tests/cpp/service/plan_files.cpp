// Saving and loading. tests/python/test_files.py has the stored, edited and damaged files.
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <thread>

#include "catch_shim.h"
#include "core/text.h"
#include "format/description_json.h"
#include "format/plan_file.h"
#include "ir/piece.h"
#include "ops/ops.h"
#include "runtime/compilation.h"
#include "service/sandbox.h"

namespace opgraph::testing {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

struct BuiltLayer : Trial {
  explicit BuiltLayer(const Handle& handle = Handle::cpu()) : Trial(layer_case(DataType::HALF)) {
    plan(handle, "", Plans::BEST);
    select(0);
  }

  std::string file() {
    std::vector<uint8_t> bytes;
    require_good(graph().serialize(bytes));
    return {bytes.begin(), bytes.end()};
  }
};

/// While it lives, a kernel comes from a plan file or a compiler.
struct NoCaches {
  Variable disk_limit{"OPGRAPH_CACHE_BYTES", "0"};
  int64_t usual_limit = cache_info().limit;

  NoCaches() { require_good(set_cache_limit(0)); }
  ~NoCaches() { runtime::set_cache_limit(usual_limit); }
};

ir::Description through_a_file(const ir::Description& description) {
  return format::plan_from_json(format::to_json(format::PlanFile{description})).description;
}

ir::Attribute unusual_value(const ir::AttributeSpec& spec) {
  switch (spec.kind) {
    case ir::AttributeKind::FLAG:
      return !spec.initial.is_set() || !spec.initial.as<bool>();
    case ir::AttributeKind::INTEGER:
      return INT64_MIN + 1;
    case ir::AttributeKind::REAL:
      return std::bit_cast<double>(0xFFF8000000000123);
    case ir::AttributeKind::LIST:
      return Dims{-1, INT64_MAX};
    default:
      return split_list(spec.enumerators).size() - 1;
  }
}

/// All of a type of up to 8 bits. Of a wider one, all highest bytes: with no other bit, the lowest, or every one.
std::vector<uint64_t> bit_patterns(int width) {
  const int low_width = std::max(width - 8, 0);
  const uint64_t low_bits = (uint64_t{1} << low_width) - 1;
  std::vector<uint64_t> patterns;
  for (uint64_t high = 0; high >> (width - low_width) == 0; ++high) {
    patterns.push_back(high << low_width);
    if (low_width > 0) patterns.insert(patterns.end(), {patterns.back() | 1, patterns.back() | low_bits});
  }
  return patterns;
}

}  // namespace

TEST_CASE("A save that fails leaves the old file, and nothing else", "[service]") {
  const Folder folder;
  BuiltLayer layer;
  overwrite(folder / "plan", "old");
  const Child on_full_disk([&] {
    cap_files(100);
    return layer.graph().save(folder / "plan").err_msg;
  });
  CHECK(on_full_disk.result() ==
        concat("the plan file \"", folder / "plan", "\" could not be written: File too large"));
  CHECK(contents(folder / "plan") == "old");
  CHECK(folder.files().size() == 1);
}

TEST_CASE("A reader never meets half a save", "[service]") {
  const Folder folder;
  BuiltLayer layer;
  const std::string whole = layer.file();
  const Child writer([&]() -> std::string {
    while (true) require_good(layer.graph().save(folder / "plan"));
  });
  while (!fs::exists(folder / "plan")) std::this_thread::yield();
  int whole_count = 0;
  for (int count = 0; count < 2000; ++count) whole_count += contents(folder / "plan") == whole ? 1 : 0;
  writer.kill();
  CHECK(writer.result() == "signal 9");
  CHECK(whole_count == 2000);
  CHECK(contents(folder / "plan") == whole);
}

TEST_CASE("Saving follows a link, keeps permissions, and writes into a pipe", "[service]") {
  const Folder folder;
  BuiltLayer layer;
  fs::create_symlink("plan", folder / "link");
  require_good(layer.graph().save(folder / "link"));
  const fs::perms unusual = fs::perms::owner_all | fs::perms::group_exec;
  fs::permissions(folder / "plan", unusual);
  require_good(layer.graph().save(folder / "link"));
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(folder / "plan").permissions() == unusual);
  CHECK(contents(folder / "plan") == layer.file());

  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  const Child reader([&] { return Graph().load(Handle::cpu(), folder / "pipe").err_msg; });
  require_good(layer.graph().save(folder / "pipe"));
  CHECK(reader.result() == std::string());
  CHECK(fs::is_fifo(folder / "pipe"));
}

TEST_CASE("A path that the system refuses is named, with the cause", "[service]") {
  const Folder folder;
  BuiltLayer layer;
  CHECK_THAT(layer.graph().save(folder / "none/plan").err_msg, ContainsSubstring("written: No such file or directory"));
  CHECK_THAT(layer.graph().save(folder / std::string("a\0b", 3)).err_msg, ContainsSubstring("Invalid argument"));
  CHECK(folder.files().empty());
  const Status status = layer.graph().load(Handle::cpu(), folder.path());
  const int cause = errno;
  CHECK(cause == EISDIR);
  CHECK(status.err_msg == concat("the plan file \"", folder.path().native(), "\" could not be read: Is a directory"));
  CHECK(layer.faults(layer.run(layer.graph(), Handle::cpu())) == std::string());
}

TEST_CASE("A plan file is truncated wherever it is cut", "[service]") {
  const std::string whole = BuiltLayer().file();
  for (size_t size = 1; size < whole.size(); size += 37) {
    CHECK_THROWS_WITH(format::plan_from_json(whole.substr(0, size)), ContainsSubstring("the plan file is truncated"));
  }
}

TEST_CASE("A plan from another device or library version is planned again", "[service]") {
  for (const Handle& handle : test_devices()) {
    BuiltLayer layer(handle);
    const NoCaches no_caches;
    format::PlanFile file = format::plan_from_json(layer.file());
    for (format::StoredKernel& kernel : file.kernels) {
      kernel.engine += ".1";
      // All that is left of a kernel is what would let it pass for current.
      kernel.artifact.resize(std::min<size_t>(kernel.artifact.size(), 32));
    }
    format::PlanFile foreign = file;
    foreign.device = "sm_10, 1 multiprocessors, 0 bytes of shared memory";
    for (const std::string& text : {format::to_json(file), format::to_json(foreign)}) {
      Graph loaded;
      require_good(loaded.deserialize(handle, {text.begin(), text.end()}));
      CHECK(layer.faults(layer.run(loaded, handle)) == std::string());
    }
  }
}

TEST_CASE("Loading on the same kind of GPU compiles nothing", "[service]") {
  if (!has_engine("nvrtc")) SKIP("this build has no GPU engines");
  const NoCaches no_caches;
  Problem p(DataType::FLOAT);
  p.output(p.softmax(p.input({3, 50})));
  const Device device = cuda_device_count() > 0 ? runtime::cuda_device(0) : Device::typical_cuda(90);
  require_good(cuda_device_count() > 0 ? p.build(Handle::cuda()) : p.set_sm_version(90).build({HeurMode::A}));
  std::vector<uint8_t> bytes;
  require_good(p.serialize(bytes));

  const auto compilations_on = [&](const Device& loader) {
    const int64_t before = cache_info().compilations;
    const runtime::Compilation loaded(std::string(bytes.begin(), bytes.end()), loader);
    return cache_info().compilations - before;
  };
  CHECK(compilations_on(device) == 0);
  CHECK(compilations_on(Device::typical_cuda(device.sm_version == 80 ? 90 : 80)) == 1);
}

TEST_CASE("Every port and attribute of every op survives a file", "[service]") {
  for (const ir::Op* op : ops::table()) {
    ir::Description description;
    ir::Node node(*op);
    node.inputs.resize(op->inputs.size() + (op->has_extra_inputs ? 12 : 0));
    for (auto* ports : {&node.inputs, &node.outputs}) {
      for (ir::ValueId& id : *ports) id = description.graph.add({.dims = {std::ssize(description.graph.values)}});
    }
    for (size_t idx = 0; idx < op->attributes.size(); ++idx) node.attributes[idx] = unusual_value(op->attributes[idx]);
    description.graph.nodes.push_back(node);
    INFO(op->tag);
    CHECK((ir::fingerprint(through_a_file(description).graph) == ir::fingerprint(description.graph)));
  }
}

TEST_CASE("The bits of a scalar of any type survive a file", "[service]") {
  for (size_t idx = 0; idx < split_list(enumerator_names(DataType{})).size(); ++idx) {
    const auto type = static_cast<DataType>(idx);
    if ((!is_float(type) && !is_integral(type)) || is_boolean(type)) continue;
    ir::Description description;
    for (const uint64_t bits : bit_patterns(bit_size(type))) {
      const int64_t uid = std::ssize(description.graph.values);
      description.graph.add({.type = type, .storage = ir::Storage::CONSTANT, .uid = uid, .constant = {type, bits}});
    }
    int64_t changed_count = 0;
    const ir::Description copy = format::description_from_json(format::to_json(description));
    REQUIRE(copy.graph.values.size() == description.graph.values.size());
    for (const ir::Value& value : copy.graph.values) {
      changed_count += value.constant == description.graph.values.at(*value.uid).constant ? 0 : 1;
    }
    INFO(name_of(type));
    CHECK(changed_count == 0);
  }
}

}  // namespace opgraph::testing
