//! `snapshot` under a launcher, and `compare`, on nodes constructed from the captured fixture.

mod sharing;

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::stage::Stage;
use crate::support::{Doctor, Report, assert_mentions, in_repository, text};

const GPU: &str = "/machine/gpus/value/0";

/// The captured machine as node `n<number>`, with all that differs between twins.
fn node(number: u64) -> Value {
    let captured = std::fs::read(in_repository("fixtures/healthy/hopper-captured.json")).unwrap();
    let captured: Value = serde_json::from_slice(&captured).unwrap();
    let name = format!("n{number:03}");
    let node =
        json!({"schema_version": 1, "node": {"name": name, "host": name}, "machine": captured["machine"]});
    let uuid = format!("GPU-{number:08x}-0000-4000-8000-000000000000");
    let own = [
        (&format!("{GPU}/uuid")[..], json!(uuid)),
        (&format!("{GPU}/free_bytes/value"), json!((100 << 30) + (number << 24))),
        ("/machine/env/CUDA_VISIBLE_DEVICES", json!(uuid)),
        ("/machine/limits/ram_bytes/value", json!((251 << 29) - 4096 + number * 4096)),
        ("/machine/limits/tmp_free_bytes/value", json!((50 + number) << 30)),
    ];
    own.into_iter().fold(node, |node, (place, value)| with(node, place, value))
}

fn with(mut node: Value, place: &str, value: impl Into<Value>) -> Value {
    *node.pointer_mut(place).unwrap() = value.into();
    node
}

fn with_driver(node: Value, version: &str) -> Value {
    serde_json::from_str(&node.to_string().replace("580.178.04", version)).unwrap()
}

fn ndjson(nodes: impl IntoIterator<Item = Value>) -> String {
    nodes.into_iter().map(|node| format!("{node}\n")).collect()
}

fn in_folder(stage: &Stage, arguments: &str) -> Doctor {
    let mut doctor = Doctor::bare(arguments);
    doctor.0.current_dir(stage.path(""));
    doctor
}

fn piped(input: impl AsRef<[u8]>, arguments: &str) -> Doctor {
    let stage = Stage::empty();
    let mut doctor = Doctor::bare(arguments);
    doctor.0.stdin(std::fs::File::open(stage.write("input", input).path("input")).unwrap());
    doctor
}

/// One rank of a Slurm step on n1, n2 and n3.
fn as_rank(doctor: Doctor, name: &str, rank: usize, ranks: usize) -> Doctor {
    let doctor = doctor.env("SLURMD_NODENAME", name).env("SLURM_JOB_ID", "7").env("SLURM_STEP_ID", "0");
    let doctor = doctor.env("SLURM_STEP_NUM_NODES", "3").env("SLURM_STEP_NODELIST", "n[1-3]");
    doctor.env("SLURM_PROCID", rank.to_string()).env("SLURM_STEP_NUM_TASKS", ranks.to_string())
}

fn lines_of(name: &str, rank: usize) -> Vec<String> {
    let stage = Stage::empty();
    let mut machine = node(rank as u64);
    machine.as_object_mut().unwrap().remove("node");
    stage.write("facts.json", machine.to_string());
    let run = as_rank(in_folder(&stage, "snapshot --snapshot facts.json"), name, rank, 6).run();
    run.stdout.split_inclusive('\n').map(str::to_owned).collect()
}

fn groups(report: &Report) -> &Value {
    &report.json["cluster"]["groups"]
}

#[test]
fn twins_are_one_group_and_an_odd_node_is_a_warning() {
    let twins = piped(ndjson((1..=4).map(node)), "compare - --strict").report();
    assert_mentions(twins.assert_healthy().row("Alike"), "n[001-004]: 1 x NVIDIA H200");

    let path = json!(format!("/opt/old/bin:{}", text(&node(1)["machine"]["env"]["PATH"])));
    let odd = with(with_driver(node(1), "580.95.05"), "/machine/env/PATH", path);
    let input = ndjson([odd, node(2), node(3), node(4)]);
    let report = piped(&input, "compare").report();
    assert_eq!((report.code, report.alarms()), (0, vec!["warning nodes-differ".to_owned()]));
    assert_eq!(report.row("Odd"), "n001  driver: 580.95.05 (others: 580.178.04); PATH: adds /opt/old/bin");
    assert_eq!(groups(&report), &json!([["n002", "n003", "n004"], ["n001"]]));
    assert_eq!(piped(&input, "compare --strict").run().code, 1);
    assert_eq!(piped(ndjson([node(2), node(1)]), "compare").report().row("Nodes"), "2: 2 alike");
    piped(&input, "compare --strict --ignore nodes-differ").report().assert_healthy();
    piped(&input, "compare --strict --except driver --except PATH").report().assert_healthy();
}

