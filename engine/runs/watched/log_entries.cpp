#include "engine/runs/watched/log_entries.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "engine/ops/probe_operations.h"
#include "engine/project/project.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

constexpr int64_t kMaxRanks = 1 << 16, kMaxValues = int64_t{1} << 32;

constexpr Names<Fault::Source, 4> kFaultSources{"source",
                                                {{{Fault::Source::Weight, "weights"},
                                                  {Fault::Source::Data, "data"},
                                                  {Fault::Source::Module, "module"},
                                                  {Fault::Source::Gradients, "gradients"}}}};

double loggedNumber(const JsonCursor& json) {
    if (json.value() == Value("nan")) return NAN;
    if (json.value() == Value("inf")) return INFINITY;
    return json.value() == Value("-inf") ? -INFINITY : json.number();
}

std::optional<double> optionalLoggedNumber(const JsonCursor& json) {
    return json ? std::optional(loggedNumber(json)) : std::nullopt;
}

JobHeader parseJobHeader(const JsonCursor& line) {
    if (const int64_t version = line[kJobLogKey].integer(1, kMaxCount); version > kJobLogVersion)
        refuse("it was written by a newer Mantissa, in format {}. This one reads up to {}.", version, kJobLogVersion);
    const int64_t ranks = line["ranks"].integer(1, kMaxRanks);
    return {line["job"].string(),
            line["rank"].integer(0, ranks - 1),
            ranks,
            line["title"].string(),
            line["name"] ? line["name"].string() : "",
            line["model"].string(),
            kFrameworks.parse(line["framework"].string()),
            Policy::parse(line["policy"].string()),
            kLossScaleModes.parse(line["loss_scaling"].string()),
            line["steps"] ? line["steps"].integer(0, kMaxCount) : 0,
            line["batch_size"] ? line["batch_size"].integer(1, kMaxCount) : 1,
            line["seed"] ? line["seed"].integer(0, kMaxSeed) : 0,
            line["device"].string(),
            line["machine"].config()};
}

Fault parseFault(const JsonCursor& json) {
    return {kFaultSources.parse(json["source"].string()),
            kStepPasses.parse(json["pass"].string()),
            json["order"].integer(0, kMaxCount),
            json["module"].string(),
            json["tensor"].string(),
            Format::parse(json["dtype"].string()),
            json["nan"].flag(),
            json["leaf"].flag(),
            optionalLoggedNumber(json["replayed"])};
}

ExponentCounts parseExponents(const JsonCursor& json, Format format) {
    if (!json) return {};
    constexpr int kLowest = ExponentHistogram::kLowestExponent, kHighest = ExponentHistogram::kHighestExponent;
    ExponentCounts values{.lowest = static_cast<int>(json["lowest"].integer(kLowest, kHighest)),
                          .zeros = json["zeros"].integer(0, kMaxValues),
                          .notFinite = json["not_finite"].integer(0, kMaxValues),
                          .largest = std::abs(loggedNumber(json["largest"]))};
    for (const JsonCursor& count : json["counts"].items()) values.counts.push_back(count.integer(0, kMaxValues));
    if (values.lowest + std::ssize(values.counts) > kHighest + 1) json["counts"].refuseAsNot("within float32's range");
    countLossesIn(format, values);
    return values;
}

LayerStatistics parseModule(const JsonCursor& json) {
    const Format compute = Format::parse(json["dtype"].string()), weights = Format::parse(json["weights"].string());
    return {.layer = json["name"].string(),
            .policy = {weights, compute},
            .outputError = optionalLoggedNumber(json["output_error"]),
            .gradientError = optionalLoggedNumber(json["gradient_error"]),
            .gradientCosine = optionalLoggedNumber(json["gradient_cosine"]),
            .gradientNorm = optionalLoggedNumber(json["gradient_norm"]),
            .lostUpdates = optionalLoggedNumber(json["lost_updates"]),
            .outputs = parseExponents(json["outputs"], compute),
            .gradients = parseExponents(json["gradients"], compute),
            .updates = parseExponents(json["updates"], weights),
            .addedError = optionalLoggedNumber(json["added_error"])};
}

