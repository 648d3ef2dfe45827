#include "engine/runs/watched/job_log.h"

#include <QFile>
#include <algorithm>

#include "engine/io/disk.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

/// How long a rank may lag behind rank 0. Files on a network disk show their new lines late.
constexpr std::chrono::seconds kPatience{5};

void nameRank(LoggedStep& step, int64_t rank, int64_t ranks) {
    if (step.fault && ranks > 1) step.fault->ranks = {rank};
}

}  // namespace

bool isJobLog(const Path& path) {
    std::string start(4096, '\0');
    if (whyRefused([&] { start.resize(streamFile(path)(start)); })) return false;
    return start.find(fmt::format("\"{}\"", kJobLogKey)) != std::string::npos;
}

std::optional<std::string> RankLog::readLine() {
    constexpr qint64 kChunkBytes = 1 << 18;
    for (size_t searched = used_;;) {
        if (const size_t end = buffer_.find('\n', searched); end != std::string::npos) {
            const size_t start = std::exchange(used_, end + 1);
            ++lineNumber_;
            return buffer_.substr(start, end - start);
        }
        buffer_.erase(0, std::exchange(used_, 0));
        searched = buffer_.size();
        if (searched > kMaxJsonBytes)
            refuse("{}: line {} is past the limit of {} MiB.", path_.string(), lineNumber_ + 1, kMaxJsonBytes >> 20U);
        // It is opened anew each time, as a network disk shows new bytes only then, and there may be thousands of
        // ranks.
        QFile file(path_);
        const QByteArray chunk = file.open(QIODevice::ReadOnly) && file.seek(offset_) ? file.read(kChunkBytes) : "";
        offset_ += chunk.size();
        buffer_.append(chunk.constData(), chunk.size());
        if (!chunk.isEmpty()) continue;
        // A last line without its line break is whole if it parses, as no part of an object does.
        if (!buffer_.ends_with('}') || whyRefused([&] { parseJson(buffer_); })) return std::nullopt;
        return std::exchange(buffer_, {});
    }
}

LogEntry* RankLog::peek() {
    while (!next_) {
        const std::optional<std::string> line = readLine();
        if (!line) return nullptr;
        if (line->find_first_not_of(" \t\r") == std::string::npos) continue;
        const std::string place = fmt::format("{}: line {}", path_.string(), lineNumber_);
        Value json;
        const std::optional<std::string> error = whyRefused([&] { within(place, [&] { json = parseJson(*line); }); });
        const bool beginsJob = json.is<Config>() && json.as<Config>().contains(kJobLogKey);
        if (!beginsJob) requireNoBrokenLine();
        brokenLine_ = error;
        if (!error) next_ = within(place, [&] { return parseLogEntry(JsonCursor(json)); });
    }
    return &*next_;
}

void RankLog::requireNoBrokenLine() const {
    if (brokenLine_) throw InputError(*brokenLine_);
}

JobLog::JobLog(const Path& path, std::string job) : own_(path), wantedJob_(std::move(job)) {
    within(path.string(), [&] {
        requireReadableFile(path);
        if (!isJobLog(path)) refuse("this is not a log that mantissa.watch has written.");
    });
}

std::vector<std::string> JobLog::files() const {
    std::vector<std::string> paths{std::filesystem::absolute(own_.path()).string()};
    for (const OtherRank& other : others_) paths.push_back(std::filesystem::absolute(other.log.path()).string());
    return paths;
}

void JobLog::beginJob(const JobHeader& header) {
    job_ = header;
    steps_ = 0;
    others_.clear();
    const Path& path = own_.path();
    for (int64_t rank = 1; header.rank == 0 && rank < header.ranks; ++rank)
        others_.push_back(
            {rank, RankLog(Path(path).replace_extension(fmt::format(".rank{}{}", rank, path.extension().string())))});
}

