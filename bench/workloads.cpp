#include "bench/workloads.h"

#include "engine/model/catalogue.h"
#include "engine/numerics/random.h"

namespace mantissa {
namespace {

std::vector<int32_t> randomIds(int64_t count, int64_t limit, uint64_t seed) {
    std::vector<int32_t> ids(count);
    for (uint32_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int32_t>(RandomKey(seed).bits32(i) % limit);
    return ids;
}

Array uniform(const Shape& shape) {
    std::vector<float> values(elementCount(shape));
    for (uint32_t i = 0; i < values.size(); ++i) values[i] = uniformFromBits(RandomKey(1).bits32(i));
    return {shape, std::move(values)};
}

Array oneHot(const Shape& shape) {
    std::vector<float> values(elementCount(shape));
    for (int64_t row = 0; const int32_t id : randomIds(elementCount(shape) / shape.back(), shape.back(), 1))
        values[row++ * shape.back() + id] = 1;
    return {shape, std::move(values)};
}

/// Builds a workload one layer at a time, as keras.Sequential does.
class Builder {
public:
    Source input(const std::string& name, Array values, const char* dtype = "float32") {
        workload_.batch.rows = values.rows();
        const Config config{{"batch_shape", batchShapeOf(withoutBatch(values.shape))}, {"dtype", dtype}};
        workload_.batch.inputs[name] = std::move(values);
        return last_ = workload_.graph.add({name, kInputClass, config});
    }

    /// Appends a layer whose inputs are `other`, followed by the previous layer.
    Source add(const std::string& className, Config config = {}, std::vector<Source> other = {}) {
        other.push_back(last_);
        return last_ = workload_.graph.add(
                   {fmt::format("layer_{}", workload_.graph.layers.size()), className, std::move(config)}, other);
    }
    void dense(int units, const char* activation) { add("Dense", {{"units", units}, {"activation", activation}}); }
    void setInitialState(const Source& encoder) {
        workload_.graph.nodes.back().ports[kStatePort] = {{encoder.node, 1}, {encoder.node, 2}};
    }

    /// Calls a ReversibleEmbedding again, in reverse.
    void tieLogitsTo(const Source& embedding) {
        const std::string name = callName(embedding.node, 1);
        workload_.graph.nodes.push_back({name, embedding.node, {{kMainPort, {last_}}}, {}, {{"reverse", true}}});
        last_ = {name};
    }

    Workload classifier(int classes, const Shape& labels, const char* optimizer) {
        add("Dense", {{"units", classes}});
        return fromLogits(classes, labels, optimizer);
    }

    Workload fromLogits(int classes, const Shape& labels, const char* optimizer) {
        workload_.graph.outputs = {{"logits", last_}};
        workload_.batch.targets["logits"] = {labels, randomIds(elementCount(labels), classes, 2)};
        workload_.training.losses = {{"logits", {"SparseCategoricalCrossentropy", {{"from_logits", true}}}}};
        workload_.training.optimizer = {optimizer};
        return std::move(workload_);
    }

private:
    Workload workload_;
    Source last_;
};

Workload mlp() {
    Builder model;
    model.input("x", uniform({256, 784}));
    model.dense(1024, "relu");
    model.dense(1024, "relu");
    return model.classifier(10, {256}, "Adam");
}

Workload cnn() {
    Builder model;
    model.input("x", uniform({128, 28, 28, 1}));
    for (const int filters : {32, 64}) {
        model.add("Conv2D", {{"filters", filters}, {"kernel_size", 3}, {"padding", "same"}, {"use_bias", false}});
        for (const char* className : {"BatchNormalization", "ReLU", "MaxPooling2D"}) model.add(className);
    }
    model.add("Flatten");
    model.dense(128, "relu");
    return model.classifier(10, {128}, "Adam");
}

Workload seq2seq() {
    Builder model;
    model.input("source", oneHot({64, 14, 70}));
    const Source encoder = model.add("LSTM", {{"units", 256}, {"return_state", true}});
    model.input("target", oneHot({64, 59, 91}));
    model.add("LSTM", {{"units", 256}, {"return_sequences", true}});
    model.setInitialState(encoder);
    return model.classifier(91, {64, 59}, "RMSprop");
}

Workload transformer() {
    Builder model;
    model.input("x", {{32, 128}, randomIds(int64_t{32} * 128, 96, 1)}, "int32");
    Source stream = model.add("Embedding", {{"input_dim", 96}, {"output_dim", 128}});
    for (int block = 0; block < 2; ++block) {
        model.add("LayerNormalization");
        model.add("MultiHeadAttention", {{"num_heads", 4}, {"key_dim", 32}, {"use_causal_mask", true}});
        stream = model.add("Add", {}, {stream});
        model.add("LayerNormalization");
        model.dense(512, "gelu");
        model.dense(128, "linear");
        stream = model.add("Add", {}, {stream});
    }
    return model.classifier(96, {32, 128}, "AdamW");
}

/// Hugging Face's distilgpt2, with its dropout and its tied embedding, but with random weights.
Workload distilgpt2() {
    constexpr int kVocabulary = 50257, kWidth = 768;
    const Config dropout{{"rate", 0.1}}, normalization{{"epsilon", 1e-5}};
    Builder model;
    model.input("x", {{8, 128}, randomIds(int64_t{8} * 128, kVocabulary, 1)}, "int32");
    const Source embedding = model.add("ReversibleEmbedding", {{"input_dim", kVocabulary}, {"output_dim", kWidth}});
    model.add("PositionEmbedding", {{"sequence_length", 1024}});
    Source stream = model.add("Dropout", dropout);
    for (int block = 0; block < 6; ++block) {
        model.add("LayerNormalization", normalization);
        model.add("MultiHeadAttention",
                  {{"num_heads", 12}, {"key_dim", 64}, {"dropout", 0.1}, {"use_causal_mask", true}});
        model.add("Dropout", dropout);
        stream = model.add("Add", {}, {stream});
        model.add("LayerNormalization", normalization);
        model.dense(4 * kWidth, "gelu");
        model.dense(kWidth, "linear");
        model.add("Dropout", dropout);
        stream = model.add("Add", {}, {stream});
    }
    model.add("LayerNormalization", normalization);
    model.tieLogitsTo(embedding);
    return model.fromLogits(kVocabulary, {8, 128}, "AdamW");
}

/// The only label is at the end of the sequence, so the gradient decays through the subnormal range on its way back.
Workload longSequence(const std::string& className, int64_t steps) {
    Builder model;
    model.input("x", uniform({16, steps, 32}));
    model.add(className, {{"units", 64}});
    return model.classifier(10, {16}, "Adam");
}

Workload deepStack(int64_t layers) {
    Builder model;
    model.input("x", uniform({64, 64}));
    for (int64_t layer = 0; layer < layers; ++layer) {
        model.dense(64, "linear");  // With a tanh, gradients explode in thousands of layers.
        model.add("LayerNormalization");
    }
    Workload workload = model.classifier(10, {64}, "Adam");
    // At a typical learning rate the gradients soon vanish, and the benchmark would time subnormal arithmetic.
    workload.training.optimizer = {"Adam", {{"learning_rate", 1e-8}}};
    return workload;
}

}  // namespace

Workload makeWorkload(const std::string& name) {
    for (const auto& [known, make] : {std::pair{"mlp", &mlp},
                                      {"cnn", &cnn},
                                      {"seq2seq", &seq2seq},
                                      {"transformer", &transformer},
                                      {"distilgpt2", &distilgpt2}}) {
        if (name == known) return make();
    }
    const size_t colon = name.find(':');
    if (name.starts_with("dense:")) return deepStack(std::stoll(name.substr(colon + 1)));
    for (const char* className : {"LSTM", "GRU", "SimpleRNN"}) {
        if (colon != std::string::npos && sameName(className, name.substr(0, colon)))
            return longSequence(className, std::stoll(name.substr(colon + 1)));
    }
    refuse(
        "there is no workload '{}'. Use mlp, cnn, seq2seq, transformer, distilgpt2, or one such as lstm:1000 or "
        "dense:100.",
        name);
}

}  // namespace mantissa
