#pragma once

#include <optional>
#include <string>

#include "app/cli/parser/argument_parser.h"
#include "engine/diagnostics/verdict/verdict.h"

namespace mantissa::cli {

/// --tolerance and --fail-on, once they have been parsed.
struct VerdictRule {
    std::optional<double> tolerance{};
    std::optional<Safety> failOn{};

    /// Returns the exit status for a command whose worst verdict is `safety`, and that would otherwise exit with
    /// `status`.
    int exitStatus(Safety safety, int status = 0) const;
};

struct VerdictOptions {
    std::optional<std::string> tolerance, failOn;

    void declare(ArgumentParser& parser);
    /// Throws InputError.
    VerdictRule parse() const;
};

/// Reads the value of an option that is a share from 0 to 1, written as 0.02 or 2%. Throws InputError.
double parseShare(const char* option, const std::string& given);

}  // namespace mantissa::cli
