//! Joining through the agent of our launcher.

use std::io;

use socket2::{Domain, SockAddr, Socket, Type};

use super::{Ticket, Wire, check_place};
use crate::control::{AGENT_VARIABLE, FromRank, ToRank};
use crate::{Error, Result, VERSION, net};

pub(super) fn ticket(name: &str, rank: u32) -> Result<Ticket> {
    let unreachable = |error| {
        let attempt = format_args!(
            "cannot reach the launcher named by {AGENT_VARIABLE} (its job has ended, or this process is in another \
             network namespace)"
        );
        Error::io(attempt, &error)
    };
    let socket = connect(name).map_err(unreachable)?;
    if !net::same_user(&socket) {
        return Err(Error::usage(format!("the launcher named by {AGENT_VARIABLE} belongs to another user")));
    }
    let mut wire = Wire::new(socket);
    wire.send(&FromRank::Hello { version: VERSION.to_owned(), rank }).map_err(unreachable)?;
    match wire.receive(None).map_err(unreachable)? {
        Some(ToRank::Welcome(welcome)) => {
            check_place(rank, welcome.size)?;
            Ok(Ticket {
                rank,
                size: welcome.size,
                secret: welcome.id.secret(),
                loopback_only: welcome.loopback_only,
                launched: true,
                keep_going: welcome.keep_going,
                program_index: welcome.program_index,
                world: welcome.world,
                cores: Some(welcome.cores),
                wire: Some(wire),
                leaves_last: false,
                pmi: None,
            })
        }
        Some(ToRank::Refused { message }) => Err(Error::usage(message)),
        _ => Err(Error::system("the launcher sent something else than a welcome")),
    }
}

fn connect(name: &str) -> io::Result<Socket> {
    let address = SockAddr::unix(format!("\0{name}"))?;
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    while let Err(error) = socket.connect(&address) {
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    socket.set_nonblocking(true)?;
    Ok(socket)
}
