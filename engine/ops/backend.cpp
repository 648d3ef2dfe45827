#include "engine/ops/backend.h"
#include "engine/ops/array.h"
#include "engine/ops/open_file.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <new>
#include <set>

namespace mantissa {
namespace {

std::atomic<size_t> bytesHeld = 0;

size_t physicalBytes() {
    return static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

class HostSnapshot final : public Readable {
public:
    explicit HostSnapshot(std::span<const std::byte> bytes) : bytes_(bytes.begin(), bytes.end()) {}

    void read(size_t offset, std::span<std::byte> bytes) const override {
        std::copy_n(bytes_.data() + offset, bytes.size(), bytes.data());
    }

private:
    std::vector<std::byte> bytes_;
};

/// Returns an offset for a large buffer (cache colouring). Without it, huge pages would put a weight and its slots in
/// the same sets of every cache, which halves an update's speed.
size_t nextStagger(size_t bytes) {
    constexpr size_t kMinBytes = size_t{1} << 20U, kOffsets = 8, kOffsetBytes = 8512;
    static std::atomic<size_t> count = 0;
    return bytes < kMinBytes ? 0 : count++ % kOffsets * kOffsetBytes;
}

/// Returns pages straight from the kernel, which are aligned, zeroed on first touch, and returned when freed.
std::shared_ptr<std::byte> allocatePages(size_t bytes) {
    const size_t stagger = nextStagger(bytes), size = stagger + std::max<size_t>(bytes, 1);
    // Linux overcommits memory, and would kill the process later rather than fail here.
    if (size + bytesHeld > physicalBytes()) throw std::bad_alloc();
    void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    bytesHeld += size;
#ifdef MADV_HUGEPAGE
    madvise(pages, size, MADV_HUGEPAGE);  // Products stride through more pages than the TLB holds.
#endif
    return {static_cast<std::byte*>(pages) + stagger, [pages, size](std::byte*) {
                munmap(pages, size);
                bytesHeld -= size;
            }};
}

class HostBuffer final : public Buffer {
public:
    explicit HostBuffer(std::shared_ptr<std::byte> start) : start_(std::move(start)) {}

    std::byte* address() override { return start_.get(); }
    void write(size_t offset, std::span<const std::byte> bytes) override {
        std::copy_n(bytes.data(), bytes.size(), address() + offset);
    }
    void read(size_t offset, std::span<std::byte> bytes) const override {
        std::copy_n(start_.get() + offset, bytes.size(), bytes.data());
    }
    std::shared_ptr<const Readable> snapshot(size_t bytes) const override {
        return std::make_shared<HostSnapshot>(std::span(start_.get(), bytes));
    }

private:
    std::shared_ptr<std::byte> start_;
};

}  // namespace

bool BackendInfo::isNative(Format format) const {
    return std::ranges::find(nativeFormats, format) != nativeFormats.end();
}

std::vector<std::string> BackendInfo::emulated(const LayerPolicies& policies) const {
    std::set<std::string> names;
    for (const auto& [layer, policy] : policies) {
        for (const Format format : {policy.compute, policy.gradientFormat(), policy.variable, policy.slotFormat()}) {
            if (!isNative(format)) names.insert(format.name());
        }
        if (policy.recipe && !isNative(*policy.recipe))
            names.insert(fmt::format("{} operands", policy.recipe->baseName()));
    }
    return {names.begin(), names.end()};
}

Arithmetic BackendInfo::arithmetic(const LayerPolicies& policies) const {
    std::set<Format> formats;
    std::set<Recipe> recipes;
    for (const auto& [layer, policy] : policies) {
        formats.insert({policy.compute, policy.gradientFormat()});
        for (const Format stored : {policy.variable, policy.slotFormat()}) {
            if (!isNative(stored)) formats.insert(stored);
        }
        if (policy.recipe) recipes.insert(*policy.recipe);
    }
    Arithmetic used;
    for (const Format format : formats) used.entries.push_back({format.name(), isNative(format)});
    for (const Recipe& recipe : recipes) used.entries.push_back({recipe.name() + " operands", isNative(recipe)});
    return used;
}

TensorType Backend::stored(TensorType type) const {
    if (type.isReal()) type.storage = storageFor(type.format);
    type.roundingSpec = {};
    return type;
}

std::unique_ptr<Buffer> allocateOnHost(size_t bytes) {
    return std::make_unique<HostBuffer>(allocatePages(bytes));
}

std::unique_ptr<Buffer> mapOnHost(const FileElements& elements) {
    if (elements.offset % kBufferAlignment != 0) return nullptr;
    if (elements.verify) elements.verify();
    return std::make_unique<HostBuffer>(elements.file->map(elements.offset, elements.bytes()));
}

size_t freeBytesOnHost() {
    size_t limit = physicalBytes();
    if (size_t ofContainer = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> ofContainer)
        limit = std::min(limit, ofContainer);
    for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
        if (rlimit own{}; getrlimit(resource, &own) == 0) limit = std::min<size_t>(limit, own.rlim_cur);
    }
    size_t free = limit - std::min<size_t>(limit, bytesHeld), kibibytes = 0;
    std::ifstream system("/proc/meminfo");
    for (std::string word; system >> word;) {
        if (word == "MemAvailable:" && system >> kibibytes) free = std::min(free, kibibytes * 1024);
    }
    return free;
}

}  // namespace mantissa
