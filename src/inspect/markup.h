// The colours and the escaping that all pictures share.
#pragma once

#include <string>
#include <string_view>

namespace opgraph::inspect {

/// A strong colour for lines and text, and a pale one to fill with.
struct Colours {
  std::string_view ink;
  std::string_view wash;
};

inline constexpr Colours kPlainColours = {"#57606a", "#f3f4f6"};
inline constexpr Colours kOutputColours = {"#ffffff", "#24292f"};
inline constexpr std::string_view kTextColour = "#1f2328";
inline constexpr std::string_view kFaintColour = "#6e7781";
inline constexpr std::string_view kRuleColour = "#d0d7de";

/// The same in every picture.
Colours colours_of(std::string_view engine);

/// For the content of an element, in SVG or in a label of Graphviz.
std::string escape_markup(std::string_view text);

}  // namespace opgraph::inspect
