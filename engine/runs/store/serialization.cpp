#include "engine/runs/store/serialization.h"

#include <algorithm>

#include "engine/io/json.h"
#include "engine/numerics/number_representation.h"
#include "engine/ops/open_file.h"

namespace mantissa {
namespace {

template <class T, template <class...> class Template>
constexpr bool kIsInstanceOf = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIsInstanceOf<Template<Arguments...>, Template> = true;

template <class T, class... Candidates>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<T>, Candidates> || ...);

/// The part of forEachMember() for a run's evidence.
template <class T, class Each>
void listEvidenceMembers(T& item, const Each& each) {
    if constexpr (kIsOneOf<T, Evidence>) {
        each({"framework", "tolerance", "steps", "planned_steps", "complete", "has_twin", "twin_failed", "failure"},
             item.framework, item.tolerance, item.steps, item.plannedSteps, item.isComplete, item.hasTwin,
             item.twinFailed, item.failure);
        each({"losses_not_finite", "unmeasured_range", "twin_progress", "scores", "from_twin", "on_same_weights"},
             item.nonFiniteLosses, item.hasUnmeasuredRange, item.twinProgress, item.scores, item.fromTwin,
             item.onSameWeights);
        each({"twin_progress_since_best", "drift", "findings"}, item.twinProgressSinceBest, item.drift, item.findings);
    } else if constexpr (kIsOneOf<T, OutputScores>) {
        each({"output", "loss", "twin_loss", "trivial_loss", "noise"}, item.output, item.loss, item.twinLoss,
             item.trivialLoss, item.noise);
    } else if constexpr (kIsOneOf<T, Evidence::Drift>) {
        each({"step", "divergence", "nudged"}, item.step, item.divergence, item.nudged);
    } else if constexpr (kIsOneOf<T, Scores>) {
        each({"step", "held_out", "loss", "twin_loss", "accuracy", "twin_accuracy"}, item.step, item.isHeldOut,
             item.loss, item.twinLoss, item.accuracy, item.twinAccuracy);
        each({"trivial_loss", "trivial_accuracy", "gaps", "noise", "outputs"}, item.trivialLoss, item.trivialAccuracy,
             item.gaps, item.noise, item.outputs);
    } else if constexpr (kIsOneOf<T, GapNoise>) {
        each({"steps", "rows", "nudged", "accuracy"}, item.overSteps, item.overRows, item.nudged, item.ofAccuracy);
    } else if constexpr (kIsOneOf<T, LateGaps>) {
        each({"training", "loss", "accuracy"}, item.training, item.loss, item.accuracy);
    } else if constexpr (kIsOneOf<T, AnswerDivergence>) {
        each({"answers", "not_finite", "agreement", "kl", "clear_changes", "probability_moved", "relative_error"},
             item.answers, item.notFinite, item.agreement, item.kl, item.clearChanges, item.probabilityMoved,
             item.relativeError);
    } else if constexpr (kIsOneOf<T, EventRecord>) {
        each({"type", "step", "message", "layer", "pass", "finding"}, item.type, item.step, item.message, item.layer,
             item.pass, item.finding);
    } else if constexpr (kIsOneOf<T, Finding>) {
        each({"kind", "tensor", "value", "format", "row", "rank"}, item.kind, item.tensor, item.value, item.format,
             item.row, item.rank);
    } else if constexpr (kIsOneOf<T, EvidenceLog>) {
        each({"gathered", "blocks", "steps_per_block", "recent_scores", "first_loss_not_finite"}, item.gathered,
             item.blocks, item.stepsPerBlock, item.recentScores, item.firstNonFiniteLoss);
        each({"scale_probing_skips", "probed", "worst_layer", "ranges"}, item.scaleProbingSkips, item.wasProbed,
             item.worstLayer, item.ranges);
    } else if constexpr (kIsOneOf<T, EvidenceLog::Block>) {
        each({"steps", "loss", "twin_loss"}, item.steps, item.loss, item.twinLoss);
    } else if constexpr (kIsOneOf<T, RangeForecaster>) {
        each({"outputs", "gradients", "next_probe", "overflow", "vanishing", "low_headroom"}, item.outputs,
             item.gradients, item.nextProbe, item.overflow, item.vanishing, item.lowHeadroom);
    } else {
        static_assert(kIsOneOf<T, RangeForecaster::Point>);
        each({"step", "typical", "largest"}, item.step, item.typical, item.largest);
    }
}

/// Calls use(key, member) for each stored member of a struct, in writing and in reading alike. The keys are part of the
/// store's format, so they must not follow a renamed member.
template <class T, class Use>
void forEachMember(T& item, const Use& use) {
    const auto each = [&](std::initializer_list<const char*> keys, auto&... members) {
        const auto* key = keys.begin();
        (use(*key++, members), ...);
    };
    if constexpr (kIsOneOf<T, Policies>) {
        each({"policy", "layer_policies", "update", "framework"}, item.global, item.overrides, item.update,
             item.framework);
    } else if constexpr (kIsOneOf<T, PolicySummary>) {
        each({"policy", "overrides", "update", "framework"}, item.global, item.overrides, item.update, item.framework);
    } else if constexpr (kIsOneOf<T, Arithmetic>) {
        each({"formats"}, item.entries);
    } else if constexpr (kIsOneOf<T, Arithmetic::Entry>) {
        each({"format", "native"}, item.format, item.isNative);
    } else if constexpr (kIsOneOf<T, Change>) {
        each({"policies", "learning_rate", "loss_scale", "data"}, item.policies, item.learningRate, item.lossScale,
             item.data);
    } else if constexpr (kIsOneOf<T, LaunchSettings>) {
        each({"twin", "probes", "backend", "threads", "threads_were_chosen", "workers"}, item.twin, item.probes,
             item.backend, item.threads, item.threadsWereChosen, item.workers);
        each({"weights_digest", "content_digest", "inputs", "caveats"}, item.weightsDigest, item.dataDigest,
             item.inputs, item.caveats);
        each({"steps_per_execution", "backup_every", "data_digest", "changes", "command", "folder"},
             item.stepsPerExecution, item.checkpointEvery, item.firstBatchDigest, item.changes, item.command,
             item.folder);
    } else if constexpr (kIsOneOf<T, Checkpoint>) {
        each({"progress", "policies", "learning_rate", "own", "twin", "early_stopping", "probes"}, item.progress,
             item.policies, item.learningRate, item.trainer, item.twin, item.stopping, item.probes);
        each({"nudged_twin"}, item.nudgedTwin);
    } else if constexpr (kIsOneOf<T, RunProgress>) {
        each({"tally", "closed_at", "used", "loss_fault", "validation_is_nan", "awaits_probe"}, item.totals,
             item.lastValidatedStep, item.policiesUsed, item.nonFiniteLossCause, item.validationIsNotFinite,
             item.awaitsProbe);
        each({"said", "scale_held_at", "healthy_scale", "faults", "evidence"}, item.monitor.state.reported,
             item.monitor.state.stableScale, item.healthyScale, item.fixableSkips, item.evidence);
    } else if constexpr (kIsOneOf<T, EndRecord>) {
        each({"status", "steps", "skipped_steps", "step_ms", "own_ms", "twin_ms"}, item.status, item.steps,
             item.skippedSteps, item.stepMilliseconds, item.ownMilliseconds, item.twinMilliseconds);
    } else if constexpr (kIsOneOf<T, FixableSkip>) {
        each({"step", "layer", "healthy_scale"}, item.step, item.layer, item.healthyScale);
    } else if constexpr (kIsOneOf<T, TrainerSnapshot>) {
        each({"state", "loss_scale", "scale_good_steps", "skips_in_a_row", "good_steps"}, item.state, item.scaler.scale,
             item.scaler.goodSteps, item.scaler.consecutiveSkips, item.goodSteps);
    } else if constexpr (kIsOneOf<T, EarlyStopping::State>) {
        each({"loss_sum", "loss_rows", "waited", "best"}, item.lossSum, item.lossRows, item.waited, item.best);
    } else if constexpr (kIsOneOf<T, EarlyStopping::Best>) {
        each({"value", "epoch", "metrics", "policies", "snapshot"}, item.value, item.epoch, item.metrics, item.policies,
             item.snapshot);
    } else if constexpr (kIsOneOf<T, ProbeSchedule::State>) {
        each({"steps", "last_probed", "first_ms", "later_ms", "spent_ms", "cost_ms", "last_skipped", "saw_a_good_step"},
             item.steps, item.lastProbed, item.firstStepMilliseconds, item.laterStepsMilliseconds,
             item.spentMilliseconds, item.lastProbeMilliseconds, item.lastSkipped, item.sawAGoodStep);
    } else {
        listEvidenceMembers(item, each);
    }
}

template <class Enum>
constexpr const auto& namesOf() {
    if constexpr (kIsOneOf<Enum, UpdateMode>) {
        return kUpdateModes;
    } else if constexpr (kIsOneOf<Enum, Framework>) {
        return kFrameworks;
    } else if constexpr (kIsOneOf<Enum, RunStatus>) {
        return kRunStatuses;
    } else if constexpr (kIsOneOf<Enum, EventType>) {
        return kEventTypes;
    } else if constexpr (kIsOneOf<Enum, StepPass>) {
        return kStepPasses;
    } else {
        return kFindingKinds;
    }
}

template <class T>
constexpr bool kHasStringKeys = requires { requires kIsOneOf<typename T::key_type, std::string>; };

/// Converts a value to JSON. An array's elements are left out of the JSON, and listed in `tensors`.
class Serializer {
public:
    std::vector<const Array::Values*> tensors;

