#include "tests/support/assertions.h"

#include "engine/support/error.h"

namespace mantissa::testing {

QString refusalOf(const std::function<void()>& work) {
    try {
        work();
    } catch (const InputError& error) {
        return QString::fromUtf8(error.what());
    }
    return {};
}

}  // namespace mantissa::testing
