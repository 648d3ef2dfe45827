#include "engine/backends/conformance/conformance.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/backends/conformance/cases.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/ops/upload_download.h"
#include "engine/support/text.h"

namespace mantissa {
namespace {

using conformance::Case;
using conformance::Fill;

enum class Values { Ordinary, Huge, Tiny, NotFinite };

constexpr std::array kValueNames{"ordinary", "huge", "tiny", "non-finite"};

double draw(Fill fill, Values values, Format format, RandomKey key) {
    const double uniform = key.uniform(), centred = 6 * uniform - 3;
    if (fill == Fill::Zero) return 0;
    if (fill == Fill::Classes) return std::floor(3 * uniform);
    if (fill == Fill::Fraction) return 0.05 + 0.9 * uniform;
    if (fill == Fill::Mask) return uniform < 1.0 / 3 ? 0 : 1;
    if (fill == Fill::Small) return centred / 10;
    if (fill == Fill::Signed) return centred;
    if (fill == Fill::StressIntegers || fill == Fill::SignedIntegers) return std::round(centred);
    // Extremes stay within float16's range, or a narrower format's, so that float32 holds any result computed from
    // them.
    const double huge = std::ldexp(1.0, std::min(format.maxExponent(), kFloat16.maxExponent()) - 1);
    const double tiny = std::max(4 * format.smallestSubnormal(), 0x1p-18);
    return centred * (values == Values::Huge ? huge : values == Values::Tiny ? tiny : 1);
}

Array fillValues(const TensorType& type, Fill fill, Values values, RandomKey key) {
    std::vector<double> numbers(type.size());
    for (int64_t i = 0; i < std::ssize(numbers); ++i)
        numbers[i] = roundTo(draw(fill, values, type.format, key.with(i)), type.format);
    if ((fill == Fill::Stress || fill == Fill::StressIntegers) && values == Values::NotFinite) {
        const double infinity = roundTo(std::numeric_limits<double>::infinity(), type.format);
        numbers[numbers.size() / 3] = infinity;
        numbers[numbers.size() / 2] = -infinity;
        numbers.back() = std::numeric_limits<double>::quiet_NaN();
    }
    return {type.shape, std::move(numbers)};
}

/// A case compiled for one back end. Each tensor has a margin of NaNs on either side, which exposes out-of-bounds reads
/// and writes.
class CompiledCase {
public:
    CompiledCase(Backend& backend, const Program& program, bool rounds = true) {
        std::vector<Operation> operations;
        operations.reserve(program.instructions.size());
        for (const Instruction& instruction : program.instructions) operations.push_back(instruction.operation);
        for (TensorType type : program.tensors()) {
            if (!rounds) type.format = accumulatorFor(type.format);
            const std::vector poison(kMargin + types_.emplace_back(backend.stored(type)).bytes() + kMargin, kNanByte);
            buffers_.push_back(backend.allocate(poison.size()));
            buffers_.back()->write(0, poison);
            addresses_.push_back(buffers_.back()->address() + kMargin);
        }
        executable_ = backend.compile(types_, operations);
    }

    void run(const std::map<TensorId, Array>& given) {
        for (const auto& [id, array] : given) upload(array, types_[id], *buffers_[id], kMargin);
        executable_(addresses_);
    }

    Array read(TensorId id) const { return download(types_[id], *buffers_[id], kMargin); }

