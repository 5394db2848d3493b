//! Fault tolerance as ULFM has it: revoking, agreeing and shrinking, and the list of failures.

use std::sync::OnceLock;

use ringmesh_engine::inter::Intercomm;
use ringmesh_engine::{self as engine, Agreement, Call, ErrorKind, Request};

use super::{COMMUNICATORS, Communicator, get};
use crate::abi::*;
use crate::errors::{Result, natural};
use crate::group;
use crate::request::{Activity, Form, Held, Mode, Operation};

pub fn comm_revoke(comm: CommHandle) -> Result<()> {
    let comm = get(comm)?;
    let own = comm.engine.engine().identity(comm.engine.engine().rank());
    comm.engine.revoke(engine::Error::new(ErrorKind::Revoked, format!("rank {} revoked the communicator", own.rank)));
    Ok(())
}

pub fn comm_is_revoked(comm: CommHandle, flag: Out<i32>) -> Result<()> {
    flag.set(get(comm)?.engine.is_revoked().into());
    Ok(())
}

/// The first `most` of the lost members of both groups.
fn hand_out_failed(comm: &Communicator, most: usize, group: Out<GroupHandle>) -> Result<()> {
    let failed = comm.engine.failed().into_iter().take(most);
    group::hand_out_in(comm.session, failed.map(|rank| comm.engine.world_ranks()[rank as usize]).collect(), group)
}

pub fn comm_get_failed(comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    hand_out_failed(&*get(comm)?, usize::MAX, group)
}

pub fn comm_ack_failed(comm: CommHandle, count: i32, acknowledged: Out<i32>) -> Result<()> {
    acknowledged.set(get(comm)?.engine.acknowledge(natural(count, ERR_ARG, "num_to_ack")?) as i32);
    Ok(())
}

pub fn comm_failure_ack(comm: CommHandle) -> Result<()> {
    get(comm)?.engine.acknowledge(usize::MAX);
    Ok(())
}

pub fn comm_failure_get_acked(comm: CommHandle, group: Out<GroupHandle>) -> Result<()> {
    let comm = get(comm)?;
    hand_out_failed(&comm, comm.engine.acknowledge(0), group)
}

/// An agreement, and what is done once with its decision.
struct Deciding<F> {
    request: Held,
    agreement: Agreement,
    call: Call,
    conclude: F,
    outcome: OnceLock<engine::Result<()>>,
}

impl<F: Fn(&Agreement) -> engine::Result<()> + Send + Sync + 'static> Operation for Deciding<F> {
    fn blocker(&self) -> Option<Request> {
        self.request.blocker()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        status.fill_blank(false);
        self.request.outcome()?;
        let outcome = self.outcome.get_or_init(|| (self.conclude)(&self.agreement)).clone();
        Ok(outcome.map_err(|error| error.in_call(self.call, crate::environment::lifecycle::engine().rank()))?)
    }
}

fn decide(
    comm: &Communicator,
    flags: u64,
    form: Form,
    conclude: impl Fn(&Agreement) -> engine::Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let agreement = comm.engine.start_agreement(form.call, flags)?;
    let (request, outcome) = (Held(agreement.request()), OnceLock::new());
    form.follow(Activity::other(Deciding { request, agreement, call: form.call, conclude, outcome }), comm.origin())
}

/// On an intercommunicator each group gets the flags of the other, so each has a half of the word.
pub fn comm_agree(comm: CommHandle, flag: Out<i32>, form: Form) -> Result<()> {
    let comm = get(comm)?;
    let [own, theirs] = [comm.local, comm.peers].map(|side| if side.first == 0 { 0 } else { 32 });
    let (flags, flag) = (!(u64::from(!flag.get() as u32) << own), Deferred::new(flag));
    decide(&comm, flags, form, move |agreement| {
        flag.set((agreement.flags() >> theirs) as i32);
        agreement.unacknowledged_loss().map_or(Ok(()), Err)
    })
}

/// The handle is given at once, and stands for a revoked communicator until the members have decided. It stays so if
/// one group of an intercommunicator has no member left.
pub fn comm_shrink(comm: CommHandle, new: Out<CommHandle>, form: Form) -> Result<()> {
    let comm = get(comm)?;
    let stand_in = get(COMM_SELF)?.engine.duplicate();
    stand_in.abandon(engine::Error::new(ErrorKind::Revoked, "the shrinking that makes it has not succeeded"));
    comm.hand_out_child(Some(Communicator::new(stand_in)), new)?;
    let (handle, boundary) = (new.get(), comm.local.first.max(comm.peers.first));
    let decided = decide(&comm, 0, form, move |agreement| {
        let (survivors, low) = (agreement.shrink(), agreement.present().filter(|&rank| rank < boundary).count() as u32);
        let shrunk = match boundary {
            0 => Communicator::new(survivors),
            _ if (1..survivors.size()).contains(&low) => Communicator::between(Intercomm::between(survivors, low)),
            _ => return Err(engine::Error::new(ErrorKind::PeerLost, "no member of the remote group is left")),
        };
        if let Ok(stand_in) = get(handle).map(|stand_in| stand_in.share()) {
            shrunk.errors.set(stand_in.errors.handler());
            COMMUNICATORS.replace(handle, Communicator { handle, session: stand_in.session, ..shrunk });
        }
        Ok(())
    });
    if decided.is_err() && matches!(form.mode, Mode::Blocking(_)) {
        COMMUNICATORS.remove(new.replace(COMM_NULL))?;
    }
    decided
}
