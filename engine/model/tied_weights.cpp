#include "engine/model/tied_weights.h"

#include <algorithm>

#include "engine/model/catalogue.h"
#include "engine/ops/instruction.h"

namespace mantissa {
namespace {

constexpr std::string_view kTransposedSuffix = ".T";

void setTie(Config& config, const Value& tie) {
    if (config.contains("layer")) {
        ClassConfig inner;
        if (!whyRefused([&] { inner = ClassConfig::from(config["layer"]); })) {
            setTie(inner.config, tie);
            config["layer"] = inner.asValue();
            return;
        }
    }
    config[kTiedTo] = tie;
    if (tie.isNull()) config.erase(kTiedTo);
}

}  // namespace

Tie Tie::parse(std::string text) {
    const bool transposed = text.ends_with(kTransposedSuffix);
    if (transposed) text.resize(text.size() - kTransposedSuffix.size());
    const size_t slash = text.rfind('/');
    return {text.substr(0, slash), slash == std::string::npos ? "" : text.substr(slash + 1), transposed};
}

std::optional<Tie> tieOf(const Layer& layer) {
    const Value tie = innermost(layer).config[kTiedTo];
    return tie.is<std::string>() ? std::optional(Tie::parse(tie.as<std::string>())) : std::nullopt;
}

bool isTiedTo(const Graph& graph, const std::string& owner) {
    return std::ranges::any_of(graph.layers, [&](const Layer& layer) {
        const std::optional<Tie> tie = tieOf(layer);
        return tie && tie->layer == owner;
    });
}

void retie(Layer& layer, const std::function<std::string(const std::string&)>& renamed) {
    const std::optional<Tie> tie = tieOf(layer);
    if (!tie) return;
    const std::string owner = renamed(tie->layer);
    if (owner == tie->layer) return;
    const std::string text = fmt::format("{}/{}{}", owner, tie->weight, tie->transposed ? kTransposedSuffix : "");
    setTie(layer.config, owner.empty() ? Value() : Value(text));
}

void resolveTiedRead(const TiedRead& read, LoweredModel& model) {
    const auto variable = std::ranges::find(model.variables, read.tie.variable(), &Variable::name);
    if (variable == model.variables.end() || !variable->type.isReal()) {
        refuse("{} is '{}', but no layer has such a weight of its own. Name one as in 'embedding/embeddings'.", kTiedTo,
               read.tie.variable());
    }
    Map& cast = std::get<Map>(model.program.instructions[read.instruction].operation);
    Shape offered = variable->type.shape, needed = model.program.shape(cast.y);
    if (offered != needed) {
        if (read.tie.transposed) {
            std::ranges::reverse(offered);
            std::ranges::reverse(needed);
        }
        refuse("{} gives {}, but the layer needs {}. A '{}' at its end reverses the axes.", kTiedTo, describe(offered),
               describe(needed), kTransposedSuffix);
    }
    cast.x = variable->tensor;
}

}  // namespace mantissa
