//! Ports, sockets and published names, without an engine.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use ringmesh_bootstrap::dynamic::{self, Introduction, NameFile, Port};
use ringmesh_bootstrap::{Card, Contact, Secret, Settings};

fn loopback() -> Settings {
    Settings { interface: Some("lo".into()), ..Settings::default() }
}

fn group(nonce: u64, size: u32) -> Introduction {
    let secret = Secret::random();
    let contact = |rank| Contact { job: nonce, rank, card: Card::default(), secret: secret.clone() };
    Introduction { members: (0..size).map(contact).collect(), nonce }
}

#[test]
fn a_port_serves_its_clients_one_at_a_time() {
    let mut port = Port::open(&loopback()).unwrap();
    let (name, server) = (port.name().to_owned(), group(0, 5000));
    thread::scope(|scope| {
        for nonce in 1..4 {
            let (name, server) = (&name, &server);
            scope.spawn(move || {
                assert_eq!(&dynamic::connect(name, &group(nonce, 2), &loopback(), &|| true).unwrap(), server);
            });
        }
        let mut clients = [(); 3].map(|()| port.accept(&server, &|| true).unwrap().nonce);
        clients.sort_unstable();
        assert_eq!(clients, [1, 2, 3]);
    });
}

#[test]
fn a_name_with_another_secret_does_not_get_in() {
    let mut port = Port::open(&loopback()).unwrap();
    let secret = port.name().split('/').nth(1).unwrap();
    let wrong = port.name().replace(secret, &"0".repeat(32));
    let refused = AtomicBool::new(false);
    thread::scope(|scope| {
        let server = scope.spawn(|| port.accept(&group(0, 1), &|| !refused.load(Ordering::Relaxed)));
        let outcome = dynamic::connect(&wrong, &group(1, 1), &loopback(), &|| true);
        refused.store(true, Ordering::Relaxed);
        assert!(outcome.unwrap_err().to_string().contains("does not know"));
        assert!(server.join().unwrap().is_err());
    });
}

#[test]
fn a_closed_port_and_a_bad_name_are_errors() {
    let name = Port::open(&loopback()).unwrap().name().to_owned();
    for (name, text) in [(&*name, "the port is closed"), ("myhost:27", "not the name of a port")] {
        let error = dynamic::connect(name, &group(1, 1), &loopback(), &|| true).unwrap_err();
        assert!(error.to_string().contains(text), "{error}");
    }
}

#[test]
fn an_exchange_leaves_later_bytes_in_the_socket() {
    let (mut left, mut right) = UnixStream::pair().unwrap();
    let meet = |socket: &UnixStream, nonce| {
        dynamic::exchange_over(socket.try_clone().unwrap().into(), &group(nonce, 1), &|| true).unwrap().nonce
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            assert_eq!(meet(&left, 1), 2);
            left.write_all(b"more").unwrap();
        });
        assert_eq!(meet(&right, 2), 1);
    });
    let mut rest = [0; 4];
    right.read_exact(&mut rest).unwrap();
    assert_eq!(&rest, b"more");
}

#[test]
fn a_published_name_lasts_as_long_as_its_publisher() {
    let home = tempfile::tempdir().unwrap();
    let files = || Vec::from_iter(home.path().read_dir().unwrap().map(|entry| entry.unwrap().path()));
    let name = NameFile::publish(home.path(), "../ocean", "here").unwrap();
    assert_eq!(NameFile::look_up(home.path(), "../ocean").as_deref(), Some("here"));
    assert!(NameFile::publish(home.path(), "../ocean", "there").is_err());
    assert!(!NameFile::withdraw(home.path(), "../ocean", "there"));
    let [path] = &files()[..] else { panic!("{:?}", files()) };
    drop(name);
    assert!(files().is_empty());

    // What a killed publisher leaves: the file, and no lock on it.
    std::fs::write(path, "here").unwrap();
    assert_eq!(NameFile::look_up(home.path(), "../ocean"), None);
    assert!(files().is_empty());
}
