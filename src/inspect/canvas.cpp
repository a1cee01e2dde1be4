#include "inspect/canvas.h"

#include <algorithm>
#include <cmath>

#include "inspect/words.h"

namespace opgraph::inspect {
namespace {

std::string attribute(std::string_view name, std::string_view value) { return concat(' ', name, '=', quote(value)); }
double to_tenths(double length) { return std::round(10 * length) / 10; }
std::string attribute(std::string_view name, double length) { return attribute(name, concat(to_tenths(length))); }

}  // namespace

double Canvas::width_of(std::string_view text) { return kLetterWidth * static_cast<double>(text_length(text)); }

Canvas::Canvas(std::string_view title, std::string_view subtitle) {
  const double title_width = text({kMargin, 22}, title, {.is_bold = true});
  heading_width_ = std::max(title_width, text({kMargin, 40}, subtitle, {kFaintColour}));
}

void Canvas::box(const Box& box, double radius, std::string_view fill, std::string_view stroke, std::string_view hint) {
  elements_ += concat("<rect", attribute("x", box.x), attribute("y", box.y), attribute("width", box.width),
                      attribute("height", box.height), attribute("rx", radius), attribute("fill", fill),
                      attribute("stroke", stroke));
  elements_ += hint.empty() ? "/>\n" : concat("><title>", escape_markup(hint), "</title></rect>\n");
}

void Canvas::dot(Point centre, double radius, std::string_view fill, std::string_view stroke) {
  elements_ += concat("<circle", attribute("cx", centre.x), attribute("cy", centre.y), attribute("r", radius),
                      attribute("fill", fill), attribute("stroke", stroke), attribute("stroke-width", 1.5), "/>\n");
}

void Canvas::path(std::string_view steps, std::string_view colour, double width) {
  elements_ += concat("<path", attribute("d", steps), attribute("fill", "none"), attribute("stroke", colour),
                      attribute("stroke-width", width), "/>\n");
}

double Canvas::text(Point at, std::string_view text, const Style& style) {
  if (text.empty()) return 0;
  elements_ +=
      concat("<text", attribute("x", at.x), attribute("y", at.y + kFontSize / 3), attribute("fill", style.colour));
  if (style.is_bold) elements_ += attribute("font-weight", "bold");
  if (style.anchor != Anchor::START)
    elements_ += attribute("text-anchor", style.anchor == Anchor::END ? "end" : "middle");
  elements_ += concat('>', escape_markup(text), "</text>\n");
  return width_of(text);
}

std::string Canvas::finish(Point corner) const {
  const Point size = {std::ceil(std::max(corner.x, kMargin + heading_width_) + kMargin), std::ceil(corner.y + kMargin)};
  return concat("<svg", attribute("xmlns", "http://www.w3.org/2000/svg"), attribute("width", size.x),
                attribute("height", size.y), attribute("viewBox", "0 0 " + coordinates(size)),
                attribute("font-family", "ui-monospace, Menlo, 'DejaVu Sans Mono', Consolas, monospace"),
                attribute("font-size", kFontSize), ">\n", R"(<rect width="100%" height="100%" rx="6" fill="white"/>)",
                '\n', elements_, "</svg>\n");
}

std::string coordinates(Point point) { return concat(to_tenths(point.x), ' ', to_tenths(point.y)); }

}  // namespace opgraph::inspect