    bool wroteOutside(TensorId id) const {
        std::vector<std::byte> margins(2 * kMargin);
        buffers_[id]->read(0, std::span(margins).first(kMargin));
        buffers_[id]->read(kMargin + types_[id].bytes(), std::span(margins).last(kMargin));
        return std::ranges::count(margins, kNanByte) != std::ssize(margins);
    }

private:
    static constexpr size_t kMargin = 4 * kBufferAlignment;
    static constexpr std::byte kNanByte{0xFF};
    std::vector<TensorType> types_;
    std::vector<std::unique_ptr<Buffer>> buffers_;
    std::vector<std::byte*> addresses_;
    Executable executable_;
};

/// Describes the first element that is out of tolerance. A back end may sum in another order and differ in the last
/// bits of a transcendental. That moves a result, before it is rounded, by a few unit roundoffs, relative to the
/// tensor's largest value since sums cancel. So an element must equal the reference's, or be the rounding of a number
/// that close to the `unrounded` one.
std::optional<std::string> firstDifference(const Array& got, const Array& want, const Array& unrounded,
                                           const TensorType& type, double roundoff) {
    constexpr double kRoundoffsOfNoise = 32;
    double largest = 0;
    for (int64_t i = 0, size = want.size(); i < size; ++i) {
        if (std::isfinite(unrounded.at(i))) largest = std::max(largest, std::abs(unrounded.at(i)));
    }
    const double noise = type.kind == TensorKind::Integer ? 0 : kRoundoffsOfNoise * roundoff * largest;
    for (int64_t i = 0, size = want.size(); i < size; ++i) {
        const double a = got.at(i), b = want.at(i);
        if (a == b || (std::isnan(a) && std::isnan(b))) continue;
        const double low = roundTo(unrounded.at(i) - noise, type.format),
                     high = roundTo(unrounded.at(i) + noise, type.format);
        // In a format without infinities, a bound that overflows is NaN.
        const bool isWithin = (a >= low || std::isnan(low)) && (a <= high || std::isnan(high));
        if (isWithin && !(std::isnan(low) && std::isnan(high)) && roundTo(a, type.format) == a) continue;
        return fmt::format("element {} is {:.9g}, not {:.9g}", i, a, b);
    }
    return std::nullopt;
}

/// Whether the operation's arithmetic and random numbers are fully specified, so that it must match bit for bit.
bool isExact(const Operation& operation) {
    if (const auto* op = std::get_if<MatMul>(&operation)) return op->roundsBeforeBias;  // Its cases have exact sums.
    if (const auto* op = std::get_if<CumulativeSum>(&operation)) return op->sumFormat != kFloat64;
    if (const auto* op = std::get_if<Pool>(&operation)) return op->kind == PoolKind::Sum;
    if (const auto* op = std::get_if<ScatterAdd>(&operation)) return op->sumFormat.has_value();
    return isOneOf<Round, Quantize, Update, Draw, StridedSample, FusedPointwise, Extremum>(operation);
}

/// Forgives extra NaNs in a kernel gradient. oneDNN's bfloat16 kernel pads rows with zeros, and zero times infinity is
/// NaN. So if one tap of a channel and filter is not finite, and the step is skipped anyway, the other taps may be NaN
/// too.
Array withoutNanFromPadding(const Array& got, const Array& want) {
    const int64_t perTap = elementCount(want.shape, 2, 4);
    std::vector<bool> nonFinite(perTap);
    for (int64_t i = 0, size = want.size(); i < size; ++i)
        nonFinite[i % perTap] = nonFinite[i % perTap] || !std::isfinite(want.at(i));
    std::vector<double> values(got.size());
    for (int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = (std::isnan(got.at(i)) && nonFinite[i % perTap] ? want : got).at(i);
    return {got.shape, values};
}

/// Returns the unit roundoff that the tolerance is a multiple of. Where each gate of an RNN cell is rounded to the
/// state format, eight of that format's roundoffs cover the differences.
double roundoffOf(const Operation& operation, const Program& program) {
    const double roundoff = (needsDouble(operation, program.tensors()) ? kFloat64 : kFloat32).unitRoundoff();
    // A last bit of an exponential may tip the rounding of one attention weight.
    const auto withScores = [&](const Attention& attention) {
        return attention.scoreFormat ? std::max(roundoff, attention.scoreFormat->unitRoundoff() / 32) : roundoff;
    };
    if (const auto* op = std::get_if<Sdpa>(&operation)) return withScores(op->params);
    if (const auto* op = std::get_if<SdpaGrad>(&operation)) return withScores(op->params);
    const auto* const forward = std::get_if<Rnn>(&operation);
    const auto* const backward = std::get_if<RnnGrad>(&operation);
    const Recurrence* const recurrence = forward != nullptr    ? &forward->params
                                         : backward != nullptr ? &backward->params
                                                               : nullptr;
    return recurrence != nullptr && recurrence->roundsEachStep
               ? std::max(roundoff, recurrence->stateFormat.unitRoundoff() / 4)
               : roundoff;
}

std::map<TensorId, Array> inputsOf(const Case& tested, Values values) {
    Program program = tested.program;
    std::map<TensorId, Array> given;
    for (const auto& [id, fill] : tested.fills) {
        given[id] = fillValues(program.type(id), fill, values, RandomKey(id).with(tested.name));
    }
    if (program.scalars() < tested.program.tensors().size()) {
        const StepScalars now{.lossScale = 8, .learningRate = 0.05, .iteration = 2, .step = 4, .firstRow = 3};
        const auto scalars = std::bit_cast<std::array<double, sizeof(now) / sizeof(double)>>(now);
        given[program.scalars()] = {StepScalars::type().shape, std::vector(scalars.begin(), scalars.end())};
    }
    return given;
}

/// A case, and the values to run it on.
struct Trial {
    Case tested;
    Format format;
    std::vector<Values> values;
};

void forEachTrial(const BackendInfo& info, Thoroughness thoroughness, const std::function<void(const Trial&)>& use) {
    using enum Values;
    const bool isQuick = thoroughness == Thoroughness::Quick;
    const auto values = isQuick ? std::vector{Ordinary, NotFinite} : std::vector{Ordinary, Huge, Tiny, NotFinite};
    for (const Format format : {kFloat32, kBfloat16, kFloat16, kFloat8E4m3, kFloat64}) {
        const bool isCommon = format != kFloat8E4m3 && format != kFloat64;
        if (isQuick && !isCommon) break;
        for (Case& tested : conformance::cases(format)) use({std::move(tested), format, values});
        if (!isCommon || !info.isGpu) continue;
        // Large cases are slow on the reference, so they get one fill: ordinary values with three non-finite ones.
        for (Case& tested : conformance::largeCases(format)) use({std::move(tested), format, {NotFinite}});
    }
}

void compare(const Trial& trial, Backend& backend, ConformanceReport& report) {
    const auto& [tested, format, allValues] = trial;
    const Program& program = tested.program;
    const std::unique_ptr<Backend> reference = makeReferenceBackend();
    CompiledCase actual(backend, program), expected(*reference, program), unrounded(*reference, program, false);
    for (const Values values : allValues) {
        const std::map<TensorId, Array> given = inputsOf(tested, values);
        for (CompiledCase* each : {&actual, &expected, &unrounded}) each->run(given);
        for (const auto& [operation, origin] : program.instructions) {
            const double roundoff = roundoffOf(operation, program);
            for (const TensorId id : writesOf(operation)) {
                ++report.checks;
                const Array want = expected.read(id);
                const auto* conv = std::get_if<Conv>(&operation);
                const bool padded = conv != nullptr && conv->pass == Conv::Pass::KernelGradient;
                const Array got = padded ? withoutNanFromPadding(actual.read(id), want) : actual.read(id);
                auto failure = isExact(operation)
                                   ? firstDifference(got, want, want, program.type(id), 0)
                                   : firstDifference(got, want, unrounded.read(id), program.type(id), roundoff);
                if (actual.wroteOutside(id)) failure = "it writes outside its result";
                if (failure) {
                    report.failures.push_back(fmt::format("{} ({}) in {} on {} values: {}", nameOf(operation),
                                                          tested.name, format.name(),
                                                          kValueNames.at(static_cast<size_t>(values)), *failure));
                }
            }
        }
    }
}

ConformanceReport check(const Trial& trial, Backend& backend) {
    ConformanceReport report;
    try {
        compare(trial, backend, report);
    } catch (const std::runtime_error& error) {
        ++report.checks;
        report.hadErrors = true;
        report.failures.push_back(fmt::format("{} ({}) in {}: {}",
                                              nameOf(trial.tested.program.instructions.front().operation),
                                              trial.tested.name, trial.format.name(), error.what()));
    }
    return report;
}

void addTo(ConformanceReport& total, const ConformanceReport& part) {
    total.checks += part.checks;
    total.hadErrors |= part.hadErrors;
    total.failures.insert(total.failures.end(), part.failures.begin(), part.failures.end());
}

}  // namespace

ConformanceReport checkConformance(Backend& backend, Thoroughness thoroughness, const ConformanceProgress& progress) {
    ConformanceReport report;
    forEachTrial(backend.info(), thoroughness, [&](const Trial& trial) {
        const ConformanceReport own = check(trial, backend);
        addTo(report, own);
        if (progress) progress(trial.format, own);
    });
    return report;
}

ConformanceReport checkAndTurnOffFailingPaths(Backend& backend, Thoroughness thoroughness) {
    std::vector<std::string> turnedOff;
    backend.turnOff(turnedOff);
    // What stands in for a path has to pass the earlier cases too, so the suite is repeated until nothing changes.
    while (true) {
        ConformanceReport report{.turnedOff = turnedOff};
        forEachTrial(backend.info(), thoroughness, [&](const Trial& trial) {
            ConformanceReport best = check(trial, backend);
            for (const std::string& path : backend.fastPaths()) {
                if (best.failures.empty() || std::ranges::count(turnedOff, path) > 0) continue;
                turnedOff.push_back(path);
                backend.turnOff(turnedOff);
                // An error ends a case at once, and so counts as the failure of all its checks.
                const ConformanceReport without = check(trial, backend);
                if (!without.hadErrors && (best.hadErrors || without.failures.size() < best.failures.size())) {
                    best = without;
                } else {
                    turnedOff.pop_back();
                    backend.turnOff(turnedOff);
                }
            }
            addTo(report, best);
        });
        if (report.turnedOff == turnedOff) return report;
    }
}

}  // namespace mantissa
