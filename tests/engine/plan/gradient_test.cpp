// Checks every gradient against central differences of the loss, in float64.

#include "engine/model/catalogue.h"
#include "engine/model/layers/layer_helpers.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

Q_DECLARE_METATYPE(Task)

namespace {

constexpr int64_t kRows = 3;

/// Builds a model around `layer`. It puts a Dense layer before each input, so that the gradient of that input shows in
/// the gradients of the Dense layer's weights.
Task around(const Layer& layer, const std::vector<Shape>& samples, const LossFunction& loss = {}) {
    Graph graph;
    std::vector<Source> inputs;
    for (const Shape& sample : samples) {
        const Source given = graph.add(inputLayer(fmt::format("x{}", inputs.size()), sample, "float64"));
        inputs.push_back(
            graph.add({fmt::format("before{}", inputs.size()), "Dense", {{"units", sample.back()}}}, {given}));
    }
    graph.outputs = {{layer.name, graph.add(layer, inputs)}};
    return {graph, {{layer.name, loss, 0.7}}};
}

Batch batchFor(const Task& task, const LoweredModel& model) {
    Batch batch{kRows};
    for (const auto& [name, tensor] : model.inputs)
        batch.inputs[name] = randomArray(model.program.shape(tensor), tensor, -2, 2);
    for (size_t i = 0; i < task.objectives.size(); ++i) {
        const LossFunction& loss = task.objectives[i].loss;
        const Shape shape = targetShape(loss, model.program.shape(model.outputs[i].tensor));
        batch.targets[task.objectives[i].output] =
            loss.isSparse() ? arrayOf(shape, {2, 0, 1}) : randomArray(shape, 99, 0, 1);
        if (loss.reduction != Reduction::Mean)
            batch.sampleWeights[task.objectives[i].output] = randomArray({kRows}, 98, 0, 2);
    }
    return batch;
}

void addCase(const std::string& name, const Task& task) {
    QTest::newRow(name.c_str()) << task;
}

void addSettingCases() {
    const std::vector<Shape> image{{6, 7, 4}};
    const Value::List oblong{3, 2};
    const std::vector<std::pair<Layer, std::vector<Shape>>> cases{
        {{"strided", "Conv2D", {{"filters", 2}, {"kernel_size", oblong}, {"strides", 2}, {"padding", "same"}}}, image},
        {{"dilated", "Conv2D", {{"filters", 2}, {"kernel_size", 2}, {"dilation_rate", oblong}, {"use_bias", false}}},
         image},
        {{"grouped", "Conv2D", {{"filters", 6}, {"kernel_size", 3}, {"groups", 2}, {"activation", "tanh"}}}, image},
        {{"overlapping max", "MaxPooling2D", {{"pool_size", 3}, {"strides", 2}, {"padding", "same"}}}, image},
        {{"overlapping mean", "AveragePooling2D", {{"pool_size", oblong}, {"strides", 1}, {"padding", "same"}}}, image},
        {{"kept axes", "GlobalAveragePooling2D", {{"keepdims", true}}}, image},
        {{"bare norm", "BatchNormalization", {{"axis", 1}, {"scale", false}, {"center", false}}}, image},
        {{"frozen norm", "BatchNormalization", {}, false}, image},
        {{"middle softmax", "Softmax", {{"axis", 2}}}, image},
        {{"clipped", "ReLU", {{"max_value", 1}, {"negative_slope", 0.2}, {"threshold", 0.3}}}, image},
        {{"shared slopes", "PReLU", {{"shared_axes", Value::List{1, 2}}}}, image},
        {{"by channel", "Rescaling", {{"scale", Value::List{1, 2, 3, 4}}, {"offset", 1}}}, image},
        {{"penalised",
          "Dense",
          {{"units", 3}, {"kernel_regularizer", "l1"}, {"bias_regularizer", "l2"}, {"activity_regularizer", "l2"}}},
         {{2, 4}}},
        {{"low rank", "Dense", {{"units", 3}, {"lora_rank", 2}, {"lora_alpha", 3}, {"kernel_regularizer", "l2"}}},
         {{2, 4}}},
        {{"low rank filters", "Conv2D", {{"filters", 2}, {"kernel_size", 2}, {"lora_rank", 1}}}, image},
        {{"gated window",
          "GroupQueryAttention",
          {{"num_query_heads", 4},
           {"num_key_value_heads", 2},
           {"head_dim", 2},
           {"use_gate", true},
           {"sliding_window", 2}}},
         {{4, 3}}},
        {{"along columns", "MultiHeadAttention", {{"num_heads", 2}, {"key_dim", 2}, {"attention_axes", 1}}},
         {{3, 2, 4}, {5, 2, 3}}},
        {{"logits",
          "ReversibleEmbedding",
          {{"input_dim", 5}, {"output_dim", 4}, {"reverse", true}, {"logit_soft_cap", 2}}},
         {{2, 4}}},
        {{"first axis", "Concatenate", {{"axis", 1}}}, {{2, 3}, {4, 3}}},
    };
    for (const auto& [layer, samples] : cases) addCase(layer.name, around(layer, samples));
}

void addImageCases() {
    const std::vector<Shape> image{{6, 7, 4}};
    const auto add = [&](const std::string& name, const char* className, const Config& config) {
        addCase(name, around({"layer", className, config}, image));
    };
    for (const std::string& filter : interpolationField("").choices)
        add(filter, "Resizing", {{"height", 4}, {"width", 9}, {"interpolation", filter}, {"antialias", true}});
    for (const char* fill : {"reflect", "wrap", "nearest", "constant"})
        add(fmt::format("fill {}", fill), "RandomRotation", {{"factor", 0.3}, {"fill_mode", fill}, {"fill_value", 1}});
    add("bars", "Resizing", {{"height", 3}, {"width", 6}, {"pad_to_aspect_ratio", true}, {"fill_value", 1}});
    for (const char* className : {"RandomCrop", "CenterCrop"})
        add(fmt::format("real {}", className), className, {{"height", 3}, {"width", 4}});
    for (const char* className : {"RandomContrast", "RandomBrightness"})
        add(fmt::format("clipped {}", className), className, {{"factor", 0.5}, {"value_range", Value::List{-1, 1}}});
    add("uneven crop", "Cropping2D", {{"cropping", Value::List{Value::List{1, 0}, Value::List{2, 3}}}});
    add("whole channels", "Dropout", {{"rate", 0.4}, {"noise_shape", Value::List{nullptr, 1, 1, 4}}});
    add("inverted", "Normalization", {{"invert", true}, {"axis", 1}});
    add("groups of rows", "GroupNormalization", {{"groups", 2}, {"axis", 1}});
    add("strided transposed", "Conv2DTranspose",
        {{"filters", 2}, {"kernel_size", 3}, {"strides", 2}, {"padding", "same"}});
    add("multiplied", "SeparableConv2D", {{"filters", 2}, {"kernel_size", 2}, {"depth_multiplier", 2}, {"strides", 2}});
}

void addVolumeCases() {
    const auto add = [](const char* name, const char* className, const Config& config) {
        addCase(name, around({"layer", className, config}, {{4, 2, 3, 2}}));
    };
    const Config window{{"filters", 2}, {"kernel_size", Value::List{3, 2, 1}}, {"padding", "same"}};
    const auto windowWith = [&](Config more) {
        more.insert(window.begin(), window.end());
        return more;
    };
    add("strided volumes", "Conv3D", windowWith({{"strides", 2}, {"groups", 2}}));
    add("dilated volumes", "Conv3D", windowWith({{"dilation_rate", 2}, {"data_format", "channels_first"}}));
    add("strided transposed volumes", "Conv3DTranspose", windowWith({{"strides", 2}}));
    add("overlapping blocks", "AveragePooling3D", {{"pool_size", 3}, {"strides", 2}, {"padding", "same"}});
    add("dropped gates", "ConvLSTM2D",
        {{"filters", 1}, {"kernel_size", 2}, {"dropout", 0.3}, {"recurrent_dropout", 0.3}, {"return_sequences", true}});
}

/// Builds a model with initial states, and a mask that hides each time step at which another input is below zero.
Task withStatesAndMask(const Layer& layer, size_t states) {
    Task task = around(layer, {{5, 3}});
    Graph& graph = task.graph;
    const Source steps = graph.add(inputLayer("steps", {5}, "float64"));
    const Source mask = graph.add({"mask", "NotEqual"}, {graph.add({"some", "ReLU"}, {steps})});
    graph.findNode(layer.name)->ports[layer.className == "MultiHeadAttention" ? "value_mask" : kMaskPort] = {mask};
    for (size_t i = 0; i < states; ++i) {
        const Source state = graph.add({fmt::format("state{}", i), "Dense", {{"units", 2}}}, {steps});
        graph.findNode(layer.name)->ports[kStatePort].push_back(state);
    }
    return task;
}

void addSequenceCases() {
    for (const bool everyStep : {false, true}) {
        const Config cell{{"units", 2},
                          {"return_sequences", everyStep},
                          {"go_backwards", everyStep},
                          {"dropout", 0.3},
                          {"recurrent_dropout", 0.3}};
        const auto add = [&](const std::string& className, const Config& config, size_t states) {
            addCase(fmt::format("masked {} {}{}", className, config.size(), everyStep),
                    withStatesAndMask({"layer", className, config}, states));
        };
        Config resetFirst = cell;
        resetFirst["reset_after"] = false;
        add("LSTM", cell, 2);
        add("GRU", cell, 1);
        add("GRU", resetFirst, 1);
        add("SimpleRNN", cell, 1);
        add("Bidirectional", {{"layer", ClassConfig{"LSTM", cell}.asValue()}, {"merge_mode", "mul"}}, 4);
        add("MultiHeadAttention", {{"num_heads", 2}, {"key_dim", 3}, {"use_causal_mask", everyStep}, {"dropout", 0.3}},
            0);
    }
    addCase("Embedding", {chain({9},
                                {{"share", "Activation", {{"activation", "sigmoid"}}},
                                 {"ids", "Rescaling", {{"scale", 4}}},
                                 {"layer", "Embedding", {{"input_dim", 4}, {"output_dim", 2}}}},
                                "float64"),
                          {{"layer", {}}}});
    addCase("masked mean", withStatesAndMask({"layer", "GlobalAveragePooling1D"}, 0));
    addCase(
        "causal convolution",
        around({"layer", "Conv1D", {{"filters", 2}, {"kernel_size", 2}, {"padding", "causal"}, {"dilation_rate", 2}}},
               {{5, 3}}));
}

void addLossCases() {
    for (const LossKind kind : lossKinds()) {
        const auto number = static_cast<int>(kind);
        LossFunction loss{kind, false, 0.1, 0.8};
        loss.fromLogits = loss.acceptsLogits();
        const Layer last = loss.needsPositivePredictions() ? Layer{"out", "Activation", {{"activation", "softplus"}}}
                                                           : Layer{"out", "Identity"};
        addCase(fmt::format("loss {}", number), around(last, {{4}}, loss));
        for (const Reduction reduction : {Reduction::WeightedMean, Reduction::Sum}) {
            LossFunction weighted = loss;
            weighted.reduction = reduction;
            if (loss.isSparse()) weighted.ignoreClass = 0;
            addCase(fmt::format("loss {} with weights, reduction {}", number, static_cast<int>(reduction)),
                    around(last, {{4}}, weighted));
        }
        if (!loss.acceptsLogits()) continue;
        loss.fromLogits = false;
        // After the first activation the planner finds the logits. After the second there are none to find.
        const char* const usual = loss.isCategorical() ? "softmax" : "sigmoid";
        const char* const other = loss.isCategorical() ? "sigmoid" : "softmax";
        for (const char* name : {usual, other}) {
            addCase(fmt::format("loss {} after {}", number, name),
                    around({"out", "Activation", {{"activation", name}}}, {{4}}, loss));
        }
    }
}

/// Builds a model like around()'s, in which the layer's inputs are positive.
Task aroundPositive(const Layer& layer, const std::vector<Shape>& samples) {
    Task task = around(layer, samples);
    for (Layer& before : task.graph.layers) {
        if (before.name.starts_with("before")) before.config["activation"] = "sigmoid";
    }
    return task;
}

/// Multiplies the output by each input, so that an input that the layer gives no gradient still has one to check.
Task timesItsInputs(Task task) {
    Graph& graph = task.graph;
    Source product = graph.add({"shifted", "BroadcastAdd", {{"x2", 0.5}}}, {{"layer"}});
    for (const Source& input : graph.findNode("layer")->sources())
        product = graph.add({"times " + input.node, "BroadcastMultiply"}, {product, input});
    graph.outputs[0].source = product;
    return task;
}

/// Returns the case for a class of the catalogue, at its initial settings.
Task caseFor(const LayerSpec& spec) {
    static const std::set<std::string> kOfPositive{"Sqrt",  "Rsqrt", "Log",    "Log1p",      "Log2", "Log10",
                                                   "Power", "Tan",   "Divide", "Reciprocal", "Expm1"};
    static const std::set<std::string> kStepwise{"Floor",    "Ceil", "Round",  "Sign",   "FloorDivide",
                                                 "FullLike", "All",  "Argmax", "Argmin", "OneHot"};
    Layer layer{"layer", spec.className, spec.initialConfig()};
    if (spec.className == "BroadcastTo") layer.config["shape"] = Value::List{nullptr, 4, 3};
    if (kOfPositive.contains(spec.className)) return aroundPositive(layer, spec.exampleInputs);
    if (!kStepwise.contains(spec.className) && spec.family != "Comparisons") return around(layer, spec.exampleInputs);
    if (spec.hasField("keepdims")) layer.config["keepdims"] = true;
    return timesItsInputs(around(layer, spec.className == "OneHot" ? std::vector<Shape>{{1}} : spec.exampleInputs));
}

void addPrimitiveCases() {
    using List = Value::List;
    const std::vector<Shape> one{{4, 3}};
    const List margins{List{0, 0}, List{2, 3}, List{1, 2}};
    const std::vector<std::pair<Layer, std::vector<Shape>>> cases{
        {{"strided", "GetItem", {{"key", ":, 1::2, ::-3"}}}, {{6, 7}}},
        {{"two axes", "Max", {{"axis", List{1, 3}}}}, {{2, 3, 4}}},
        {{"choice", "Where", {{"condition", List{1, 0, 1}}}}, {{4, 3}, {1, 3}}},
        {{"cube", "Power", {{"x2", 3}}}, one},
        {{"of two", "Power", {{"x1", 2}}}, one},
        {{"cubic norm", "Norm", {{"axis", 1}, {"ord", 3}}}, one},
        {{"sum of sizes", "Normalize", {{"order", 1}}}, one},
        {{"reflected", "Pad", {{"pad_width", margins}, {"mode", "reflect"}}}, one},
        {{"mirrored", "Pad", {{"pad_width", margins}, {"mode", "symmetric"}}}, one},
        {{"uneven", "Repeat", {{"repeats", List{2, 0, 3}}, {"axis", -1}}}, one},
        {{"by a vector", "Matmul", {{"x2", List{0.5, -1, 2}}}}, one},
        {{"three", "Einsum", {{"subscripts", "bij,bjk,bkl->bli"}}}, {{2, 3}, {3, 4}, {4, 2}}},
    };
    for (const auto& [layer, samples] : cases) addCase(layer.className + ' ' + layer.name, around(layer, samples));

    Task attention = around({"layer", "DotProductAttention", {{"scale", 0.3}, {"is_causal", true}}},
                            {{3, 4, 2}, {3, 2, 2}, {3, 2, 5}});
    const Source bias = attention.graph.add({"bias", "Parameter", {{"shape", List{4, 1, 3}}}});
    const Source mask = attention.graph.add({"mask", "Constant", {{"value", List{1, 0, 1}}, {"dtype", "bool"}}});
    attention.graph.findNode("layer")->ports.insert({{"bias", {bias}}, {"attention_mask", {mask}}});
    addCase("biased attention", attention);

    Task centred = around({"layer", "Std"}, one);
    const Source means = centred.graph.add({"means", "Mean", {{"axis", 0}}}, {{"before0"}});
    const Source moved = centred.graph.add({"moved", "BroadcastAdd"}, {{"before0"}, means});
    centred.graph.outputs[0].source = centred.graph.add({"scaled", "Divide"}, {moved, {"layer"}});
    addCase("no batch axis", centred);
}

/// The first reader comes before the layer that owns the kernel.
Task tiedKernels() {
    Graph graph = chain({4},
                        {{"early", "Dense", {{"units", 3}, {"activation", "tanh"}, {"tied_to", "owner/kernel.T"}}},
                         {"owner", "Dense", {{"units", 4}, {"activation", "tanh"}}}},
                        "float64");
    const Source again =
        graph.add({"again", "Parameter", {{"shape", Value::List{4, 3}}, {"tied_to", "owner/kernel.T"}}});
    graph.outputs = {{"out", graph.add({"out", "Matmul"}, {{"owner"}, again})}};
    return {graph, {{"out", {}}}};
}

Task branchesAndASharedLayer() {
    Graph graph;
    const Source first = graph.add({"tied", "Dense", {{"units", 4}, {"activation", "tanh"}}},
                                   {graph.add(inputLayer("x", {4}, "float64"))});
    graph.nodes.push_back({"tied#2", "tied", {{kMainPort, {first}}}});
    const Source square = graph.add({"square", "Multiply"}, {first, first, {"tied#2"}});
    const Source sum = graph.add({"sum", "Add"}, {square, first, square});
    graph.outputs = {{"sum", sum}, {"square", square}};
    return {graph, {{"sum", {}, 0.5}, {"square", {LossKind::Huber}, 2}}};
}

}  // namespace

class GradientTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void matchesFiniteDifferences_data() {
        QTest::addColumn<Task>("task");
        for (const LayerSpec& spec : layerCatalogue()) {
            // Ids and masks have no gradient. The sequence cases cover the layers that use them.
            const bool takesIds = spec.has(LayerTrait::LooksUpIds) || spec.family == kCategoryFamily,
                       makesMask = spec.family == kMaskFamily && spec.className != "Masking";
            // StopGradient departs from finite differences on purpose. The suite `primitives` covers it.
            if (!spec.ports.empty() && !takesIds && !makesMask && spec.className != "StopGradient")
                addCase(spec.className, caseFor(spec));
        }
        for (const std::string& name : activationField().choices)
            addCase(name, around({"layer", "Activation", {{"activation", name}}}, {{9}}));
        addSettingCases();
        addImageCases();
        addVolumeCases();
        addSequenceCases();
        addLossCases();
        addPrimitiveCases();
        addCase("tied kernels", tiedKernels());
        addCase("branches", branchesAndASharedLayer());
    }

    void matchesFiniteDifferences() {
        QFETCH(const Task, task);
        const Policies wide{{kFloat64, kFloat64}};
        const LoweredModel model = lower(task.graph, wide, {kRows, true});
        QCOMPARE(refusalOf([&] { model.requireValid(); }), QString());
        Weights weights;
        for (const Variable& variable : model.variables) {
            weights[variable.name] =
                randomArray(variable.type.shape, variable.tensor, variable.name.ends_with("variance") ? 0.5 : -1, 1);
        }
        const auto backend = makeReferenceBackend();
        Arena arena(*backend);
        Runner runner(task, wide, weights, arena);
        const Batch batch = batchFor(task, model);

        Weights derived;
        const Runner::Result watched = runner.run(Mode::Watch, batch);
        for (const auto& [name, tensor] : watched.plan().gradients) derived[name] = watched.read(tensor);
        QCOMPARE(std::ssize(derived), std::ranges::count(model.variables, true, &Variable::trainable));

        const auto lossWith = [&](const std::string& name, size_t index, double change) {
            Array nudged = weights[name];
            std::get<std::vector<double>>(nudged.values)[index] += change;
            runner.state().assign(name, runner.state().type(name), nudged);
            const Runner::Result result = runner.run(Mode::Train, batch);
            double loss = result.penalty();
            for (size_t i = 0; i < task.objectives.size(); ++i)
                loss += task.objectives[i].weight * result.score(i).loss;
            return loss;
        };
        // A step of 1e-6 leaves about 1e-10 of rounding error in the quotient, and less of curvature.
        constexpr double kStep = 1e-6;
        double largest = 0;
        for (const auto& [name, gradient] : derived) {
            for (int64_t i = 0; i < gradient.size(); ++i) {
                const double slope = (lossWith(name, i, kStep) - lossWith(name, i, -kStep)) / (2 * kStep);
                VERIFY_NEAR(gradient.at(i), slope, 1e-8 + 1e-6 * std::abs(slope));
                largest = std::max(largest, std::abs(slope));
            }
            lossWith(name, 0, 0);
        }
        QVERIFY(largest > 1e-5);
    }
};

REGISTER_TEST_CLASS(GradientTest)
#include "gradient_test.moc"