JobEnd JobLog::endJob(JobEnd end) {
    // When one rank fails, the launcher kills the others, or their collectives fail.
    for (OtherRank& other : others_) {
        advanceTo(other, INT64_MAX);
        if (end.status == RunStatus::Finished || !other.end || other.end->status != RunStatus::Failed) continue;
        end.status = RunStatus::Failed;
        end.reason += fmt::format("{}On rank {}: {}", end.reason.empty() ? "" : " ", other.rank, other.end->reason);
        break;
    }
    job_.reset();

    return end;
}

LoggedStep* JobLog::advanceTo(OtherRank& other, int64_t step) {
    for (; !other.end; other.log.pop()) {
        LogEntry* const entry = other.log.peek();
        if (entry == nullptr) break;
        if (const auto* const header = std::get_if<JobHeader>(entry)) {
            if (other.isInJob) other.end.emplace();
            other.isInJob = job_ && header->job == job_->job;
        } else if (!other.isInJob) {
            continue;
        } else if (auto* const logged = std::get_if<LoggedStep>(entry);
                   logged != nullptr && logged->record.step >= step) {
            return logged->record.step == step ? logged : nullptr;
        } else if (const auto* const end = std::get_if<JobEnd>(entry)) {
            other.end = *end;
        }
    }
    return nullptr;
}

bool JobLog::mergeRanks(LoggedStep& step, const JobHeader& header, bool isComplete) {
    const auto now = std::chrono::steady_clock::now();
    const bool mayWait = !isComplete && now - waitingSince_.value_or(now) < kPatience;
    std::vector<std::pair<int64_t, LoggedStep*>> ready;
    std::vector<std::string> missing;
    for (OtherRank& other : others_) {
        if (LoggedStep* const same = advanceTo(other, step.record.step)) {
            ready.emplace_back(other.rank, same);
            other.isLate = false;
        } else if (mayWait && !other.isLate && !other.end) {
            waitingSince_ = waitingSince_.value_or(now);
            return false;
        } else if (!std::exchange(other.isLate, true)) {
            missing.push_back(std::to_string(other.rank));
        }
    }
    if (!missing.empty())
        notice_ = {fmt::format(
            "From step {}, there is no log of rank{} {} beside this one, so a fault there would not be named.",
            step.record.step, missing.size() > 1 ? "s" : "", shortList(missing))};
    waitingSince_.reset();

    nameRank(step, header.rank, header.ranks);
    for (int64_t count = 1; const auto& [rank, same] : ready) {
        nameRank(*same, rank, header.ranks);
        step.merge(*same, count++);
    }
    return true;
}

std::optional<LogEntry> JobLog::next(bool isComplete) {
    if (const std::optional<JobNotice> notice = std::exchange(notice_, std::nullopt)) return *notice;
    for (; LogEntry* const entry = own_.peek(); own_.pop()) {
        if (const auto* const header = std::get_if<JobHeader>(entry)) {
            if (job_) return endJob({});
            if (!wantedJob_.empty() && header->job != wantedJob_) continue;
            beginJob(*header);
        } else if (!job_) {
            continue;
        } else if (auto* const step = std::get_if<LoggedStep>(entry)) {
            if (step->record.step != steps_ + 1)
                refuse("{}: step {} follows step {}. Two processes may have written to this file at once.",
                       own_.path().string(), step->record.step, steps_);
            if (!mergeRanks(*step, *job_, isComplete)) return std::nullopt;
            ++steps_;
        } else if (auto* const validation = std::get_if<ValidationRecord>(entry)) {
            validation->step = steps_;
        } else if (auto* const end = std::get_if<JobEnd>(entry)) {
            *end = endJob(*end);
        }
        LogEntry taken = std::move(*entry);
        own_.pop();
        return taken;
    }
    if (isComplete) own_.requireNoBrokenLine();
    if (job_ && isComplete) return endJob({});
    return std::nullopt;
}

}  // namespace mantissa
