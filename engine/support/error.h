#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include "engine/support/text.h"

namespace mantissa {

/// Something that the user gave is wrong. The message says where, what was found and what would work.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Throws an InputError with a formatted message.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
    throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Runs `work`, and puts `place` in front of any InputError that it throws.
template <class Work>
decltype(auto) within(const std::string& place, Work work) {
    try {
        return work();
    } catch (const InputError& error) {
        if (place.empty()) throw;
        refuse("{}: {}", place, error.what());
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

/// What to tell the user. The standard library's own word for a lack of memory says nothing.
inline std::string describeFailure(const std::exception& error) {
    if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
    return "there is not enough memory. Use a smaller batch, model or data set.";
}

}  // namespace mantissa
