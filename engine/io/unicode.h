#pragma once

#include <string>
#include <string_view>

namespace mantissa {

/// Decodes UTF-8 into code points.
std::u32string charactersOf(std::string_view utf8Text);
std::string utf8(std::u32string_view characters);

/// Decodes UTF-8 into code points in Unicode's composed form (NFC), which is how keyboards type accented letters.
std::u32string composedCharactersOf(std::string_view utf8Text);

/// Returns the character for display, or a symbol such as "␣" or "U+00A0" if it is invisible.
std::string visibleForm(char32_t character);

}  // namespace mantissa
