// Recurrent layers, masks, attention and decoding, against results worked out by hand, on every back end.

#include <set>

#include "engine/generation/decode_comparison.h"
#include "engine/io/keras/import/mask_rules.h"
#include "engine/model/catalogue.h"
#include "tests/support/on_every_backend.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
const Config kOneUnitOfOnes{
    {"units", 1}, {"kernel_initializer", "ones"}, {"recurrent_initializer", "ones"}, {"unit_forget_bias", false}};
/// Settings under which each output of a SimpleRNN is the sum of the inputs so far.
const Config kSumming{{"units", 1},
                      {"activation", "linear"},
                      {"kernel_initializer", "ones"},
                      {"recurrent_initializer", "ones"},
                      {"return_sequences", true}};

Config with(Config config, Config more) {
    more.merge(config);
    return more;
}

Array sequences(int64_t rows, const std::vector<double>& values) {
    return arrayOf({rows, std::ssize(values) / rows, 1}, values);
}

/// Returns a model of one layer, whose mask is the model's second input.
Graph withMaskInput(const Layer& layer) {
    Graph graph = chain({kDynamicSize, 1}, {layer});
    const Source mask = graph.add(inputLayer("mask", {kDynamicSize}, "int32"));
    graph.findNode(layer.name)->ports[kMaskPort] = {mask};
    return graph;
}

TextModel translator(const std::string& className, bool masks) {
    const std::u32string pad = masks ? std::u32string(1, U'\0') : U"";
    TextModel model{{}, {pad + U" abcd", pad + U"\t\n efgh", 6, 12}, false, 5};
    Graph& graph = model.graph;
    const auto embedded = [&](const std::string& name) {
        return graph.add(
            {name + "_vectors",
             "Embedding",
             {{"input_dim", 8}, {"output_dim", 6}, {"mask_zero", masks}, {"embeddings_initializer", "he_normal"}}},
            {graph.add(inputLayer(name, {kDynamicSize}, "int32"))});
    };
    graph.add({"encoder", className, {{"units", 16}, {"return_state", true}}}, {embedded("sentence")});
    const Source first =
        graph.add({"decoder", className, {{"units", 16}, {"return_sequences", true}}}, {embedded("so_far")});
    for (size_t state = 1; state <= layerSpec(className).stateCount(); ++state)
        graph.nodes.back().ports[kStatePort].push_back({"encoder", state});
    const Source second = graph.add({"above", "GRU", {{"units", 8}, {"return_sequences", true}}}, {first});
    graph.outputs = {
        {"logits", graph.add({"logits", "Dense", {{"units", std::ssize(model.vocabulary.target)}}}, {second})}};
    return model;
}

/// Returns weights that never predict the end of a sentence, so that a translation runs to its full length.
Weights weightsThatNeverEnd(const TextModel& model) {
    std::vector<double> bias(model.vocabulary.target.size());
    bias[model.vocabulary.target.find(kEndOfSentence)] = -8;
    return {{"logits/bias", arrayOf({std::ssize(bias)}, bias)}};
}

}  // namespace

class SequenceTest : public OnEveryBackend {
    Q_OBJECT

    std::vector<std::vector<double>> outputsOf(const Graph& graph, const Policy& policy, const Batch& batch) {
        Runner runner({graph}, {policy}, {}, arena());
        const Runner::Result result = runner.run(Mode::Infer, batch);
        std::vector<std::vector<double>> outputs;
        for (const auto& [name, tensor] : result.plan().outputs) outputs.push_back(valuesOf(result.read(tensor)));
        return outputs;
    }

