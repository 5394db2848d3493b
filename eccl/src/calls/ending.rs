//! Ending communicators.

use super::grouped;
use crate::abi::Code;
use crate::communicator::{self, COMMUNICATORS};
use crate::error::boundary;
use crate::handles::Handle;

#[unsafe(export_name = "ringmesh_eccl__ecclCommFinalize")]
extern "C" fn ecclCommFinalize(comm: Handle) -> Code {
    grouped("ecclCommFinalize", comm, |group| {
        if comm != Handle::NULL {
            COMMUNICATORS.get(comm)?.open_member()?;
            group.finalized.push(comm);
        }
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommDestroy")]
extern "C" fn ecclCommDestroy(comm: Handle) -> Code {
    grouped("ecclCommDestroy", comm, |group| {
        if comm != Handle::NULL {
            COMMUNICATORS.get(comm)?;
            group.destroyed.push(comm);
        }
        Ok(())
    })
}

#[unsafe(export_name = "ringmesh_eccl__ecclCommAbort")]
extern "C" fn ecclCommAbort(comm: Handle) -> Code {
    boundary("ecclCommAbort", comm, || if comm == Handle::NULL { Ok(()) } else { communicator::abort(comm) })
}