    template <class T>
    Value operator()(const T& item) {
        if constexpr (kIsOneOf<T, bool, int64_t, double, std::string>) {
            return item;
        } else if constexpr (std::is_enum_v<T>) {
            return namesOf<T>().of(item);
        } else if constexpr (kIsOneOf<T, Policy, Format>) {
            return item.name();
        } else if constexpr (kIsOneOf<T, Metric>) {
            return Config{{"name", item.name()}, {"value", item.value}, {"twin", (*this)(item.twin)}};
        } else if constexpr (kIsOneOf<T, Array>) {
            tensors.push_back(&item.values);
            return Config{{"dtype", kArrayDtypes.at(static_cast<size_t>(heldTypeOf(item.values)))},
                          {"shape", (*this)(item.shape)}};
        } else if constexpr (kIsInstanceOf<T, std::optional> || kIsInstanceOf<T, std::shared_ptr>) {
            return item ? (*this)(*item) : Value();
        } else if constexpr (kIsInstanceOf<T, std::pair>) {
            return Value::List{(*this)(item.first), (*this)(item.second)};
        } else if constexpr (kHasStringKeys<T>) {
            Config members;
            for (const auto& [key, member] : item) members[key] = (*this)(member);
            return members;
        } else if constexpr (std::ranges::range<T>) {
            Value::List items;
            items.reserve(item.size());
            for (const auto& each : item) items.push_back((*this)(each));
            return items;
        } else {
            Config members;
            forEachMember(item, [&](const char* key, const auto& member) { members[key] = (*this)(member); });
            return members;
        }
    }
};

/// Reads what Serializer wrote. Each array takes its elements from the front of the remaining tensor bytes.
class Deserializer {
public:
    Deserializer(std::string_view tensors, std::shared_ptr<const OpenFile> file)
        : tensors_(tensors), file_(std::move(file)), size_(file_ ? file_->size() : tensors.size()) {}

