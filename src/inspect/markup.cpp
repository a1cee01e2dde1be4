#include "inspect/markup.h"

#include "core/text.h"

namespace opgraph::inspect {

Colours colours_of(std::string_view engine) {
  if (engine == "nvrtc" || engine == "simd") return {"#0a5cc2", "#e6f1fe"};
  if (engine == "cublaslt" || engine == "onednn") return {"#9a5b00", "#fff3dc"};
  if (engine == "cudnn") return {"#1a7339", "#e3f6e8"};
  if (engine == "reference") return {"#b3261e", "#fdeaea"};
  return {"#7443c9", "#f2ebfd"};
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const bool is_special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    escaped += is_special ? concat("&#", static_cast<int>(letter), ';') : concat(letter);
  }
  return escaped;
}

}  // namespace opgraph::inspect
