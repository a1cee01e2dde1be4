// The workspace over time, as SVG.
#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "inspect/canvas.h"
#include "inspect/pictures.h"
#include "inspect/words.h"

namespace opgraph::inspect {
namespace {

using Tenant = runtime::Program::Tenant;

constexpr Box kPlot = {84, Canvas::kTop + 6, 800, 340};
constexpr double kTextHeight = 15;

std::string summary_of(const runtime::Program& program, const std::vector<Tenant>& tenants) {
  if (tenants.empty()) return "the plan needs no workspace";
  int64_t total_byte_size = 0;
  for (const Tenant& tenant : tenants) total_byte_size += tenant.lease.byte_size;
  return concat(byte_text(static_cast<double>(program.workspace_byte_size())), " of workspace holds ",
                counted(tenants.size(), "buffer"), ", of ", byte_text(static_cast<double>(total_byte_size)),
                " in all, over ", counted(program.plan().steps.size(), "kernel"));
}

/// The least of 1, 2, 5, 10, 20 and so on that is at least `least`.
size_t round_interval(double least) {
  for (size_t power = 1;; power *= 10) {
    for (const size_t interval : {power, 2 * power, 5 * power}) {
      if (static_cast<double>(interval) >= least) return interval;
    }
  }
}

class WorkspacePicture {
 public:
  WorkspacePicture(const runtime::Program& program, const std::vector<Tenant>& tenants, Canvas& canvas)
      : plan_(program.plan()), tenants_(tenants), canvas_(canvas) {
    for (const Tenant& tenant : tenants) byte_size_ = std::max(byte_size_, tenant.byte_offset + tenant.lease.byte_size);
  }

  /// Returns the far corner.
  Point draw() {
    draw_addresses();
    for (const Tenant& tenant : tenants_) draw_tenant(tenant);
    const double y = kPlot.y + kPlot.height + 6;
    draw_kernels(y);
    draw_legend(y + 46);
    return {kPlot.x + kPlot.width, y + 52};
  }

 private:
  double x_of(double step) const { return kPlot.x + kPlot.width * step / static_cast<double>(plan_.steps.size()); }
  double y_of(int64_t byte_offset) const {
    return kPlot.y + kPlot.height * (1 - static_cast<double>(byte_offset) / static_cast<double>(byte_size_));
  }
  std::string_view engine_of(size_t step) const { return plan_.steps[step].bid.engine->name(); }

  void draw_addresses() {
    const auto interval = static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(byte_size_, 8)));
    for (int64_t byte_offset = 0; byte_offset <= byte_size_; byte_offset += interval) {
      const double y = y_of(byte_offset);
      canvas_.path(concat('M', coordinates({kPlot.x - 4, y}), 'h', kPlot.width + 4), kRuleColour, 0.6);
      canvas_.text({kPlot.x - 8, y}, byte_text(static_cast<double>(byte_offset)),
                   {kFaintColour, false, Canvas::Anchor::END});
    }
  }

  /// A buffer goes by its own name, or else by the node that fills it.
  std::string name_of_tenant(const Tenant& tenant) const {
    if (tenant.value == ir::kNone) return "scratch";
    const plan::Placement& placement = *plan_.placement;
    const ir::Value& value = placement.graph[tenant.value];
    if (plan::is_chosen_name(value.name)) return name_text(value);
    const ir::Node& producer = placement.graph.nodes[placement.uses.producer[tenant.value]];
    return plan::is_chosen_name(producer.name) ? name_text(producer) : operation_text(producer);
  }

