#pragma once

#include "engine/files/project.h"

namespace mantissa {

/// A model saved by Keras 3, with its weights, policies, optimizer and losses. Throws InputError.
Project loadKerasArchive(const Path& path);

}  // namespace mantissa