    bool hasTensorsLeft() const { return taken_ < size_; }

    template <class T>
    T read(const JsonCursor& cursor) {
        constexpr int64_t kMaxInteger = int64_t{1} << 53;
        T item{};
        if constexpr (kIsOneOf<T, bool>) {
            item = cursor.flag();
        } else if constexpr (kIsOneOf<T, int64_t>) {
            item = cursor.integer(-1, kMaxInteger);
        } else if constexpr (kIsOneOf<T, double>) {
            item = cursor.value().is<std::string>() ? parseNumber(cursor.string()) : cursor.number();
        } else if constexpr (kIsOneOf<T, std::string>) {
            item = cursor.string();
        } else if constexpr (kIsOneOf<T, Framework>) {
            item = cursor ? kFrameworks.parse(cursor.string()) : Framework::Ideal;  // Store format 4 names none.
        } else if constexpr (std::is_enum_v<T>) {
            item = namesOf<T>().parse(cursor.string());
        } else if constexpr (kIsOneOf<T, Policy>) {
            item = Policy::parse(cursor.string());
        } else if constexpr (kIsOneOf<T, Format>) {
            item = Format::parseElement(cursor.string());
        } else if constexpr (kIsOneOf<T, Metric>) {
            item = Metric::named(cursor["name"].string());
            item.value = read<double>(cursor["value"]);
            item.twin = read<std::optional<double>>(cursor["twin"]);
        } else if constexpr (kIsOneOf<T, Array>) {
            item = readArray(cursor);
        } else if constexpr (kIsInstanceOf<T, std::optional>) {
            if (cursor) item = read<typename T::value_type>(cursor);
        } else if constexpr (kIsInstanceOf<T, std::shared_ptr>) {
            using Held = std::remove_const_t<typename T::element_type>;
            if (cursor) item = std::make_shared<const Held>(read<Held>(cursor));
        } else if constexpr (kIsInstanceOf<T, std::pair>) {
            const std::vector<JsonCursor> both = cursor.items();
            if (both.size() != 2) cursor.refuseAsNot("a pair");
            return {read<std::remove_const_t<typename T::first_type>>(both[0]), read<typename T::second_type>(both[1])};
        } else if constexpr (kHasStringKeys<T>) {
            for (const auto& [key, member] : cursor.members()) item[key] = read<typename T::mapped_type>(member);
        } else if constexpr (std::ranges::range<T>) {
            for (const JsonCursor& each : cursor.items()) item.insert(item.end(), read<typename T::value_type>(each));
        } else if (cursor || !kIsOneOf<T, EvidenceLog>) {  // The backups of store format 4 have no evidence.
            forEachMember(item,
                          [&]<class Member>(const char* key, Member& member) { member = read<Member>(cursor[key]); });
        }
        return item;
    }

private:
    Array readArray(const JsonCursor& cursor) {
        Array array{read<Shape>(cursor["shape"]), {}};
        requireWithinLimits(array.shape);
        const std::string dtype = cursor["dtype"].string();
        using enum ElementType;
        const ElementType type = dtype == kArrayDtypes[1] ? Float64 : dtype == kArrayDtypes[2] ? Int32 : Float32;
        const FileElements elements{file_, taken_, array.size(), type};
        if (elements.bytes() > size_ - taken_) refuse("{} is cut off.", cursor.path());
        taken_ += elements.bytes();
        if (file_) {
            array.values = type == Int32 ? inMemory(elements) : elements;
        } else {
            array.values =
                valuesFromBytes(type, std::as_bytes(std::span(tensors_)).subspan(elements.offset, elements.bytes()));
        }
        return array;
    }

