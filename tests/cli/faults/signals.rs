//! Being interrupted or killed, and readers that go away.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// The command lines of the processes that run on this stage.
fn processes(stage: &Stage) -> Vec<String> {
    let mark = format!("TMPDIR={}", stage.path("tmp").display());
    let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    let folders = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours = folders.filter(|folder| read(folder.join("environ")).contains(&mark));
    ours.map(|folder| read(folder.join("cmdline"))).collect()
}

#[track_caller]
fn wait_for(stage: &Stage, condition: impl Fn(&[String]) -> bool) {
    let deadline = Instant::now() + WATCHDOG / 4;
    while !condition(&processes(stage)) {
        let files: Vec<_> = stage.path("tmp").read_dir().unwrap().collect();
        assert!(Instant::now() < deadline, "running: {:?}; files: {files:?}", processes(stage));
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
pub fn assert_nothing_is_left(stage: &Stage) {
    wait_for(stage, |running| running.is_empty() && stage.path("tmp").read_dir().unwrap().count() == 1);
}

/// Sends the signal once a process with each of these words is running.
fn interrupt(stage: &Stage, doctor: Doctor, signal: Signal, words: &[&str]) {
    let mut child =
        doctor.arg("--timeout=600").0.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for(stage, |running| words.iter().all(|word| running.iter().any(|line| line.contains(word))));
    if signal == Signal::KILL {
        // A tool gets its guard only once it is slow.
        std::thread::sleep(Duration::from_secs(2));
    }
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert_nothing_is_left(stage);
    assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
}

#[test]
fn a_signal_ends_hung_probes() {
    let stage = machine();
    write_script(stage.path("usr/local/cuda/bin/nvcc"), HANG);
    for (command, signal) in [
        ("check", Signal::INT),
        ("check", Signal::KILL),
        ("snapshot", Signal::HUP),
        ("explain quiet.log", Signal::TERM),
    ] {
        let doctor = on(&stage, command).env("FAKE_FAULTS", "nvmlInit_v2=hang");
        // The tests themselves may be under nohup.
        interrupt(&stage, after(&["--default-signal=HUP"], ":", doctor), signal, &["sleep", "Nvml"]);
    }
}

#[test]
fn a_signal_ends_hung_compiles_and_removes_their_files() {
    let stage = machine();
    nvcc_compiles_with(&stage, &format!(": > \"$TMPDIR/tmpxft_$$\"; {HANG}"));
    for signal in [Signal::INT, Signal::TERM, Signal::QUIT, Signal::KILL] {
        interrupt(&stage, after(&[], "ulimit -c 0", on(&stage, "build")), signal, &["sleep"]);
    }
}

#[test]
fn a_build_does_not_outlive_a_parent_that_is_killed() {
    let stage = machine();
    write_script(stage.path("bin/make"), HANG);
    let mut doctor = on(&stage, "build --arch 9.0 --timeout 600 --assume gpu=H100 -- make");
    let mut child = doctor.0.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_for(&stage, |running| running.iter().any(|line| line.contains("sleep")));
    child.kill().and_then(|()| child.wait()).unwrap();
    wait_for(&stage, <[String]>::is_empty);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let stage = machine();
    let nvcc = std::fs::read_to_string(stage.path("usr/local/cuda/bin/nvcc")).unwrap();
    write_script(stage.path("usr/local/cuda/bin/nvcc"), &format!("kill -s HUP $PPID; /bin/sleep 1\n{nvcc}"));
    assert_intact("check", &report(after(&[], "trap '' HUP", on(&stage, "check"))));
}

#[test]
fn a_hung_worker_does_not_outlive_a_parent_that_is_killed() {
    let stage = machine();
    let doctor = on(&stage, "check --self-test").env("FAKE_FAULTS", "cuCtxSynchronize=hang");
    interrupt(&stage, doctor, Signal::KILL, &["Trials"]);
}

#[test]
fn the_exit_status_survives_closed_pipes() {
    let stage = machine();
    let closed = || std::io::pipe().unwrap().1;
    let cases = [
        ("check", 0),
        ("check --self-test", 1),
        ("check --assume gpu=5090 --output /dev/stdout", 1),
        ("check --python /no/such/python", 2),
        ("check --no-such-option", 2),
        ("build", 1),
        ("build --print-env --arch 12.0", 1),
        ("snapshot", 0),
        ("snapshot --form lines", 0),
        ("explain quiet.log", 0),
        ("rules", 0),
        ("--help", 0),
    ];
    for (command, code) in cases {
        let mut doctor = on(&stage, command);
        doctor.0.stdout(closed()).stderr(closed());
        assert_eq!(finish(doctor).code, code, "{command}");
    }
}