    std::vector<double> afterMasking(const Layer& layer, const Array& x) {
        return valuesOf(outputOf(chain({kDynamicSize, 1}, {{"masking", "Masking"}, layer}), {kMixedBfloat16}, x));
    }

private Q_SLOTS:
    void initialStatesOfAnyFormatAreCast() {
        for (const char* dtype : {"float32", "float64", "float16"}) {
            Graph graph = chain({1, 1}, {{"lstm", "LSTM", with(kOneUnitOfOnes, {{"return_state", true}})}});
            const std::vector states{graph.add(inputLayer("h", {1}, dtype)), graph.add(inputLayer("c", {1}, dtype))};
            graph.findNode("lstm")->ports[kStatePort] = states;
            graph.outputs.push_back({"lastC", {"lstm", 2}});
            for (const Policy& policy : {kMixedBfloat16, kMixedFloat16}) {
                const auto outputs = outputsOf(
                    graph, policy,
                    {1, {{"x", sequences(1, {1})}, {"h", arrayOf({1, 1}, {0.5})}, {"c", arrayOf({1, 1}, {1})}}});
                VERIFY_NEAR(outputs[0][0], 0.7481, policy.compute.unitRoundoff());
                VERIFY_NEAR(outputs[1][0], 1.5576, 2 * policy.compute.unitRoundoff());
            }
        }
    }

    void whatAMaskedStepHoldsNeverMatters() {
        const Task task{withMaskInput({"lstm", "LSTM", kOneUnitOfOnes}), {{"lstm", {}}}, kSgd};
        const auto train = [&](const std::vector<double>& x, const std::vector<double>& mask) {
            Trainer trainer = trainerOf(task, {}, 1, {});
            const Batch batch{1,
                              {{"x", sequences(1, x)}, {"mask", arrayOf({1, std::ssize(mask)}, mask)}},
                              {{"lstm", arrayOf({1, 1}, {0})}}};
            const double loss = trainer.step(batch, 1).loss;
            return std::tuple(std::sqrt(loss), valuesOf(weightOf(trainer, "lstm/kernel")),
                              valuesOf(weightOf(trainer, "lstm/recurrent_kernel")));
        };
        const auto plain = train({1, 2}, {1, 1});
        VERIFY_NEAR(std::get<0>(plain), 0.8112, 1e-4);
        QVERIFY(std::get<2>(plain) != std::vector<double>(4, 1));
        QVERIFY(train({1, kNan, 2}, {1, 0, 1}) == plain);
        QVERIFY(train({kNan, 1, 2, 7}, {0, 1, 1, 0}) == plain);
    }

    void backwardsOnlyTheValidStepsAreReversed() {
        const Layer backwards{"sums", "SimpleRNN", with(kSumming, {{"go_backwards", true}})};
        QCOMPARE(afterMasking(backwards, sequences(3, {1, 1, 4, 0, 0, /**/ 1, 0, 2, 0, 4, /**/ 0, 0, 0, 0, 0})),
                 (std::vector<double>{0, 0, 4, 5, 6, /**/ 4, 4, 6, 6, 7, /**/ 0, 0, 0, 0, 0}));
        const Layer both{"both", "Bidirectional", {{"layer", ClassConfig{"SimpleRNN", kSumming}.asValue()}}};
        QCOMPARE(afterMasking(both, sequences(1, {1, 2, 0, 4, 0})),
                 (std::vector<double>{1, 7, 3, 6, 0, 0, 7, 4, 0, 0}));
    }

    void timeMajorInputIsReadAlongItsFirstAxis() {
        QCOMPARE(outputOf({"sums", "SimpleRNN", with(kSumming, {{"time_major", true}})}, kMixedFloat16,
                          sequences(3, {1, 10, 2, 20, 3, 30})),
                 (std::vector<double>{1, 10, 3, 30, 6, 60}));
    }

    void aStatefulLayerGoesOnFromItsLastBatch() {
        Runner runner({chain({2, 1}, {{"sums", "SimpleRNN", with(kSumming, {{"stateful", true}})}})}, {kMixedBfloat16},
                      {}, arena());
        const auto next = [&] {
            const Runner::Result result = runner.run(Mode::Infer, {1, {{"x", sequences(1, {1, 2})}}});
            return valuesOf(result.read(result.plan().outputs[0].tensor));
        };
        QCOMPARE(next(), (std::vector<double>{1, 3}));
        QCOMPARE(next(), (std::vector<double>{4, 6}));
        runner.resetInference();
        QCOMPARE(next(), (std::vector<double>{1, 3}));
    }