#[test]
fn a_fault_on_one_of_many_twins_is_found() {
    let ecc = with(node(2), &format!("{GPU}/uncorrected_ecc_errors/value"), 3);
    let full_disk = with(node(3), "/machine/limits/tmp_free_bytes/value", 5 << 20);
    let wrong_uuid = with(node(4), "/machine/env/CUDA_VISIBLE_DEVICES", "GPU-ffffffff");
    let lost_memory = with(node(5), "/machine/limits/ram_bytes/value", 120_u64 << 30);
    let input = ndjson([node(1), ecc, full_disk, wrong_uuid, lost_memory, node(6)]);
    let report = piped(input, "compare --for build --assume unset=TORCH_CUDA_ARCH_LIST").report();
    assert_eq!(report.finding("uncorrected-ecc-errors")["evidence"][0], "on n002");
    assert_eq!(report.finding("temporary-folder-nearly-full")["evidence"][0], "on n003");
    let hidden = report.list("findings").iter().find(|finding| finding["cause"] == "gpu-hidden").unwrap();
    assert_eq!((report.code, text(&hidden["evidence"][0])), (1, "on n004"));
    assert_mentions(&report.finding("nodes-differ")["evidence"], "n005  RAM: 120 GiB");
}

#[test]
fn assumptions_and_a_sites_rules_reach_every_node() {
    let input = ndjson((1..=3).map(node));
    let report = piped(&input, "compare --assume gpu=P100").report();
    assert_eq!(report.finding("torch-lacks-gpu")["evidence"][0], "on n[001-003]");

    let stage = Stage::empty();
    let rule = "title = 'busy'\nwhy = 'w'\nseverity = 'error'\nstage = 'any'\nsources = ['s']\neach = 'gpu'\n\
        when = ['gpu.free_mib < 102420']";
    stage.write("rules/gpu-out-of-memory/busy.toml", rule);
    let report = piped(&input, "compare --rules").arg(stage.path("rules")).report();
    assert_eq!(report.assert_only_error("busy")["evidence"][0], "on n001");
}

#[test]
fn two_snapshots_show_what_changed_and_only_the_later_one_is_judged() {
    let stage = Stage::empty();
    let broken = with(with_driver(node(1), "580.95.05"), "/machine/env/TORCH_CUDA_ARCH_LIST", "7.5");
    let broken = with(broken, "/machine/packages/installed/0/version", "9.9");
    stage.write("monday.json", node(1).to_string()).write("friday.json", broken.to_string());
    let report = in_folder(&stage, "compare monday.json friday.json --for build").report();
    assert_eq!(report.row("driver"), "580.178.04 → 580.95.05");
    assert_eq!(report.row("absl-py"), "2.5.0 → 9.9");
    assert_eq!(report.row("TORCH_CUDA_ARCH_LIST"), "9.0a → 7.5");
    let new = &report.json["cluster"]["change"]["new_findings"];
    assert_eq!((report.code, &new[0]), (1, &report.list("findings")[0]["rule"]), "{report}");

    let mended = in_folder(&stage, "compare friday.json monday.json --for build").report();
    assert_eq!((mended.code, &mended.json["cluster"]["change"]["gone_findings"]), (0, new));
    stage.write("other.json", with(node(2), "/node/name", "n001").to_string());
    assert_eq!(in_folder(&stage, "compare friday.json other.json --for build").run().code, 1);
    in_folder(&stage, "compare monday.json other.json --strict").report().assert_healthy();
}

