#include "engine/io/project/tokenizer_file.h"

#include <QCryptographicHash>

#include "engine/io/disk.h"
#include "engine/io/project/data_json.h"

namespace mantissa {
namespace {

std::vector<int64_t> readTokenIds(const JsonCursor& json) {
    std::vector<int64_t> ids;
    for (const JsonCursor& item : json.items()) ids.push_back(item.integer(0, INT32_MAX));
    return ids;
}

}  // namespace

TokenizerSpec readTokenizerSpec(const JsonCursor& json, const Path& folder) {
    json.allowOnly({"path", "sha256", "decoder_start_ids", "eos_ids", "max_positions", "generates", "sample_prompt"});
    TokenizerSpec spec{.path = readPath(json["path"], folder),
                       .decoderStartIds = readTokenIds(json["decoder_start_ids"]),
                       .eosIds = readTokenIds(json["eos_ids"])};
    if (json["sha256"]) spec.sha256 = json["sha256"].string();
    if (json["max_positions"]) spec.maxPositions = json["max_positions"].integer(0, INT32_MAX);
    if (json["generates"]) spec.generates = json["generates"].flag();
    if (json["sample_prompt"]) spec.samplePrompt = json["sample_prompt"].string();
    return spec;
}

Config writeTokenizerSpec(const TokenizerSpec& spec, const Path& folder) {
    Config written;
    writePath(written, "path", spec.path, folder);
    if (!spec.sha256.empty()) written["sha256"] = spec.sha256;
    if (!spec.decoderStartIds.empty())
        written["decoder_start_ids"] = Value::List(spec.decoderStartIds.begin(), spec.decoderStartIds.end());
    if (!spec.eosIds.empty()) written["eos_ids"] = Value::List(spec.eosIds.begin(), spec.eosIds.end());
    if (spec.maxPositions != 0) written["max_positions"] = spec.maxPositions;
    if (!spec.generates) written["generates"] = false;
    if (!spec.samplePrompt.empty()) written["sample_prompt"] = spec.samplePrompt;
    return written;
}

std::string readTokenizerFile(const TokenizerSpec& spec) {
    if (spec.path.empty()) refuse("tokenizer.path is missing. It must name the model's tokenizer.json.");
    return within(spec.path.string(), [&] {
        requireReadableFile(spec.path);
        std::string bytes = readAll(streamFile(spec.path), kMaxTokenizerBytes);
        if (!spec.sha256.empty() &&
            QCryptographicHash::hash(QByteArray::fromStdString(bytes), QCryptographicHash::Sha256)
                    .toHex()
                    .toStdString() != spec.sha256)
            refuse(
                "this is not the tokenizer that the project was made with. Put that one back or, to use this one even "
                "so, remove \"sha256\" from the project.");
        return bytes;
    });
}

}  // namespace mantissa
