// Rounding around every value of every format of 16 bits or fewer: the plain code against a list of the format's
// values, and the CPU back end's vectorised loops against the plain code.

#include "engine/numerics/number_representation.h"
#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

Q_DECLARE_METATYPE(Format)

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Lists the format's non-negative values in order, and then the value that the first bit pattern past its range would
/// have.
std::vector<double> allValuesOf(Format format) {
    const int64_t perExponent = int64_t{1} << format.mantissaBits, patterns = perExponent << format.exponentBits;
    const int64_t reserved = format.hasInfinity() ? perExponent : format.top == Format::Top::Numbers ? 0 : 1;
    std::vector<double> ladder(patterns - reserved + 1);
    for (int64_t bits = 0; bits < std::ssize(ladder); ++bits) {
        const auto exponent = static_cast<int>(bits / perExponent);
        const int64_t significand = bits % perExponent + (exponent > 0 ? perExponent : 0);
        ladder[bits] =
            std::ldexp(static_cast<double>(significand), std::max(exponent, 1) - format.bias() - format.mantissaBits);
    }
    return ladder;
}

/// Returns each value and each tie with the floats on either side, in both signs, and the non-finite values.
std::vector<float> inputsAround(const std::vector<double>& ladder) {
    std::vector<float> inputs{INFINITY, std::numeric_limits<float>::max(), std::bit_cast<float>(0x7F80'0001U),
                              std::bit_cast<float>(0x7FFF'FFFFU)};
    for (size_t i = 0; i + 1 < ladder.size(); ++i) {
        for (const double centre : {ladder[i], (ladder[i] + ladder[i + 1]) / 2, ladder[i + 1]}) {
            if (centre == ladder[i + 1] && i + 2 < ladder.size()) continue;
            const auto near = static_cast<float>(centre);
            inputs.insert(inputs.end(), {std::nextafter(near, 0.0F), near, std::nextafter(near, INFINITY)});
        }
    }
    for (size_t i = inputs.size(); i-- > 0;) inputs.push_back(-inputs[i]);
    return inputs;
}

std::vector<RoundingRule> everyRule() {
    std::vector<RoundingRule> rules;
    for (const auto& [mode, name] : kRoundingModes.entries) {
        for (const int flags : {0, 1, 2, 3}) rules.push_back({mode, (flags & 1) != 0, (flags & 2) != 0});
    }
    return rules;
}

/// An independent implementation of rounding, which searches the list of values.
double roundBySearch(double value, const std::vector<double>& ladder, Format format, const RoundingRule& rule,
                     uint32_t noise) {
    const double size = std::abs(value), largest = ladder[ladder.size() - 2];
    const double infinity = format.top == Format::Top::NumbersAndNan ? NAN : kInfinity;
    if (!std::isfinite(size)) return std::copysign(size + infinity, value);
    const auto below = std::min<size_t>(std::ranges::upper_bound(ladder, size) - ladder.begin() - 1, ladder.size() - 2);
    const double fraction = (size - ladder[below]) / (ladder[below + 1] - ladder[below]);
    const bool odd = format.mantissaBits == 0 ? below > 0 : below % 2 == 1;
    const bool up = fraction >= 1 || (rule.mode == RoundingMode::Nearest ? fraction > 0.5 || (fraction == 0.5 && odd)
                                      : rule.mode == RoundingMode::Stochastic ? fraction > (noise >> 8U) * 0x1p-24
                                                                              : false);
    double rounded = ladder[below + (up ? 1 : 0)];
    if (rule.flushes && rounded < ladder[size_t{1} << format.mantissaBits]) rounded = 0;
    if (rounded > largest) rounded = rule.saturates || format.top == Format::Top::Numbers ? largest : infinity;
    return std::copysign(rounded, value);
}

bool same(double first, double second) {
    return std::isnan(first) ? std::isnan(second) : first == second && std::signbit(first) == std::signbit(second);
}

/// Runs one operation. Tensor 0 holds the step scalars, 1 the inputs and 2 the result.
Array runOn(Backend& backend, const Operation& operation, const Array& inputs, Format format) {
    const std::vector tensors{StepScalars::type(), TensorType{inputs.shape}, backend.stored({inputs.shape, format})};
    std::vector<std::unique_ptr<Buffer>> buffers;
    std::vector<std::byte*> addresses;
    addresses.reserve(tensors.size());
    for (const TensorType& type : tensors)
        addresses.push_back(buffers.emplace_back(backend.allocate(type.bytes()))->address());
    upload(inputs, tensors[1], *buffers[1]);
    backend.compile(tensors, std::span(&operation, 1))(addresses);
    return download(tensors[2], *buffers[2]);
}

/// Describes the first input on which the vectorised code and the plain code differ, or returns an empty string.
QString firstDisagreement(const std::vector<float>& values, Format format) {
    const Array inputs{{std::ssize(values)}, values};
    for (const bool packed : {false, true}) {
        if (packed && format != kBfloat16 && format != kFloat16) continue;
        const auto backend = makeCpuBackend({.packBfloat16 = packed, .packFloat16 = packed});
        std::vector<Operation> operations{Map{{}, 1, 2}};
        for (const RoundingRule& rule : everyRule()) operations.emplace_back(Round{rule, RandomKey(1), 0, 0, 1, 2});
        for (const Operation& operation : operations) {
            const Round op = std::holds_alternative<Round>(operation) ? std::get<Round>(operation)
                                                                      : Round{{}, RandomKey(), 0, 0, 1, 2};
            const std::vector<double> got = valuesOf(runOn(*backend, operation, inputs, format));
            const RandomKey key = op.stepKey({});
            for (uint32_t i = 0; i < values.size(); ++i) {
                if (same(got[i], roundTo(values[i], format, op.rule, key.bits32(i)))) continue;
                return QString::fromStdString(fmt::format("{} gave {} in {} {}", exactDigits(values[i]),
                                                          exactDigits(got[i]), nameOf(operation),
                                                          kRoundingModes.of(op.rule.mode)));
            }
        }
    }
    return {};
}

void addSmallFormats() {
    QTest::addColumn<Format>("format");
    for (const Format format : {kFloat8E4m3, kFloat4E2m1}) QTest::newRow(format.name().c_str()) << format;
    for (int exponent = 2; exponent <= 8; ++exponent) {
        for (Format format{exponent, 0}; format.bits() <= 16; ++format.mantissaBits)
            QTest::newRow(format.name().c_str()) << format;
    }
}

}  // namespace

class RoundingTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void thePlainCodePicksTheRightNeighbour_data() { addSmallFormats(); }

    void thePlainCodePicksTheRightNeighbour() {
        QFETCH(const Format, format);
        const std::vector<double> ladder = allValuesOf(format);
        const std::vector<RoundingRule> rules = everyRule();
        for (uint32_t i = 0; const double value : inputsAround(ladder)) {
            const uint32_t noise = RandomKey().bits32(i++);
            for (const RoundingRule& rule : rules) {
                if (!same(roundTo(value, format, rule, noise), roundBySearch(value, ladder, format, rule, noise)))
                    QFAIL(fmt::format("{} under {}", exactDigits(value), kRoundingModes.of(rule.mode)).c_str());
            }
        }
    }

    void theVectorisedCodeEqualsThePlain_data() { addSmallFormats(); }

    void theVectorisedCodeEqualsThePlain() {
        QFETCH(const Format, format);
        QCOMPARE(firstDisagreement(inputsAround(allValuesOf(format)), format), QString());
    }

    void theyAgreeOnWiderFormatsAtRandomBitPatterns() {
        std::vector<float> inputs(4096);
        for (int exponent = 2; exponent <= 8; ++exponent) {
            for (Format format{exponent, 16 - exponent}; format.mantissaBits <= 23; ++format.mantissaBits) {
                for (uint32_t i = 0; i < inputs.size(); ++i)
                    inputs[i] = std::bit_cast<float>(RandomKey(format.bits()).bits32(i));
                QCOMPARE(firstDisagreement(inputs, format), QString());
            }
        }
    }
};

REGISTER_TEST_CLASS(RoundingTest)
#include "rounding_test.moc"
