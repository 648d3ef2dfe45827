#include <algorithm>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/options/common_options.h"
#include "app/jobs/array_rounding.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/json.h"
#include "engine/io/output_file.h"
#include "engine/io/project/project_file.h"
#include "engine/io/zip_archive.h"
#include "engine/numerics/number_representation.h"

namespace mantissa::cli {
namespace {

struct RoundOptions {
    std::string format;
    std::optional<std::string> operand;
    std::optional<std::string> rounding;
    bool saturate = false;
    bool flush = false;
    std::optional<int64_t> seed;
    std::optional<std::string> data;
    std::string out;
    bool json = false;
    std::vector<std::string> numbers;

    void declare(ArgumentParser& parser) {
        parser.option("--format", "F", &format, "A format, such as bfloat16 or e6m3, or a recipe, such as mxfp8")
            .required();
        parser.option("--operand", "NAME", &operand,
                      "Which of a recipe's operands, such as fprop.weight. Default: fprop.input");
        parser.option("--rounding", "MODE", &rounding,
                      "nearest, stochastic or zero. Default: nearest, or the operand's own");
        parser.flag("--saturate", &saturate, "Hold finite values to the format's range");
        parser.flag("--flush", &flush, "Turn subnormal results into zero");
        parser.integer("--seed", &seed, 0, kMaxSeed, "Decides stochastic rounding");
        parser.option("--data", "PATH", &data, "An .npz, .npy or IDX file");
        parser.option("--out", "PATH", &out, "The .npz file to write").needs("--data");
        parser.find("--data").needs("--out");
        declareJson(parser, json);
        // The numbers cannot be positional arguments, because the parser would take -inf and -.5 for options.
        parser.collectUnknown(&numbers, "Give numbers as further arguments: 0.1 -6e-8 2^-14 1/3 inf");
    }
};

/// Rounds arrays as the options specify.
class ArrayQuantizer {
public:
    explicit ArrayQuantizer(const RoundOptions& options) : key_(options.seed.value_or(0)) {
        const std::string_view name = options.format;
        if (findRecipe(name.substr(0, name.find('+'))) != nullptr) {
            const OperandRole role = options.operand
                                         ? within("--operand", [&] { return kOperandNames.parse(*options.operand); })
                                         : OperandRole::FpropInput;
            quantization_ = within("--format", [&] { return parseRecipe(name); })[role];
        } else {
            quantization_.element = within("--format", [&] { return Format::parse(name); });
            if (options.operand) refuse("--operand is for a recipe, but {} is a format.", name);
        }
        if (options.rounding)
            quantization_.rounding = within("--rounding", [&] { return kRoundingModes.parse(*options.rounding); });
        rule_ = RoundingRule::standard(quantization_.rounding);
        rule_.saturates |= options.saturate;
        rule_.flushes = options.flush;
        if (isScaled() && rule_.flushes) refuse("{} always keeps subnormals. Leave out --flush.", name);
    }

    bool isScaled() const { return quantization_.isScaled(); }
    Format element() const { return quantization_.element; }

    Array apply(const NamedArray& given) const {
        if (isScaled()) return quantizeArray(given.array, quantization_, key_.with(given.name));
        return roundArray(given.array, element(), rule_, key_.with(given.name));
    }

private:
    Quantization quantization_;
    RoundingRule rule_;
    RandomKey key_;
};

void roundFile(const Path& data, const ArrayQuantizer& quantizer, const RoundOptions& options) {
    const bool isNpz = hasExtensionOf(FileKind::Npz, data);
    std::vector<NamedArray> arrays =
        isNpz ? loadNpz(data) : std::vector<NamedArray>{{data.stem().string(), loadArray(data)}};
    std::vector<std::string> names(arrays.size());
    std::ranges::transform(arrays, names.begin(), &NamedArray::name);
    // The archive's comment holds the fitted preprocessing of the weights, which the rounded weights need too.
    const std::string comment = isNpz ? ZipReader(data, "an archive").comment() : "";
    const OutputFile out(options.out, kindOfArrays(names, comment), {data});
    for (NamedArray& named : arrays) named.array = quantizer.apply(named);
    out.writeWith([&](const Path& temporary) { saveNpz(temporary, arrays, comment); });
    for (const auto& [name, array] : arrays) {
        const JsonFields fields{{"array", name}, {"shape", Value::List(array.shape.begin(), array.shape.end())}};
        std::cout << (options.json ? jsonLine(fields)
                                   : fmt::format("Wrote {} {} to {}.", name, describe(array.shape), options.out))
                  << '\n';
    }
}

void roundNumbers(const std::vector<double>& numbers, const ArrayQuantizer& quantizer, bool json) {
    const Array rounded = quantizer.apply({"", {{std::ssize(numbers)}, numbers}});
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        JsonFields fields{{"value", numbers[i]}, {"rounded", rounded.at(i)}, {"error", rounded.at(i) - numbers[i]}};
        if (!quantizer.isScaled()) {
            const Bits bits = bitsOf(rounded.at(i), quantizer.element());
            fields.emplace_back("bits", fmt::format("{} {} {}", bits.sign, bits.exponent, bits.mantissa));
        }
        std::cout << (json ? jsonLine(fields) : exactDigits(rounded.at(i))) << '\n';
    }
}

int runRound(const RoundOptions& options) {
    const ArrayQuantizer quantizer(options);
    std::vector<double> numbers;
    for (const std::string& given : options.numbers) {
        if (given == "--") continue;
        if (given.starts_with("--")) refuse("there is no option {}. See `mantissa round --help`.", given);
        numbers.push_back(parseNumber(given));
    }
    if (numbers.empty() != options.data.has_value())
        refuse("give either numbers, or --data and --out. See `mantissa round --help`.");
    options.data ? roundFile(*options.data, quantizer, options) : roundNumbers(numbers, quantizer, options.json);
    return 0;
}

}  // namespace

Command roundCommand() {
    return makeCommand("round", "Round numbers, or every array in a file, to a format", runRound);
}

}  // namespace mantissa::cli
