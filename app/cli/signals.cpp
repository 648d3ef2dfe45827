#include "app/cli/signals.h"

#include <atomic>
#include <csignal>

namespace mantissa::cli {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

Cancelled cancelOnSignals() {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, [](int) { interrupted = true; });
    return [] { return interrupted.load(); };
}

}  // namespace mantissa::cli
