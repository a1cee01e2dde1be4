// A diagram as SVG. Each row reads from left to right: rails, operation, name, operands, results.
#include <algorithm>
#include <array>
#include <cmath>

#include "inspect/canvas.h"
#include "inspect/pictures.h"
#include "inspect/rails.h"
#include "inspect/words.h"

namespace opgraph::inspect {
namespace {

constexpr double kLineHeight = 24;
constexpr double kPadding = 10;
constexpr double kColumnGap = 18;
constexpr double kChipPadding = 5;
constexpr double kChipHeight = 18;
constexpr double kBeadWidth = 10;
constexpr double kOperandGap = 6;
/// Operands wrap beyond this, and the lanes move closer.
constexpr double kWidestOperands = 470;
constexpr double kWidestRails = 260;

constexpr std::array kLaneColours = {"#3b4a5e", "#d6409f", "#0e9aa7", "#e8701a", "#7a5af8", "#5c940d"};

class GraphPicture {
 public:
  explicit GraphPicture(const Diagram& diagram)
      : diagram_(diagram),
        graph_(diagram.graph),
        uses_(graph_),
        rails_(lay_rails(diagram, uses_)),
        lane_pitch_(std::min(14.0, kWidestRails / std::max(rails_.lane_count, 1))),
        canvas_(diagram.title, diagram.subtitle),
        node_ys_(graph_.nodes.size()) {
    place_columns();
  }

  std::string draw() && {
    double y = Canvas::kTop;
    for (const Diagram::Group& group : diagram_.groups) y = draw_group(group, y) + kOperandGap;
    for (ir::ValueId id = 0; id < std::ssize(graph_.values); ++id) draw_rail(id);
    for (ir::NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const std::string_view colour = lane_colour(rails_.node_lanes[id]);
      canvas_.dot(station(id), 3.5, graph_.nodes[id].is(ir::OpClass::VIEW) ? "white" : colour, colour);
    }
    return canvas_.finish({right_, y - kOperandGap});
  }

 private:
  static std::string_view lane_colour(int lane) { return kLaneColours[lane % kLaneColours.size()]; }
  double lane_x(int lane) const { return Canvas::kMargin + kPadding + 4 + lane * lane_pitch_; }
  Point station(ir::NodeId id) const { return {lane_x(rails_.node_lanes[id]), node_ys_[id]}; }

  /// An argument is a chip with its name and shape, a constant is its number, and a result is a bead of its rail.
  double operand_width(ir::ValueId id) const {
    if (rails_.value_lanes[id] != ir::kNone) return kBeadWidth;
    return graph_[id].is_constant() ? Canvas::width_of(name_text(graph_[id])) : chip_width(graph_[id]);
  }

  static double chip_width(const ir::Value& value) {
    const std::string name = name_text(value);
    return Canvas::width_of(name + (name.empty() ? "" : " ") + shape_text(value)) + 2 * kChipPadding;
  }

  /// Where each operand begins, from the first one, and where the widest line ends.
  std::pair<std::vector<Point>, double> flow_operands(const ir::Node& node) const {
    std::vector<Point> places;
    Point next;
    double widest = 0;
    for (const ir::ValueId id : ir::connected(node.inputs)) {
      const double width = operand_width(id);
      if (next.x > 0 && next.x + width > kWidestOperands) next = {0, next.y + kLineHeight};
      places.push_back(next);
      widest = std::max(widest, next.x + width);
      next.x += width + kOperandGap;
    }
    return {places, widest};
  }

  double row_height(const ir::Node& node) const {
    const std::vector<Point> places = flow_operands(node).first;
    const auto result_count = static_cast<double>(ir::connected(node.outputs).size());
    return std::max(kLineHeight + (places.empty() ? 0 : places.back().y), kLineHeight * result_count);
  }

  void place_columns() {
    double operation_width = 0;
    double name_width = 0;
    double operands_width = 0;
    double results_width = 0;
    for (const ir::Node& node : graph_.nodes) {
      operation_width = std::max(operation_width, Canvas::width_of(operation_text(node)) + kColumnGap);
      if (plan::is_chosen_name(node.name))
        name_width = std::max(name_width, Canvas::width_of(name_text(node)) + kColumnGap);
      operands_width = std::max(operands_width, flow_operands(node).second + kColumnGap);
      for (const ir::ValueId id : ir::connected(node.outputs)) {
        const ir::Value& value = graph_[id];
        results_width =
            std::max(results_width,
                     value.is_argument() ? chip_width(value) : Canvas::width_of(shape_text(value)) + kChipPadding);
      }
    }
    operation_x_ = lane_x(rails_.lane_count - 1) + kColumnGap;
    name_x_ = operation_x_ + operation_width;
    operands_x_ = name_x_ + name_width;
    right_ = operands_x_ + operands_width + results_width + kPadding;
    for (const auto& [nodes, kernel] : diagram_.groups) {
      if (!kernel) continue;
      const double heading_width = Canvas::width_of(kernel->title + kernel->label + kernel->time) + 2 * kColumnGap;
      right_ = std::max(right_, operation_x_ + heading_width + kPadding + kChipPadding);
    }
  }