#[test]
fn every_way_of_saving_snapshots_is_read() {
    let pretty = |number| format!("{:#}\n", node(number));
    let utf16 = format!("\u{feff}{}", pretty(3).replace('\n', "\r\n"));
    let (seven, eight) = (pretty(7), pretty(8));
    let labelled = seven.lines().zip(eight.lines()).map(|(a, b)| format!(" 9: {a}\nn008: {b}\n"));
    let stage = Stage::empty();
    stage
        .write("all/joined.json", format!("Welcome to the cluster {{\n{}{}", node(1), pretty(2)))
        .write("all/windows.json", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .write("all/array.json", format!("\u{feff}{:#}", json!([node(4), node(5)])))
        .write("all/slurm.out", pretty(6).replacen('\n', "\nsrun: Job step created\n", 1))
        .write("all/labelled.txt", labelled.collect::<String>())
        .write("all/notes.txt", "not a node\n");
    let report = in_folder(&stage, "compare all").report();
    assert_mentions(report.assert_healthy().row("Alike"), "n[001-008]");
    assert_mentions(&report.json["cluster"]["noise"]["first"], "srun: Job step created");
}

#[test]
fn names_that_collide_fall_back_on_files() {
    let stage = Stage::empty();
    for file in ["a/one.json", "a/two.json", "b/two.json"] {
        stage.write(file, node(1).to_string());
    }
    stage.write("b/own.json", node(2).to_string());
    let report = in_folder(&stage, "compare a b").report();
    assert_eq!(groups(&report), &json!([["a/two.json", "b/two.json", "n002", "one.json"]]));
    let report = piped(ndjson([node(1), node(1), node(2)]), "compare").report();
    assert_eq!(groups(&report), &json!([["n002", "n001#1", "n001#2"]]));
}

#[test]
fn a_file_that_is_cut_short_or_empty_is_a_broken_node() {
    let stage = Stage::empty();
    stage
        .write("1.json", node(1).to_string())
        .write("2.json", &node(2).to_string()[..9000])
        .write("3.json", "");
    stage.write("4.json", with(node(4), "/schema_version", 2).to_string());
    let report = in_folder(&stage, "compare 1.json 2.json 3.json 4.json").report();
    let evidence = &report.assert_only_error("snapshot-unreadable")["evidence"];
    for line in ["n002: it was cut short after 9000 bytes", "3.json: it is empty", "n004: it has format 2"] {
        assert_mentions(evidence, line);
    }
    let report = in_folder(&stage, "compare 1.json --expect 3").report();
    assert_mentions(&report.assert_only_error("node-missing")["title"], "2 nodes");
    for (arguments, cause) in
        [("compare 1.json 9.json", "9.json"), ("compare 3.json", "empty"), ("compare -", "no snapshot")]
    {
        let run = in_folder(&stage, arguments).run();
        assert_eq!(run.code, 2, "{run:?}");
        assert_mentions(run.stderr, cause);
    }
}

#[test]
fn interleaved_ranks_are_sorted_into_nodes() {
    let ranks: Vec<Vec<String>> = (0..6).map(|rank| lines_of(&format!("n{}", rank / 2 + 1), rank)).collect();
    assert!(ranks.iter().all(|lines| lines.len() > 3 && lines.iter().all(|line| line.len() < 1000)));
    let longest = ranks.iter().map(Vec::len).max().unwrap();
    let turns = (0..longest).flat_map(|at| {
        ranks.iter().enumerate().filter_map(move |(rank, lines)| Some((rank, lines.get(at)?)))
    });
    let labelled: String = turns.map(|(rank, line)| format!("{rank}: {}\r\n", line.trim_end())).collect();
    assert_eq!(groups(piped(&labelled, "compare").report().assert_healthy()), &json!([["n1", "n2", "n3"]]));

    assert_mentions(piped(ranks[0].concat(), "check --snapshot -").report().row("GPU"), "H200");
    assert_mentions(piped(&labelled, "check --snapshot -").run().stderr, "6 snapshots");
}

#[test]
fn a_node_that_is_absent_hung_torn_or_failed_is_named() {
    let (first, second, third) = (lines_of("n1", 0).concat(), lines_of("n2", 1).concat(), lines_of("n3", 2));
    let verdict = |third: &str| piped(format!("{first}{third}{second}"), "compare").report();
    assert_mentions(&verdict("").assert_only_error("node-missing")["title"], "from n3");
    assert_mentions(&verdict(&third[0]).assert_only_error("node-never-finished")["title"], "of n3");
    let whole = third.concat();
    let stage = Stage::empty();
    let failed = as_rank(stage.doctor("snapshot --python /no/such/python"), "n3", 2, 3).run();
    let damaged = [
        (whole[..2000].to_owned(), "n3: it was cut short"),
        (whole.replace(&third[2], ""), "n3: it was cut short"),
        (whole.replace(&third[2][100..140], &"A".repeat(40)), "n3: its lines were garbled"),
        (failed.stdout, "/no/such/python"),
    ];
    for (third, reason) in damaged {
        assert_mentions(&verdict(&third).assert_only_error("snapshot-unreadable")["evidence"], reason);
    }
}

#[test]
fn a_pipe_that_never_closes_still_gets_a_report() {
    let held_open = |input: String| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        let mut doctor = Doctor::bare("compare --wait 2");
        doctor.0.stdin(reader);
        doctor.report()
    };
    let report = held_open(lines_of("n1", 0).concat() + &lines_of("n2", 1)[0]);
    assert_eq!(report.alarms(), ["error node-missing", "error node-never-finished"]);
    assert_mentions(
        &report.finding("node-never-finished")["evidence"],
        "n2: it started, and then nothing came",
    );
    assert_mentions(
        &held_open(ndjson([node(1)])).assert_only_error("node-never-finished")["title"],
        "standard input",
    );
}

