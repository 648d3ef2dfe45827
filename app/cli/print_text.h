#pragma once

// Text for people, on standard output. On a terminal it is wrapped between words, and elsewhere left as it is.

#include <string>
#include <vector>

namespace mantissa::cli {

using Row = std::vector<std::string>;

/// Prints the rows in aligned columns. The first row holds the headings, and the last column may hold sentences.
void printTable(const std::vector<Row>& rows);

/// Prints each line of the text after `indent` spaces, and nothing if it is empty.
void printParagraph(const std::string& text, size_t indent = 0);

}  // namespace mantissa::cli
