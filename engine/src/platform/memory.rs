//! How much memory a job may use on this host.

use std::fs;
use std::path::Path;

/// The host's memory, or less if a control group limits this process.
pub(super) fn available() -> usize {
    let host = nix::sys::sysinfo::sysinfo().map_or(0, |system| system.ram_total() as usize);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(host, |limit| limit.min(host))
}

/// The lowest limit of the groups in the text of `/proc/self/cgroup` and of their ancestors, in either version.
fn cgroup_limit(mount: &Path, groups: &str) -> Option<usize> {
    let lowest_above = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (folder, file) = match controllers {
            "" => ("", "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => ("memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit =
            |group: &Path| fs::read_to_string(mount.join(folder).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(lowest_above).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_a_group_and_its_ancestors_counts() {
        let mount = std::env::temp_dir().join(format!("ringmesh-cgroups-{}", std::process::id()));
        let files =
            [("job/memory.max", "4096\n"), ("job/step/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "512\n")];
        for (file, text) in files {
            fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            fs::write(mount.join(file), text).unwrap();
        }
        let limits =
            ["0::/job/step\n", "0::/\n", "5:cpu:/job\n4:memory:/docker/1\n"].map(|groups| cgroup_limit(&mount, groups));
        fs::remove_dir_all(&mount).unwrap();
        assert_eq!(limits, [Some(4096), None, Some(512)]);
    }
}
