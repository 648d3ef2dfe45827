#pragma once

#include "engine/io/pytorch/exported_program.h"

namespace mantissa {

/// In a float32 export x.float() returns x itself, so every later reader of x is recorded as reading the cast. Under a
/// narrow policy that would keep a whole residual stream in float32. This class gives those readers x again. Where the
/// source leaves it open, it takes the narrow tensor, which can only show more harm.
class UpcastReaders {
public:
    /// Call this for each cast to float32 that returned its operand.
    void add(const ExportedOperation& cast);
    /// Call this for each operation, in order, before add().
    void redirect(ExportedOperation& reader);
    std::string redirectedOutput(std::string value) const;

private:
    struct Upcast {
        std::string source;
        std::vector<std::string> stack;
        std::string line;
        bool isAssigned;  // Whether its line ends with it, so that later lines can read it by name.
        bool hasBeenRead = false;
    };

    std::string redirected(std::string value, const ExportedOperation& reader, std::set<std::string>& read) const;

    std::map<std::string, Upcast> upcasts_;  // By result.
};

}  // namespace mantissa