    void dropoutDropsTheSameAtEveryStep() {
        for (const char* rate : {"dropout", "recurrent_dropout"}) {
            const std::vector<double> sums = outputOf({"sums", "SimpleRNN", with(kSumming, {{rate, 0.5}})}, {},
                                                      randomArray({64, 3, 1}, 1, 1, 1), Mode::InferAsInTraining);
            std::set<std::vector<double>> rows;
            for (auto row = sums.begin(); row != sums.end(); row += 3) rows.emplace(row, row + 3);
            using Rows = std::set<std::vector<double>>;
            QVERIFY(rows == (rate == std::string("dropout") ? Rows{{0, 0, 0}, {2, 4, 6}} : Rows{{1, 1, 1}, {1, 3, 7}}));
        }
    }

    void masksReachPoolingTheLossAndTheMetrics() {
        QCOMPARE(afterMasking({"mean", "GlobalAveragePooling1D"}, sequences(2, {2, 0, 4, 0, 0, 0})),
                 (std::vector<double>{3, 0}));
        const Task task{chain({3, 2}, {{"masking", "Masking"}}),
                        {{"masking", {LossKind::SparseCategoricalCrossentropy, true}}}};
        const Batch batch{
            1, {{"x", arrayOf({1, 3, 2}, {1, 2, 0, 0, 2, 1})}}, {{"masking", arrayOf({1, 3}, {1, 1, 0})}}};
        const math::RowScore score = trainerOf(task, {kMixedFloat16}, 0, {}).evaluate(batch).scores[0];
        VERIFY_NEAR(score.loss, std::log(1 + std::exp(-1)), 1e-6);
        QCOMPARE(score.accuracy, 1.0);
    }

    void anImportedModelLosesItsMasksWhereKerasDoes() {
        const Array x = sequences(1, {1, 2, 0});
        const auto lastOf = [&](KerasModel model, bool isFrom316) {
            applyKeras3MaskRules(model, isFrom316);
            return valuesOf(outputOf(model.graph, {}, x)).back();
        };
        const Layer masking{"masking", "Masking"}, sums{"sums", "SimpleRNN", kSumming},
            mean{"mean", "GlobalAveragePooling1D"};
        QCOMPARE(lastOf({chain({3, 1}, {masking, sums, mean})}, false), 2.0);
        VERIFY_NEAR(lastOf({chain({3, 1}, {masking, sums, mean})}, true), 7.0 / 3, 1e-6);
        QCOMPARE(lastOf({chain({3, 1}, {masking, {"plus", "Add"}, mean})}, false), 1.5);
        QCOMPARE(lastOf({.graph = chain({3, 1}, {masking, {"plus", "Add"}, mean}), .operations = {"plus"}}, false),
                 1.0);

        // Each step that is read adds its input and 1: two steps in the first call, and all three in the second.
        Graph twice =
            chain({3, 1},
                  {masking,
                   {"sums", "SimpleRNN", with(kSumming, {{"return_sequences", false}, {"bias_initializer", "ones"}})}});
        twice.nodes.push_back({"sums#2", "sums", {{kMainPort, {{"masking"}}}, {kStatePort, {{"sums"}}}}});
        twice.outputs = {{"again", {"sums#2"}}};
        QCOMPARE(lastOf({twice}, false), 5.0 + 6.0);
        QCOMPARE(outputOf(twice, {}, x).at(0), 5.0 + 5.0);
    }

    void idsStayExact() {
        std::vector<double> table(3000);
        table[2909] = 1;
        const Graph graph = chain({1}, {{"shape", "Reshape", {{"target_shape", Value::List{1, 1}}}},
                                        {"vectors", "Embedding", {{"input_dim", 3000}, {"output_dim", 1}}}});
        for (const Policy& policy : {kMixedBfloat16, kMixedFloat16})
            QCOMPARE(
                outputOf(graph, {policy}, arrayOf({1, 1}, {2909}), {{"vectors/embeddings", arrayOf({3000, 1}, table)}})
                    .at(0),
                1.0);
    }

