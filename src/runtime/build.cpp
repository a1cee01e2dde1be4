#include <algorithm>
#include <atomic>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "core/log.h"
#include "core/progress.h"
#include "runtime/kernel_cache.h"
#include "runtime/platform.h"
#include "runtime/program.h"

namespace opgraph::runtime {
namespace {

constexpr size_t kMostCompileThreads = 8;

/// The compilation of one distinct kernel.
struct Job {
  const plan::Step* step = nullptr;
  std::shared_ptr<const plan::Kernel> kernel;
  std::optional<std::string> refusal;
  std::exception_ptr fault;
};

/// Does a part of a job, unless an earlier part has failed.
template <class Part>
void attempt(Job& job, const Device& device, Part part) {
  if (job.refusal || job.fault) return;
  try {
    // Vendor libraries refuse sooner, and choose better, with the device at hand.
    std::optional<DeviceScope> scope;
    if (is_present(device)) scope.emplace(Queue{device.kind, device.index});
    part();
  } catch (const Error& error) {
    job.refusal = error.what();
  } catch (...) {
    job.fault = std::current_exception();
  }
}

void run_job(Job& job, const plan::Plan& plan, const Artifacts& artifacts) {
  attempt(job, plan.target.device, [&] {
    const auto stored = artifacts.find(job.step->bid.id);
    job.kernel = obtain_kernel(plan.piece(*job.step).graph, job.step->bid, plan.target,
                               stored == artifacts.end() ? std::string_view() : stored->second);
  });
}

/// On the caller's thread: the CUDA driver (580) never frees 288 bytes of each thread that has loaded code.
void load_kernels(std::vector<Job>& jobs, const Device& device) {
  if (!device.is_cuda() || !is_present(device)) return;
  for (Job& job : jobs) attempt(job, device, [&] { job.kernel->load(); });
}

void run_jobs(std::vector<Job>& all, const plan::Plan& plan, const Artifacts& artifacts) {
  // A kernel whose code is at hand is ready sooner than a thread starts.
  std::vector<Job*> jobs;
  for (Job& job : all) {
    if (plan.target.is_dynamic && job.step->bid.offer.surcharge == 0) {
      run_job(job, plan, artifacts);
    } else {
      jobs.push_back(&job);
    }
  }
  if (jobs.empty()) return;
  std::atomic<size_t> next = 0;
  Progress progress("compiling kernels", jobs.size());
  const auto work = [&] {
    for (size_t i = next++; i < jobs.size(); i = next++) {
      run_job(*jobs[i], plan, artifacts);
      progress.advance();
    }
  };
  // CPU kernels take no time to build, and oneDNN's belong to the thread pool of the thread that builds them.
  const size_t thread_count =
      plan.target.device.is_cuda()
          ? std::min({jobs.size(), kMostCompileThreads, size_t{std::thread::hardware_concurrency()}})
          : 1;
  std::vector<std::jthread> helpers;
  for (size_t i = 1; i < thread_count; ++i) helpers.emplace_back(work);
  work();
}

}  // namespace

std::vector<NumericalNote> absent_notes(const plan::Plan& plan) {
  std::vector<NumericalNote> notes(plan::kRiskyNotes.begin(), plan::kRiskyNotes.end());
  std::erase_if(notes, [&](NumericalNote note) { return plan.numerical_notes().contains(note); });
  return notes;
}

Program build_program(plan::Plan plan, plan::Planner& planner, std::mutex& planner_mutex, std::span<const int64_t> uids,
                      const Artifacts& artifacts) {
  while (true) {
    std::vector<Job> jobs;
    std::unordered_map<uint64_t, size_t> job_of;
    for (const plan::Step& step : plan.steps) {
      if (job_of.try_emplace(step.bid.id, jobs.size()).second) jobs.push_back({.step = &step});
    }
    run_jobs(jobs, plan, artifacts);
    load_kernels(jobs, plan.target.device);
    for (const Job& job : jobs) {
      if (job.fault) std::rethrow_exception(job.fault);
    }
    if (std::ranges::none_of(jobs, [](const Job& job) { return job.refusal.has_value(); })) {
      std::vector<std::shared_ptr<const plan::Kernel>> kernels;
      for (const plan::Step& step : plan.steps) kernels.push_back(jobs[job_of[step.bid.id]].kernel);
      return {std::move(plan), std::move(kernels), uids};
    }

    const std::scoped_lock lock(planner_mutex);
    for (const Job& job : jobs) {
      if (!job.refusal) continue;
      log_line(LogLevel::INFO, job.step->bid.engine->name(), " refused ", job.step->bid.offer.label,
               " late: ", *job.refusal);
      planner.market().withdraw(job.step->bid, *job.refusal);
    }
    plan::Recipe recipe = plan.recipe;
    recipe.policy.forbidden_notes = absent_notes(plan);
    try {
      plan = planner.plan(recipe);
    } catch (const Error& error) {
      fail(ErrorCode::GRAPH_EXECUTION_PLAN_CREATION_FAILED, error.what());
    }
  }
}

}  // namespace opgraph::runtime
