//! The files that people write, as their editors and shells save them.

use super::*;

const RULE: &str = "title = 'Banned'\nwhy = 'It leaks.'\nseverity = 'error'\nstage = 'any'\nsources = ['ticket']\n\
    when = ['torch.version == 2.6']\n";

#[test]
fn how_a_file_was_saved_does_not_change_the_verdict() {
    let snapshot = |form| {
        let facts = "--assume gpu=5090 --assume pkg.torch=2.6.0+cu124";
        Doctor::bare(&format!("snapshot --no-probe {facts} --form {form}")).run().stdout
    };
    let (json, lines) = (snapshot("json"), snapshot("lines"));
    let check = |rest| format!("check --no-probe --assume pkg.torch=2.6.0+cu124 {rest}");
    let launch = "--assume gpus=4 -- deepspeed --hostfile hosts train.py";
    let files = [
        ("gpudoctor.toml", "targets = [\n'5090',\n]\n", check(""), "torch-lacks-gpu"),
        ("pyproject.toml", "[tool.gpudoctor]\ntargets = ['5090']\n", check(""), "torch-lacks-gpu"),
        ("site/gpu-fault/banned.toml", RULE, check("--rules site"), "[banned;"),
        ("hosts", "n1 slots=4\nn2 slots=4\n", check(launch), "8 on 2 nodes"),
        ("node", &json, "check --snapshot node".into(), "torch-lacks-gpu"),
        ("node", &lines, "check --snapshot node".into(), "torch-lacks-gpu"),
        ("node", &lines, "compare node".into(), "torch-lacks-gpu"),
    ];
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\n\n{}", text.replace('\n', " \t\n")).into(),
        |text| text.trim_end().into(),
    ];
    for (path, text, command, verdict) in files {
        // `compare` reads a stream line by line, and says so when there is only one.
        let old_mac: fn(&str) -> Vec<u8> = |text| text.replace('\n', "\r").into();
        for form in forms.into_iter().chain((!command.starts_with("compare")).then_some(old_mac)) {
            let stage = Stage::empty();
            assert_mentions(finish(on(stage.write(path, form(text)), &command)).stdout, verdict);
        }
    }
}

#[test]
fn what_cannot_be_seen_in_a_file_is_pointed_out() {
    let stage = Stage::empty();
    stage.write("a.yaml", "num_processes: 2\ndeepspeed_config:\n  zero_stage\u{a0}: 3\n");
    let report = Doctor::assuming("gpus=2")
        .within(stage.path(""))
        .report_on("accelerate launch --config_file a.yaml t.py");
    assert_mentions(&report.json["unchecked"], "`zero_stage` in a.yaml:3, which a no-break space");
    stage
        .write("pasted.toml", "\nstrict\u{a0}= true\n")
        .write("site/pasted.toml", RULE.replace(' ', "\u{a0}"));
    for option in ["--config pasted.toml", "--rules site"] {
        assert_refused(&finish(on(&stage, &format!("check {option}"))), &["pasted.toml:", "no-break space"]);
    }
    stage.write("untitled/gpu-fault/a.toml", RULE.replace("Banned", ""));
    assert_refused(&finish(on(&stage, "check --rules untitled")), &["a.toml:1", "needs a title"]);
}

#[test]
fn hidden_files_beside_a_rule_are_no_rules() {
    let stage = Stage::empty();
    stage.write("site/gpu-fault/banned.toml", RULE).write("site/gpu-fault/._banned.toml", b"\0\x05\x16\x07");
    crate::support::link("alice@host.4242", stage.path("site/gpu-fault/.#banned.toml"));
    report(on(&stage, "check --no-probe --assume pkg.torch=2.6.0+cu124 --rules site"))
        .assert_only_error("banned");
}