    void normalisationStatisticsAreWide() {
        for (const char* className : {"LayerNormalization", "RMSNormalization"})
            QCOMPARE(
                outputOf({"norm", className, {{"epsilon", 1e-12}}}, kMixedFloat16, arrayOf({2, 2}, {-300, 300, 0, 0})),
                (std::vector<double>{-1, 1, 0, 0}));
    }

    void attentionScoresMayPassTheFormatsRange() {
        const Layer attention{"attention",
                              "MultiHeadAttention",
                              {{"num_heads", 1}, {"key_dim", 64}, {"value_dim", 1}, {"kernel_initializer", "ones"}}};
        QCOMPARE(outputOf(attention, kMixedFloat16, sequences(1, {40, 400})), (std::vector<double>{400, 400}));
        const std::vector<double> masked = afterMasking(attention, sequences(2, {-40, 0, 0, 0}));
        QCOMPARE(masked[0], -40.0);
        QVERIFY(std::ranges::all_of(masked, [](double value) { return std::isfinite(value); }));
    }

    void oldCudnnLayersOpenAsTheirSuccessors() {
        const Array x = randomArray({2, 3, 4}, 1);
        for (const std::string className : {"LSTM", "GRU"})
            QCOMPARE(outputOf({"rnn", "CuDNN" + className, {{"units", 3}}}, {}, x),
                     outputOf({"rnn", className, {{"units", 3}}}, {}, x));
    }

    void decodingStepByStepEqualsTeacherForcing() {
        for (const auto& [className, masks] :
             {std::pair{"LSTM", false}, {"LSTM", true}, {"GRU", true}, {"SimpleRNN", false}}) {
            const TextModel model = translator(className, masks);
            for (const Policy& policy : {kMixedBfloat16, kMixedFloat16}) {
                Decoder decoder(model, {policy}, weightsThatNeverEnd(model), arena().backend());
                QVERIFY(decoder.reusesStates());
                const std::u32string prompt = U"cab d";
                const GeneratedText stepped = decoder.decode({&prompt, 1}, 0).at(0);
                QCOMPARE(stepped.probabilities.size(), 12U);
                const Array whole = decoder.runTeacherForced(prompt, stepped.text).at(0).array;
                for (int64_t step = 0; step < 12; ++step)
                    QCOMPARE(stepped.probabilities[step], decoder.probabilitiesAt(whole, 0, step));
                QVERIFY(stepped.probabilities[1] != stepped.probabilities[2]);
            }
        }
    }

    void aComparisonFindsTheFirstMismatchAndTheStateError() {
        const TextModel model = translator("LSTM", false);
        Weights tied = weightsThatNeverEnd(model);
        tied["logits/kernel"] = randomArray({8, 7}, 1, 0, 0);
        tied["logits/bias"] = arrayOf({7}, {0, 0, 0, 1, 1.001, 0, 0});  // bfloat16 cannot tell 'e' from 'f'.
        const auto weights = std::make_shared<const Weights>(tied);
        const DecodeResult result =
            decodeAndCompare({model, {{"narrow", {kMixedBfloat16}, weights}, {"wide", {}, weights}}, weights}, "abc", 0,
                             arena().backend());
        QVERIFY(result.variants[0].text == std::u32string(12, U'e') && result.twin.text == std::u32string(12, U'f'));
        QCOMPARE(describe(result.variants[0].firstMismatch.value_or(FirstMismatch{})),
                 std::string(
                     "At character 1 it gives 'e' 0.2605 and 'f' 0.2605; the twin gives 'e' 0.2604 and 'f' 0.2607."));
        QVERIFY(!result.variants[1].firstMismatch);
        const StateError& narrow = result.variants[0].stateErrors.at(1);
        QCOMPARE(narrow.layer, std::string("decoder"));
        QVERIFY(std::ranges::min(narrow.byStep) > 0x1p-12 && std::ranges::max(narrow.byStep) < 0x1p-5);
        QCOMPARE(result.variants[1].stateErrors.at(1).byStep, std::vector<double>(12));
    }
};

REGISTER_TEST_CLASS(SequenceTest)
#include "sequence_test.moc"
