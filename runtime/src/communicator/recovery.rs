//! Going on after the loss of a rank.

use ringmesh_engine::Call;

use crate::{Communicator, Result};

/// A job goes on after [`ErrorKind::PeerLost`](crate::ErrorKind::PeerLost) under `ringmesh run --keep-going`, or with no
/// launcher. All ranks that live make these calls, in the same order. They work on a communicator that has failed, give
/// all the same result even if more ranks die meanwhile, and ignore [`Communicator::with_timeout`].
impl Communicator {
    /// Whether every rank has come this far and says `true`. One that is lost, or has left the job, says `false`.
    ///
    /// A collective may succeed on one rank and fail on another, so this is how all learn whether to go on or to
    /// [`shrink`](Self::shrink). After a loss, `false` also fails the calls in which others wait on this communicator.
    ///
    /// MPI: `MPIX_Comm_agree`.
    ///
    /// ```
    /// # ringmesh::testing::run(3, |world| {
    /// assert!(world.agree(true)?);
    /// assert!(!world.agree(world.rank() != 1)?);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn agree(&self, success: bool) -> Result<bool> {
        if !success {
            self.comm.revoke_if_failed();
        }
        let agreement = self.comm.agree(Call::here("agree"), success.into())?;
        Ok(agreement.flags() != 0 && agreement.present().count() == self.size())
    }

    /// A communicator of the ranks that are still in the job, in their old order. This acknowledges the others' deaths,
    /// so the job can still exit with 0.
    ///
    /// After a loss it fails the calls in which others wait on this communicator. The collective that failed here may
    /// have succeeded there, so first settle where to resume.
    ///
    /// MPI: `MPIX_Comm_shrink`.
    #[track_caller]
    pub fn shrink(&self) -> Result<Self> {
        self.comm.revoke_if_failed();
        Ok(self.child(self.comm.agree(Call::here("shrink"), 0)?.shrink()))
    }

    /// As [`shrink`](Self::shrink), but acknowledges nothing: the job exits with the status of the first that died.
    ///
    /// MPI: `MPIX_Comm_shrink`.
    #[track_caller]
    pub fn survivors(&self) -> Result<Self> {
        Ok(self.child(self.comm.survivors(Call::here("survivors"))?))
    }
}
