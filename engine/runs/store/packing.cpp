#include "engine/runs/store/packing.h"

#include <algorithm>

#include "engine/io/json.h"
#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

template <class T, template <class...> class Template>
constexpr bool kIsA = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIsA<Template<Arguments...>, Template> = true;

template <class T, class... Candidates>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<T>, Candidates> || ...);

/// Calls use(key, member) for each stored member of a struct, in writing and in reading alike. The keys are part of the
/// store's format, so they must not follow a renamed member.
template <class T, class Use>
void forEachMember(T& of, const Use& use) {
    const auto each = [&](std::initializer_list<const char*> keys, auto&... members) {
        const auto* key = keys.begin();
        (use(*key++, members), ...);
    };
    if constexpr (kIsOneOf<T, Policies>) {
        each({"policy", "layer_policies", "update"}, of.global, of.overrides, of.update);
    } else if constexpr (kIsOneOf<T, PolicySummary>) {
        each({"policy", "overrides", "update"}, of.global, of.overrides, of.update);
    } else if constexpr (kIsOneOf<T, Arithmetic>) {
        each({"formats"}, of.entries);
    } else if constexpr (kIsOneOf<T, Arithmetic::Entry>) {
        each({"format", "native"}, of.format, of.isNative);
    } else if constexpr (kIsOneOf<T, Change>) {
        each({"policies", "learning_rate", "loss_scale", "data"}, of.policies, of.learningRate, of.lossScale, of.data);
    } else if constexpr (kIsOneOf<T, Launch>) {
        each({"twin", "probes", "backend", "threads", "threads_were_chosen", "workers"}, of.twin, of.probes, of.backend,
             of.threads, of.threadsWereChosen, of.workers);
        each({"weights_digest", "content_digest", "inputs", "caveats"}, of.weightsDigest, of.dataDigest, of.inputs,
             of.caveats);
        each({"steps_per_execution", "backup_every", "data_digest", "changes", "command", "folder"},
             of.stepsPerExecution, of.checkpointEvery, of.firstBatchDigest, of.changes, of.command, of.folder);
    } else if constexpr (kIsOneOf<T, Checkpoint>) {
        each({"progress", "policies", "learning_rate", "own", "twin", "early_stopping", "probes"}, of.progress,
             of.policies, of.learningRate, of.own, of.twin, of.stopping, of.probes);
    } else if constexpr (kIsOneOf<T, RunProgress>) {
        each({"tally", "closed_at", "used", "loss_fault", "validation_is_nan", "awaits_probe"}, of.tally, of.closedAt,
             of.used, of.lossFault, of.validationIsNan, of.awaitsProbe);
        each({"said", "scale_held_at", "healthy_scale", "faults"}, of.monitor.state.said, of.monitor.state.heldAt,
             of.healthyScale, of.faults);
    } else if constexpr (kIsOneOf<T, EndRecord>) {
        each({"status", "steps", "skipped_steps", "step_ms", "own_ms", "twin_ms"}, of.status, of.steps, of.skippedSteps,
             of.stepMilliseconds, of.ownMilliseconds, of.twinMilliseconds);
    } else if constexpr (kIsOneOf<T, Fault>) {
        each({"step", "layer", "healthy_scale"}, of.step, of.layer, of.healthyScale);
    } else if constexpr (kIsOneOf<T, TrainerSnapshot>) {
        each({"state", "loss_scale", "scale_good_steps", "skips_in_a_row", "good_steps"}, of.state, of.scaler.scale,
             of.scaler.goodSteps, of.scaler.consecutiveSkips, of.goodSteps);
    } else if constexpr (kIsOneOf<T, EarlyStopping::State>) {
        each({"loss_sum", "loss_rows", "waited", "best"}, of.lossSum, of.lossRows, of.waited, of.best);
    } else if constexpr (kIsOneOf<T, EarlyStopping::Best>) {
        each({"value", "epoch", "metrics", "policies", "snapshot"}, of.value, of.epoch, of.metrics, of.policies,
             of.snapshot);
    } else {
        static_assert(kIsOneOf<T, ProbeSchedule::State>);
        each({"steps", "last_probed", "first_ms", "later_ms", "spent_ms", "cost_ms", "last_skipped", "saw_a_good_step"},
             of.steps, of.lastProbed, of.firstStep, of.laterSteps, of.spent, of.cost, of.lastSkipped, of.sawAGoodStep);
    }
}

template <class Enum>
constexpr const auto& namesOf() {
    if constexpr (kIsOneOf<Enum, UpdateMode>) {
        return kUpdateModes;
    } else if constexpr (kIsOneOf<Enum, RunStatus>) {
        return kRunStatuses;
    } else {
        return kFindingKinds;
    }
}

template <class T>
constexpr bool kIsByName = requires { requires kIsOneOf<typename T::key_type, std::string>; };

/// Converts a value to JSON. An array's elements are left out of the JSON, and listed in `tensors`.
class Packer {
public:
    std::vector<std::span<const std::byte>> tensors;

