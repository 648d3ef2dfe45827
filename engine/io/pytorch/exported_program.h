#pragma once

// The graph that torch.export saved, on its way to becoming a Graph. It is parsed, canonicalized and functionalized.

#include <algorithm>
#include <functional>
#include <set>
#include "engine/io/json.h"
#include "engine/model/modules.h"
#include "engine/ops/array.h"

namespace mantissa {

/// What the export recorded of one tensor.
struct ExportedTensor {
    std::string dtype;    // As in ModuleWeight.
    Value::List sizes{};  // As arguments of a ModuleOperation. One that depends on a tensor's values is null.
    Shape example{};      // The sizes that it had for the example inputs.
    bool isContiguous = true;

    bool isReal() const { return dtype.find('F') != std::string::npos; }
    bool isEmpty() const { return std::ranges::count(sizes, Value(0)) > 0; }
};

/// An operation with what is known of its place in the model's code. Every tensor is "%NAME", even a weight.
struct ExportedOperation : ModuleOperation {
    std::string overload{};
    std::vector<std::string> stack{};  // As in ModuleCode.
    std::string function{};            // The Python function that was called, such as "float".
    std::string sourceLine{};          // The line of the innermost forward() that led to it.
    /// Whether its result shares the memory of "self", so that a write to either shows in both.
    bool isView = false;
    std::string overwrites{};  // The tensor that it writes its result into, if any.
};

struct ExportedWeight {
    std::string value;  // "%NAME"
    std::string path;   // Its attribute of the model, such as "fc.weight".
    ModuleWeight::Kind kind;
    bool isSaved;  // Whether state_dict() has it.
    Array array{};
    /// The same for weights that are tied.
    std::string storage{};
};

struct ExportedProgram {
    struct Named {
        std::string name, value;
    };
    std::vector<Named> inputs, outputs;
    std::vector<ExportedWeight> weights;
    std::vector<ExportedOperation> operations;
    std::map<std::string, ExportedTensor> tensors;
    std::map<std::string, std::string> moduleClasses;  // By path, with their Python modules.
    std::vector<SizeRequirement> requirements;
    std::set<std::string> notes;

    /// Throws InputError for a tensor that the export does not describe.
    const ExportedTensor& tensor(const Value& reference) const;
    /// Returns the dtype of most of its parameters.
    std::string modelDtype() const;
};

/// Reads models/model.json, with the regions of torch.autocast and torch.no_grad inlined. The weights' arrays are left
/// empty. Throws InputError.
ExportedProgram parseExportedProgram(const JsonCursor& model);
/// Returns the name of one of the schema's scalar types, as in ModuleWeight. Throws InputError.
std::string dtypeOfScalarType(const JsonCursor& code);
/// Returns PyTorch's name for a dtype of floats, such as "bfloat16" for "BF16".
std::string formatNameOf(const std::string& dtype);
/// Replaces each tensor that an argument names, alone or in a list, with the one that `replace` returns for it.
void replaceTensorsIn(Value& argument, const std::function<std::string(const std::string&)>& replace);

/// Rewrites the operations into the few that atenOperations() has for each purpose, and says which are views and which
/// are in place. Throws InputError.
void canonicalize(ExportedProgram& program);
/// Replaces writes in place with new values, also through views, drops what no output needs, and finds the masks.
/// Throws InputError.
void functionalize(ExportedProgram& program);

}  // namespace mantissa
