#pragma once

#include <string>
#include <string_view>

#include "inspect/markup.h"

namespace opgraph::inspect {

struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

/// An SVG picture, on white. Its font has a fixed pitch, so that the width of a text is known. It has no style sheet,
/// which would leak into the page of a notebook.
class Canvas {
 public:
  static constexpr double kFontSize = 12;
  static constexpr double kLetterWidth = 0.603 * kFontSize;
  static constexpr double kMargin = 16;
  /// Below the heading.
  static constexpr double kTop = 62;

  enum class Anchor { START, MIDDLE, END };

  struct Style {
    std::string_view colour = kTextColour;
    bool is_bold = false;
    Anchor anchor = Anchor::START;
  };

  static double width_of(std::string_view text);

  Canvas(std::string_view title, std::string_view subtitle);

  /// `hint` shows under the pointer.
  void box(const Box& box, double radius, std::string_view fill, std::string_view stroke = "none",
           std::string_view hint = {});
  void dot(Point centre, double radius, std::string_view fill, std::string_view stroke = "none");
  /// `steps` is SVG's path data.
  void path(std::string_view steps, std::string_view colour, double width = 1);
  /// `at.y` is the middle of the line. Returns the width.
  double text(Point at, std::string_view text, const Style& style);

  /// The document, with a margin beyond `corner`.
  std::string finish(Point corner) const;

 private:
  std::string elements_;
  double heading_width_ = 0;
};

/// As a pair of coordinates in path data.
std::string coordinates(Point point);

}  // namespace opgraph::inspect
