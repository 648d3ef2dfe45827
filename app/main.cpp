#include <csignal>
#include <iostream>

#include "app/cli/commands.h"
#include "app/window/launch.h"

namespace {

using namespace mantissa;

int dispatch(const cli::Options& options, char* programName) {
    static const std::map<std::string, int (*)(const cli::Options&)> verbs{
        {"train", cli::train},       {"predict", cli::predict},     {"check", cli::check},
        {"round", cli::round},       {"preview", cli::preview},     {"runs", cli::listRuns},
        {"export", cli::exportRuns}, {"devices", cli::listDevices}, {"explain", cli::explain},
        {"compare", cli::compare},   {"sweep", cli::sweep},         {"advise", cli::advise},
        {"profile", cli::profile},   {"resume", cli::resume},       {"fork", cli::fork},
        {"rename", cli::renameRun},  {"note", cli::annotateRun},    {"delete", cli::deleteRuns},
        {"lesson", cli::lesson}};
    if (options.verb.empty()) return launchWindow(programName, options.model, cli::requestedStore(options));
    return verbs.at(options.verb)(options);
}

}  // namespace

int main(int argc, char** argv) {
    constexpr int kFailure = 1, kBadInput = 2;
    std::signal(SIGPIPE, SIG_IGN);  // A reader that leaves, such as `head`, stops the run in good order.
    std::signal(SIGXFSZ, SIG_IGN);  // A limit on files' sizes is then a full disk like any other.
    try {
        const auto options = cli::parseArguments(argc, argv);
        const int status = options ? dispatch(*options, argv[0]) : 0;
        if (!std::cout.flush()) throw std::runtime_error("standard output was closed or full, so not all was printed.");
        return status;
    } catch (const std::exception& error) {
        std::cerr << "mantissa: " << describeFailure(error) << '\n';
        return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kFailure;
    }
}
