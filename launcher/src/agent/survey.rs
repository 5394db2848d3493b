//! What an agent finds out about its host for the launcher.

use std::ops::RangeInclusive;

use ringmesh_bootstrap::hardware::{Topology, Unit};
use ringmesh_bootstrap::{Settings, net};
use serde::{Deserialize, Serialize};

use crate::link::HostFacts;

/// The facts that a job needs. Most jobs need none.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Survey {
    pub wants_shape: bool,
    pub wants_port: bool,
    /// The range that the port must lie in.
    pub ports: Option<RangeInclusive<u16>>,
}

impl Survey {
    pub(crate) fn take(&self) -> HostFacts {
        let settings = Settings { ports: self.ports.clone(), ..Settings::default() };
        let free_port = || Some(net::listen(&settings, true).ok()?.0.local_addr().ok()?.port());
        let shape = self.wants_shape.then(Topology::usable).map(|host| Unit::ALL.map(|unit| host.count(unit) as u32));
        HostFacts { shape: shape.unwrap_or_default(), free_port: self.wants_port.then(free_port).flatten() }
    }
}
