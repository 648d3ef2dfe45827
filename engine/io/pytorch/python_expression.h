#pragma once

#include <functional>

#include "engine/model/config_value.h"

namespace mantissa {

/// Returns what a SymPy symbol stands for, or else the size of an axis of the input with these keys, as in
/// L['batch']['x'].size()[0]. Either returns null if it does not know.
struct SizeNames {
    std::function<Value(const std::string& symbol)> ofSymbol;
    std::function<Value(const std::vector<std::string>& keys, int64_t axis)> ofInput{};
};

/// Reads a size in SymPy's spelling, or a guard in Python's, as an expression of aten/size_expression.h. Returns null
/// for text that is not such arithmetic.
Value parseSizeExpression(std::string_view text, const SizeNames& names);

}  // namespace mantissa
