#pragma once

#include <exception>
#include <string>

namespace mantissa::cli {

/// Returns an exception's message, followed by the option or command that carries out its Remedy, if it has one.
std::string errorMessage(const std::exception& error);

}  // namespace mantissa::cli
