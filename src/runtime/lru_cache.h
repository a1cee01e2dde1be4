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

/// A bounded map that forgets what was used longest ago. Safe from several threads.
template <class T>
class LruCache {
 public:
  explicit LruCache(int64_t limit) : limit_(limit) {}

  /// Null if the key is absent.
  std::shared_ptr<const T> find(std::string_view key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void insert(std::string key, std::shared_ptr<const T> value) {
    const std::scoped_lock lock(mutex_);
    if (index_.contains(key)) return;
    entries_.emplace_front(std::move(key), std::move(value));
    index_.emplace(entries_.front().first, entries_.begin());
    trim();
  }

  void set_limit(int64_t limit) {
    const std::scoped_lock lock(mutex_);
    limit_ = limit;
    trim();
  }

  /// The number of entries, and its limit.
  std::pair<int64_t, int64_t> occupancy() {
    const std::scoped_lock lock(mutex_);
    return {std::ssize(entries_), limit_};
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const T>>>;

  void trim() {
    for (; std::ssize(entries_) > limit_; entries_.pop_back()) index_.erase(entries_.back().first);
  }

  std::mutex mutex_;
  int64_t limit_;
  Entries entries_;  ///< the most recent first
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace opgraph::runtime
