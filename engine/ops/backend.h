#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/numerics/policy.h"
#include "engine/ops/arithmetic.h"
#include "engine/ops/tensor.h"

namespace mantissa {

struct Operation;

class Readable {
public:
    virtual ~Readable() = default;

    /// Waits for the work that the bytes depend on.
    virtual void read(size_t offset, std::span<std::byte> bytes) const = 0;
};

/// Memory of a back end, which need not be the host's. Writes and executables take effect in the order of their calls,
/// but perhaps only after those have returned.
class Buffer : public Readable {
public:
    /// Aligned to kBufferAlignment. Only the back end may follow it.
    virtual std::byte* address() = 0;
    virtual void write(size_t offset, std::span<const std::byte> bytes) = 0;
    /// The first bytes, as all calls so far leave them. It does not wait, and reading it waits for no later work.
    virtual std::shared_ptr<const Readable> snapshot(size_t bytes) const = 0;
};

inline constexpr size_t kBufferAlignment = 64;

/// Where each tensor of a program lies, by id.
using Addresses = std::span<std::byte* const>;

/// Compiled operations. It may be run again with other addresses, and must not outlive its back end.
using Executable = std::function<void(Addresses)>;

struct BackendInfo {
    std::string name;  // As on the command line.
    std::string title;
    std::string device;
    std::vector<Format> nativeFormats;             // Every other format is emulated.
    std::map<std::string, std::string> details{};  // Whatever else decides the bits of a result.
    /// Whether it works while the host goes on, so that steps are best queued ahead.
    bool asynchronous = false;

    bool isNative(Format format) const;
    bool isNative(OperandFormat format) const { return format == OperandFormat::Tf32 && isNative(kTf32); }
    /// The names of the formats that these policies use and the device lacks.
    std::vector<std::string> emulated(const LayerPolicies& policies) const;
    /// The formats that layers with these policies compute in, each marked as native or emulated.
    Arithmetic arithmetic(const LayerPolicies& policies) const;
};

struct BackendStatus {
    BackendInfo info;  // Only its name and title, if it cannot be used.
    std::string whyNot{};
};

/// One thread at a time may use a back end and what it has made.
class Backend {
public:
    virtual ~Backend() = default;

    virtual BackendInfo info() const = 0;
    virtual Storage storageFor(Format format) const = 0;
    /// Zeroed. Throws std::bad_alloc, or an error that gives the size.
    virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
    virtual Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) = 0;

    /// `type`, in the storage that this back end gives it.
    TensorType stored(TensorType type) const;
};

/// The storage of a format on hardware with only float32 and float64.
constexpr Storage emulatedStorage(Format format) {
    return format == kFloat64 ? Storage::Float64 : Storage::Float32;
}

/// A Buffer in ordinary memory, for the back ends that run on the host.
std::unique_ptr<Buffer> allocateOnHost(size_t bytes);

}  // namespace mantissa