    std::string_view tensors_;
    std::shared_ptr<const OpenFile> file_;
    uint64_t size_, taken_ = 0;
};

std::string toJsonLine(const Value& object) {
    return jsonLine({object.as<Config>().begin(), object.as<Config>().end()});
}

template <class T>
T deserialize(const std::string& json, std::string_view tensors = {},
              const std::shared_ptr<const OpenFile>& file = nullptr) {
    const Value document = parseJson(json);
    Deserializer deserializer(tensors, file);
    T item = deserializer.read<T>(JsonCursor(document));
    if (deserializer.hasTensorsLeft()) refuse("it holds more than it lists.");
    return item;
}

}  // namespace

std::string toJson(const Policies& policies) {
    return toJsonLine(Serializer()(policies));
}

Policies policiesFromJson(const std::string& json) {
    return deserialize<Policies>(json);
}

std::string toJson(const PolicySummary& policy) {
    return toJsonLine(Serializer()(policy));
}

PolicySummary policySummaryFromJson(const std::string& json) {
    return deserialize<PolicySummary>(json);
}

std::string toJson(const Arithmetic& arithmetic) {
    return toJsonLine(Serializer()(arithmetic));
}

Arithmetic arithmeticFromJson(const std::string& json) {
    return deserialize<Arithmetic>(json);
}

std::string toJson(const Change& change) {
    return toJsonLine(Serializer()(change));
}

Change changeFromJson(const std::string& json) {
    return deserialize<Change>(json);
}

std::string toJson(const Evidence& evidence) {
    return toJsonLine(Serializer()(evidence));
}

Evidence evidenceFromJson(const std::string& json) {
    return deserialize<Evidence>(json);
}

std::string toJson(const LaunchSettings& launch) {
    return toJsonLine(Serializer()(launch));
}

std::optional<LaunchSettings> launchSettingsFromJson(const std::string& json) {
    return json.empty() ? std::nullopt : std::optional(deserialize<LaunchSettings>(json));
}

SerializedCheckpoint serializeCheckpoint(const Checkpoint& checkpoint) {
    Serializer serializer;
    std::string metadata = toJsonLine(serializer(checkpoint));
    return {std::move(metadata), std::move(serializer.tensors)};
}

Checkpoint deserializeCheckpoint(const std::string& metadata, std::string_view tensors,
                                 const std::shared_ptr<const OpenFile>& file) {
    auto checkpoint = deserialize<Checkpoint>(metadata, tensors, file);
    const auto isOutside = [&](const auto& entry) {
        return entry.second.step < 1 || entry.second.step > checkpoint.step();
    };
    if (checkpoint.step() < 0 || checkpoint.trainer.goodSteps < 0 ||
        std::ranges::any_of(checkpoint.progress.fixableSkips, isOutside))
        refuse("its steps do not add up.");
    return checkpoint;
}

}  // namespace mantissa
