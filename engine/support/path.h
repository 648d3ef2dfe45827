#pragma once

#include <filesystem>

namespace mantissa {

using Path = std::filesystem::path;

}  // namespace mantissa
