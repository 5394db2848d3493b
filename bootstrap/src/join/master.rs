//! Joining from `RANK`, `WORLD_SIZE`, `MASTER_ADDR` and `MASTER_PORT`.
//!
//! Rank 0 serves on the first free port from `MASTER_PORT` on, because `torchrun` or the program itself may hold that
//! one. It gives the port up as soon as all have joined.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::Ticket;
use super::dial::{self, Admission, Dialer};
use crate::coordinator::words;
use crate::{Error, Result, Secret, Settings, Timer, net, service, settings};

/// How many ports above `MASTER_PORT` may be used.
const SPARE_PORTS: u16 = 8;
/// Ports further up may be another program's, so each is left alone for this much longer.
const PORT_DELAY: Duration = Duration::from_millis(200);
/// Nothing announces that rank 0 has started, so the others must ask again: at first soon, and later this rarely.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Variables {
    pub rank: u32,
    pub size: u32,
    pub host: String,
    pub port: u16,
    /// `torchrun` has its own store there.
    pub port_is_held: bool,
    pub one_host: bool,
    pub secret: Secret,
}

pub(super) fn ticket(job: &Variables, settings: &Settings) -> Result<Ticket> {
    let admission = if job.rank == 0 { serve(job, settings)? } else { find_service(job, settings)? };
    Ok(Ticket { leaves_last: job.rank == 0, ..Ticket::admitted(admission, job.rank, job.size, job.one_host) })
}

fn ports(job: &Variables, settings: &Settings) -> RangeInclusive<u16> {
    let (first, last) = match &settings.ports {
        Some(range) => (*range.start(), *range.end()),
        None => (job.port.saturating_add(job.port_is_held.into()), u16::MAX),
    };
    first..=last.min(first.saturating_add(SPARE_PORTS - 1))
}

fn serve(job: &Variables, settings: &Settings) -> Result<Admission> {
    let ports = ports(job, settings);
    let failed = |error| {
        let (first, last, host) = (ports.start(), ports.end(), crate::host_name());
        Error::io(format_args!("rank 0 cannot listen on any port of {first}-{last} on {host}"), &error)
    };
    let listener = net::listen_on_first(ports.clone(), job.one_host).map_err(failed)?;
    let mut address = listener.local_addr().map_err(failed)?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    service::spawn(listener, job.secret.clone(), settings)?;
    dial::by_id(&[address], &job.secret, 0, settings)
}

fn find_service(job: &Variables, settings: &Settings) -> Result<Admission> {
    let started = Instant::now();
    let mut timer = Timer::start(started, settings.join_timeout.min(settings::LONGEST));
    let mut dialer = Dialer::new(&job.secret, job.rank, settings);
    let mut hosts = resolve(job);
    loop {
        let waited = started.elapsed();
        let open_ports = 1 + (waited.as_millis() / PORT_DELAY.as_millis()) as usize;
        for port in ports(job, settings).take(open_ports) {
            hosts.iter().flatten().try_for_each(|&host| dialer.start(SocketAddr::new(host, port)))?;
        }
        let (now, pause) = (Instant::now(), (waited / 4).clamp(Duration::from_millis(1), LONGEST_PAUSE));
        let again = timer.deadline().min(now + pause);
        if let Some(admission) = dialer.run(&mut Timer::start(now, again.saturating_duration_since(now)))? {
            return Ok(admission);
        }
        if timer.expired(Instant::now()) {
            let cause = hosts.map_or_else(|error| error.to_string(), |_| dialer.failures());
            return Err(Error::system(format!(
                "timeout: rank 0 did not appear at MASTER_ADDR={} MASTER_PORT={} within {} ({}): {cause}",
                job.host,
                job.port,
                words::seconds(settings.join_timeout),
                settings::JOIN_TIMEOUT
            )));
        }
        std::thread::sleep(again.saturating_duration_since(Instant::now()));
        // A pod's name may appear in DNS, or change its address, only after its peers have started.
        if waited > LONGEST_PAUSE {
            hosts = resolve(job).or_else(|error| hosts.or(Err(error)));
        }
    }
}

fn resolve(job: &Variables) -> std::io::Result<Vec<IpAddr>> {
    if job.one_host {
        return Ok(vec![Ipv4Addr::LOCALHOST.into()]);
    }
    Ok((job.host.as_str(), 0).to_socket_addrs()?.map(|address| address.ip()).collect())
}
