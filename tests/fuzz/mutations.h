#pragma once

// Seeded mutations of bytes and JSON. The fuzz tests are also built under the sanitizers, so this needs few libraries.

#include <sys/resource.h>
#include <unistd.h>

#include <QTest>
#include <random>

#include "engine/io/disk.h"
#include "engine/model/config_value.h"
#include "engine/support/error.h"

namespace mantissa::testing {

using Random = std::mt19937_64;

inline constexpr size_t kMiB = size_t{1} << 20U;

inline std::string contentsOf(const Path& path) {
    return readAll(streamFile(path), 64 * kMiB);
}

inline void collect(const Value& value, std::vector<const Value*>& all) {
    all.push_back(&value);
    if (value.is<Value::List>()) {
        for (const Value& item : value.as<Value::List>()) collect(item, all);
    } else if (value.is<Config>()) {
        for (const auto& member : value.as<Config>()) collect(member.second, all);
    }
}

/// Returns a copy with `target` replaced, or left out if there is no replacement.
inline Value replaced(const Value& value, const Value* target, const std::optional<Value>& replacement) {
    if (&value == target) return replacement.value_or(Value());
    if (value.is<Value::List>()) {
        Value::List items;
        for (const Value& item : value.as<Value::List>()) {
            if (&item != target || replacement) items.push_back(replaced(item, target, replacement));
        }
        return items;
    }
    if (!value.is<Config>()) return value;
    Config members;
    for (const auto& [key, member] : value.as<Config>()) {
        if (&member != target || replacement) members[key] = replaced(member, target, replacement);
    }
    return members;
}

/// Deletes one value, or replaces it with an awkward one or with another from the document, usually of the same type.
inline Value mutated(const Value& document, Random& random) {
    static const Value::List kAwkward{nullptr,
                                      true,
                                      0,
                                      1,
                                      -1,
                                      2,
                                      0.5,
                                      1e300,
                                      65536,
                                      INT32_MAX,
                                      INT64_MAX,
                                      INT64_MIN,
                                      "",
                                      "x/y",
                                      Config{},
                                      Value::List{},
                                      Value(Value::List{nullptr}),
                                      Value(Value::List{Value(Value::List{})}),
                                      Value(Value::List{40000, 40000})};
    std::vector<const Value*> all;
    collect(document, all);
    const Value* const target = all[random() % all.size()];
    const uint64_t kind = random() % 8;
    if (kind == 0) return replaced(document, target, std::nullopt);
    if (kind < 4) return replaced(document, target, kAwkward[random() % kAwkward.size()]);
    if (kind > 4)
        std::erase_if(all, [&](const Value* other) { return other->held().index() != target->held().index(); });
    return replaced(document, target, *all[random() % all.size()]);
}

inline std::string mutated(std::string bytes, Random& random) {
    if (random() % 16 == 0) return bytes.substr(0, random() % bytes.size());
    for (uint64_t changes = 1 + random() % 6; changes > 0; --changes) {
        // Most of such a file is padding, and what matters lies beside bytes that are not zero.
        size_t at = random() % bytes.size();
        for (int tries = 0; tries < 8 && bytes[at] == 0; ++tries) at = random() % bytes.size();
        const uint64_t kind = random() % 4;
        for (size_t i = at; i < std::min(bytes.size(), at + (kind == 0 ? 8 : 1)); ++i)
            bytes[i] = static_cast<char>(kind == 0   ? 0xFF
                                         : kind == 1 ? bytes[i] ^ (1 << (random() % 8))
                                                     : static_cast<int>(random() % 256));
    }
    return bytes;
}

inline size_t peakBytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<size_t>(usage.ru_maxrss) * 1024;
}

/// Runs trials that each damage something and read it. A trial must end in a result or an InputError, within bounds of
/// time and memory. Some must end in a result, or else the damage is too heavy to reach deep code.
/// MANTISSA_MUTATION_ROUNDS multiplies the number of trials.
inline void tryDamage(int defaultTrials, const std::function<void(Random&)>& trial) {
    constexpr unsigned kSecondsOfAHang = 30;
    const int trials = defaultTrials * std::max(1, qEnvironmentVariableIntValue("MANTISSA_MUTATION_ROUNDS"));
    int refused = 0;
    for (int seed = 0; seed < trials; ++seed) {
        Random random(seed);
        const size_t peak = peakBytes();
        alarm(kSecondsOfAHang);
        try {
            refused += whyRefused([&] { trial(random); }) ? 1 : 0;
        } catch (const std::exception& error) {
            QTest::qFail(fmt::format("seed {}: {}", seed, error.what()).c_str(), __FILE__, __LINE__);
        }
        alarm(0);
        QVERIFY2(peakBytes() - peak < 256 * kMiB, fmt::format("seed {}", seed).c_str());
    }
    qInfo("%d of %d were refused", refused, trials);
    QVERIFY(refused > 0 && refused < trials);
}

}  // namespace mantissa::testing
