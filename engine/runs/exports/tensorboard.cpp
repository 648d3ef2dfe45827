// An event file is a TFRecord file of Event messages in Protocol Buffers' wire format. Each record holds the message's
// length, a checksum of that, the message, and a checksum of the message.

#include "engine/runs/exports/tensorboard.h"

#include <QDateTime>
#include <QRegularExpression>
#include <bit>
#include <cmath>

#include "engine/io/output_file.h"

namespace mantissa {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
std::string bytesOf(Number number) {
    return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string varint(uint64_t number) {
    std::string bytes;
    for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
    return bytes + static_cast<char>(number);
}

// A field begins with its number and its wire type.
std::string field(unsigned number, int64_t value) {
    return varint(number << 3U) + varint(value);
}
std::string field(unsigned number, double value) {
    return varint(number << 3U | 1U) + bytesOf(value);
}
std::string field(unsigned number, const std::string& value) {
    return varint(number << 3U | 2U) + varint(value.size()) + value;
}
std::string field(unsigned number, float value) {
    return varint(number << 3U | 5U) + bytesOf(value);
}

/// Returns the CRC-32C of the bytes, masked as the TFRecord format requires.
uint32_t maskedCrc32c(std::string_view bytes) {
    static constexpr auto kTable = [] {
        std::array<uint32_t, 256> table{};
        for (uint32_t i = 0; i < table.size(); ++i) {
            table[i] = i;
            for (int bit = 0; bit < 8; ++bit) table[i] = table[i] >> 1U ^ ((table[i] & 1U) != 0 ? 0x82F6'3B78U : 0);
        }
        return table;
    }();
    uint32_t sum = ~0U;
    for (const char byte : bytes) sum = kTable[(sum ^ static_cast<uint8_t>(byte)) & 0xFFU] ^ sum >> 8U;
    return std::rotr(~sum, 15) + 0xA282'EAD8U;
}

/// Encodes one Summary.Value message.
std::string summaryValue(const std::string& tag, const std::string& content) {
    return field(1, field(1, QString::fromStdString(tag).toStdString()) + content);  // A tag must be valid UTF-8.
}

std::string scalar(const std::string& tag, std::optional<double> value) {
    return value ? summaryValue(tag, field(2, static_cast<float>(*value))) : "";
}

/// Encodes a HistogramProto. It counts exponents and not values, since TensorBoard's axis is linear.
std::string histogram(const std::string& tag, const ExponentCounts& exponents) {
    if (exponents.counts.empty()) return "";
    std::string limits, counts;
    double total = 0, sum = 0, squares = 0, limit = exponents.lowest;
    for (const int64_t each : exponents.counts) {
        const auto count = static_cast<double>(each);
        const double middle = limit + 0.5;
        total += count;
        sum += count * middle;
        squares += count * middle * middle;
        limits += bytesOf(++limit);
        counts += bytesOf(count);
    }
    return summaryValue(tag,
                        field(5, field(1, static_cast<double>(exponents.lowest)) + field(2, limit) + field(3, total) +
                                     field(4, sum) + field(5, squares) + field(6, limits) + field(7, counts)));
}

std::string summaryValues(const StepRecord& step) {
    return scalar("loss", step.loss) + scalar("twin_loss", step.twinLoss) + scalar("divergence", step.divergence) +
           scalar("loss_scale", step.lossScale) + scalar("skipped", step.skipped ? 1 : 0) +
           scalar("learning_rate", step.learningRate) + scalar("lost_updates", step.lostUpdates) +
           scalar("step_ms", step.milliseconds) + scalar("drift", step.drift) + scalar("agreement", step.agreement) +
           scalar(step.agreement ? "kl" : "relative_error", step.answerError);
}

std::string summaryValues(const ValidationRecord& validation) {
    std::string values;
    for (const Metric& metric : validation.metrics)
        values += scalar(metric.name(), metric.value) + scalar("twin_" + metric.name(), metric.twin);
    return values;
}

std::string summaryValues(const ProbeRecord& probe) {
    std::string values;
    for (const LayerStatistics& layer : probe.layers) {
        for (const Measure& measure : measures())
            values += scalar(fmt::format("layer_{}/{}", measure.key, layer.layer), measure.of(layer));
        values += histogram("output_exponents/" + layer.layer, layer.outputs);
        values += histogram("gradient_exponents/" + layer.layer, layer.gradients);
        values += histogram("update_exponents/" + layer.layer, layer.updates);
    }
    return values;
}

void writeEvents(const ExportSource& source, size_t index, double seconds, const WriteBytes& write) {
    const auto writeEvent = [&](const std::string& content) {
        const std::string event = field(1, seconds) + content, length = bytesOf(uint64_t{event.size()});
        write(length + bytesOf(maskedCrc32c(length)) + event + bytesOf(maskedCrc32c(event)));
    };
    writeEvent(field(3, std::string("brain.Event:2")));
    source.forEachChunk(index, true, [&](const RunLog& run) {
        // Events must be in the order of their steps, or TensorBoard would take the run to have restarted.
        auto validation = run.validations.begin();
        auto probe = run.probes.begin();
        const auto writeUpTo = [&](auto& next, const auto& records, int64_t step) {
            for (; next != records.end() && next->step <= step; ++next)
                writeEvent(field(2, next->step) + field(5, summaryValues(*next)));
        };
        writeUpTo(validation, run.validations, 0);
        for (const StepRecord& step : run.steps) {
            seconds += step.milliseconds / 1e3;
            writeEvent(field(2, step.step) + field(5, summaryValues(step)));
            writeUpTo(validation, run.validations, step.step);
            writeUpTo(probe, run.probes, step.step);
        }
    });
}

}  // namespace

void saveTensorBoard(const ExportSource& source, const Path& folder) {
    constexpr int kMaxLabelLength = 50;
    static const QRegularExpression unsafe(R"([^\p{L}\p{N}_+-]+)");
    for (size_t index = 0; index < source.ids.size(); ++index) {
        const RunInfo info = source.store.summary(source.ids[index]).info;
        const QString label = QString::fromStdString(info.plainName()).replace(unsafe, "_").left(kMaxLabelLength);
        const Path own = folder / fmt::format("{}-{}", info.id, label.toStdString());
        std::error_code error;
        std::filesystem::create_directories(own, error);
        if (error)
            refuse("{}: TensorBoard's files need a folder, and this cannot be one: {}.", folder.string(),
                   error.message());
        const int64_t started =
            QDateTime::fromString(QString::fromStdString(info.started), Qt::ISODate).toSecsSinceEpoch();
        OutputFile(own / fmt::format("events.out.tfevents.{}.mantissa", started), FileKind::TensorBoardEvents)
            .stream([&](const WriteBytes& write) { writeEvents(source, index, static_cast<double>(started), write); });
    }
}

}  // namespace mantissa
