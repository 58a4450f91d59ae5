//! What `compare` and `snapshot` give to others: every format, without secrets, and on request without names.

use super::*;

const FORMATS: [&str; 6] = ["text", "json", "markdown", "junit", "sarif", "github"];
const NAMES: [&str; 5] = ["orion", "example.org", "alice", "bob", "login7"];

/// Rank `number - 1` of a job on orion1 to orion6.
fn orion(number: u64) -> Value {
    let name = format!("orion{number}");
    let place = json!({"name": name, "host": format!("{name}.example.org"), "job": "7.0", "rank": number - 1,
        "ranks": 6, "nodes": 6, "node_list": "orion[1-6]"});
    with(with(node(number), "/node", place), "/machine/env/PYTHONPATH", "/home/alice/src:/home/bob/src")
}

/// Two nodes alike, one odd, one cut short, one that left an empty file, and one missing.
fn sick_cluster() -> Stage {
    let stage = Stage::empty();
    // The second value is cut in the report, in the middle of its password.
    let odd = with(orion(3), "/machine/env/LD_PRELOAD", "/scratch/bob/orion3/libhook.so");
    let flags = format!("-DNOTE={} -DINDEX=https://ci:hunter2hunter2@index/", "x".repeat(85));
    let odd = with(odd, "/machine/env/NVCC_APPEND_FLAGS", flags);
    let odd = with(odd, &format!("{GPU}/uncorrected_ecc_errors/value"), 3);
    let noise = "orion6: ssh failed for HF_TOKEN=hunter2hunter2\n";
    stage
        .write("all/orion1.json", format!("{noise}{}", orion(1)))
        .write("all/orion2.json", orion(2).to_string());
    stage.write("all/orion3.json", odd.to_string()).write("all/orion4.json", &orion(4).to_string()[..9000]);
    stage.write("all/orion5.json", "orion5: no space\n");
    stage
}

#[track_caller]
fn assert_anonymous(output: &str) {
    assert!(!output.is_empty());
    NAMES.iter().for_each(|name| assert!(!output.contains(name), "{name} is in {output}"));
}

#[test]
fn every_format_names_the_nodes_and_no_secret() {
    let stage = sick_cluster();
    for format in FORMATS {
        let printed = in_folder(&stage, &format!("compare all --format {format}")).run();
        assert!(printed.code == 1 && !printed.stdout.contains("hunter"), "{printed:?}");
        for part in
            ["uncorrected-ecc-errors", "on orion3", "libhook.so", "snapshot-unreadable", "node-missing"]
        {
            assert_mentions(&printed.stdout, part);
        }
        let saved = in_folder(&stage, &format!("compare all --format {format} --output saved")).run();
        assert_eq!((saved.code, std::fs::read_to_string(stage.path("saved")).unwrap()), (1, printed.stdout));
        assert_mentions(saved.stdout, "6: 2 alike, 1 odd, 2 broken, 1 missing");
    }
}

#[test]
fn redact_keeps_the_verdict_and_the_nodes_apart_in_every_format() {
    let stage = sick_cluster();
    for format in FORMATS {
        assert_anonymous(&in_folder(&stage, &format!("compare all --redact --format {format}")).run().stdout);
        let pair = format!("compare all/orion2.json all/orion2.json --redact --format {format}");
        assert_anonymous(&in_folder(&stage, &pair).run().stdout);
    }
    let [plain, redacted] = ["compare all", "compare all --redact"].map(|it| in_folder(&stage, it).report());
    assert_eq!((redacted.alarms(), redacted.row("Nodes")), (plain.alarms(), plain.row("Nodes")));
    assert_ne!(groups(&redacted)[0][0], groups(&redacted)[0][1]);
    assert_eq!(redacted.json["cluster"]["missing"]["among"].as_array().unwrap().len(), 2);

    let alone = in_folder(&stage, "snapshot --snapshot all/orion3.json --redact").run().stdout;
    assert_eq!(serde_json::from_str::<Value>(&alone).unwrap()["node"]["name"], groups(&redacted)[1][0]);
}

#[test]
fn redacted_snapshots_hold_no_name_in_either_form() {
    let stage = Stage::with_driver();
    let snapshot = |rank: usize, arguments: &str| {
        let doctor = stage.doctor(&format!("snapshot {arguments}")).env("NODE_NAME", format!("orion{rank}"));
        let doctor = doctor.env("OMPI_COMM_WORLD_RANK", rank.to_string()).env("OMPI_COMM_WORLD_SIZE", "2");
        let doctor = doctor.env("PMIX_NAMESPACE", "prterun-login7-4242@1").env("USER", "alice");
        doctor.env("TORCH_EXTENSIONS_DIR", format!("/scratch/alice/orion{rank}")).run().stdout
    };
    for form in ["json", "lines"] {
        let ranks = [0, 1].map(|rank| snapshot(rank, &format!("--redact --form {form}")));
        assert_anonymous(&ranks.concat());
        assert_anonymous(&piped(&ranks[0], "snapshot --snapshot -").run().stdout);
        assert_eq!(piped(ranks.concat(), "compare").report().assert_healthy().row("Nodes"), "2: 2 alike");
    }
    assert_anonymous(&snapshot(0, "--redact --python /srv/orion0/alice/python"));
    let recorded = snapshot(0, "--self-test");
    assert_anonymous(&piped(recorded, "check --snapshot - --redact").run().stdout);
}
