#include <ranges>

#include "engine/io/pytorch/exported_program.h"
#include "engine/model/aten/aten_call.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// Gives each write a new value, as torch.func.functionalize does. A write through a view rebuilds its base, and any
/// other view of that base is taken again when it is next read.
class Functionalizer {
public:
    explicit Functionalizer(ExportedProgram& program) : program_(program) {}

    void run() {
        for (ExportedOperation& operation : std::exchange(program_.operations, {})) {
            stack_ = operation.stack;
            add(std::move(operation));
        }
        for (auto& [name, value] : program_.outputs) value = read(value);
        // A buffer is assigned right after its last write, and so in the same node. Later ones go in first.
        std::multimap<size_t, ExportedOperation, std::greater<>> assignments;
        for (const ExportedWeight& weight : program_.weights) {
            const Binding& binding = bindingOf(weight.value);
            if (binding.version == 0) continue;
            if (weight.kind < ModuleWeight::Kind::Buffer)
                refuse("its forward pass writes to the parameter {}, which is not supported.", weight.path);
            const auto& [position, stack] = lastWrites_.at(weight.value);
            const Config arguments{{"buffer", weight.value}, {"src", binding.value}};
            assignments.emplace(
                position, ExportedOperation{{"assign_buffer", {weight.value + ".assigned"}, arguments}, "", stack});
        }
        for (const auto& [position, assignment] : assignments)
            program_.operations.insert(program_.operations.begin() + static_cast<int64_t>(position), assignment);
    }

private:
    struct Binding {
        std::string value;    // What the tensor holds now.
        std::string base;     // The tensor that owns its memory.
        int64_t version = 0;  // The number of writes to that memory, as of `value`.
        std::optional<ModuleOperation> view{};
        size_t depth = 0;  // How many views lie between it and its base.
    };

    Binding& bindingOf(const std::string& tensor) {
        return bindings_.try_emplace(tensor, Binding{tensor, tensor}).first->second;
    }

    std::string emit(const std::string& name, Config arguments) {
        constexpr size_t kMaxOperations = 200'000;
        if (program_.operations.size() > kMaxOperations)
            refuse("it is past the limit of {} operations.", kMaxOperations);
        std::string result = fmt::format("%new.{}", program_.operations.size());
        program_.operations.push_back({{name, {result}, std::move(arguments)}, "", stack_});
        return result;
    }

    Config readAll(Config arguments) {
        for (auto& [name, argument] : arguments)
            replaceTensorsIn(argument, [&](const std::string& tensor) { return read(tensor); });
        return arguments;
    }

    std::string read(const std::string& tensor) {
        Binding& binding = bindingOf(tensor);
        if (const int64_t version = bindingOf(binding.base).version; binding.view && binding.version != version) {
            binding.version = version;
            const Config arguments = readAll(binding.view->arguments);
            binding.value = binding.view->name == "alias" ? arguments.at("self").as<std::string>()
                                                          : emit(binding.view->name, arguments);
        }
        return binding.value;
    }

    /// Returns the parent's value after `value` has been written to the view.
    std::string writtenBack(const ModuleOperation& view, const std::string& parent, const std::string& value) {
        if (view.name == "view") return emit("view", {{"self", value}, {"size", program_.tensor(parent).sizes}});
        if (view.name == "expand" && program_.tensor(parent).sizes != view.arguments.at("size").as<Value::List>())
            refuse("it writes to a tensor that expand() gave, which is not supported.");
        if (view.name == "permute") {
            const auto& order = view.arguments.at("dims").as<Value::List>();
            Value::List back(order.size());
            for (size_t axis = 0; axis < order.size(); ++axis)
                back.at(order[axis].as<int64_t>()) = static_cast<int64_t>(axis);
            return emit("permute", {{"self", value}, {"dims", back}});
        }
        if (view.name != "slice") return value;
        Config arguments = readAll(view.arguments);
        arguments["src"] = value;
        return emit("slice_scatter", arguments);
    }

    void write(const std::string& tensor, const std::string& value) {
        Binding& binding = bindingOf(tensor);
        if (binding.view) {
            const auto parent = binding.view->arguments.at("self").as<std::string>();
            write(parent, writtenBack(*binding.view, parent, value));
        } else {
            ++binding.version;
            lastWrites_[tensor] = {program_.operations.size(), stack_};
        }
        binding.value = value;
        binding.version = bindingOf(binding.base).version;
    }

