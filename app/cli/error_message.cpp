#include "app/cli/error_message.h"

#include "engine/support/error.h"

namespace mantissa::cli {
namespace {

const char* hintFor(Remedy remedy) {
    switch (remedy) {
        case Remedy::None: break;
        case Remedy::ChooseStore: return " Name it with --store.";
        case Remedy::CopyStore: return " Copy it with `mantissa runs --copy-to FILE`, or name another with --store.";
        case Remedy::ListRuns: return " `mantissa runs` lists them.";
        case Remedy::ChooseData: return " Name the data with --data.";
        case Remedy::ReinitializeWeights: return " --reinit draws fresh weights.";
        case Remedy::OpenAsLesson: return " Open it in the window, or with `mantissa lesson`.";
    }
    return "";
}

}  // namespace

std::string errorMessage(const std::exception& error) {
    const auto* const input = dynamic_cast<const InputError*>(&error);
    return describeFailure(error) + (input == nullptr ? "" : hintFor(input->remedy()));
}

}  // namespace mantissa::cli
