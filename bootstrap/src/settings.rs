//! Every `RINGMESH_*` option of a rank, read in this one place.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Error, Result};

/// `auto` or `tcp`.
pub const TRANSPORT: &str = "RINGMESH_TRANSPORT";
/// `auto` or the name of a family of plans.
pub const ALGORITHM: &str = "RINGMESH_ALGORITHM";
/// The longest wait in one call, in seconds.
pub const TIMEOUT: &str = "RINGMESH_TIMEOUT";
/// The longest wait for all ranks to join without our launcher, in seconds.
pub const JOIN_TIMEOUT: &str = "RINGMESH_JOIN_TIMEOUT";
/// How long a host may be silent, in seconds.
pub const HOST_TIMEOUT: &str = "RINGMESH_HOST_TIMEOUT";
/// Names of network interfaces, separated by commas.
pub const INTERFACE: &str = "RINGMESH_INTERFACE";
/// The ports to listen on, as `FIRST-LAST`.
pub const PORTS: &str = "RINGMESH_PORTS";
/// Whether ranks record their calls.
pub const TRACE: &str = "RINGMESH_TRACE";
/// `off` or `debug`.
pub const LOG: &str = "RINGMESH_LOG";
/// `auto` or `off`.
pub const SINGLE_COPY: &str = "RINGMESH_SINGLE_COPY";
/// `auto` or `off`.
pub const HUGE_PAGES: &str = "RINGMESH_HUGE_PAGES";
/// `default` or `strict`.
pub const CHECKS: &str = "RINGMESH_CHECKS";
/// A password for jobs that start from `MASTER_ADDR`. It stays out of [`Settings`], which may be printed.
pub const SECRET: &str = "RINGMESH_SECRET";

/// Keeps every deadline far from overflowing a clock or a socket option.
pub(crate) const LONGEST: Duration = Duration::from_secs(2_000_000);

/// The options of one rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// Use no shared memory.
    pub tcp_only: bool,
    /// The family of plans to force. The runtime checks the name.
    pub algorithm: Option<String>,
    /// The longest wait in one call.
    pub timeout: Option<Duration>,
    /// The longest wait for all ranks to join, where no launcher of ours watches them.
    pub join_timeout: Duration,
    /// How long a host may be silent before it counts as lost.
    pub host_timeout: Duration,
    /// The interfaces whose addresses are published, separated by commas.
    pub interface: Option<String>,
    /// The ports to listen on.
    pub ports: Option<RangeInclusive<u16>>,
    /// Record each call for the launcher.
    pub trace: bool,
    /// Make an error of every mismatch that would otherwise get a warning.
    pub strict: bool,
    /// Say on stderr what was chosen, and why.
    pub debug_log: bool,
    /// A local peer may copy a long message straight from or into this process's memory.
    pub single_copy: bool,
    /// Buffers that are copied like that again and again may be moved to huge pages.
    pub huge_pages: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            tcp_only: false,
            algorithm: None,
            timeout: None,
            join_timeout: Duration::from_secs(300),
            host_timeout: Duration::from_secs(15),
            interface: None,
            ports: None,
            trace: false,
            strict: false,
            debug_log: false,
            single_copy: true,
            huge_pages: true,
        }
    }
}

/// One option of a rank, for tools that list them.
pub struct Setting {
    /// Its variable.
    pub variable: &'static str,
    /// What it does, and the values that it takes.
    pub meaning: &'static str,
    /// Its value, as the variable would have it.
    pub value: fn(&Settings) -> String,
}

impl Setting {
    /// Whether all ranks must have the same value.
    pub fn is_job_wide(&self) -> bool {
        self.variable == ALGORITHM
    }
}

const fn setting(variable: &'static str, meaning: &'static str, value: fn(&Settings) -> String) -> Setting {
    Setting { variable, meaning, value }
}

fn either(holds: bool, yes: &str, no: &str) -> String {
    if holds { yes } else { no }.to_owned()
}

fn in_seconds(time: Duration) -> String {
    time.as_secs_f64().to_string()
}

