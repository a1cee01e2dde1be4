// What the C interface opens.
#pragma once

#include <filesystem>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "graph/c_api.h"
#include "graph/graph.h"

namespace opgraph::api {

/// A plan with its weights. An input named "weights:KEY" is the tensor KEY of the weights file; the other arguments are
/// the caller's to give, by name.
class DeployedModel {
 public:
  DeployedModel(const std::filesystem::path& folder, const std::string& name, Handle handle);

  /// Returns when the outputs are written. Any number of threads may call it at once.
  void run(std::span<const opgraph_buffer> buffers);

 private:
  /// The device memory of one call.
  struct Scratch {
    Buffer workspace;
    std::vector<Buffer> copies;  ///< for each argument; empty unless the caller's buffer must be copied
  };

  void load_weights(const std::filesystem::path& path);
  /// An address for each argument: a weight's, or the caller's.
  std::vector<void*> match(std::span<const opgraph_buffer> buffers) const;
  /// One that no other call is using.
  std::list<Scratch> take_scratch();
  void execute(const std::vector<void*>& given, const Scratch& scratch) const;

  Handle handle_;
  Graph graph_;
  std::vector<Buffer> weights_;     ///< for each argument
  std::vector<size_t> parameters_;  ///< the arguments that are not weights
  std::mutex mutex_;
  std::list<Scratch> idle_;  ///< guarded by `mutex_`
};

}  // namespace opgraph::api
