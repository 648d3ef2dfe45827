#pragma once

#include <string>
#include <vector>

#include "engine/project/project.h"

namespace mantissa::cli {

/// Prints each notice as a line on standard error.
void printNotices(const std::vector<std::string>& notices);
void printNotices(const Project& project);

}  // namespace mantissa::cli
