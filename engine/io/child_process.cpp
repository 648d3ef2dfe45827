#include "engine/io/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <QScopeGuard>
#include <array>
#include <csignal>
#include <fstream>
#include <system_error>

namespace mantissa {
namespace {

/// Returns this process's address space in bytes, or 0 if that is unknown. The child's limit is added to it, because a
/// sanitizer or a GPU driver reserves terabytes.
size_t addressSpaceInUse() {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

void lowerLimit(decltype(RLIMIT_AS) resource, rlim_t wanted) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, wanted);
    setrlimit(resource, &limit);
}

/// Applies the limits, and makes the child die at once and silently: it runs none of the parent's signal handlers,
/// dumps no core and prints nothing.
void sandboxChild(const ChildLimits& limits, size_t inUse) {
    // The alarm ends a child that blocks for ever. It is generous, because the machine may be busy.
    constexpr unsigned kWallSecondsPerCpuSecond = 15;
    for (const int fatal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM, SIGPIPE}) std::signal(fatal, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    prctl(PR_SET_DUMPABLE, 0);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    lowerLimit(RLIMIT_CPU, limits.cpuSeconds);
    if (inUse > 0) lowerLimit(RLIMIT_AS, inUse + limits.extraBytes);
    alarm(kWallSecondsPerCpuSecond * limits.cpuSeconds);
}

void writeAll(int pipe, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = write(pipe, bytes.data(), bytes.size());
        if (count < 0 && errno != EINTR) _exit(1);
        if (count > 0) bytes.remove_prefix(count);
    }
}

/// Fills `bytes` unless the pipe ends first, and returns how many were read.
size_t readUntilFull(int pipe, std::span<char> bytes) {
    size_t total = 0;
    while (total < bytes.size()) {
        const ssize_t count = read(pipe, bytes.data() + total, bytes.size() - total);
        if (count == 0 || (count < 0 && errno != EINTR)) break;
        if (count > 0) total += count;
    }
    return total;
}

}  // namespace

void runInChild(const ChildLimits& limits, const std::function<void(const WriteBytes&)>& work,
                const std::function<void(const ReadBytes&)>& use) {
    std::array<int, 2> pipeEnds{};
    if (pipe2(pipeEnds.data(), O_CLOEXEC) != 0)
        throw std::system_error(errno, std::generic_category(), "cannot open a pipe");
    const size_t inUse = addressSpaceInUse();
    const pid_t child = fork();
    const int forkError = errno;
    if (child == 0) {
        close(pipeEnds[0]);
        const int pipe = fcntl(pipeEnds[1], F_DUPFD, STDERR_FILENO + 1);  // In case standard error was closed.
        sandboxChild(limits, inUse);
        try {
            work([pipe](std::string_view bytes) { writeAll(pipe, bytes); });
        } catch (...) {
            _exit(1);
        }
        _exit(0);
    }
    close(pipeEnds[1]);
    const auto closing = qScopeGuard([&] { close(pipeEnds[0]); });
    if (child < 0) throw std::system_error(forkError, std::generic_category(), "cannot start a process");
    const auto reaping = qScopeGuard([child] {
        if (waitpid(child, nullptr, WNOHANG) != 0) return;
        kill(child, SIGKILL);
        while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
        }
    });
    use([&](std::span<char> bytes) { return readUntilFull(pipeEnds[0], bytes); });
}

}  // namespace mantissa
