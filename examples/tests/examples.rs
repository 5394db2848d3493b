//! The examples give on several ranks what they give on one.

use ringmesh_tests::{Finish, Program, TRANSPORTS};

#[test]
fn hello_runs_with_and_without_the_launcher() {
    let hello = Program::file(env!("CARGO_BIN_EXE_hello"));
    assert_eq!(hello.alone().finish().success(), "rank 0 of 1: the ranks add up to 0\n");
    let expected = [0, 1, 2].map(|rank| format!("rank {rank} of 3: the ranks add up to 3"));
    assert_eq!(hello.job(3, "auto").run().sorted_lines(), expected);
}

#[test]
fn training_has_the_loss_of_one_rank() {
    let train = Program::file(env!("CARGO_BIN_EXE_train"));
    let losses = |output: String| -> Vec<f64> {
        output.lines().map(|line| line.split_whitespace().nth(3).unwrap().parse().unwrap()).collect()
    };
    let alone = losses(train.alone().finish().success());
    assert!(alone.len() == 7 && alone[6] < alone[0] / 4.0, "it does not learn: {alone:?}");
    for (ranks, transport) in [4, 3].into_iter().zip(TRANSPORTS) {
        let together = losses(train.job(ranks, transport).run().success());
        let is_close = together.len() == 7 && alone.iter().zip(&together).all(|(a, b)| (a - b).abs() < 1e-8);
        assert!(is_close, "{alone:?} on one rank, but {together:?} on {ranks}");
    }
}

#[test]
fn a_replaced_rank_leaves_the_loss_as_it_was() {
    let replace = Program::file(env!("CARGO_BIN_EXE_replace"));
    for (transport, victim, ranks) in [("auto", "0", "[1, 2, 3, 4]"), ("tcp", "2", "[0, 1, 3, 4]")] {
        let undisturbed = replace.job(4, transport).run().sorted_lines();
        let outcome = replace.job(4, transport).flag("--keep-going").arg(victim).run();
        outcome.fails(0, &[&format!("rank {victim} on "), "status 7"]);
        let last_step = undisturbed.iter().find(|line| line.starts_with("step 300")).unwrap();
        assert!(outcome.stdout.ends_with(&format!("{last_step}\ntrained by ranks {ranks}\n")), "{outcome}");
    }
}

#[test]
fn heat_has_the_bits_of_one_rank() {
    let heat = Program::file(env!("CARGO_BIN_EXE_heat"));
    let answer = |output: String| output.lines().nth(1).unwrap().to_owned();
    let alone = answer(heat.alone().args(["13", "10"]).finish().success());
    assert!(!alone.contains("cell 100.0") && !alone.contains("cell 0.0"), "no heat flows: {alone}");
    for transport in TRANSPORTS {
        for ranks in [2, 5, 12] {
            assert_eq!(answer(heat.job(ranks, transport).arg("13").arg("10").run().success()), alone);
        }
    }
}

#[test]
fn the_survivors_finish_the_work() {
    for transport in TRANSPORTS {
        let outcome = Program::file(env!("CARGO_BIN_EXE_survive")).job(4, transport).flag("--keep-going").run();
        outcome.fails(7, &["rank 1 on "]);
        assert!(outcome.stdout.ends_with("step 4: 3 ranks at work\nstep 5: 3 ranks at work\n"), "{outcome}");
        assert!(!outcome.stderr.contains("Error"), "{outcome}");
    }
}

#[test]
fn the_stack_loses_and_repeats_no_job() {
    for transport in TRANSPORTS {
        let output = Program::file(env!("CARGO_BIN_EXE_stack")).job(4, transport).run().success();
        assert_eq!(output, "16 of 16 jobs were finished, in 800 steps\n");
    }
}

#[test]
fn kmeans_finds_the_centres_of_one_rank() {
    let kmeans = Program::file(env!("CARGO_BIN_EXE_kmeans"));
    let alone = kmeans.alone().finish().success();
    let mut centres = Vec::from_iter(
        alone
            .lines()
            .map(|line| Vec::from_iter(line.split(' ').map(|number| number.parse::<f64>().unwrap().round() as i32))),
    );
    centres.sort();
    assert_eq!(centres, [[0, 0], [2, 4], [5, 1]]);
    for (ranks, transport) in [4, 3].into_iter().zip(TRANSPORTS) {
        assert_eq!(kmeans.job(ranks, transport).run().success(), alone);
    }
}

#[test]
fn the_farm_does_a_dead_workers_task_again() {
    let (farm, answer) = (Program::file(env!("CARGO_BIN_EXE_farm")), "2262 primes below 20000\n");
    for transport in TRANSPORTS {
        assert_eq!(farm.job(3, transport).run().success(), answer);
        let outcome = farm.job(4, transport).flag("--keep-going").arg("2").run();
        outcome.fails(7, &["rank 2 on "]);
        assert_eq!(outcome.stdout, format!("worker 2 is lost, and its task is done again\n{answer}"), "{outcome}");
        assert!(!outcome.stderr.contains("Error") && !outcome.stderr.contains("finalize"), "{outcome}");
    }
}

#[test]
fn the_service_answers_every_query() {
    for transport in TRANSPORTS {
        let lines = Program::file(env!("CARGO_BIN_EXE_service")).job(3, transport).run().sorted_lines();
        assert_eq!(lines, ["1 knar", "100000", "2 knar", "50000", "answered 4 queries"]);
    }
}
