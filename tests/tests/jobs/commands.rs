//! `ringmesh bench` and `ringmesh demo`.

use ringmesh_tests::{Finish, Outcome, TRANSPORTS, tool};
use serde_json::Value;

fn ringmesh(words: &str) -> Outcome {
    tool("ringmesh").args(words.split(' ')).finish()
}

fn results(words: &str) -> Vec<Value> {
    let document: Value = serde_json::from_str(&ringmesh(words).success()).unwrap();
    document["results"].as_array().unwrap().clone()
}

#[test]
fn bench_checks_every_collective_type_and_op() {
    let rows = results("bench all -n 3 --root 1 --type all --op all -b 1500 -e 1500 -i 1 --json");
    // Five reductions, of eight ops on eight integer types and five on four floats; six others; a barrier.
    assert_eq!(rows.len(), 5 * (8 * 8 + 5 * 4) + 6 * 12 + 1);
    for row in rows {
        let timings: Vec<_> = [&row["in_place"], &row["out_of_place"]].into_iter().filter(|it| !it.is_null()).collect();
        let is_good = |timing: &&Value| timing["wrong"] == 0 && timing["time_us"].as_f64().unwrap() > 0.0;
        assert!(!timings.is_empty() && timings.iter().all(is_good), "{row}");
    }
}

#[test]
fn bench_reports_the_algorithm_and_the_bus_bandwidth() {
    for transport in TRANSPORTS {
        let rows =
            results(&format!("bench -n 4 -b 1K -e 20K -f 4 -i 2 --json --algorithm ring --transport {transport}"));
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["bytes"].as_u64().unwrap())), [1024, 4096, 16384]);
        let figure = |name: &str| rows[2]["in_place"][name].as_f64().unwrap();
        assert!((figure("busbw_gb_s") * figure("time_us") * 1e3 - 1.5 * 16384.0).abs() < 1e-3);
        assert_eq!((&rows[2]["algorithm"], &rows[2]["count"]), (&"ring".into(), &4096.into()));
    }
}

#[test]
fn bench_prints_a_table_and_draws_a_chart() {
    let folder = tempfile::tempdir().unwrap();
    let words = "bench allgather,broadcast -n 2 -e 32 -i 1 --plot chart.svg".split(' ');
    let table = tool("ringmesh").args(words).current_dir(&folder).finish().success();
    let rows: Vec<Vec<&str>> =
        table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_whitespace().collect()).collect();
    assert!(rows.len() == 6 && rows.iter().all(|row| row.len() == 14), "{table}");
    assert_eq!(rows[5][..5], ["32", "4", "f32", "-", "-"]);
    assert!(table.contains("busbw #wrong") && table.contains("# Wrong elements: 0"), "{table}");
    let chart = std::fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert_eq!([chart.matches("<polyline").count(), chart.matches("<circle").count()], [2, 6]);
}

#[test]
fn bench_refuses_what_it_cannot_do() {
    ringmesh("bench -b 1M -e 1K").fails(2, &["--min-bytes is 1048576"]);
    ringmesh("bench -e 3X").fails(2, &["--max-bytes", "such as 8, 4K or 1M"]);
    ringmesh("bench -o xor").fails(2, &["xor needs an integer"]);
    ringmesh("bench allreduces").fails(2, &["allreduces", "reduce-scatter"]);
    ringmesh("bench reduce -n 2 -r 2").fails(2, &["--root is 2, but the ranks are 0 to 1"]);
    ringmesh("bench --plot /no/such/folder.svg").fails(1, &["cannot write /no/such/folder.svg"]);
}

#[test]
fn the_allreduce_demo_checks_both_paths() {
    let story = ringmesh("demo allreduce --bytes 256K").success();
    let ring = story.find("over TCP").zip(story.find("by the ring algorithm"));
    assert!(ring.is_some() && story.contains("4 ranks on ") && story.contains("over shared memory"), "{story}");
    assert_eq!(story.matches("65536 sums on every rank: 0 wrong").count(), 2, "{story}");
}

#[test]
fn the_datatypes_demo_sends_what_it_shows() {
    for words in ["demo datatypes", "demo datatypes -n 1", "demo datatypes -n 3 --transport tcp"] {
        let story = ringmesh(words).success();
        let shown = ["[5.0, 6.0, 7.0, 8.0, 9.0]", "[5.0, 7.0, 9.0, 11.0, 13.0, 15.0]", "(size 9, extent 16)"];
        assert!(shown.iter().all(|text| story.contains(text)), "{story}");
    }
}
