#include "engine/io/project/data_json.h"

#include <algorithm>
#include <set>

#include "engine/io/unicode.h"

namespace mantissa {
namespace {

std::vector<std::string> readStrings(const JsonCursor& json) {
    std::vector<std::string> strings;
    for (const JsonCursor& item : json.items()) strings.push_back(item.string());
    return strings;
}

Value::List listOf(const std::vector<std::string>& strings) {
    return {strings.begin(), strings.end()};
}

TablePreprocessing readTablePreprocessing(const JsonCursor& json) {
    json.allowOnly({"features", "target", "classes", "target_decimal"});
    TablePreprocessing preprocessing{{}, json["target"] ? json["target"].string() : "", readStrings(json["classes"])};
    if (json["target_decimal"]) preprocessing.targetDecimal = readName(json["target_decimal"], kDecimalMarks);
    for (const JsonCursor& item : json["features"].items()) {
        item.allowOnly({"name", "categories", "mean", "deviation", "decimal"});
        FeaturePreprocessing& feature =
            preprocessing.features.emplace_back(FeaturePreprocessing{item["name"].string()});
        if (item["categories"]) feature.categories = readStrings(item["categories"]);
        if (item["mean"]) feature.mean = item["mean"].number();
        if (item["deviation"]) feature.deviation = item["deviation"].number();
        if (item["decimal"]) feature.decimal = readName(item["decimal"], kDecimalMarks);
        if (!(feature.deviation > 0)) item["deviation"].refuseAsNot("a number above 0");
    }
    if (preprocessing.features.empty()) json["features"].refuseAsNot("a list of at least one column");
    return preprocessing;
}

Config writeTablePreprocessing(const TablePreprocessing& preprocessing) {
    Value::List features;
    for (const auto& [name, categories, mean, deviation, decimal] : preprocessing.features) {
        Config feature = categories ? Config{{"name", name}, {"categories", listOf(*categories)}}
                                    : Config{{"name", name}, {"mean", mean}, {"deviation", deviation}};
        if (decimal != DecimalMark::Auto) feature["decimal"] = kDecimalMarks.of(decimal);
        features.emplace_back(std::move(feature));
    }
    Config written{
        {"features", features}, {"target", preprocessing.target}, {"classes", listOf(preprocessing.classes)}};
    if (preprocessing.targetDecimal != DecimalMark::Auto)
        written["target_decimal"] = kDecimalMarks.of(preprocessing.targetDecimal);
    return written;
}

std::u32string readCharacterSet(const JsonCursor& json) {
    std::u32string characters = charactersOf(json.string());
    if (characters.size() > kMaxVocabularySize ||
        std::set(characters.begin(), characters.end()).size() != characters.size())
        json.refuseAsNot(fmt::format("at most {} characters, none of them twice", kMaxVocabularySize));
    if (!characters.starts_with(U'\0') && characters.find(U' ') == std::u32string::npos)
        json.refuseAsNot("an alphabet that has a space to pad with, or starts with \\u0000");
    return characters;
}

Vocabulary readVocabulary(const JsonCursor& json) {
    json.allowOnly({"source", "target", "source_length", "target_length"});
    Vocabulary vocabulary{.target = readCharacterSet(json["target"]),
                          .targetLength = json["target_length"].integer(1, kMaxWindow)};
    if (!json["source"]) return vocabulary;
    vocabulary.source = readCharacterSet(json["source"]);
    vocabulary.sourceLength = json["source_length"].integer(1, kMaxWindow);
    if (vocabulary.target.find(U'\t') == std::u32string::npos || vocabulary.target.find(U'\n') == std::u32string::npos)
        json["target"].refuseAsNot("an alphabet with a tab to start a sentence and a line break to end it");
    return vocabulary;
}

Config writeVocabulary(const Vocabulary& vocabulary) {
    Config written{{"target", utf8(vocabulary.target)}, {"target_length", vocabulary.targetLength}};
    if (!vocabulary.source.empty())
        written.insert({{"source", utf8(vocabulary.source)}, {"source_length", vocabulary.sourceLength}});
    return written;
}

}  // namespace

Path readPath(const JsonCursor& json, const Path& folder) {
    return json && !json.string().empty() ? std::filesystem::absolute(folder / json.string()).lexically_normal()
                                          : Path();
}

void writePath(Config& object, const char* key, const Path& path, const Path& folder) {
    if (path.empty()) return;
    const Path full = std::filesystem::absolute(path).lexically_normal();
    const Path base = folder.empty() ? folder : std::filesystem::absolute(folder).lexically_normal();
    const bool related = std::distance(base.begin(), std::ranges::mismatch(base, full).in1) > 1;
    object[key] = (related ? full.lexically_relative(base) : full).string();
}

DataSpec readData(const JsonCursor& json, const Path& folder) {
    json.allowOnly({"path", "generated", "validation_path", "validation_split", "target", "features", "task",
                    "standardize", "decimal", "coding", "window", "horizon", "pairs", "pad_left", "vocabulary",
                    "classes", "sample_weight"});
    DataSpec data{readPath(json["path"], folder), readPath(json["validation_path"], folder),
                  json["validation_split"] ? json["validation_split"].number(0, 1) : 0};
    if (json["generated"]) data.generator = readName(json["generated"], kGenerators);
    if (data.generator && !data.path.empty()) refuse("data has both a path and a generated set. Keep one.");
    if (json["target"]) data.target = json["target"].string();
    if (json["sample_weight"]) data.sampleWeight = json["sample_weight"].string();
    if (json["features"]) data.features = readStrings(json["features"]);
    if (json["task"]) data.task = readName(json["task"], kDataTasks);
    if (json["standardize"]) data.standardize = json["standardize"].flag();
    if (json["decimal"]) data.decimal = readName(json["decimal"], kDecimalMarks);
    if (json["coding"]) data.tablePreprocessing = readTablePreprocessing(json["coding"]);
    if (json["window"]) data.window = json["window"].integer(0, kMaxWindow);
    if (json["horizon"]) data.horizon = json["horizon"].integer(1, kMaxWindow);
    if (json["pairs"]) data.pairs = json["pairs"].integer(0, INT32_MAX);
    if (json["pad_left"]) data.padLeft = json["pad_left"].flag();
    if (json["vocabulary"]) data.vocabulary = readVocabulary(json["vocabulary"]);
    data.classes = readStrings(json["classes"]);
    return data;
}

Config writeData(const DataSpec& data, const Path& folder) {
    Config written;
    writePath(written, "path", data.path, folder);
    writePath(written, "validation_path", data.validationPath, folder);
    if (data.validationSplit != 0) written["validation_split"] = data.validationSplit;
    if (data.generator) written["generated"] = kGenerators.of(*data.generator);
    if (!data.target.empty()) written["target"] = data.target;
    if (!data.sampleWeight.empty()) written["sample_weight"] = data.sampleWeight;
    if (data.features) written["features"] = listOf(*data.features);
    if (data.task != DataTask::Auto) written["task"] = kDataTasks.of(data.task);
    if (data.standardize) written["standardize"] = true;
    if (data.decimal != DecimalMark::Auto) written["decimal"] = kDecimalMarks.of(data.decimal);
    if (data.tablePreprocessing) written["coding"] = writeTablePreprocessing(*data.tablePreprocessing);
    if (data.window != 0) written["window"] = data.window;
    if (data.horizon != 1) written["horizon"] = data.horizon;
    if (data.pairs != 0) written["pairs"] = data.pairs;
    if (data.padLeft) written["pad_left"] = true;
    if (data.vocabulary) written["vocabulary"] = writeVocabulary(*data.vocabulary);
    if (!data.classes.empty()) written["classes"] = listOf(data.classes);
    return written;
}

}  // namespace mantissa