LoggedStep parseLoggedStep(const JsonCursor& line) {
    const double scale = line["loss_scale"] ? loggedNumber(line["loss_scale"]) : 1;
    LoggedStep step{{.step = line["step"].integer(1, kMaxCount),
                     .loss = loggedNumber(line["loss"]),
                     .lossScale = scale,
                     .learningRate = loggedNumber(line["learning_rate"]),
                     .skipped = line["skipped"] && line["skipped"].flag(),
                     .milliseconds = line["ms"].number(0, 1e12),
                     .lostUpdates = optionalLoggedNumber(line["lost_updates"])},
                    optionalLoggedNumber(line["next_loss_scale"]).value_or(scale)};
    if (line["fault"]) step.fault = parseFault(line["fault"]);
    step.isUnexamined = line["unexamined"] && line["unexamined"].flag();
    if (!line["modules"]) return step;
    ProbeRecord& probe = step.probe.emplace(ProbeRecord{step.record.step, scale});
    for (const JsonCursor& module : line["modules"].items()) probe.layers.push_back(parseModule(module));
    return step;
}

ValidationRecord parseValidation(const JsonCursor& json) {
    ValidationRecord validation{.metrics = {{MetricKind::Loss, loggedNumber(json["loss"])}}};
    if (json["accuracy"]) validation.metrics.push_back({MetricKind::Accuracy, loggedNumber(json["accuracy"])});
    return validation;
}

void mergeFaults(Fault& fault, const Fault& other) {
    const auto whenOf = [](const Fault& f) {
        return std::tuple(f.source == Fault::Source::Gradients, f.pass, f.source, f.order);
    };
    if (std::tie(fault.source, fault.pass, fault.module) == std::tie(other.source, other.pass, other.module)) {
        std::ranges::copy(other.ranks, std::back_inserter(fault.ranks));
    } else if (whenOf(other) < whenOf(fault)) {
        fault = other;
    }
}

/// The histograms add up. Of each other figure, the worst rank's counts.
void mergeProbes(ProbeRecord& probe, const ProbeRecord& other) {
    std::map<std::string, size_t> indices;
    for (const LayerStatistics& layer : probe.layers) indices.emplace(layer.layer, indices.size());
    for (const LayerStatistics& more : other.layers) {
        const auto found = indices.find(more.layer);
        if (found == indices.end()) {
            probe.layers.push_back(more);
            continue;
        }
        LayerStatistics& layer = probe.layers[found->second];
        layer.outputs += more.outputs;
        layer.gradients += more.gradients;
        layer.updates += more.updates;
        for (const auto figure :
             {&LayerStatistics::outputError, &LayerStatistics::gradientError, &LayerStatistics::gradientNorm,
              &LayerStatistics::lostUpdates, &LayerStatistics::addedError})
            layer.*figure = std::max(layer.*figure, more.*figure);
        if (more.gradientCosine)
            layer.gradientCosine = std::min(layer.gradientCosine.value_or(1), more.gradientCosine.value_or(1));
    }
}

}  // namespace

void LoggedStep::merge(const LoggedStep& other, int64_t count) {
    record.loss = (record.loss * static_cast<double>(count) + other.record.loss) / static_cast<double>(count + 1);
    record.skipped |= other.record.skipped;
    if (fault && other.fault) mergeFaults(*fault, *other.fault);
    if (!fault) fault = other.fault;
    if (probe && other.probe) mergeProbes(*probe, *other.probe);
    if (!probe) probe = other.probe;
}

LogEntry parseLogEntry(const JsonCursor& line) {
    if (line[kJobLogKey]) return parseJobHeader(line);
    if (line["step"]) return parseLoggedStep(line);
    if (line["validation"]) return parseValidation(line["validation"]);
    if (line["notice"]) return JobNotice{line["notice"].string()};
    if (!line["end"]) refuse("this is neither a step, a validation, a notice nor the job's end.");
    const RunStatus status = kRunStatuses.parse(line["end"].string());
    if (status == RunStatus::Running) line["end"].refuseAsNot("finished, stopped or failed");
    return JobEnd{status, line["reason"] ? line["reason"].string() : ""};
}

void countLossesIn(Format format, ExponentCounts& values, int shift) {
    values.overflowed = values.subnormal = values.flushed = 0;
    const int lowestKept = format.minExponent() - format.mantissaBits - 1;  // Half the smallest subnormal rounds up.
    for (int exponent = values.lowest + shift; const int64_t count : values.counts) {
        if (exponent > format.maxExponent()) values.overflowed += count;
        if (exponent < format.minExponent()) (exponent < lowestKept ? values.flushed : values.subnormal) += count;
        ++exponent;
    }
    // The format's limit lies inside its last exponent, and an infinity has none.
    if (std::ldexp(values.largest, shift) > format.largest())
        values.overflowed = std::max({values.overflowed, values.notFinite, int64_t{1}});
}

}  // namespace mantissa
