//! Sick machines. Each fault gives a named finding or a clear error, and spares the rest of the report.

mod disks;
mod drivers;
mod paths;
mod saved;
mod signals;
mod tools;

use std::process::Command;
use std::time::Duration;

use crate::support::stage::{SITE, Stage};
use crate::support::{Doctor, Report, Run, assert_mentions, succeed, write_script};

/// Far beyond any deadline in these tests. It turns a hang into a failure.
const WATCHDOG: Duration = Duration::from_secs(120);
/// Every command that probes. `snapshot` is judged by replaying it.
const COMMANDS: [&str; 5] = ["check", "check --self-test", "build", "snapshot", "explain quiet.log"];
const HANG: &str = "/bin/sleep 600 & wait";

/// A healthy machine with a driver, a toolchain that makes empty programs, and torch.
fn machine() -> Stage {
    let stage = Stage::with_driver();
    stage
        .toolkit("usr/local/cuda", "12.4", 13)
        .venv("env")
        .write("quiet.log", "step 1\n")
        .write("tmp/.keep", "");
    stage.torch(&format!("env/{SITE}"), "2.6.0+cu124", "12.4", &[80, 90]);
    nvcc_compiles_with(&stage, r#"while [ $# -gt 0 ]; do [ "$1" = -o ] && : > "$2"; shift; done; exit 0"#);
    stage
}

fn nvcc_compiles_with(stage: &Stage, script: &str) {
    let version = "case $1 in --*) echo 'Cuda compilation tools, release 12.4, V12.4.1'; exit; esac";
    write_script(stage.path("usr/local/cuda/bin/nvcc"), &format!("{version}\n{script}"));
}

fn on(stage: &Stage, arguments: &str) -> Doctor {
    let doctor = stage.doctor(arguments).within(stage.path("")).env("TMPDIR", stage.path("tmp"));
    doctor.env("PATH", stage.paths(&["bin", "env/bin"]))
}

/// The same run, started by a shell after these commands. `launcher` starts that shell.
fn after(launcher: &[&str], commands: &str, doctor: Doctor) -> Doctor {
    let mut shell = Command::new("/usr/bin/env");
    shell.args(launcher).args(["/bin/sh", "-c", &format!("{commands} && exec \"$@\""), "sh"]);
    shell.arg(doctor.0.get_program()).args(doctor.0.get_args()).env_clear();
    shell.envs(doctor.0.get_envs().filter_map(|(name, value)| Some((name, value?))));
    doctor.0.get_current_dir().map(|folder| shell.current_dir(folder));
    Doctor(shell)
}

#[track_caller]
fn finish(doctor: Doctor) -> Run {
    let command = format!("{:?}", doctor.0);
    let (sender, ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(doctor.run()));
    ended.recv_timeout(WATCHDOG).unwrap_or_else(|_| panic!("it hung or was killed: {command}"))
}

#[track_caller]
fn report(doctor: Doctor) -> Report {
    let run = finish(doctor.arg("--format=json"));
    Report { code: run.code, json: serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}")) }
}

/// Runs every command as `start` sets it up, and hands each report to `judge`.
fn each_report(start: impl Fn(&str) -> Doctor + Sync, judge: impl Fn(&str, &Report) + Sync) {
    let one = |command: &str| {
        if command != "snapshot" {
            return judge(command, &report(start(command)));
        }
        let (snapshot, elsewhere) = (finish(start(command)), Stage::empty());
        assert_eq!(snapshot.code, 0, "{snapshot:?}");
        let file = elsewhere.write("snapshot.json", snapshot.stdout).path("snapshot.json");
        judge(command, &report(Doctor::bare("check --snapshot").arg(file)));
    };
    std::thread::scope(|threads| {
        for command in COMMANDS {
            std::thread::Builder::new().name(command.into()).spawn_scoped(threads, || one(command)).unwrap();
        }
    });
}

/// As `each_report`, for a fault that is a finding. `explain` leaves to `check` what its log does not show.
fn each_diagnosis(start: impl Fn(&str) -> Doctor + Sync, judge: impl Fn(&str, &Report) + Sync) {
    each_report(start, |command, report| match command.starts_with("explain") {
        true => assert_eq!(report.assert_healthy().json["log"]["lines"], 1),
        false => judge(command, report),
    });
}

#[track_caller]
fn assert_software_is_seen(report: &Report) {
    for (row, text) in [("Toolkit", "nvcc 12.4"), ("Compiler", "gcc 12"), ("torch", "2.6.0+cu124")] {
        assert_mentions(report.row(row), text);
    }
}

/// All of `machine` is reported. Of the self-tests, the fake driver can pass only the launches.
fn assert_intact(command: &str, report: &Report) {
    assert_mentions(report.row("GPU"), "H100");
    assert_software_is_seen(report);
    if runs_kernels(command) {
        assert_eq!(report.statuses("ptx-launch"), ["passed"], "{report}");
    } else {
        report.assert_healthy();
    }
}

fn runs_kernels(command: &str) -> bool {
    ["build", "check --self-test"].contains(&command)
}

/// Exit status 2, and a message with these words.
#[track_caller]
fn assert_refused(run: &Run, words: &[&str]) {
    assert_eq!(run.code, 2, "{run:?}");
    words.iter().for_each(|word| assert_mentions(&run.stderr, word));
}

/// Puts a named pipe in a file's place.
fn fifo(stage: &Stage, path: &str) {
    succeed(Command::new("mkfifo").arg(stage.write(path, "").remove(path).path(path)));
}
