//! Options, and the listeners that they shape.

use std::net::SocketAddr;
use std::time::Duration;

use ringmesh_bootstrap::{ErrorKind, Result, Settings, net, settings};

use crate::support::{Ports, assert_says};

fn with(name: &str, value: &str) -> Result<Settings> {
    Settings::from_lookup(|wanted| (wanted == name).then(|| value.to_owned()))
}

#[test]
fn values_are_read() {
    assert_eq!(with(settings::TIMEOUT, "").unwrap(), Settings::default());
    assert_eq!(with(settings::ALGORITHM, "auto").unwrap(), Settings::default());
    assert_eq!(with(settings::TRACE, "0").unwrap(), Settings::default());
    assert!(with(settings::TRANSPORT, "tcp").unwrap().tcp_only);
    assert_eq!(with(settings::TIMEOUT, "2.5").unwrap().timeout, Some(Duration::from_millis(2500)));
    assert_eq!(with(settings::PORTS, "50000-50019").unwrap().ports, Some(50000..=50019));
    assert_eq!(with(settings::PORTS, "80").unwrap().ports, Some(80..=80));
}

#[test]
fn a_bad_value_is_named_with_its_range() {
    for (name, values, range) in [
        (settings::TRANSPORT, &["udp"][..], "auto or tcp"),
        (settings::TIMEOUT, &["0", "-1", "nan", "inf", "1e300", "5s"], "seconds from 0.001"),
        (settings::JOIN_TIMEOUT, &["soon"], "seconds from 0.001"),
        (settings::HOST_TIMEOUT, &["0.5"], "seconds from 1"),
        (settings::PORTS, &["9-3", "0-5", "1-70000", "-", "a"], "1-65535"),
    ] {
        for value in values {
            let error = with(name, value).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert_says(&error, &[name, value, range]);
        }
    }
}

#[test]
fn listeners_stay_in_the_port_range_until_it_is_used_up() {
    let ports = Ports::reserve(3);
    let listeners: Vec<_> = (0..3).map(|_| net::listen(&ports.settings(), true).unwrap()).collect();
    for (listener, addresses) in &listeners {
        assert_eq!(addresses, &[listener.local_addr().unwrap()]);
        assert!(addresses[0].ip().is_loopback() && ports.range.contains(&addresses[0].port()));
    }
    let range = format!("{}-{}", ports.range.start(), ports.range.end());
    assert_says(&net::listen(&ports.settings(), true).unwrap_err(), &[&range, &ringmesh_bootstrap::host_name()]);
}

#[test]
fn the_interface_must_exist() {
    let (listener, _) = net::listen(&with(settings::INTERFACE, "lo").unwrap(), false).unwrap();
    assert!(listener.local_addr().unwrap().ip().is_loopback());
    let error = net::listen(&with(settings::INTERFACE, "absent0").unwrap(), false).unwrap_err();
    assert_says(&error, &["RINGMESH_INTERFACE", "absent0", "lo"]);
}

#[test]
fn only_addresses_that_can_lead_to_the_peer_are_chosen() {
    let [foreign, loopback]: [SocketAddr; 2] = ["198.51.100.7:9", "127.0.0.1:9"].map(|text| text.parse().unwrap());
    let mut theirs: Vec<_> = if_addrs::get_if_addrs().unwrap().iter().map(|i| SocketAddr::new(i.ip(), 9)).collect();
    theirs.retain(|address| !address.ip().is_loopback());
    theirs.extend([foreign, loopback]);
    assert_eq!(net::worth_dialing(&theirs, true), [loopback]);
    assert_eq!(net::worth_dialing(&theirs, false), [foreign]);
}
