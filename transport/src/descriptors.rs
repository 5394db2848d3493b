//! Passing descriptors over a Unix socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use socket2::Socket;

/// Sends a few bytes, and `files` with them.
pub fn send(socket: &Socket, bytes: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
    let files: Vec<RawFd> = files.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&files)];
    let control = if files.is_empty() { &[][..] } else { &rights };
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(bytes)], control, MsgFlags::MSG_NOSIGNAL, None)?;
    Ok(())
}

/// Returns how many bytes came, and the files of at most one [`send`]. Those are `None` if there were more than two, or
/// if this process has no descriptor left.
pub fn receive(socket: &Socket, bytes: &mut [u8]) -> io::Result<(usize, Option<Vec<OwnedFd>>)> {
    let (mut slices, mut control) = ([IoSliceMut::new(bytes)], [0u64; 3]);
    let control = Some(bytemuck::bytes_of_mut(&mut control));
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut slices, control, MsgFlags::MSG_CMSG_CLOEXEC)?;
    let rights = |part| if let ControlMessageOwned::ScmRights(files) = part { files } else { Vec::new() };
    // SAFETY: the kernel has just made these descriptors for this call, so nothing else owns them.
    let own = |file| unsafe { OwnedFd::from_raw_fd(file) };
    Ok((message.bytes, message.cmsgs().ok().map(|parts| parts.flat_map(rights).map(own).collect())))
}
