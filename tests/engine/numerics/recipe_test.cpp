// Recipes' names, and the arithmetic of quantization. tests/pytorch/recipes.py holds that to torchao's.

#include <QTest>
#include <numbers>

#include "engine/numerics/policy.h"
#include "engine/ops/fake_quantize.h"
#include "engine/ops/math/quantizer.h"
#include "tests/support/assertions.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

using Floats = std::vector<float>;

Floats gaussianValues(size_t count) {
    Floats values(count);
    for (int64_t i = 0; float& value : values) {
        const RandomKey key = RandomKey(1).with(i++);
        value = static_cast<float>(std::sqrt(-2 * std::log(1 - key.uniform())) *
                                   std::cos(2 * std::numbers::pi * key.with(1).uniform()));
    }
    return values;
}

FakeQuantized quantizedRow(const Floats& x, const char* recipe, uint64_t seed = 0) {
    return fakeQuantize(x, {1, std::ssize(x), 1}, parseRecipe(recipe)[OperandRole::FpropInput],
                        {.key = RandomKey(seed)});
}

double meanSquaredDifference(const Floats& a, const Floats& b) {
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i) total += std::pow(a[i] - b[i], 2);
    return total / static_cast<double>(a.size());
}

}  // namespace

class RecipeTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void anEditedRecipeReadsItsOwnName() {
        int valid = 0;
        for (uint64_t trial = 0; trial < 600; ++trial) {
            auto next = [trial, index = 0U](size_t count) mutable { return RandomKey(trial).bits32(index++) % count; };
            Recipe recipe = namedRecipes()[next(namedRecipes().size())].recipe;
            for (size_t edits = next(5); edits > 0; --edits) {
                const OperandSetting& setting = operandSettings()[next(operandSettings().size())];
                const std::string value = setting.choices[next(setting.choices.size())];
                for (const OperandRole role : kOperandRoles) {
                    if (next(3) > 0) setting.set(recipe[role], value);
                }
            }
            std::tie(recipe.attention, recipe.linearOnly, recipe.historyLength) =
                std::tuple(next(2), next(2), 1 + next(2000));
            if (whyRefused([&] { requireConsistent(recipe); })) continue;
            ++valid;
            QVERIFY2(Policy::parse(policyWith(recipe).name()) == policyWith(recipe), recipe.name().c_str());
            QVERIFY(parseRecipe(recipe.name()) == recipe);
        }
        QVERIFY(valid > 300);
        for (size_t i = 0; const NamedRecipe& named : namedRecipes())
            QCOMPARE(static_cast<size_t>(named.recipe.base), i++);
    }

    void optionsSelectOperandsByTensorOrByProduct() {
        const Recipe recipe = parseRecipe("mxfp8+gradient.element:float8_e5m2+wgrad.input.block:row+fprop.hadamard:on");
        std::vector<std::string> described;
        described.reserve(recipe.operands.size());
        for (const Quantization& operand : recipe.operands)
            described.push_back(
                fmt::format("{} {} {}", operand.element.exponentBits, operand.blockLength, operand.hadamard));
        QCOMPARE(joined(described), "4 32 true, 4 32 true, 5 32 false, 4 32 false, 5 32 false, 4 0 false");
        QCOMPARE(Policy::parse("nvfp4+flush+weight.block:16+scale:e4m3").name(), "nvfp4+block:16+flush");
    }

    void aWrongRecipeSaysWhatWouldDo() {
        for (const auto& wrong : std::initializer_list<std::pair<const char*, const char*>>{
                 {"mixed_bfloat16+block:32", "edits a recipe"},
                 {"mxfp8+block:0", "16x16"},
                 {"mxfp8+block:16x", "16x16"},
                 {"mxfp8+block:99999", "up to 1024"},
                 {"mxfp8+bias.block:32", "wgrad.input"},
                 {"mxfp8+weight.size:32", "scale-rounding"},
                 {"mxfp8+amax:delayed", "fprop.input has a delayed amax"},
                 {"mxfp8+amax-factor:nan", "0.0625"},
                 {"mxfp8+element:bfloat16", "at most 6 bits of exponent"},
                 {"nvfp4+scale-rounding:ocp", "for powers of two"},
                 {"mxfp4+block:none", "need a scale"},
                 {"te_delayed+history:0", "from 1 to"}}) {
            VERIFY_CONTAINS(refusalOf([&] { Policy::parse(wrong.first); }), wrong.second);
        }
    }

    void elementsAreRoundedAsTheirFormatDefines() {
        for (const Format format : {kFloat4E2m1, kFloat6E2m3, kFloat6E3m2, kFloat8E4m3, kFloat8E5m2, Format{6, 10}}) {
            const math::SaturatingRounder rounder(format);
            for (uint32_t bits = 0x2E00'0000; bits < 0x5100'0000; bits += 0x4000) {
                for (const float x :
                     {std::bit_cast<float>(bits), std::bit_cast<float>(bits + 1), std::bit_cast<float>(bits - 1)}) {
                    const double down = roundTo(x, format, RoundingRule::standard(RoundingMode::TowardZero));
                    QVERIFY(rounder.nearest(x) == roundTo(x, format, {.saturates = true}));
                    QVERIFY(rounder.downAfterAdding(x, 0) == down);
                    QVERIFY(rounder.up(x) ==
                            (down == x ? down : roundTo(x, format, {RoundingMode::Stochastic, true}, 0)));
                }
            }
        }
    }

    void mxfp8RoundsItsScaleUpUnlessAskedForTheOcpRule() {
        const Floats block{0.99F, 0.9F, 0.5F, 0.1F};
        QCOMPARE(quantizedRow(block, "mxfp8").values, (Floats{1, 0.875F, 0.5F, 0.1015625F}));
        QCOMPARE(quantizedRow(block, "mxfp8").saturated, 0);
        QCOMPARE(quantizedRow(block, "mxfp8+scale-rounding:ocp").values, (Floats{0.875F, 0.875F, 0.5F, 0.1015625F}));
        QCOMPARE(quantizedRow(block, "mxfp8+scale-rounding:ocp").saturated, 2);
        QCOMPARE(quantizedRow({448, 1}, "mxfp8").scales, Floats{1});
        QCOMPARE(quantizedRow({449, 1}, "mxfp8").scales, Floats{2});
    }

    // Table 1 of Quartet II, arXiv 2601.22813. Its stochastic rounding scales the largest value to 6 × 16/17.
    void nvfp4HasThePublishedErrorsOnGaussianData() {
        const Floats x = gaussianValues(size_t{1024} * 1024);
        const auto error = [&](const char* recipe, OperandRole role) {
            return 1e3 * meanSquaredDifference(x, fakeQuantize(x, {1024, 1024, 1}, parseRecipe(recipe)[role]).values);
        };
        VERIFY_NEAR(error("nvfp4", OperandRole::FpropInput), 9.0, 0.1);
        VERIFY_NEAR(error("nvfp4", OperandRole::FpropWeight), 12.4, 0.1);
        VERIFY_NEAR(error("nvfp4+amax-factor:1.0625", OperandRole::DgradGradient), 23.5, 0.1);
    }

    void stochasticRoundingHasNoBiasFromStepToStep() {
        constexpr int kDraws = 20'000;
        const Floats x{6, 4.5F, -2.2F, 0.7F, 0.01F, 3, 0};
        Floats mean(x.size());
        for (int draw = 0; draw < kDraws; ++draw) {
            const Floats drawn = quantizedRow(x, "mxfp4+element-rounding:stochastic", draw).values;
            QVERIFY(drawn.front() == 6 && drawn[5] == 3 && drawn.back() == 0);
            for (size_t i = 0; i < x.size(); ++i) mean[i] += drawn[i] / kDraws;
        }
        for (size_t i = 0; i < x.size(); ++i) VERIFY_NEAR(mean[i], x[i], i == 4 ? 0.002 : 0.025);
    }

    void aHadamardTransformSpreadsAnOutlierAndCanBeUndone() {
        Floats x(19);
        std::tie(x[3], x[17]) = std::pair(8, 5);
        const Floats given = x;
        applyHadamard(x, {1, 19, 1}, false);
        QCOMPARE(x, (Floats{-2, 2, 2, -2, -2, 2, 2, -2, -2, 2, 2, -2, -2, 2, 2, -2, 0, 5, 0}));
        applyHadamard(x, {1, 19, 1}, true);
        QCOMPARE(x, given);
    }
};

REGISTER_TEST_CLASS(RecipeTest)
#include "recipe_test.moc"
