//! Spawning a world, and finding its parents from inside it.

use ringmesh_bootstrap::dynamic::{Answer, Ask, Introduction, OwnLauncher, SpawnProgram, SpawnRequest};

use super::meeting::adopt;
use super::{Meeting, lock, wait_for_blocking};
use crate::caller::Caller;
use crate::inter::Intercomm;
use crate::{Call, Engine, Error, ErrorKind, Result};

/// Starts a world, and returns when all its ranks have joined. A collective, in which `programs` is called at the root
/// alone. Under a launcher, the members who live all succeed or all fail, even if others die meanwhile.
pub fn spawn(caller: Caller, root: u32, programs: impl Fn() -> Result<Vec<SpawnProgram>>) -> Result<Intercomm> {
    let (engine, meeting) = (caller.comm.engine(), Meeting::new(caller, root, false));
    let nonce = meeting.nonce;
    let outcome = meeting.hold(|parents, outward| {
        let request = SpawnRequest { programs: programs()?, parents, outward };
        if engine.launched() {
            return engine.ask_launcher(caller.call, Ask::Spawn(request));
        }
        let (launcher, answer) = wait_for_blocking(caller, |is_wanted| Ok(OwnLauncher::start(request, is_wanted)?))?;
        if let Answer::Group(_) = answer {
            let mut holdings = lock(engine.holdings());
            holdings.launchers.retain_mut(|launcher| !launcher.has_ended());
            holdings.launchers.push(launcher);
        } else {
            launcher.finish();
        }
        Ok(answer)
    });
    let is_cut_short = |error: &Error| matches!(error.kind(), ErrorKind::PeerLost | ErrorKind::Revoked);
    if engine.launched()
        && outcome.as_ref().is_err_and(is_cut_short)
        && let Answer::Group(children) = engine.ask_launcher(caller.call, Ask::RecallSpawn(nonce))?
    {
        return adopt(engine, caller.call, caller.comm.world_ranks(), &Introduction { nonce, ..children });
    }
    outcome
}

/// The intercommunicator with the group that spawned this rank's world, if one did. Call it once, right after joining:
/// the parents may be waiting for that.
pub fn parents(engine: &Engine, call: Call) -> Result<Option<Intercomm>> {
    let parents = engine.launch().world.parents.as_ref();
    parents.map(|parents| adopt(engine, call, &Vec::from_iter(0..engine.size()), parents)).transpose()
}

/// How many ranks the job's hosts have room for, and at least as many as this world has.
pub fn universe_size(engine: &Engine) -> u32 {
    let slots = if engine.launched() { engine.launch().world.slots } else { ringmesh_bootstrap::usable_cores() };
    slots.max(engine.size())
}
