//! A client of PMI-1, the line protocol of `srun --mpi=pmi2` and of MPICH's `mpiexec`. It only carries the unique id.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use socket2::Socket;

use super::{Ticket, wire};
use crate::coordinator::words;
use crate::fork::NotInChildren;
use crate::{Error, Result, Settings, UniqueId, settings};

const KEY: &str = "ringmesh-id";
const LONGEST_LINE: usize = 4096;
const FINALIZE_TIMEOUT: Duration = Duration::from_secs(5);

/// One line from a PMI server: fields of the form `key=value`, separated by spaces.
#[derive(Debug)]
pub struct Reply<'a>(&'a str);

impl<'a> Reply<'a> {
    /// Checks that `line`, without its newline, is a successful reply of the kind `command`.
    pub fn parse(line: &'a [u8], command: &str) -> Result<Reply<'a>> {
        let reply = Reply(str::from_utf8(line).map_err(|_| Error::system("the PMI server's reply is not text"))?);
        // Never the whole line, which may hold the secret.
        let shown = |key| reply.field(key).unwrap_or("nothing").escape_default().take(80).collect::<String>();
        if reply.field("cmd") != Some(command) {
            return Err(Error::system(format!("the PMI server answered {} in place of {command}", shown("cmd"))));
        }
        if reply.field("rc").is_some_and(|code| code != "0") {
            return Err(Error::system(format!(
                "the PMI server's {command} is an error: {}, {}",
                shown("rc"),
                shown("msg")
            )));
        }
        Ok(reply)
    }

    /// The value of the first field named `key`.
    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }
}

#[derive(Debug)]
pub(super) struct Variables {
    pub descriptor: RawFd,
    pub rank: u32,
    pub size: u32,
    pub one_host: bool,
}

/// An open PMI session. Dropping it sends `finalize`; a process that ends without doing so counts as failed there.
#[derive(Debug)]
pub(super) struct Client {
    /// For the inherited descriptor and for our copy.
    _not_in_children: [NotInChildren; 2],
    socket: Socket,
    timeout: Duration,
    /// The process that has joined, and so must send `finalize`. A forked child must not.
    owner: Option<u32>,
}

pub(super) fn ticket(job: &Variables, settings: &Settings) -> Result<Ticket> {
    let timeout = settings.join_timeout.min(settings::LONGEST);
    let (socket, _not_in_children) = claim(job.descriptor)?;
    let mut client = Client { _not_in_children, socket, timeout, owner: None };
    client.ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", None)?;
    let program_index = client.ask("cmd=get_appnum", "appnum", Some("appnum"))?.parse().unwrap_or(0);
    let space = client.ask("cmd=get_my_kvsname", "my_kvsname", Some("kvsname"))?;
    let own = (job.rank == 0).then(|| UniqueId::serve_with(settings, job.one_host)).transpose()?;
    if let Some(id) = own {
        client.ask(&format!("cmd=put kvsname={space} key={KEY} value={}", String::from(id)), "put_result", None)?;
    }
    client.ask("cmd=barrier_in", "barrier_out", None)?;
    let id = match own {
        Some(id) => id,
        None => client.ask(&format!("cmd=get kvsname={space} key={KEY}"), "get_result", Some("value"))?.try_into()?,
    };
    let ticket = Ticket::from_id(&id, job.rank, job.size, settings)?;
    client.owner = Some(std::process::id());
    Ok(Ticket { program_index, leaves_last: job.rank == 0, pmi: Some(client), ..ticket })
}

/// An inherited descriptor cannot have close-on-exec set, so setting it marks the claim, also for other copies of this
/// library in the process. The descriptor itself stays open, or its number could come to mean something else.
fn claim(descriptor: RawFd) -> Result<(Socket, [NotInChildren; 2])> {
    let unusable = |error: io::Error| {
        let attempt = format_args!(
            "PMI_FD={descriptor} is not an open socket here (a parent process has claimed or closed it; to run as \
             rank 0 of 1, unset PMI_FD and PMI_SIZE)"
        );
        Error::io(attempt, &error)
    };
    std::fs::symlink_metadata(format!("/proc/self/fd/{descriptor}")).map_err(unusable)?;
    // SAFETY: it is open, as just seen, and was left to this library by the launcher; the borrow ends in this function.
    let inherited = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let socket = Socket::from(inherited.try_clone_to_owned().map_err(unusable)?);
    socket.r#type().map_err(unusable)?;
    let flags = fcntl(inherited, FcntlArg::F_GETFD).map_err(|errno| unusable(errno.into()))?;
    if FdFlag::from_bits_truncate(flags).contains(FdFlag::FD_CLOEXEC) {
        return Err(Error::usage(
            "the launcher's channel (PMI_FD) is claimed already: a process can join its job once",
        ));
    }
    fcntl(inherited, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).map_err(|errno| unusable(errno.into()))?;
    let marks = [NotInChildren::new(inherited), NotInChildren::new(&socket)];
    Ok((socket, marks))
}

impl Client {
    /// Sends a request, and gives the wanted field of its reply.
    fn ask(&self, request: &str, answer: &str, wanted: Option<&str>) -> Result<String> {
        let lost = |error| Error::io(format_args!("lost the PMI server while waiting for {answer}"), &error);
        wire::write_all(&self.socket, format!("{request}\n").as_bytes()).map_err(lost)?;
        let Some(line) = self.read_line().map_err(lost)? else {
            return Err(Error::system(format!(
                "timeout: no {answer} from the PMI server within {} ({}); some rank did not join the job",
                words::seconds(self.timeout),
                settings::JOIN_TIMEOUT
            )));
        };
        let reply = Reply::parse(&line, answer)?;
        let Some(key) = wanted else { return Ok(String::new()) };
        reply.field(key).map(str::to_owned).ok_or_else(|| Error::system(format!("the PMI {answer} has no {key}")))
    }

    fn read_line(&self) -> io::Result<Option<Vec<u8>>> {
        let mut timer = crate::Timer::start(Instant::now(), self.timeout);
        let (mut line, mut buffer) = (Vec::new(), [0; 512]);
        // The server speaks only when asked, so nothing follows the newline.
        while line.pop_if(|last| *last == b'\n').is_none() {
            if line.len() > LONGEST_LINE {
                return Err(io::Error::other(format!("its reply is longer than {LONGEST_LINE} bytes")));
            }
            if !wire::wait(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], Some(&mut timer))? {
                return Ok(None);
            }
            let length = crate::net::read_some(&self.socket, &mut buffer)?.unwrap_or(0);
            line.extend_from_slice(&buffer[..length]);
        }
        Ok(Some(line))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.owner == Some(std::process::id()) {
            self.timeout = FINALIZE_TIMEOUT;
            let _ = self.ask("cmd=finalize", "finalize_ack", None);
        }
    }
}
