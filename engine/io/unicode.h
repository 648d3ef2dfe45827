#pragma once

#include <string>
#include <string_view>

namespace mantissa {

std::u32string charactersOf(std::string_view utf8Text);
std::string utf8(std::u32string_view characters);

/// With each accent joined to its letter where Unicode has one character for both (NFC), as keyboards type them.
std::u32string composedCharactersOf(std::string_view utf8Text);

/// For showing one character: itself, or a sign for one that leaves no mark.
std::string visibleForm(char32_t character);

}  // namespace mantissa
