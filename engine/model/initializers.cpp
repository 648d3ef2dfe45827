#include "engine/model/initializers.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

#include "engine/model/config_schema.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using enum FieldKind;
using Values = std::vector<float>;

/// What an initialiser is asked to fill.
struct FillRequest {
    const Settings& settings;
    const Shape& shape;
    RandomKey key;

    template <class Draw>
    Values generate(const Draw& draw) const {
        Values values(elementCount(shape));
        for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = static_cast<float>(draw(key.with(i)));
        return values;
    }
};

/// Returns a standard normal draw, by the Box-Muller transform.
double normal(RandomKey key) {
    return std::sqrt(-2 * std::log1p(-key.uniform())) * std::cos(2 * std::numbers::pi * key.with(0).uniform());
}

/// Returns a normal draw, repeated until it lies within two standard deviations.
double truncatedNormal(RandomKey key) {
    for (int64_t attempt = 1;; ++attempt) {
        const double draw = normal(key.with(attempt));
        if (std::abs(draw) <= 2) return draw;
    }
}

/// Keras's VarianceScaling, of which the Glorot, He and LeCun initialisers are special cases.
Values varianceScaling(const FillRequest& request, double scale, std::string_view mode, std::string_view distribution) {
    const Shape& shape = request.shape;
    const auto fanOf = [&](size_t fromEnd) {
        if (shape.size() < 2) return static_cast<double>(elementCount(shape));
        return static_cast<double>(elementCount(shape, 0, shape.size() - 2) * shape[shape.size() - fromEnd]);
    };
    const double fan = mode == "fan_in" ? fanOf(2) : mode == "fan_out" ? fanOf(1) : (fanOf(1) + fanOf(2)) / 2;
    const double stddev = std::sqrt(scale / std::max(1.0, fan));
    if (distribution == "uniform") {
        return request.generate([&](RandomKey key) { return (2 * key.uniform() - 1) * std::numbers::sqrt3 * stddev; });
    }
    if (distribution == "untruncated_normal")
        return request.generate([&](RandomKey key) { return normal(key) * stddev; });
    constexpr double kStddevAfterTruncation = 0.87962566103423978;
    return request.generate([&](RandomKey key) { return truncatedNormal(key) * stddev / kStddevAfterTruncation; });
}

/// Orthonormalises normal draws by the Gram-Schmidt process: the columns of a tall matrix, or the rows of a wide one.
Values orthogonal(const FillRequest& request) {
    if (request.shape.size() < 2) refuse("Orthogonal needs a variable with at least two axes.");
    const int64_t columns = request.shape.back(), rows = elementCount(request.shape) / columns;
    const int64_t count = std::min(rows, columns), length = std::max(rows, columns);
    const Values draws = request.generate(normal);
    std::vector<double> basis(draws.begin(), draws.end());
    const double gain = request.settings.real("gain");
    Values values(draws.size());
    for (int64_t v = 0; v < count; ++v) {
        double* const vector = basis.data() + v * length;
        for (const double* earlier = basis.data(); earlier != vector; earlier += length) {
            const double overlap = std::transform_reduce(vector, vector + length, earlier, 0.0);
            for (int64_t i = 0; i < length; ++i) vector[i] -= overlap * earlier[i];
        }
        const double norm = std::sqrt(std::transform_reduce(vector, vector + length, vector, 0.0));
        for (int64_t i = 0; i < length; ++i) {
            vector[i] /= norm;
            values[rows >= columns ? i * columns + v : v * columns + i] = static_cast<float>(gain * vector[i]);
        }
    }
    return values;
}

Values identity(const FillRequest& request) {
    if (request.shape.size() != 2) refuse("Identity needs a variable with two axes.");
    Values values(elementCount(request.shape));
    for (int64_t i = 0; i < std::ranges::min(request.shape); ++i) {
        values[i * request.shape[1] + i] = static_cast<float>(request.settings.real("gain"));
    }
    return values;
}

struct InitializerSpec {
    std::string className;
    Fields fields;
    std::function<Values(const FillRequest&)> draw;
};

