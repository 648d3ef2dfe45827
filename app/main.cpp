#include <algorithm>
#include <csignal>
#include <iostream>

#include "app/cli/command_line.h"
#include "app/cli/error_message.h"
#include "app/window/launch.h"
#include "engine/io/json.h"
#include "engine/support/error.h"

using namespace mantissa;

int main(int argc, char** argv) {
    constexpr int kFailure = 1, kBadInput = 2;
    // With these ignored, a write fails where it would have killed the process. A run then stops cleanly when a reader
    // such as `head` closes the pipe, and a file size limit is handled like a full disk.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        const int status =
            cli::runCommandLine(argc, argv, [&](const std::string& file, const Path& store, const std::string& run) {
                return launchWindow(argv[0], file, store, run);
            });
        if (!std::cout.flush()) throw std::runtime_error("standard output was closed or full, so not all was printed.");
        return status;
    } catch (const std::exception& error) {
        std::cerr << "mantissa: " << cli::errorMessage(error) << '\n';
        if (dynamic_cast<const InputError*>(&error) == nullptr) return kFailure;
        if (std::count(argv + 1, argv + argc, std::string_view("--json")) > 0)
            std::cout << jsonLine({{"error", cli::errorMessage(error)}}) << '\n';
        return kBadInput;
    }
}
