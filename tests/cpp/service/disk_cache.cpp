#include "runtime/disk_cache.h"

#include <sys/stat.h>

#include <chrono>
#include <utility>

#include "catch_shim.h"
#include "core/text.h"
#include "service/sandbox.h"

namespace opgraph::testing {
namespace {

namespace fs = std::filesystem;
using runtime::read_cached;
using runtime::write_cached;

struct EmptyCache : Folder {
  Variable variable{"OPGRAPH_CACHE_DIR", path()};

  int64_t byte_size() const {
    int64_t total = 0;
    for (const fs::path& file : files()) total += static_cast<int64_t>(fs::file_size(file));
    return total;
  }
};

/// Large enough to take many steps to write.
std::string entry_of(char letter) {
  std::string entry(200000, letter);
  return entry;
}

bool is_whole(const std::string& entry) { return !entry.empty() && entry == entry_of(entry[0]); }

}  // namespace

TEST_CASE("The disk cache is private to its user", "[service]") {
  const Folder home;
  const Variable variable("OPGRAPH_CACHE_DIR", home / "new/cache");
  const mode_t usual_mask = umask(0);
  write_cached("key", "code");
  umask(usual_mask);
  const fs::path folder = home / "new/cache";
  const fs::path entry = *fs::directory_iterator(folder);
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);
  CHECK(fs::status(entry).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(read_cached("key") == "code");

  SECTION("an entry that others may write") { fs::permissions(entry, fs::perms::others_write, fs::perm_options::add); }
  SECTION("a folder in which others may rename") { fs::permissions(folder, fs::perms::all); }
  SECTION("a link") {
    fs::rename(entry, home / "elsewhere");
    fs::create_symlink(home / "elsewhere", entry);
  }
  CHECK(read_cached("key").empty());
}

TEST_CASE("A damaged entry is a miss, and is replaced", "[service]") {
  const EmptyCache cache;
  write_cached("key", "code");
  const fs::path entry = cache.files().at(0);
  const std::string whole = contents(entry);
  for (size_t idx = 0; idx < whole.size(); ++idx) {
    std::string flipped = whole;
    flipped[idx] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, idx)}) {
      overwrite(entry, damaged);
      CHECK(read_cached("key").empty());
    }
  }
  write_cached("key", "code");
  CHECK(read_cached("key") == "code");
}

TEST_CASE("The disk cache stays within its limit in a long-lived process, and keeps what is in use", "[service]") {
  const EmptyCache cache;
  const Variable limit("OPGRAPH_CACHE_BYTES", "4000000");
  overwrite(cache / "notes.opgraph", "not an entry");
  overwrite(cache / ".0123456789abcdef.opgraph", "what a killed process left");
  write_cached("favourite", entry_of('f'));
  for (int idx = 0; idx < 100; ++idx) {
    // A file's time is coarse, so the order of use is made plain.
    for (const fs::path& file : cache.files())
      fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
    REQUIRE(is_whole(read_cached("favourite")));
    write_cached(concat(idx), entry_of('x'));
    REQUIRE(cache.byte_size() <= 4000000);
  }
  CHECK(is_whole(read_cached("99")));
  CHECK(read_cached("0").empty());
  CHECK(fs::exists(cache / "notes.opgraph"));
  CHECK_FALSE(fs::exists(cache / ".0123456789abcdef.opgraph"));
}

TEST_CASE("A limit of zero turns the disk cache off", "[service]") {
  const EmptyCache cache;
  const Variable limit("OPGRAPH_CACHE_BYTES", "0");
  write_cached("key", "code");
  CHECK(cache.files().empty());
}

TEST_CASE("Processes that write one entry, and are killed at it, leave it whole", "[service]") {
  const EmptyCache cache;
  write_cached("key", entry_of('a'));
  for (int round = 0; round < 5; ++round) {
    std::vector<Child> writers;
    for (const char letter : {'b', 'c'}) {
      writers.emplace_back([=]() -> std::string {
        while (true) write_cached("key", entry_of(letter));
      });
    }
    int whole_count = 0;
    int read_count = 0;
    for (char last = 0, change_count = 0; change_count < 3 && read_count == whole_count; ++read_count) {
      const std::string entry = read_cached("key");
      whole_count += is_whole(entry) ? 1 : 0;
      change_count += entry.starts_with(std::exchange(last, entry[0])) ? 0 : 1;
    }
    for (const Child& writer : writers) writer.kill();
    for (const Child& writer : writers) CHECK(writer.result() == "signal 9");
    CHECK(whole_count == read_count);
    CHECK(is_whole(read_cached("key")));
  }
}

TEST_CASE("A full or unwritable disk costs only the entry", "[service]") {
  const EmptyCache cache;
  const Child on_full_disk([] {
    cap_files(1000);
    write_cached("key", entry_of('a'));
    return read_cached("key");
  });
  CHECK(on_full_disk.result().empty());
  CHECK(cache.files().empty());

  // Root may write in a read-only folder, but nobody may under a file.
  overwrite(cache / "file", "");
  const Variable variable("OPGRAPH_CACHE_DIR", cache / "file/cache");
  Trial trial(layer_case(DataType::FLOAT));
  require_good(trial.graph().set_engines("").build(Handle::cpu(), {HeurMode::B}));
  CHECK(trial.faults(trial.run(trial.graph(), Handle::cpu())) == std::string());
}

TEST_CASE("Measured times are counted, kept, and measured again if damaged", "[service]") {
  const EmptyCache cache;
  Trial trial(layer_case(DataType::FLOAT));
  const auto tune = [&] {
    const CacheInfo before = cache_info();
    require_good(trial.graph().set_engines("").build(Handle::cpu(), {HeurMode::B}));
    return std::pair(cache_info().tuning_hits - before.tuning_hits, cache_info().tuning_misses - before.tuning_misses);
  };
  const auto [hits, kernel_count] = tune();
  CHECK(hits == 0);
  CHECK(kernel_count == std::ssize(cache.files()));
  CHECK(tune() == std::pair(kernel_count, int64_t{0}));
  overwrite(cache.files().at(0), "junk");
  CHECK(tune() == std::pair(kernel_count - 1, int64_t{1}));
}

}  // namespace opgraph::testing
