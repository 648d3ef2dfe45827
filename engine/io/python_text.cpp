#include "engine/io/python_text.h"

#include <algorithm>

#include "engine/io/json.h"
#include "engine/io/unicode.h"

namespace mantissa {

// Python's literals are JSON's.
std::string pythonLiteral(const Value& value) {
    std::string written = writeJson(value);
    written.pop_back();
    return written;
}

std::string pythonComment(const std::string& text) {
    std::string message = utf8(charactersOf(text));  // A title may come from a file's name, which can be any bytes.
    std::ranges::replace_if(message, [](unsigned char letter) { return letter < ' '; }, ' ');
    return "# " + message + '\n';
}

}  // namespace mantissa
