//! Facts about the machine that this process runs on.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::unistd::gethostname;

/// This host's name. It is never looked up in DNS.
pub fn host_name() -> String {
    gethostname().map_or_else(|_| "localhost".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// The cores that this process may use, by its affinity and its cgroup's quota.
pub fn usable_cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

/// Equal for processes that share loopback and abstract sockets: one kernel, one network namespace.
pub(crate) fn host_key() -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name().into_bytes());
    let namespace = fs::metadata("/proc/self/ns/net").map_or(0, |file| file.ino());
    let hash = blake3::Hasher::new().update(&boot).update(&namespace.to_le_bytes()).finalize();
    u64::from_le_bytes(std::array::from_fn(|i| hash.as_bytes()[i]))
}