std::vector<InitializerSpec> makeInitializers() {
    const Fields seeded{{"seed", Integer, nullptr, "Draws these values whatever the run's seed."},
                        {"input_axes", Unsupported},
                        {"output_axes", Unsupported}};
    const Fields gain{{"gain", Real, 1.0, "A factor on every value."}};
    const Fields normalFields{{"mean", Real, 0.0, "The centre."}, {"stddev", Real, 0.05, "The standard deviation.", 0}};
    const auto filled = [](double value) {
        return [=](const FillRequest& r) { return Values(elementCount(r.shape), static_cast<float>(value)); };
    };
    const auto scaled = [](double scale, const char* mode, const char* distribution) {
        return [=](const FillRequest& r) { return varianceScaling(r, scale, mode, distribution); };
    };
    const auto withMeanAndStddev = [](double (*draw)(RandomKey)) {
        return [=](const FillRequest& r) {
            const double mean = r.settings.real("mean"), stddev = r.settings.real("stddev");
            return r.generate([&](RandomKey key) { return mean + stddev * draw(key); });
        };
    };
    return {
        {"Zeros", {}, filled(0)},
        {"Ones", {}, filled(1)},
        {"Constant",
         {{"value", Real, 0.0, "The value of every element."}},
         [=](const FillRequest& r) { return filled(r.settings.real("value"))(r); }},
        {"RandomUniform",
         seeded + Fields{{"minval", Real, -0.05, "The lowest value."}, {"maxval", Real, 0.05, "The highest value."}},
         [](const FillRequest& r) {
             const double low = r.settings.real("minval"), high = r.settings.real("maxval");
             return r.generate([&](RandomKey key) { return std::lerp(low, high, key.uniform()); });
         }},
        {"RandomNormal", seeded + normalFields, withMeanAndStddev(normal)},
        {"TruncatedNormal", seeded + normalFields, withMeanAndStddev(truncatedNormal)},
        {"VarianceScaling",
         seeded + Fields{{"scale", Real, 1.0, "The variance times the fan.", 0},
                         choiceField("mode", "fan_in", "Which fan.", {"fan_in", "fan_out", "fan_avg"}),
                         choiceField("distribution", "truncated_normal", "What to draw from.",
                                     {"truncated_normal", "normal", "untruncated_normal", "uniform"})},
         [](const FillRequest& r) {
             return varianceScaling(r, r.settings.real("scale"), r.settings.choice("mode"),
                                    r.settings.choice("distribution"));
         }},
        {"GlorotUniform", seeded, scaled(1, "fan_avg", "uniform")},
        {"GlorotNormal", seeded, scaled(1, "fan_avg", "truncated_normal")},
        {"HeUniform", seeded, scaled(2, "fan_in", "uniform")},
        {"HeNormal", seeded, scaled(2, "fan_in", "truncated_normal")},
        {"LecunUniform", seeded, scaled(1, "fan_in", "uniform")},
        {"LecunNormal", seeded, scaled(1, "fan_in", "truncated_normal")},
        {"Orthogonal", seeded + gain, orthogonal},
        {"Identity", gain, identity},
    };
}

}  // namespace

const std::vector<ClassSpec<size_t>>& initializerClasses() {
    static const std::vector<ClassSpec<size_t>> classes = [] {
        std::vector<ClassSpec<size_t>> all;
        for (const InitializerSpec& spec : makeInitializers()) all.push_back({spec.className, all.size(), spec.fields});
        return all;
    }();
    return classes;
}

Array initialValues(const Value& initializer, const Shape& shape, RandomKey key) {
    static const std::vector<InitializerSpec> specs = makeInitializers();
    const ClassConfig chosen = ClassConfig::from(initializer);
    const InitializerSpec& spec = findClass(specs, "initialiser", chosen.className);
    const Settings settings(spec.fields, chosen.config);
    if (chosen.config.contains("seed") && settings.has("seed")) key = RandomKey().with(settings.integer("seed"));
    return {shape, spec.draw({settings, shape, key})};
}

}  // namespace mantissa