  /// It has the colours of the engine that fills it, and as much of its description as fits.
  void draw_tenant(const Tenant& tenant) {
    const auto& [byte_size, first_step, last_step] = tenant.lease;
    const bool is_scratch = tenant.value == ir::kNone;
    const auto [ink, wash] = is_scratch ? kPlainColours : colours_of(engine_of(first_step));
    std::vector<std::string> lines = {name_of_tenant(tenant), byte_text(static_cast<double>(byte_size))};
    if (!is_scratch) lines.push_back(shape_text(plan_.placement->graph[tenant.value]));
    const std::string hint =
        concat(join(lines, ", "), ", at byte ", tenant.byte_offset, ", from kernel ", first_step, " to ", last_step);

    const double left = x_of(static_cast<double>(first_step));
    const double top = y_of(tenant.byte_offset + byte_size);
    Box box = {left, top, x_of(static_cast<double>(last_step + 1)) - left, y_of(tenant.byte_offset) - top};
    const double gap = std::min({1.5, box.width / 8, box.height / 8});
    box = {box.x + gap, box.y + gap, box.width - 2 * gap, std::max(box.height - 2 * gap, 1.0)};
    const bool is_thin = std::min(box.width, box.height) < 3;  // an outline would be all there is to see
    canvas_.box(box, 2 * gap, is_thin ? ink : wash, is_thin ? "none" : ink, hint);

    const auto letter_count = static_cast<size_t>(std::max(box.width - 6, 0.0) / Canvas::kLetterWidth);
    constexpr size_t kShortestName = 7;
    if (letter_count < kShortestName) return;
    lines[0] = printable(lines[0], letter_count);
    std::erase_if(lines, [&](const std::string& line) { return text_length(line) > letter_count; });
    lines.resize(std::min(lines.size(), static_cast<size_t>(box.height / kTextHeight)));
    Point at = {box.x + box.width / 2,
                box.y + (box.height - kTextHeight * (static_cast<double>(lines.size()) - 1)) / 2};
    for (const std::string& line : lines) {
      canvas_.text(at, line, {ink, &line == lines.data(), Canvas::Anchor::MIDDLE});
      at.y += kTextHeight;
    }
  }

  void draw_kernels(double y) {
    const double pitch = x_of(1) - x_of(0);
    const double gap = pitch < 4 ? 0 : 1;
    const size_t interval = round_interval(Canvas::width_of(concat(plan_.steps.size(), "  ")) / pitch);
    canvas_.text({kPlot.x - 8, y + 20}, "kernel", {kFaintColour, false, Canvas::Anchor::END});
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const double x = x_of(static_cast<double>(step));
      canvas_.box({x + gap, y, pitch - 2 * gap, 8}, 2 * gap, colours_of(engine_of(step)).ink, "none",
                  concat("kernel ", step, ", ", engine_of(step), ": ", node_list(plan_, step)));
      if (step % interval != 0) continue;
      canvas_.text({x + pitch / 2, y + 20}, concat(step), {kFaintColour, false, Canvas::Anchor::MIDDLE});
    }
  }

  void draw_legend(double y) {
    double x = kPlot.x;
    const auto add = [&](std::string_view text, const Colours& colours) {
      canvas_.box({x, y - 6, 12, 12}, 2, colours.wash, colours.ink);
      x += 38 + canvas_.text({x + 18, y}, text, {kFaintColour});
    };
    std::set<std::string_view> engines;
    for (size_t step = 0; step < plan_.steps.size(); ++step) engines.insert(engine_of(step));
    for (const std::string_view engine : engines) add(concat("written by ", engine), colours_of(engine));
    if (std::ranges::count(tenants_, ir::kNone, &Tenant::value) > 0) add("a kernel's scratch", kPlainColours);
  }

  const plan::Plan& plan_;
  const std::vector<Tenant>& tenants_;
  Canvas& canvas_;
  int64_t byte_size_ = 0;
};

}  // namespace

std::string workspace_to_svg(const runtime::Program& program, std::string_view name) {
  std::vector<Tenant> tenants = program.tenants();
  std::erase_if(tenants, [](const Tenant& tenant) { return tenant.lease.byte_size == 0; });
  Canvas canvas(title_text(name), summary_of(program, tenants));
  return canvas.finish(tenants.empty() ? Point{0, Canvas::kTop - Canvas::kMargin}
                                       : WorkspacePicture(program, tenants, canvas).draw());
}

}  // namespace opgraph::inspect
