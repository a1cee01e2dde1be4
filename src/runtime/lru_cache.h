#pragma once

#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace opgraph::runtime {

/// One for all caches, so that `fork` can wait for it and leave them whole in the child. No value is made or destroyed
/// under it.
std::mutex& cache_mutex();

/// A bounded map that forgets what was used longest ago. Safe from several threads.
template <class T>
class LruCache {
 public:
  explicit LruCache(int64_t limit) : limit_(limit) {}

  /// Null if the key is absent.
  std::shared_ptr<const T> find(std::string_view key) {
    const std::scoped_lock lock(cache_mutex());
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void insert(std::string key, std::shared_ptr<const T> value) {
    Entries evicted;
    const std::scoped_lock lock(cache_mutex());
    if (index_.contains(key)) return;
    entries_.emplace_front(std::move(key), std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    trim(evicted);
  }

  void set_limit(int64_t limit) {
    Entries evicted;
    const std::scoped_lock lock(cache_mutex());
    limit_ = limit;
    trim(evicted);
  }

  /// The number of entries, and its limit.
  std::pair<int64_t, int64_t> occupancy() {
    const std::scoped_lock lock(cache_mutex());
    return {std::ssize(entries_), limit_};
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const T>>>;

  void trim(Entries& evicted) {
    while (std::ssize(entries_) > limit_) {
      index_.erase(entries_.back().first);
      evicted.splice(evicted.end(), entries_, std::prev(entries_.end()));
    }
  }

  int64_t limit_;
  Entries entries_;  ///< the most recent first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace opgraph::runtime
