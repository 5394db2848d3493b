//! Ending a group without running it.

use std::ffi::c_uint;
use std::time::Duration;

use ringmesh_engine::Result;

use crate::abi::Code;
use crate::config::MAGIC;
use crate::error::{boundary, invalid};
use crate::group::{self, Group};
use crate::handles::Handle;

/// `ecclSimInfo_t`.
#[repr(C)]
struct SimInfo {
    size: usize,
    magic: c_uint,
    version: c_uint,
    estimated_microseconds: f32,
}

/// The time of the rank that has the most to do. A rank's calls count one after the other.
fn estimate(group: Group) -> Result<Duration> {
    group.check()?;
    let mut ranks = Vec::<(u32, Duration)>::new();
    for task in &group.tasks {
        let (rank, time) = (task.comm.engine().rank(), task.work.estimate(&task.comm)?);
        match ranks.iter_mut().find(|known| known.0 == rank) {
            Some(known) => known.1 += time,
            None => ranks.push((rank, time)),
        }
    }
    Ok(ranks.into_iter().map(|rank| rank.1).max().unwrap_or_default())
}

#[unsafe(export_name = "ringmesh_eccl__ecclGroupSimulateEnd")]
extern "C" fn ecclGroupSimulateEnd(info: Option<&mut SimInfo>) -> Code {
    boundary("ecclGroupSimulateEnd", Handle::NULL, || {
        let time = group::close()?.map(estimate).transpose()?.unwrap_or_default();
        let info = info.filter(|info| info.magic == MAGIC && info.size >= size_of::<SimInfo>());
        let info = info.ok_or_else(|| invalid("simInfo was not initialized with ECCL_SIM_INFO_INITIALIZER".into()))?;
        info.estimated_microseconds = time.as_secs_f32() * 1e6;
        Ok(())
    })
}
