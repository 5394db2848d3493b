//! `ecclConfig_t`.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::io::Write;
use std::sync::Once;

use ringmesh_engine::Result;

use crate::error::invalid;

/// What the initializers of `eccl.h` set `magic` to.
pub const MAGIC: c_uint = 0x6563_636c;
/// `ECCL_CONFIG_UNDEF_INT`.
const UNDEFINED: c_int = c_int::MIN;

#[repr(C)]
struct Fields {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cga_cluster_size: c_int,
    min_ctas: c_int,
    max_ctas: c_int,
    net_name: *const c_char,
    split_share: c_int,
    traffic_class: c_int,
    comm_name: *const c_char,
    collnet_enable: c_int,
    cta_policy: c_int,
    shrink_share: c_int,
    nvls_ctas: c_int,
}

/// A config argument, which may be null. Only C makes one.
#[repr(transparent)]
pub struct ConfigArgument(*const Fields);

/// The part of a config that has a meaning on host memory.
#[derive(Clone)]
pub struct Config {
    pub blocking: bool,
    /// For errors.
    pub name: Option<String>,
}

impl Config {
    pub const DEFAULT: Self = Self { blocking: true, name: None };
}

impl ConfigArgument {
    pub const NONE: Self = Self(std::ptr::null());

    /// What it leaves undefined is as in `base`.
    pub fn over(&self, base: &Config) -> Result<Config> {
        // SAFETY: C promises a config or null.
        let Some(fields) = (unsafe { self.0.as_ref() }) else { return Ok(base.clone()) };
        if fields.magic != MAGIC || fields.size < size_of::<Fields>() {
            return Err(invalid("config was not initialized with ECCL_CONFIG_INITIALIZER".into()));
        }
        let [net_name, name] = [fields.net_name, fields.comm_name].map(|text| {
            // SAFETY: C promises a string or null.
            (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
        });
        if let Some(net) = net_name.filter(|net| !net.eq_ignore_ascii_case("socket")) {
            return Err(invalid(format!("config.netName is {net:?}, but the only network is \"Socket\"")));
        }
        switch("splitShare", fields.split_share)?;
        switch("shrinkShare", fields.shrink_share)?;
        let blocking = switch("blocking", fields.blocking)?.unwrap_or(base.blocking);
        fields.name_ignored();
        Ok(Config { blocking, name: name.or_else(|| base.name.clone()) })
    }
}

impl Fields {
    /// Says once per process that the fields which tune a GPU or its network do nothing.
    fn name_ignored(&self) {
        static SAID: Once = Once::new();
        let fields = [
            ("cgaClusterSize", self.cga_cluster_size),
            ("minCTAs", self.min_ctas),
            ("maxCTAs", self.max_ctas),
            ("trafficClass", self.traffic_class),
            ("collnetEnable", self.collnet_enable),
            ("CTAPolicy", self.cta_policy),
            ("nvlsCTAs", self.nvls_ctas),
        ];
        let set: Vec<_> = fields.iter().filter(|field| field.1 != UNDEFINED).map(|field| field.0).collect();
        if !set.is_empty() {
            let text =
                format!("ringmesh: warning: ignoring {} in ecclConfig_t: there is no GPU to tune\n", set.join(", "));
            SAID.call_once(|| _ = std::io::stderr().write_all(text.as_bytes()));
        }
    }
}

fn switch(name: &str, value: c_int) -> Result<Option<bool>> {
    match value {
        UNDEFINED => Ok(None),
        0 | 1 => Ok(Some(value == 1)),
        _ => Err(invalid(format!("config.{name} is {value}, but must be 0 or 1"))),
    }
}
