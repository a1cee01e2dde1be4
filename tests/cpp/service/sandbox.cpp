#include "service/sandbox.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>

#include "core/error.h"
#include "core/file.h"

namespace opgraph::testing {

namespace fs = std::filesystem;

Folder::Folder() {
  std::string name = fs::temp_directory_path() / "opgraph-XXXXXX";
  expect(mkdtemp(name.data()) != nullptr, "there is no room for a folder");
  path_ = name;
}

Folder::~Folder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::vector<fs::path> Folder::files() const { return {fs::directory_iterator(path_), fs::directory_iterator()}; }

Variable::Variable(const char* name, const std::string& value) : name_(name) {
  if (const char* old = std::getenv(name)) old_value_ = old;
  setenv(name, value.c_str(), 1);
}

Variable::~Variable() { old_value_ ? setenv(name_, old_value_->c_str(), 1) : unsetenv(name_); }

Child::Child(const std::function<std::string()>& body) {
  std::array<int, 2> ends{};
  expect(pipe(ends.data()) == 0, "there is no pipe");
  id_ = fork();
  expect(id_ >= 0, "there is no process");
  if (id_ == 0) {
    for (const int number : {SIGSEGV, SIGABRT}) std::signal(number, SIG_DFL);  // or Catch2 would report from here too
    alarm(600);
    std::string text;
    try {
      text = body();
    } catch (const std::exception& error) {
      text = concat("threw: ", error.what());
    }
    _exit(write(ends[1], text.data(), text.size()) == std::ssize(text) ? 0 : 1);
  }
  close(ends[1]);
  pipe_ = ends[0];
}

void Child::kill() const { ::kill(id_, SIGKILL); }

std::string Child::result() const {
  std::string text;
  for (char byte = 0; read(pipe_, &byte, 1) == 1;) text += byte;
  close(pipe_);
  int status = 0;
  waitpid(id_, &status, 0);
  if (WIFSIGNALED(status)) return concat("signal ", WTERMSIG(status));
  return status == 0 ? text : concat("exit status ", WEXITSTATUS(status));
}

void cap_memory(int64_t byte_size) {
  const rlim_t most = std::stoll(contents("/proc/self/statm")) * getpagesize() + byte_size;
  const rlimit limit = {most, most};
  expect(setrlimit(RLIMIT_AS, &limit) == 0, "memory cannot be capped");
}

void cap_files(int64_t byte_size) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit = {static_cast<rlim_t>(byte_size), static_cast<rlim_t>(byte_size)};
  expect(setrlimit(RLIMIT_FSIZE, &limit) == 0, "files cannot be capped");
}

std::string contents(const fs::path& path) { return read_file(path, INT32_MAX); }
void overwrite(const fs::path& path, const std::string& text) { std::ofstream(path, std::ios::binary) << text; }

Case layer_case(DataType type, int64_t row_size) {
  return {"layer", type, [=](Problem& p) {
            p.precision = type;
            p.slack = 4;
            p.least_magnitude = 0.25;
            const Dims dims = {1, 2, row_size, 32};
            const TensorPtr x = p.input(dims);
            const TensorPtr q = p.cast(p.matmul(x, p.input({1, 1, 32, 32}, {.range = {-0.2, 0.2}})), type);
            const TensorPtr o = p.sdpa(q, x, x, SdpaAttributes().set_attn_scale(0.125F).set_generate_stats(false))[0];
            o->set_dim(dims);
            p.output(p.softmax(o));
          }};
}

}  // namespace opgraph::testing