    void bindView(const std::string& result, ModuleOperation view, const std::string& value) {
        constexpr size_t kMaxDepth = 1000;
        const Binding parent = bindingOf(JsonCursor(view.arguments["self"], "self").string());
        if (parent.depth > kMaxDepth) refuse("it has views of views past the limit of {} levels.", kMaxDepth);
        bindings_[result] = {value, parent.base, bindingOf(parent.base).version, std::move(view), parent.depth + 1};
    }

    void add(ExportedOperation operation) {
        const ModuleOperation given = operation;
        operation.arguments = readAll(given.arguments);
        for (const std::string& result : given.results) {
            if (bindings_.contains(result))
                refuse("its graph is damaged, as {} is computed twice or too late.", result);
        }
        const bool isAlias = given.name == "alias";
        const std::string value = isAlias                 ? JsonCursor(operation.arguments["self"], "self").string()
                                  : given.results.empty() ? ""
                                                          : given.results.front();
        if (!isAlias) program_.operations.push_back(operation);
        if (given.results.empty()) return;
        if (!operation.overwrites.empty()) {
            write(operation.overwrites, value);
            // The result is the very tensor that was written to.
            const Binding target = bindingOf(operation.overwrites);
            const bool isAliasOfAlias = target.view && target.view->name == "alias";
            bindView(given.results.front(),
                     isAliasOfAlias ? *target.view : ModuleOperation{"alias", {}, {{"self", operation.overwrites}}},
                     value);
        } else if (operation.isView) {
            bindView(given.results.front(), given, value);
        } else {
            bindingOf(given.results.front()).value = value;
        }
    }

    ExportedProgram& program_;
    std::map<std::string, Binding> bindings_;
    /// By tensor: the number of operations up to its last write, and the stack of that.
    std::map<std::string, std::pair<size_t, std::vector<std::string>>> lastWrites_;
    std::vector<std::string> stack_{""};
};

/// An operation from outside ATen stays, since it may write to its arguments.
void dropUnusedOperations(ExportedProgram& program) {
    std::set<std::string> used;
    for (const auto& output : program.outputs) used.insert(output.value);
    std::vector<ExportedOperation> kept;
    for (ExportedOperation& operation : program.operations | std::views::reverse) {
        const bool hasEffect = operation.name == "assign_buffer" || operation.results.empty() ||
                               operation.name.find('.') != std::string::npos;
        if (!hasEffect &&
            std::ranges::none_of(operation.results, [&](const std::string& result) { return used.contains(result); }))
            continue;
        for (const std::string& read : tensorReferencesIn(operation.arguments)) used.insert(read);
        kept.push_back(std::move(operation));
    }
    std::ranges::reverse(kept);
    program.operations = std::move(kept);
}

/// A mask begins with a hugely negative number, and lasts through sums, casts and views. A softmax ends it.
void findMasks(ExportedProgram& program) {
    constexpr double kMaskedScore = -1e4;
    static const std::set<std::string> starts{"full", "where", "masked_fill", "mul", "pad", "scatter"};
    static const std::set<std::string> carries{"add",   "sub",         "rsub",      "mul",     "div",    "to",
                                               "where", "masked_fill", "maximum",   "minimum", "clamp",  "detach",
                                               "index", "gather",      "index_put", "scatter", "baddbmm"};
    const AtenOperations moves = atenLayout();
    std::set<std::string> masks;
    for (const ExportedWeight& weight : program.weights) {
        for (int64_t i = 0, size = weight.kind < ModuleWeight::Kind::Buffer ? 0 : weight.array.size();
             i < size && !masks.contains(weight.value); ++i) {
            if (weight.array.at(i) <= kMaskedScore) masks.insert(weight.value);
        }
    }
    const auto isHuge = [&](const auto& entry) {
        return entry.second == Value("-inf") || entry.second == Value("-max") ||
               (entry.second.isNumber() && entry.second.number() <= kMaskedScore);
    };
    for (ExportedOperation& operation : program.operations) {
        Config operands = operation.arguments;
        operands.erase("like");
        const bool readsMask = std::ranges::any_of(tensorReferencesIn(operands),
                                                   [&](const std::string& read) { return masks.contains(read); });
        operation.isMask = (starts.contains(operation.name) && std::ranges::any_of(operands, isHuge)) ||
                           (readsMask && (carries.contains(operation.name) || moves.contains(operation.name)));
        if (operation.isMask) masks.insert(operation.results.begin(), operation.results.end());
    }
}

}  // namespace

void functionalize(ExportedProgram& program) {
    Functionalizer(program).run();
    dropUnusedOperations(program);
    findMasks(program);
}

}  // namespace mantissa