  /// Returns where it ends.
  double draw_group(const Diagram::Group& group, double y) {
    if (group.kernel) {
      double height = kLineHeight + kOperandGap;
      for (const ir::NodeId id : group.nodes) height += row_height(graph_.nodes[id]);
      draw_band(*group.kernel, {Canvas::kMargin, y, right_ - Canvas::kMargin, height});
      y += kLineHeight + kOperandGap / 2;
    }
    const std::string* name_above = nullptr;
    for (const ir::NodeId id : group.nodes) {
      const ir::Node& node = graph_.nodes[id];
      node_ys_[id] = y + kLineHeight / 2;
      draw_row(node, node_ys_[id], name_above == nullptr || *name_above != node.name);
      name_above = &node.name;
      y += row_height(node);
    }
    return group.kernel ? y + kOperandGap / 2 : y;
  }

  void draw_band(const Diagram::Kernel& kernel, const Box& box) {
    const auto [ink, wash] = colours_of(kernel.engine);
    canvas_.box(box, 6, wash);
    const double y = box.y + kLineHeight / 2 + 2;
    const double title_width = canvas_.text({operation_x_, y}, kernel.title, {ink, true});
    canvas_.text({operation_x_ + title_width + kColumnGap, y}, kernel.label, {ink});
    canvas_.text({right_ - kPadding - kChipPadding, y}, kernel.time, {ink, true, Canvas::Anchor::END});
  }

  void draw_row(const ir::Node& node, double y, bool is_name_new) {
    canvas_.text({operation_x_, y}, operation_text(node), {node.is(ir::OpClass::VIEW) ? kFaintColour : kTextColour});
    if (is_name_new) canvas_.text({name_x_, y}, name_text(node), {kFaintColour});

    const std::vector<ir::ValueId> operands = ir::connected(node.inputs);
    const std::vector<Point> places = flow_operands(node).first;
    for (size_t i = 0; i < operands.size(); ++i)
      draw_operand(operands[i], {operands_x_ + places[i].x, y + places[i].y});

    for (const ir::ValueId id : ir::connected(node.outputs)) {
      const ir::Value& value = graph_[id];
      if (value.is_argument()) {
        draw_chip(value, {right_ - kPadding - chip_width(value), y}, kOutputColours, "none");
      } else {
        canvas_.text({right_ - kPadding - kChipPadding, y}, shape_text(value),
                     {kFaintColour, false, Canvas::Anchor::END});
      }
      y += kLineHeight;
    }
  }

  void draw_operand(ir::ValueId id, Point at) {
    if (const int lane = rails_.value_lanes[id]; lane != ir::kNone) {
      canvas_.dot({at.x + kBeadWidth / 2, at.y}, 3.5, lane_colour(lane));
    } else if (graph_[id].is_constant()) {
      canvas_.text(at, name_text(graph_[id]), {});
    } else {
      draw_chip(graph_[id], at, {kPlainColours.ink, "white"}, kRuleColour);
    }
  }

  void draw_chip(const ir::Value& value, Point at, const Colours& colours, std::string_view outline) {
    const double width = chip_width(value);
    canvas_.box({at.x, at.y - kChipHeight / 2, width, kChipHeight}, 4, colours.wash, outline, printable(value.name));
    canvas_.text({at.x + kChipPadding, at.y}, name_text(value), {colours.ink, true});
    canvas_.text({at.x + width - kChipPadding, at.y}, shape_text(value), {colours.ink, false, Canvas::Anchor::END});
  }

  /// From the producer into the value's lane, down that, and with a bend to each reader.
  void draw_rail(ir::ValueId id) {
    const int lane = rails_.value_lanes[id];
    if (lane == ir::kNone) return;
    constexpr double kBend = kLineHeight / 2;
    const double x = lane_x(lane);
    const Point source = station(uses_.producer[id]);
    std::string steps;
    double end_y = 0;
    for (const ir::NodeId reader : uses_.consumers[id]) {
      const Point target = station(reader);
      steps +=
          concat('M', coordinates({x, target.y - kBend}), 'Q', coordinates({x, target.y}), ' ', coordinates(target));
      end_y = std::max(end_y, target.y - kBend);
    }
    steps += concat('M', coordinates(source), 'Q', coordinates({x, source.y}), ' ', coordinates({x, source.y + kBend}),
                    'L', coordinates({x, end_y}));
    canvas_.path(steps, lane_colour(lane), 1.5);
  }

  const Diagram& diagram_;
  const ir::Graph& graph_;
  const ir::Uses uses_;
  const Rails rails_;
  const double lane_pitch_;
  Canvas canvas_;
  std::vector<double> node_ys_;
  double operation_x_ = 0;
  double name_x_ = 0;
  double operands_x_ = 0;
  double right_ = 0;
};

}  // namespace

std::string to_svg(const Diagram& diagram) { return GraphPicture(diagram).draw(); }

}  // namespace opgraph::inspect