impl Settings {
    /// Every option but the secret.
    pub const OPTIONS: &[Setting] = &[
        setting(TRANSPORT, "auto, or tcp to use no shared memory", |it| either(it.tcp_only, "tcp", "auto")),
        setting(ALGORITHM, "auto, or a family of collective plans", |it| it.algorithm.clone().unwrap_or("auto".into())),
        setting(TIMEOUT, "The longest wait in one call, in seconds", |it| {
            it.timeout.map(in_seconds).unwrap_or_default()
        }),
        setting(JOIN_TIMEOUT, "The longest wait for all ranks to join, in seconds", |it| in_seconds(it.join_timeout)),
        setting(HOST_TIMEOUT, "How long a host may be silent, in seconds", |it| in_seconds(it.host_timeout)),
        setting(INTERFACE, "The network interfaces to use", |it| it.interface.clone().unwrap_or_default()),
        setting(PORTS, "The TCP ports to listen on, as FIRST-LAST", |it| {
            it.ports.as_ref().map_or_else(String::new, |ports| format!("{}-{}", ports.start(), ports.end()))
        }),
        setting(TRACE, "1 to record calls for a launcher that traces, or 0", |it| either(it.trace, "1", "0")),
        setting(CHECKS, "default, or strict to refuse every mismatch", |it| either(it.strict, "strict", "default")),
        setting(LOG, "off, or debug to say what was chosen", |it| either(it.debug_log, "debug", "off")),
        setting(SINGLE_COPY, "auto, or off to copy no message between processes", |it| {
            either(it.single_copy, "auto", "off")
        }),
        setting(HUGE_PAGES, "auto, or off to move no buffer to huge pages", |it| either(it.huge_pages, "auto", "off")),
    ];

    /// Reads this process's environment, and starts the debug log if that asks for it. An empty variable counts as unset.
    pub fn from_environment() -> Result<Settings> {
        Settings::from_environment_with(&[])
    }

    /// The same, with these values in place of the environment's. Of two for one variable the later counts.
    pub fn from_environment_with(values: &[(&str, String)]) -> Result<Settings> {
        let given = |name: &str| values.iter().rfind(|value| value.0 == name).map(|value| value.1.clone());
        let settings = Settings::from_lookup(|name| given(name).or_else(|| variable(name)));
        settings.inspect(|settings| crate::log::start_if(settings.debug_log))
    }

    /// Reads the variables that `lookup` gives.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Result<Settings> {
        let get = |name| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let duration = |name, least| get(name).map(|value| seconds(name, &value, least)).transpose();
        // Whether a variable with two values has the one that is not its default.
        let is = |name, other: &str, default: &str| match get(name) {
            Some(value) if value != other && value != default => {
                Err(bad_value(name, &value, &format!("{default} or {other}")))
            }
            value => Ok(value.is_some_and(|value| value == other)),
        };
        let defaults = Settings::default();
        Ok(Settings {
            tcp_only: is(TRANSPORT, "tcp", "auto")?,
            algorithm: get(ALGORITHM).filter(|name| name != "auto"),
            timeout: duration(TIMEOUT, 0.001)?,
            join_timeout: duration(JOIN_TIMEOUT, 0.001)?.unwrap_or(defaults.join_timeout),
            host_timeout: duration(HOST_TIMEOUT, 1.0)?.unwrap_or(defaults.host_timeout),
            interface: get(INTERFACE),
            ports: get(PORTS).map(|value| ports(&value)).transpose()?,
            trace: get(TRACE).is_some_and(|value| value != "0"),
            strict: match get(CHECKS).as_deref() {
                None | Some("default") => false,
                Some("strict") => true,
                Some(other) => return Err(bad_value(CHECKS, other, "default or strict")),
            },
            debug_log: is(LOG, "debug", "off")?,
            single_copy: !is(SINGLE_COPY, "off", "auto")?,
            huge_pages: !is(HUGE_PAGES, "off", "auto")?,
        })
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

pub(crate) fn bad_value(name: &str, value: &str, allowed: &str) -> Error {
    Error::argument(format!("{name} is {value:?}, but must be {allowed}"))
}

fn seconds(name: &str, value: &str, least: f64) -> Result<Duration> {
    let most = LONGEST.as_secs_f64();
    match value.parse() {
        Ok(seconds) if (least..=most).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(bad_value(name, value, &format!("a number of seconds from {least} to {most}"))),
    }
}

fn ports(value: &str) -> Result<RangeInclusive<u16>> {
    let (first, last) = value.split_once('-').unwrap_or((value, value));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if 0 < first && first <= last => Ok(first..=last),
        _ => Err(bad_value(PORTS, value, "a range FIRST-LAST within 1-65535, such as 50000-50099")),
    }
}
