#pragma once

// A model that came from PyTorch. Each module that has operations of its own is a layer of the class Module, named by
// its path. Each run of those operations is one node, which holds them as its ModuleCode.

#include <optional>

#include "engine/model/catalogue.h"
#include "engine/model/graph.h"

namespace mantissa {

inline constexpr const char* kModuleClass = "Module";
/// The name of the model's own layer, whose path is empty. No submodule can have it.
inline constexpr const char* kRootModule = "forward";
inline constexpr size_t kMaxModuleDepth = 64;
/// The output that is the model's own loss.
inline constexpr const char* kOwnLossOutput = "loss";

// Besides the names of formats, an operation's argument "dtype" may be one of these two.
inline constexpr const char* kIntegerDtypeName = "int";
inline constexpr const char* kModelDtypeName = "model";  // That of the module's weights.

/// One entry of a module's setting "weights".
struct ModuleWeight {
    enum class Kind {
        Parameter,
        Frozen,  // A parameter without requires_grad.
        Buffer,
        Constant,  // A plain tensor, which Module.to() does not convert.
    };
    std::string name;
    Shape shape;
    Kind kind;
    /// As safetensors names it, such as "F32" or "I64".
    std::string dtype;
    /// Its names in state_dict(): several if it is tied, and none if it is not saved.
    std::vector<std::string> keys{};
    /// Its name in named_buffers(), if it is a buffer that is not saved.
    std::string bufferName{};

    bool isReal() const { return dtype.find('F') != std::string::npos; }
    Value asValue() const;
};

/// One ATen operation of a module's call. A tensor among its arguments is "%NAME" for a value, "@WEIGHT" for a weight
/// of this layer, or "@LAYER/WEIGHT". A number that depends on a dynamic size is {"int": E} or {"float": E}, where E is
/// as in aten/size_expression.h.
struct ModuleOperation {
    std::string name;
    std::vector<std::string> results{};
    Config arguments{};
    bool turnsAutocastOff = false;
    bool isInPlace = false;  // Whether its result keeps the dtype of "self".
    bool isMask = false;     // Whether its result is huge or infinite on purpose.
};

/// A condition on the sizes of the model's inputs, under which it was exported.
struct SizeRequirement {
    Value test;
    std::string text;
};

/// What a node runs: a module's own operations, from one call of a submodule to the next.
struct ModuleCode {
    /// The paths of the modules that are being called, from the root, which is "", to this one. A later call of the
    /// same module ends in "@1", "@2" and so on.
    std::vector<std::string> stack{};
    std::vector<std::string> inputs{}, outputs{};  // The names of the node's inputs and outputs in its operations.
    std::vector<ModuleOperation> operations{};
    std::vector<SizeRequirement> requirements{};

    /// Throws InputError.
    static std::shared_ptr<const ModuleCode> from(const Value& value);
    Value asValue() const;
};

const LayerSpec& moduleLayerSpec();
bool hasModules(const Graph& graph);
/// Returns a module's own class, such as "Linear", or the class of any other layer.
std::string displayClassOf(const Layer& layer);
/// Throws InputError.
std::vector<ModuleWeight> weightsOf(const Layer& layer);
/// Returns a frame of ModuleCode::stack without the number of its call.
std::string modulePathOf(const std::string& frame);

bool isTensorReference(const Value& argument);
std::vector<std::string> tensorReferencesIn(const Config& arguments);

/// Returns the only batch size that the model takes, if it was exported with a fixed one.
std::optional<int64_t> fixedBatchSizeOf(const Graph& graph);
bool hasOwnLoss(const Graph& graph);
/// Returns the name of the last ATen loss that the model computes, such as "mse_loss", or an empty string.
std::string lastLossOperationOf(const Graph& graph);
/// Returns the graph without its own loss, and without the layers and inputs that only that needs.
Graph withoutOwnLoss(Graph graph);

}  // namespace mantissa
