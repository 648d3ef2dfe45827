#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "engine/support/text.h"

namespace mantissa {

/// What would put an InputError right, where the command line and the window each have their own way to ask for it.
/// The engine's messages name no flag and no menu: the front end adds that.
enum class Remedy {
    None,
    ChooseStore,
    CopyStore,
    ListRuns,
    ChooseData,
    ReinitializeWeights,
    OpenAsLesson,
};

/// Something that the user gave is wrong. The message says where, what was found and what would work.
class InputError : public std::runtime_error {
public:
    explicit InputError(const std::string& message, Remedy remedy = Remedy::None)
        : std::runtime_error(message), remedy_(remedy) {}

    Remedy remedy() const { return remedy_; }

private:
    Remedy remedy_;
};

/// Throws an InputError with a formatted message.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
    throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void refuse(Remedy remedy, fmt::format_string<Args...> message, Args&&... args) {
    throw InputError(fmt::format(message, std::forward<Args>(args)...), remedy);
}

/// Runs `work`, and puts `context`, such as a file's name, in front of any InputError that it throws.
template <class Work>
decltype(auto) within(const std::string& context, Work work) {
    try {
        return work();
    } catch (const InputError& error) {
        if (context.empty()) throw;
        refuse(error.remedy(), "{}: {}", context, error.what());
    }
}

/// The message of the InputError that `work` throws, if it does.
template <class Work>
std::optional<std::string> whyRefused(const Work& work) {
    try {
        work();
        return std::nullopt;
    } catch (const InputError& error) {
        return error.what();
    }
}

/// Returns the message to show for an exception. That of std::bad_alloc would tell a user nothing.
inline std::string describeFailure(const std::exception& error) {
    if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
    return "there is not enough memory. Use a smaller batch, model or data set.";
}

}  // namespace mantissa
