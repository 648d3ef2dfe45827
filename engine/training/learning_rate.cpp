#include "engine/training/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mantissa {
namespace {

using enum FieldKind;

constexpr const char* kInitial = "initial_learning_rate";

Schedule constant(double rate) {
    return [rate](double) { return rate; };
}

/// Falls from 1 to 0 as `fraction` goes from 0 to 1.
double halfCosine(double fraction) {
    return (1 + std::cos(std::numbers::pi * fraction)) / 2;
}

/// Returns a function that gives the number of times that decay_steps have passed.
Schedule periods(const Settings& settings) {
    return [steps = settings.real("decay_steps"), staircase = settings.flag("staircase")](double i) {
        return staircase ? std::floor(i / steps) : i / steps;
    };
}

Schedule piecewiseConstant(const Settings& settings) {
    const std::vector<double> boundaries = settings.reals("boundaries"), values = settings.reals("values");
    if (values.size() != boundaries.size() + 1)
        refuse("it has {} values, but needs {}: one more than its boundaries.", values.size(), boundaries.size() + 1);
    if (!std::ranges::is_sorted(boundaries)) refuse("its boundaries must be in rising order.");
    return [=](double i) { return values[std::ranges::lower_bound(boundaries, i) - boundaries.begin()]; };
}

Schedule exponential(const Settings& settings) {
    return [first = settings.real(kInitial), factor = settings.real("decay_rate"),
            passed = periods(settings)](double i) { return first * std::pow(factor, passed(i)); };
}

Schedule inverseTime(const Settings& settings) {
    return [first = settings.real(kInitial), factor = settings.real("decay_rate"),
            passed = periods(settings)](double i) { return first / (1 + factor * passed(i)); };
}

Schedule cosine(const Settings& settings) {
    const bool warms = settings.has("warmup_target");
    const double first = settings.real(kInitial), peak = warms ? settings.real("warmup_target") : first;
    const double warmup = warms ? settings.real("warmup_steps") : 0;
    return [=, steps = settings.real("decay_steps"), floor = settings.real("alpha")](double i) {
        if (i < warmup) return std::lerp(first, peak, i / warmup);
        return peak * std::lerp(floor, 1.0, halfCosine(std::min(1.0, (i - warmup) / steps)));
    };
}

Schedule cosineWithRestarts(const Settings& settings) {
    return [first = settings.real(kInitial), steps = settings.real("first_decay_steps"), tMul = settings.real("t_mul"),
            mMul = settings.real("m_mul"), floor = settings.real("alpha")](double i) {
        constexpr double kSlack = 1e-9;  // Rounding must not put off a restart that falls on this very update.
        const double passed = i / steps;
        const double restarts =
            std::floor(kSlack + (tMul == 1 ? passed : std::log1p(passed * (tMul - 1)) / std::log(tMul)));
        const double length = std::pow(tMul, restarts), start = tMul == 1 ? restarts : (length - 1) / (tMul - 1);
        return first * std::lerp(floor, 1.0, std::pow(mMul, restarts) * halfCosine((passed - start) / length));
    };
}

Schedule polynomial(const Settings& settings) {
    return [first = settings.real(kInitial), last = settings.real("end_learning_rate"),
            steps = settings.real("decay_steps"), power = settings.real("power"),
            cycles = settings.flag("cycle")](double i) {
        const double length = cycles ? steps * std::max(1.0, std::ceil(i / steps)) : steps;
        return std::lerp(last, first, std::pow(1 - std::min(1.0, i / length), power));
    };
}

Schedule makeSchedule(const Value& rate) {
    if (rate.isNumber()) return constant(rate.number());
    const ClassConfig given = ClassConfig::from(rate);
    const ScheduleClass& spec = findClass(scheduleClasses(), "schedule", given.className);
    return spec.kind(Settings(spec.fields, given.config));
}

}  // namespace

const std::vector<ScheduleClass>& scheduleClasses() {
    static const std::vector<ScheduleClass> classes = [] {
        const Field name{"name", Ignored},
            first = required({kInitial, Real, 0.001, "The rate at the first update.", 0});
        const Field steps = required({"decay_steps", Real, 1000, "The steps that the decay is measured over.", 1});
        const Field floor{"alpha", Real, 0.0, "The lowest rate, as a share of the highest.", 0};
        const Fields decay{name,
                           first,
                           steps,
                           required({"decay_rate", Real, 0.5, "How strongly the rate falls.", 0}),
                           {"staircase", Flag, false, "Whether it falls only once in every decay_steps."}};
        return std::vector<ScheduleClass>{
            {"PiecewiseConstantDecay",
             piecewiseConstant,
             {name, required({"boundaries", Reals, Value::List{1000}, "The last update under each rate, from 0.", 0}),
              required({"values", Reals, Value::List{0.001, 0.0001}, "The rates: one more than the boundaries.", 0})}},
            {"ExponentialDecay", exponential, decay},
            {"CosineDecay",
             cosine,
             {name,
              first,
              steps,
              floor,
              {"warmup_target", Real, nullptr, "A rate to climb to before the decay begins.", 0},
              {"warmup_steps", Real, 0, "The steps that the climb takes.", 0}}},
            {"CosineDecayRestarts",
             cosineWithRestarts,
             {name,
              first,
              required({"first_decay_steps", Real, 1000, "The steps until the first restart.", 1}),
              {"t_mul", Real, 2.0, "Each period is this many times the one before.", 1},
              {"m_mul", Real, 1.0, "Each period starts at this share of the one before.", 0},
              floor}},
            {"PolynomialDecay",
             polynomial,
             {name,
              first,
              steps,
              {"end_learning_rate", Real, 1e-4, "The rate once the decay is over.", 0},
              {"power", Real, 1.0, "1 for a straight line.", 0},
              {"cycle", Flag, false, "Whether the decay is stretched each time that it ends."}}},
            {"InverseTimeDecay", inverseTime, decay},
        };
    }();
    return classes;
}

LearningRate::LearningRate(double rate) : schedule_(constant(rate)) {}

LearningRate::LearningRate(const TrainingConfig& training, int64_t stepsPerEpoch) : warmup_(training.warmupSteps) {
    const Value rate = optimizerSettings(training.optimizer).value("learning_rate");
    schedule_ = within("the optimizer's learning_rate", [&] { return makeSchedule(rate); });
    const double updatesPerEpoch =
        static_cast<double>(stepsPerEpoch) / static_cast<double>(optimizerRule(training.optimizer).batchesPerUpdate);
    for (const RateChange& change : training.rateChanges)
        factors_[std::llround(change.afterEpochs * updatesPerEpoch)] = change.factor;
}

double LearningRate::at(int64_t iteration, int64_t scheduleStepsPerUpdate) const {
    const double rate = iteration < warmup_
                            ? schedule_(0) * static_cast<double>(iteration + 1) / static_cast<double>(warmup_)
                            : schedule_(static_cast<double>((iteration - warmup_ + 1) * scheduleStepsPerUpdate - 1));
    const auto next = factors_.upper_bound(iteration);
    return next == factors_.begin() ? rate : rate * std::prev(next)->second;
}

}  // namespace mantissa
