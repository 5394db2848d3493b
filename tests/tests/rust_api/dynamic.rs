//! Spawning, ports, agreement and shrinking.

use std::env;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use ringmesh::testing::Job;
use ringmesh::{ErrorKind, Op};
use ringmesh_tests::{Program, TRANSPORTS};

use crate::{fails, on_both_transports};

#[test]
fn spawned_ranks_get_their_command_and_join_their_parents() {
    let program = Program::rust(|world| {
        let inter = if let Some(parents) = world.parents() {
            assert_eq!((env::var("COLOUR").unwrap(), env::current_dir().unwrap()), ("red".into(), "/dev".into()));
            parents
        } else {
            let mut command = Command::new(env::current_exe().unwrap());
            command.args(env::args_os().skip(1)).env("COLOUR", "red").current_dir("/dev");
            let kind = if world.rank() == 0 { ErrorKind::InvalidArgument } else { ErrorKind::System };
            fails(world.spawn(&command, 0), kind, "count is 0");
            fails(world.spawn(Command::new("true").env_remove("HOME"), 1), kind, "removes HOME");
            fails(world.spawn_on("localhost:x", &command, 1), ErrorKind::System, "'x'");
            let children = world.spawn(&command, 3)?;
            fails(world.spawn(&Command::new("./absent"), 2), ErrorKind::System, "./absent");
            children
        };
        let (all, mut sum) = (inter.unite(), 0usize);
        all.allreduce(&all.rank(), &mut sum, Op::Sum)?;
        assert_eq!((sum, world.world_rank(world.rank())), (10, Some(all.rank())));
        Ok(())
    });
    for transport in TRANSPORTS {
        assert_eq!(program.job(2, transport).run().success(), "");
    }
}

#[test]
fn separate_jobs_meet_at_a_port() {
    for tcp_only in [false, true] {
        let (name, job) = (OnceLock::<String>::new(), |size| Job::new(size).tcp_only(|_| tcp_only));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                job(2).run(|world| {
                    let port = world.open_port()?;
                    assert_eq!(name.get_or_init(|| port.name().into()), port.name());
                    port.accept()?.allreduce(&10, &mut 0, Op::Sum)
                })
            });
            job(3).run(|world| {
                let mut sum = 0;
                world.connect(name.wait())?.allreduce(&1, &mut sum, Op::Sum)?;
                assert_eq!(sum, 20);
                Ok(())
            });
        });
    }
}

#[test]
fn a_port_admits_nobody_without_its_secret() {
    on_both_transports(2, |world| {
        let own = world.split(world.rank(), 0)?;
        if world.rank() == 0 {
            let port = own.with_timeout(Duration::from_millis(20)).open_port()?;
            world.send(port.name(), 1, 0)?;
            while world.try_probe(1, 0)?.is_none() {
                fails(port.accept(), ErrorKind::TimedOut, "nobody came");
            }
            return world.receive(&mut 0u8, 1, 0).map(drop);
        }
        let name = String::from_utf8(world.receive_vec(0, 0)?.0).unwrap();
        let secret = name.split('/').nth(1).unwrap();
        let error = own.connect(&name.replace(secret, "0")).unwrap_err();
        assert!(!error.to_string().contains(secret), "{error}");
        fails(own.connect("ocean"), ErrorKind::InvalidArgument, "not the name of a port");
        world.send(&0u8, 0, 0)
    });
}

#[test]
fn agreement_frees_a_rank_that_waits_for_a_live_one() {
    let program = Program::rust(|world| {
        assert!(world.agree(true)?);
        match world.rank() {
            0 => std::process::exit(7),
            // Rank 2 waits for rank 1, which gives up.
            rank => fails(world.receive(&mut 0, rank - 1, 0), ErrorKind::PeerLost, "rank 0"),
        }
        assert!(!world.agree(false)? && !world.agree(true)?);
        let smaller = world.shrink()?;
        assert!(smaller.size() == 2 && smaller.agree(true)?);
        smaller.barrier()
    });
    for transport in TRANSPORTS {
        program.job(3, transport).flag("--keep-going").run().fails(0, &["rank 0 on ", "status 7"]);
    }
}
