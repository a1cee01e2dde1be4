// Folders, processes and limits of a test's own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/trial.h"

namespace opgraph::testing {

/// A new folder, removed with what it holds.
class Folder {
 public:
  Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }
  std::vector<std::filesystem::path> files() const;

 private:
  std::filesystem::path path_;
};

/// Sets an environment variable while it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable();

 private:
  const char* name_;
  std::optional<std::string> old_value_;
};

/// A forked process that runs `body`, for ten minutes at most.
class Child {
 public:
  explicit Child(const std::function<std::string()>& body);

  void kill() const;
  /// Waits for the end. Gives what `body` returned or threw, or else the signal that ended it.
  std::string result() const;

 private:
  pid_t id_;
  int pipe_;
};

// For a child, because they cannot be undone.
/// Lets the process map so many bytes more than it has.
void cap_memory(int64_t byte_size);
/// Makes writing fail beyond that size of file, as it does on a full disk.
void cap_files(int64_t byte_size);

std::string contents(const std::filesystem::path& path);
void overwrite(const std::filesystem::path& path, const std::string& text);

/// A matmul, a softmax and attention, so that every kind of engine has a part.
Case layer_case(DataType type, int64_t row_size = 40);

}  // namespace opgraph::testing
