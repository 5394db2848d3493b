//! Two groups get to know each other through their roots, and make an intercommunicator.

use ringmesh_bootstrap::control::{decode, encode};
use ringmesh_bootstrap::dynamic::{Answer, Contact, Introduction};

use super::unexpected_answer;
use crate::caller::Caller;
use crate::inter::{Intercomm, label};
use crate::{Call, Engine, Error, ErrorKind, Result};

/// One group's side of a meeting.
pub(crate) struct Meeting<'a> {
    caller: Caller<'a>,
    root: u32,
    /// The same on all members, and in no other meeting.
    pub nonce: u64,
    /// Its members listen beyond loopback.
    outward: bool,
}

impl<'a> Meeting<'a> {
    pub fn new(caller: Caller<'a>, root: u32, outward: bool) -> Self {
        Self { caller, root, nonce: caller.comm.duplicate().id(), outward }
    }

    /// A collective. The root alone calls `exchange`, which hands its group's introduction to the other group and
    /// returns that group's. If that fails, the whole group does.
    pub fn hold(mut self, mut exchange: impl FnMut(Introduction, bool) -> Result<Answer>) -> Result<Intercomm> {
        let (caller, engine, nonce) = (self.caller, self.caller.comm.engine(), self.nonce);
        loop {
            let own = engine.contact(self.outward).map_err(|error| caller.give_up(error))?;
            let outcome = caller.gather_lists(&encode(&own), self.root)?.map(|contacts| {
                let members = contacts.iter().map(|bytes| Ok(decode(bytes)?)).collect::<Result<Vec<Contact>>>()?;
                Ok(match exchange(Introduction { members, nonce }, self.outward)? {
                    Answer::Group(theirs) => Answer::Group(Introduction { nonce: nonce ^ theirs.nonce, ..theirs }),
                    other => other,
                })
            });
            let refusal = |error: &Error| encode(&Answer::Refused(error.to_string()));
            let mut bytes = outcome.as_ref().map_or_else(Vec::new, |it| it.as_ref().map_or_else(refusal, encode));
            caller.broadcast_list(&mut bytes, self.root)?;
            match outcome.unwrap_or_else(|| Ok(decode(&bytes)?)).map_err(|error| caller.blame(error))? {
                Answer::Group(theirs) => return adopt(engine, caller.call, caller.comm.world_ranks(), &theirs),
                Answer::NeedsNetwork if !self.outward => self.outward = true,
                Answer::Refused(why) => return Err(caller.blame(Error::new(ErrorKind::System, why))),
                Answer::GivenUp => {
                    return Err(caller.blame(Error::new(ErrorKind::PeerLost, "another of the parents has given up")));
                }
                Answer::NeedsNetwork | Answer::Port(_) => return Err(caller.blame(unexpected_answer())),
            }
        }
    }
}

pub(crate) fn is_on_one_host(groups: [&Introduction; 2]) -> bool {
    let hosts = Vec::from_iter(groups.iter().flat_map(|group| &group.members).map(|member| member.card.host_key));
    hosts.windows(2).all(|pair| pair[0] == pair[1])
}

/// Adds the members of another group as peers, and makes the intercommunicator with them.
pub(super) fn adopt(engine: &Engine, call: Call, local: &[u32], theirs: &Introduction) -> Result<Intercomm> {
    let remote = engine.add_peers(&theirs.members);
    let inter = match remote.is_empty() {
        true => Err(unexpected_answer()),
        false => Intercomm::of_groups(engine, local, &remote, label(("meeting", theirs.nonce))),
    };
    let inter = inter.map_err(|error| error.in_call(call, engine.rank()))?;
    let job_of = |peer: &u32| engine.identity(*peer).job;
    if inter.comm.world_ranks().iter().any(|peer| job_of(peer) != job_of(&engine.rank())) {
        link_across(&inter, call)?;
    }
    Ok(inter)
}

/// No coordinator tells of a death in another job. So each member gets a link to some member of the other group, which
/// tells everyone if that link breaks.
fn link_across(Intercomm { comm, local, remote }: &Intercomm, call: Call) -> Result<()> {
    let fewer = local.len.min(remote.len);
    let partners =
        Vec::from_iter(remote.ranks().skip(((comm.rank() - local.first) % fewer) as usize).step_by(fewer as usize));
    let sends = Vec::from_iter(partners.iter().map(|&partner| (partner, &[0_u8][..])));
    Caller::new(comm, call).exchange_lists(&sends, &partners).map(drop)
}