    template <class T>
    Value operator()(const T& item) {
        if constexpr (kIsOneOf<T, bool, int64_t, double, std::string>) {
            return item;
        } else if constexpr (std::is_enum_v<T>) {
            return namesOf<T>().of(item);
        } else if constexpr (kIsOneOf<T, Policy>) {
            return item.name();
        } else if constexpr (kIsOneOf<T, Metric>) {
            return Config{{"name", item.name()}, {"value", item.value}, {"twin", (*this)(item.twin)}};
        } else if constexpr (kIsOneOf<T, Array>) {
            tensors.push_back(std::visit([](const auto& all) { return std::as_bytes(std::span(all)); }, item.values));
            return Config{{"dtype", kArrayDtypes.at(item.values.index())}, {"shape", (*this)(item.shape)}};
        } else if constexpr (kIsA<T, std::optional> || kIsA<T, std::shared_ptr>) {
            return item ? (*this)(*item) : Value();
        } else if constexpr (kIsA<T, std::pair>) {
            return Value::List{(*this)(item.first), (*this)(item.second)};
        } else if constexpr (kIsByName<T>) {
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
class Unpacker {
public:
    explicit Unpacker(std::string_view tensors) : tensors_(tensors) {}

    bool hasTensorsLeft() const { return !tensors_.empty(); }

    template <class T>
    T read(const JsonCursor& place) {
        constexpr int64_t kLargest = int64_t{1} << 53;
        T item{};
        if constexpr (kIsOneOf<T, bool>) {
            item = place.flag();
        } else if constexpr (kIsOneOf<T, int64_t>) {
            item = place.integer(-1, kLargest);
        } else if constexpr (kIsOneOf<T, double>) {
            item = place.value().is<std::string>() ? parseNumber(place.string()) : place.number();
        } else if constexpr (kIsOneOf<T, std::string>) {
            item = place.string();
        } else if constexpr (std::is_enum_v<T>) {
            item = namesOf<T>().parse(place.string());
        } else if constexpr (kIsOneOf<T, Policy>) {
            item = Policy::parse(place.string());
        } else if constexpr (kIsOneOf<T, Metric>) {
            item = Metric::named(place["name"].string());
            item.value = read<double>(place["value"]);
            item.twin = read<std::optional<double>>(place["twin"]);
        } else if constexpr (kIsOneOf<T, Array>) {
            item = readArray(place);
        } else if constexpr (kIsA<T, std::optional>) {
            if (place) item = read<typename T::value_type>(place);
        } else if constexpr (kIsA<T, std::shared_ptr>) {
            using Held = std::remove_const_t<typename T::element_type>;
            if (place) item = std::make_shared<const Held>(read<Held>(place));
        } else if constexpr (kIsA<T, std::pair>) {
            const std::vector<JsonCursor> both = place.items();
            if (both.size() != 2) place.refuseAsNot("a pair");
            return {read<std::remove_const_t<typename T::first_type>>(both[0]), read<typename T::second_type>(both[1])};
        } else if constexpr (kIsByName<T>) {
            for (const auto& [key, member] : place.members()) item[key] = read<typename T::mapped_type>(member);
        } else if constexpr (std::ranges::range<T>) {
            for (const JsonCursor& each : place.items()) item.insert(item.end(), read<typename T::value_type>(each));
        } else {
            forEachMember(item,
                          [&]<class Member>(const char* key, Member& member) { member = read<Member>(place[key]); });
        }
        return item;
    }

private:
    Array readArray(const JsonCursor& place) {
        Array array{read<Shape>(place["shape"]), {}};
        requireWithinLimits(array.shape);
        const std::string dtype = place["dtype"].string();
        if (dtype == kArrayDtypes[1]) array.values = std::vector<double>();
        if (dtype == kArrayDtypes[2]) array.values = std::vector<int32_t>();
        std::visit(
            [&]<class Number>(std::vector<Number>& values) {
                const size_t bytes = array.size() * sizeof(Number);
                if (bytes > tensors_.size()) refuse("{} is cut off.", place.path());
                values.resize(array.size());
                tensors_.copy(reinterpret_cast<char*>(values.data()), bytes);
                tensors_.remove_prefix(bytes);
            },
            array.values);
        return array;
    }

    std::string_view tensors_;
};

std::string lineOf(const Value& object) {
    return jsonLine({object.as<Config>().begin(), object.as<Config>().end()});
}

template <class T>
T unpack(const std::string& json, std::string_view tensors = {}) {
    const Value document = parseJson(json);
    Unpacker unpacker(tensors);
    T item = unpacker.read<T>(JsonCursor(document));
    if (unpacker.hasTensorsLeft()) refuse("it holds more than it lists.");
    return item;
}

}  // namespace

std::string jsonOf(const Policies& policies) {
    return lineOf(Packer()(policies));
}

Policies policiesIn(const std::string& json) {
    return unpack<Policies>(json);
}

std::string jsonOf(const PolicySummary& policy) {
    return lineOf(Packer()(policy));
}

PolicySummary policySummaryIn(const std::string& json) {
    return unpack<PolicySummary>(json);
}

std::string jsonOf(const Arithmetic& arithmetic) {
    return lineOf(Packer()(arithmetic));
}

Arithmetic arithmeticIn(const std::string& json) {
    return unpack<Arithmetic>(json);
}

std::string jsonOf(const Change& change) {
    return lineOf(Packer()(change));
}

Change changeIn(const std::string& json) {
    return unpack<Change>(json);
}

std::string jsonOf(const Launch& launch) {
    return lineOf(Packer()(launch));
}

std::optional<Launch> launchIn(const std::string& json) {
    return json.empty() ? std::nullopt : std::optional(unpack<Launch>(json));
}

PackedCheckpoint pack(const Checkpoint& checkpoint) {
    Packer packer;
    std::string facts = lineOf(packer(checkpoint));
    return {std::move(facts), std::move(packer.tensors)};
}

Checkpoint unpackCheckpoint(const std::string& facts, std::string_view tensors) {
    auto checkpoint = unpack<Checkpoint>(facts, tensors);
    const auto isOutside = [&](const auto& entry) {
        return entry.second.step < 1 || entry.second.step > checkpoint.step();
    };
    if (checkpoint.step() < 0 || checkpoint.own.goodSteps < 0 ||
        std::ranges::any_of(checkpoint.progress.faults, isOutside))
        refuse("its steps do not add up.");
    return checkpoint;
}

}  // namespace mantissa
