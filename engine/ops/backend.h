#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/numerics/policy.h"
#include "engine/ops/arithmetic.h"
#include "engine/ops/communicator.h"
#include "engine/ops/tensor.h"

namespace mantissa {

struct Operation;
struct FileElements;

/// Bytes that the host can read: a buffer, or a snapshot of one.
class Readable {
public:
    virtual ~Readable() = default;

    /// Copies bytes to the host, after waiting for the work that they depend on.
    virtual void read(size_t offset, std::span<std::byte> bytes) const = 0;
};

/// A back end's memory, which may be on a device. Writes and executables take effect in the order of their calls, but
/// perhaps only after those calls have returned.
class Buffer : public Readable {
public:
    /// Returns an address that is aligned to kBufferAlignment. Only the back end may dereference it.
    virtual std::byte* address() = 0;
    virtual void write(size_t offset, std::span<const std::byte> bytes) = 0;
    /// Captures the first `bytes` bytes as all calls so far leave them. It does not wait, and reading the result waits
    /// for no later work.
    virtual std::shared_ptr<const Readable> snapshot(size_t bytes) const = 0;
};

inline constexpr size_t kBufferAlignment = 64;

/// Compiled operations. It may be run again with other addresses, and must not outlive its back end.
using Executable = std::function<void(Addresses)>;

struct BackendInfo {
    std::string name;  // The name that the command line uses.
    std::string title;
    std::string device;
    std::vector<Format> nativeFormats;             // Every other format is emulated.
    std::map<std::string, std::string> details{};  // Anything else that decides the bits of a result.
    /// Whether the device works while the host goes on, so that steps are best queued ahead.
    bool asynchronous = false;
    /// Whether plans should suit a GPU, where launches are dear and 16-bit products are cheap.
    bool isGpu = false;

    /// The key in `details` that lists the fast paths that are turned off.
    static constexpr const char* kTurnedOff = "turned off";

    bool isNative(Format format) const;
    bool isNative(const Recipe& recipe) const { return recipe == Recipe::named(RecipeName::Tf32) && isNative(kTf32); }
    /// Returns the names of the formats that these policies use and the device lacks.
    std::vector<std::string> emulated(const LayerPolicies& policies) const;
    /// Returns the formats that layers with these policies compute in, each marked as native or emulated.
    Arithmetic arithmetic(const LayerPolicies& policies) const;
};

struct BackendStatus {
    BackendInfo info;  // Holds only the name and the title if the back end cannot be used.
    std::string unavailableReason{};
};

/// A device that allocates memory and compiles operations. Only one thread at a time may use it and what it has made.
class Backend {
public:
    virtual ~Backend() = default;

    virtual BackendInfo info() const = 0;
    virtual Storage storageFor(Format format) const = 0;
    /// Returns a zeroed buffer. Throws std::bad_alloc, or an error that gives the size.
    virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
    /// Returns how much more it can allocate, if it must be asked first. A device that reports a failed allocation need
    /// not be.
    virtual size_t freeBytes() const { return SIZE_MAX; }
    /// Returns a buffer that is the file's own pages, or null if the back end cannot compute on those.
    virtual std::unique_ptr<Buffer> map(const FileElements& /*elements*/) { return nullptr; }
    virtual Executable compile(const std::vector<TensorType>& tensors, std::span<const Operation> operations) = 0;

    /// Names the back end's optional ways of running operations, such as calls to a library. The narrowest are first.
    virtual std::vector<std::string> fastPaths() const { return {}; }
    /// Keeps what is compiled from now on off exactly these paths.
    virtual void turnOff(const std::vector<std::string>& /*paths*/) {}

    /// Returns null if there is no library that joins such devices.
    virtual std::unique_ptr<Communicator> makeCommunicator() { return nullptr; }

    /// Returns `type` with the storage that this back end gives it.
    TensorType stored(TensorType type) const;
};

/// Returns the storage of a format on hardware that has only float32 and float64.
constexpr Storage emulatedStorage(Format format) {
    return format == kFloat64 ? Storage::Float64 : Storage::Float32;
}

/// Returns a Buffer in ordinary memory, for the back ends that run on the host.
std::unique_ptr<Buffer> allocateOnHost(size_t bytes);
/// Backend::map() for those back ends.
std::unique_ptr<Buffer> mapOnHost(const FileElements& elements);
/// Backend::freeBytes() for those back ends. It heeds other processes, and the limits of this one and of its container.
size_t freeBytesOnHost();

}  // namespace mantissa
