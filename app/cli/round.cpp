#include <iostream>

#include "app/cli/commands.h"
#include "app/jobs/array_rounding.h"
#include "engine/io/array_files.h"
#include "engine/io/json.h"
#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "engine/numerics/number.h"

namespace mantissa::cli {
namespace {

/// What --format and the options beside it ask for.
class Target {
public:
    explicit Target(const Options& options)
        : rule_(RoundingRule::standard(within("--rounding", [&] { return kRoundingModes.parse(options.rounding); }))),
          key_(options.seed.value_or(0)) {
        rule_.saturates |= options.saturate;
        rule_.flushes = options.flush;
        if (const auto operands = kOperandFormats.find(options.format)) {
            quantization_ = quantizationOf(*operands);
        } else {
            quantization_.element = within("--format", [&] { return Format::parse(options.format); });
        }
        if (isScaled() && (rule_.mode != RoundingMode::Nearest || rule_.flushes))
            refuse("{} always rounds to nearest and keeps subnormals. Leave out --rounding and --flush.",
                   options.format);
    }

    bool isScaled() const { return quantization_.scaling != Quantization::Scaling::None; }
    Format element() const { return quantization_.element; }

    Array apply(const NamedArray& given) const {
        if (isScaled()) return quantizeArray(given.array, quantization_);
        return roundArray(given.array, element(), rule_, key_.with(given.name));
    }

private:
    Quantization quantization_;
    RoundingRule rule_;
    RandomKey key_;
};

void roundFile(const Path& data, const Target& target, const Options& options) {
    std::vector<NamedArray> arrays =
        extensionOf(data) == ".npz" ? loadNpz(data) : std::vector<NamedArray>{{data.stem().string(), loadArray(data)}};
    std::vector<std::string> names(arrays.size());
    std::ranges::transform(arrays, names.begin(), &NamedArray::name);
    // Rounded weights keep the coding of their data, which is in the archive's comment.
    const std::string comment = extensionOf(data) == ".npz" ? ZipReader(data, "an archive").comment() : "";
    const OutputFile out(options.out, kindOfArrays(names, comment), {data});
    for (NamedArray& each : arrays) each.array = target.apply(each);
    out.writeWith([&](const Path& draft) { saveNpz(draft, arrays, comment); });
    for (const auto& [name, array] : arrays) {
        const JsonFields fields{{"array", name}, {"shape", Value::List(array.shape.begin(), array.shape.end())}};
        std::cout << (options.json ? jsonLine(fields)
                                   : fmt::format("Wrote {} {} to {}.", name, describe(array.shape), options.out))
                  << '\n';
    }
}

void roundNumbers(const std::vector<double>& numbers, const Target& target, bool json) {
    const Array rounded = target.apply({"", {{std::ssize(numbers)}, numbers}});
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        JsonFields fields{{"value", numbers[i]}, {"rounded", rounded.at(i)}, {"error", rounded.at(i) - numbers[i]}};
        if (!target.isScaled()) {
            const Bits bits = bitsOf(rounded.at(i), target.element());
            fields.emplace_back("bits", fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa));
        }
        std::cout << (json ? jsonLine(fields) : exactDigits(rounded.at(i))) << '\n';
    }
}

}  // namespace

int round(const Options& options) {
    const Target target(options);
    std::vector<double> numbers;
    for (const std::string& given : options.numbers) {
        if (given == "--") continue;
        if (given.starts_with("--")) refuse("there is no option {}. See `mantissa round --help`.", given);
        numbers.push_back(parseNumber(given));
    }
    if (numbers.empty() != options.data.has_value())
        refuse("give either numbers, or --data and --out. See `mantissa round --help`.");
    options.data ? roundFile(*options.data, target, options) : roundNumbers(numbers, target, options.json);
    return 0;
}

}  // namespace mantissa::cli