#[test]
fn a_snapshot_is_plain_json_unless_ranks_share_its_output() {
    let stage = Stage::empty();
    let node_of =
        |doctor: Doctor| serde_json::from_str::<Value>(&doctor.run().stdout).unwrap()["node"].take();
    let snapshot = || stage.doctor("snapshot --no-probe");
    let alone = node_of(snapshot());
    assert_eq!(alone["name"], alone["host"]);
    assert_eq!(node_of(snapshot().env("NODE_NAME", "pool-7"))["name"], "pool-7");
    assert_eq!(node_of(snapshot().env("SLURM_PROCID", "0").env("SLURM_NTASKS", "8"))["rank"], 0);
    assert_eq!(node_of(as_rank(snapshot().arg("--form=json"), "n2", 1, 3))["node_list"], "n[1-3]");

    let mut to_file = as_rank(snapshot(), "n2", 1, 3);
    to_file.0.stdout(std::fs::File::create(stage.path("n2.json")).unwrap());
    to_file.run();
    assert_eq!(std::fs::read(stage.path("n2.json")).unwrap()[0], b'{');

    let under_mpi = snapshot().env("OMPI_COMM_WORLD_RANK", "1").env("OMPI_COMM_WORLD_SIZE", "4").run().stdout;
    assert_mentions(
        &piped(under_mpi, "compare").report().assert_only_error("node-missing")["title"],
        "rank [0,2-3]",
    );
}

#[test]
fn processes_that_share_a_pipe_take_turns() {
    let (stage, (reader, writer)) = (Stage::empty(), std::io::pipe().unwrap());
    let start = |number| {
        stage.write(&format!("{number}.json"), node(number).to_string());
        let mut doctor = in_folder(&stage, &format!("snapshot --snapshot {number}.json"));
        doctor.0.stdout(Stdio::from(writer.try_clone().unwrap())).spawn().unwrap()
    };
    let writers: Vec<_> = (1..=8).map(start).collect();
    drop(writer);
    let mut doctor = Doctor::bare("compare --expect 8");
    doctor.0.stdin(reader);
    assert_mentions(doctor.report().assert_healthy().row("Alike"), "n[001-008]");
    assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()));
}

#[test]
fn recorded_self_tests_are_replayed_and_fail_the_cluster() {
    let stage = Stage::with_driver();
    let live = stage.doctor("check --self-test").report();
    let run = stage.doctor("snapshot --self-test").env("NODE_NAME", "bad").run();
    assert_eq!(run.code, 0);
    let replay = piped(&run.stdout, "check --snapshot -").report();
    assert_eq!((&replay.json["self_tests"], replay.alarms()), (&live.json["self_tests"], live.alarms()));
    assert_mentions(replay.row("Recorded"), "on bad");
    assert!(piped(&run.stdout, "check --snapshot - --assume gpu=T4").report().list("self_tests").is_empty());

    let report = piped(run.stdout + &ndjson([node(1), node(2)]), "compare --ignore empty-kernel").report();
    assert_eq!(
        (report.code, report.statuses("bf16"), report.statuses("ptx-launch")),
        (1, vec!["failed"], vec!["passed"])
    );
    assert_mentions(&report.json["self_tests"], "recorded on bad, GPU 0");
    assert_mentions(&report.json["unchecked"], "kernels on n[001-002]");
}

#[test]
fn a_cluster_of_misfits_fits_one_screen() {
    let misfit = |number: u64| {
        let node = with(node(number), "/machine/env/CUDA_HOME", format!("/gone/{number}"));
        let node = with(node, &format!("{GPU}/uncorrected_ecc_errors/value"), number % 5);
        with_driver(node, &format!("{}.1", 450 + 10 * (number % 14)))
    };
    let run = piped(
        ndjson((0..40).map(|number| misfit(7 * number + number % 3))),
        "compare --for build --expect 50",
    )
    .run();
    assert!(run.code == 1 && run.stdout.lines().count() <= 45, "{}", run.stdout);
    assert_mentions(run.stdout, "10 missing");
}
