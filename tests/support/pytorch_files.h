#pragma once

#include "engine/support/path.h"

namespace mantissa::testing {

/// Returns the path of a file that tests/pytorch/record.py wrote, such as "2.13/decoder.pt2".
inline Path pyTorchFixture(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR "/tests/fixtures/pytorch") / name;
}

}  // namespace mantissa::testing
