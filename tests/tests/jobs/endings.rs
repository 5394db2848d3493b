//! How Rust ranks end, and whom the launcher blames.

use ringmesh_tests::{Program, TRANSPORTS};

#[test]
fn a_rank_needs_no_call_to_finalize() {
    let program = Program::rust(|world| {
        world.barrier()?;
        println!("{} of {} {:?}", world.rank(), world.size(), Program::arguments());
        Ok(())
    });
    for transport in TRANSPORTS {
        assert_eq!(program.job(2, transport).arg("x").run().sorted_lines(), [r#"0 of 2 ["x"]"#, r#"1 of 2 ["x"]"#]);
    }
}

#[test]
fn a_panic_is_shown_and_names_its_rank() {
    let program = Program::rust(|world| if world.rank() == 1 { panic!("boom") } else { world.barrier() });
    for transport in TRANSPORTS {
        program.job(3, transport).run().fails(101, &["boom", "ringmesh: rank 1 on "]);
    }
}
