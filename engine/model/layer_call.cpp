#include "engine/model/layer_call.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <span>
#include <utility>

#include "engine/model/channels_first.h"
#include "engine/model/masks.h"
#include "engine/model/scaling_state.h"

namespace mantissa {

std::vector<MaskedTensor> LayerCall::run(const LayerSpec& spec) {
    spec_ = &spec;
    rule_ = context_.rules.ruleFor(spec.className);
    tiesNextVariable_ = spec.has(LayerTrait::Ties) && settings.has(kTiedTo);
    if (spec.has(LayerTrait::KeepsMask)) setMask(rawInputs().front().mask);
    std::vector<MaskedTensor> results;
    const bool isChannelsFirst = spec.hasField(kDataFormat) && settings.choice(kDataFormat) == kChannelsFirst;
    const Tensors outputs = isChannelsFirst ? lowerChannelsFirst(spec) : spec.lower(*this);
    if (spec.hasField(kKeepMask) && !settings.flag(kKeepMask)) masks_.clear();
    for (const TensorId tensor : outputs) {
        results.push_back({tensor, outputMask(results.size()), program.shape(tensor)});
        if (!spec.ports.empty()) regularizeActivity(tensor);
    }
    return results;
}

void LayerCall::regularizeActivity(TensorId output) {
    if (!settings.has(kActivityRegularizer) || !program.type(output).isReal()) return;
    model_.penalties.push_back({settings.value(kActivityRegularizer), kActivityRegularizer, output, context_.node,
                                1 / static_cast<double>(rows())});
}

std::vector<MaskedTensor> LayerCall::runInner(const ClassConfig& inner, PortInputs ports,
                                              const std::string& direction) {
    const LayerSpec& spec = layerSpec(inner.className);
    return within("its " + spec.className, [&] {
        if (spec.ports.empty()) refuse("a layer without inputs cannot be wrapped.");
        if (spec.lower == nullptr) refuse("a PyTorch module or a traced layer cannot be wrapped.");
        checkPorts(spec, ports);
        const Settings checked(spec.fields, inner.config, training());
        Context context = context_;
        context.ports = std::move(ports);
        for (MaskedTensor& input : context.ports.at(kMainPort)) {
            if (context.rules.casts.wrappersCastInputs && program.type(input.tensor).isReal())
                input.tensor = cast(input.tensor);
        }
        if (!direction.empty()) std::tie(context.direction, context.key) = std::pair(direction, key().with(direction));
        return LayerCall(model_, checked, std::move(context)).run(spec);
    });
}

void LayerCall::inferFormat(Format format) {
    if (context_.infersPolicy) model_.policies[context_.layer.name] = context_.policy = {format, format};
}

std::vector<MaskedTensor> LayerCall::rawInputs(const std::string& port) const {
    const auto found = context_.ports.find(port);
    return found == context_.ports.end() ? std::vector<MaskedTensor>{} : found->second;
}

Tensors LayerCall::inputs(const std::string& port) {
    Tensors tensors;
    for (const MaskedTensor& raw : rawInputs(port))
        tensors.push_back(rule_.castsInputs || !program.type(raw.tensor).isReal() ? cast(raw.tensor) : raw.tensor);
    return tensors;
}

TensorId LayerCall::inputKeepingIntegers() {
    const TensorId raw = context_.ports.at(kMainPort).front().tensor;
    return program.type(raw).isReal() ? input() : raw;
}

TensorId LayerCall::imageInput() {
    const TensorId x = input();
    if (program.shape(x).size() == 4) return x;
    refuse(
        "expected [batch, height, width, channels] but got {}. Reshape the input, or move this layer before Flatten.",
        describeBatched(program.shape(x)));
}

TensorId LayerCall::sequenceInput() {
    const TensorId x = input();
    if (program.shape(x).size() == 3) return x;
    refuse("expected [batch, steps, features] but got {}. {}", describeBatched(rawInputs().front().shape),
           program.shape(x).size() == 2 ? "Put an Embedding before it, or turn on return_sequences in the layer before."
                                        : "Reshape the input.");
}

TensorId LayerCall::mask(const std::string& port, size_t input) {
    const MaskedTensor mainInput = rawInputs().at(input);
    if (rawInputs(port).empty()) return mainInput.mask;
    const TensorId connected = rawInputs(port).front().tensor;
    const Shape shape = program.shape(connected), inputShape = program.shape(mainInput.tensor);
    if (shape.size() > inputShape.size() || !std::ranges::equal(shape, std::span(inputShape).first(shape.size())))
        refuse("its {} is {}, which does not match the leading axes of {}.", port, describeBatched(shape),
               describeBatched(inputShape));
    return asMask(program, connected);
}

RandomKey LayerCall::seededKey() const {
    return settings.has("seed") ? key().with(settings.integer("seed")) : key();
}

double LayerCall::dropoutRate(const std::string& setting) const {
    const double rate = settings.real(setting);
    if (rate == 1) refuse("{} is 1, which would drop everything. Choose a rate below 1.", setting);
    return training() ? rate : 0;
}

TensorId LayerCall::dropout(TensorId x, const std::string& rateSetting, std::string_view purpose) {
    return dropout(x, dropoutRate(rateSetting), purpose.empty() ? seededKey() : seededKey().with(purpose),
                   program.shape(x));
}

TensorId LayerCall::dropout(TensorId x, double rate, RandomKey key, const Shape& noise) {
    if (rate == 0) return x;
    const Shape shape = program.shape(x);
    const int64_t batchRows = noise == shape ? batchRowsIn(elementCount(shape)) : batchRowsIn(shape[0]);
    SharedDraws shared{.sameForAllRows = noise[0] != shape[0]};
    const Shape strides = broadcastStrides(noise);
    for (size_t axis = noise == shape ? 0 : shape.size(); axis-- > 0;)
        shared.axes.at(shared.rank++) = {static_cast<uint32_t>(shape[axis]), static_cast<uint32_t>(strides[axis])};
    const TensorId byRow = shape[0] == batchRows ? x : program.view(x, {batchRows, elementCount(shape) / batchRows});
    const TensorId y = program.addLike(byRow);
    program.emit(Dropout{rate, key, program.scalars(), byRow, y, shared});
    return program.view(y, shape);
}

TensorId LayerCall::draw(Draw how, int64_t samples, int64_t count) {
    how.key = seededKey();
    how.scalars = program.scalars();
    how.y = program.add({{batchRowsIn(samples), samples / batchRowsIn(samples) * count}});
    program.emit(how);
    return program.view(how.y, {samples, count});
}

TensorId LayerCall::declareCarriedState(const std::string& name, TensorId next) {
    const TensorId tensor = program.add({program.shape(next), accumulatorFormat()});
    model_.carried.push_back({context_.nodeName + "/" + qualifiedName(name), context_.node, tensor, next});
    return tensor;
}

void LayerCall::trace(TensorId sequence) {
    if (program.shape(sequence)[0] != rows()) return;
    model_.traces.push_back(
        {context_.nodeName + (context_.direction.empty() ? "" : " " + context_.direction), sequence});
}

TensorId LayerCall::declareInput(TensorType type) {
    if (std::ranges::count(type.shape, kDynamicSize) > 0)
        model_.dynamicInputs[context_.layer.name] = withoutBatch(type.shape);
    std::ranges::replace(type.shape, kDynamicSize, context_.placeholderSize);
    if (std::ranges::count(model_.inputs, context_.layer.name, &NamedTensor::name) > 0) {
        refuse("an input cannot be called twice.");
    }
    model_.inputs.push_back({context_.layer.name, program.add(std::move(type))});
    return model_.inputs.back().tensor;
}

const Variable& LayerCall::declare(const VariableSpec& spec) {
    const auto [entry, isNew] = context_.variables.try_emplace(qualifiedName(spec.name), model_.variables.size());
    if (!isNew) {
        const Variable& shared = model_.variables[entry->second];
        if (shared.type.shape == spec.shape) return shared;
        refuse("one call needs a {} of {} and another of {}. Give its calls inputs of one width.", spec.name,
               describe(shared.type.shape), describe(spec.shape));
    }
    // The policy's gradient format applies only to a variable that is stored in the compute format. Any other variable
    // keeps its gradient at accumulator precision.
    const Format format = spec.isFullPrecision ? accumulatorFor(variableFormat()) : variableFormat();
    const RoundingSpec rounding = format == computeFormat() ? roundingSpec() : RoundingSpec{accumulatorFor(format)};
    const TensorType type =
        spec.integer ? TensorType::integers(spec.shape) : TensorType::withRounding(spec.shape, format, rounding);
    const TensorId tensor = program.add(type);
    const bool isTrained = spec.trainable && !spec.integer && trainable();
    const std::string& prefix = spec.settingPrefix.empty() ? spec.name : spec.settingPrefix;
    const bool hasSettings = spec.initializer.isNull() || !spec.settingPrefix.empty();
    if (const std::string key = prefix + "_regularizer"; isTrained && hasSettings && settings.has(key))
        model_.penalties.push_back({settings.value(key), key, tensor, context_.node});
    return model_.variables.emplace_back(Variable{
        .name = context_.layer.name + "/" + qualifiedName(spec.name),
        .layer = context_.layer.name,
        .node = context_.node,
        .type = type,
        .readAs = casts(spec) ? computeFormat() : type.format,
        .initializer = spec.initializer.isNull() ? settings.value(prefix + "_initializer") : spec.initializer,
        .trainable = isTrained,
        .tensor = tensor,
        .sublayerPath = (context_.direction.empty() ? "" : "/" + context_.direction + "_layer") + spec.sublayerPath,
        .fanShape = spec.fanShape,
        .onesRange = spec.onesRange});
}

TensorId LayerCall::readTied(const VariableSpec& spec) {
    for (const std::string& key : {spec.name + "_regularizer", spec.name + "_constraint"}) {
        if (settings.has(key)) refuse("{} belongs to the layer that owns the weight. Set it there.", key);
    }
    const Tie tie = Tie::parse(settings.choice(kTiedTo));
    TensorType type = casts(spec) ? resultType(spec.shape) : TensorType{spec.shape, context_.policy.variable};
    if (tie.transposed) std::ranges::reverse(type.shape);
    const TensorId placeholder = program.add(type), read = program.add(type);
    context_.tiedReads->push_back({context_.layer.name, tie, program.instructions.size()});
    program.emit(Map{{}, placeholder, read});
    std::vector<size_t> reversed(spec.shape.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    return tie.transposed && reversed.size() > 1 ? program.transpose(read, reversed) : read;
}

TensorId LayerCall::variable(const VariableSpec& spec) {
    if (std::optional<Tensors>& given = context_.givenWeights) {
        if (given->empty() || program.shape(given->front()) != spec.shape)
            refuse("it needs a {} of {}.", spec.name, describe(spec.shape));
        const TensorId weight = given->front();
        given->erase(given->begin());
        return cast(weight);
    }
    if (std::exchange(tiesNextVariable_, false)) return readTied(spec);
    const TensorId stored = declare(spec).tensor;
    return casts(spec) ? program.cast(stored, computeFormat(), roundingSpec()) : stored;
}

Float8Product LayerCall::declareFloat8Product(TensorId x, TensorId kernel, const Sublayer& sublayer) {
    const auto [first, isNew] = context_.variables.try_emplace(sublayer.prefix + "scales", model_.scalingState.size());
    const auto addState = [&](std::string_view tensor, std::string_view suffix, const Shape& shape, const char* start) {
        model_.scalingState.push_back(
            {.name = fmt::format("{}/{}{}{}", context_.layer.name, sublayer.prefix, tensor, suffix),
             .layer = context_.layer.name,
             .node = context_.node,
             .type = {shape},
             .readAs = kFloat32,
             .initializer = start,
             .trainable = trainable(),
             .tensor = program.add({shape}),
             .sublayerPath = sublayer.path});
    };
    for (const std::string_view tensor : std::span(kScaledTensors).first(isNew ? kScaledTensors.size() : 0)) {
        addState(tensor, kScaleSuffix, {}, "ones");
        addState(tensor, kHistorySuffix, {settings.integer(kAmaxHistoryLength)}, "zeros");
    }
    const Float8Product product{program.addLike(x), program.addLike(kernel), first->second, training()};
    program.emit(Map{{}, x, product.input});
    program.emit(Map{{}, kernel, product.kernel});
    return model_.float8Products.emplace_back(product);
}

void LayerCall::updateMovingAverage(const std::string& name, TensorId value, double fraction) {
    if (context_.givenWeights) refuse("it has no {} of its own to update.", name);
    Variable& moving = model_.variables[context_.variables.at(name)];
    // A later call of a shared layer continues from the average that the earlier call left.
    const TensorId from = moving.pending == kNoTensor ? moving.tensor : moving.pending;
    moving.pending =
        program.sum({from, value}, {moving.type.shape, accumulatorFor(moving.type.format)}, {1 - fraction, fraction});
}

std::vector<size_t> LayerCall::axes(const std::string& key, const Shape& shape) const {
    std::set<size_t> found;
    const std::vector<int64_t> listed = settings.sizes(key);
    for (const int64_t each : listed) {
        const int64_t index = each < 0 ? each + std::ssize(shape) : each;
        if (index >= 1 && index < std::ssize(shape)) found.insert(index);
    }
    if (!found.empty() && found.size() == listed.size()) return {found.begin(), found.end()};
    refuse("{} is {}, but must name {} of {} other than the batch.", key, settings.value(key).describe(),
           listed.size() == 1 ? "an axis" : "different axes", describeBatched(shape));
}

}  // namespace mantissa
