#include "app/cli/options/verdict_options.h"

#include "engine/numerics/number_representation.h"
#include "engine/support/error.h"

namespace mantissa::cli {

int VerdictRule::exitStatus(Safety safety, int status) const {
    constexpr int kVerdictFailed = 3;
    return failOn && safety >= *failOn ? kVerdictFailed : status;
}

void VerdictOptions::declare(ArgumentParser& parser) {
    parser.option("--tolerance", "SHARE", &tolerance, "The harm that still counts as safe. Default: 0.02, or 2%");
    parser.option("--fail-on", "VERDICT", &failOn, "Exit with 3 if the verdict is unsafe, or inconclusive or worse");
}

VerdictRule VerdictOptions::parse() const {
    VerdictRule rule;
    if (tolerance) rule.tolerance = parseShare("--tolerance", *tolerance);
    if (!failOn) return rule;
    rule.failOn = kSafeties.find(*failOn);
    if (rule.failOn.value_or(Safety::Safe) == Safety::Safe)
        refuse("--fail-on is '{}', but must be unsafe or inconclusive.", *failOn);
    return rule;
}

double parseShare(const char* option, const std::string& given) {
    const bool inPercent = given.ends_with('%');
    const double share =
        within(option, [&] { return parseNumber(given.substr(0, given.size() - (inPercent ? 1 : 0))); }) /
        (inPercent ? 100 : 1);
    if (!(share >= 0 && share <= 1))
        refuse("{} is {}, but must be a share from 0 to 1, such as 0.02 or 2%.", option, given);
    return share;
}

}  // namespace mantissa::cli
