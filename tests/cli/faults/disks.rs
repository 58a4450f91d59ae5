//! Disks that are full, read-only or `noexec`, and users without rights or a home.

use std::os::unix::process::CommandExt;

use super::signals::assert_nothing_is_left;
use super::*;

/// Gives the shell that follows mounts of its own.
const UNSHARE: [&str; 3] = ["/usr/bin/unshare", "--map-root-user", "--mount"];

#[test]
fn no_home_no_temporary_folder_and_no_working_directory_are_needed() {
    let stage = machine();
    // No test sets HOME unless it says so.
    each_report(
        |command| on(&stage, command).env("TMPDIR", "/no/such/folder").arg("--redact"),
        assert_intact,
    );
    let log = stage.path("quiet.log").display().to_string();
    each_report(
        |command| {
            let doctor = on(&stage, &command.replace("quiet.log", &log)).env("HOME", "/no/such/home");
            after(&[], "/bin/mkdir $$ && cd $$ && /bin/rmdir ../$$", doctor)
        },
        assert_intact,
    );
}

#[test]
fn a_full_disk_is_a_clear_error_and_costs_no_old_file() {
    let stage = machine();
    for command in COMMANDS {
        assert_refused(&finish(after(&[], "exec >/dev/full", on(&stage, command))), &["No space left"]);
    }
    let run = finish(on(&stage, "check --output /dev/full"));
    assert_refused(&run, &["/dev/full", "No space left"]);
    assert_mentions(run.stdout, "H100");

    stage.write("tmp/.keep", "old");
    for command in ["check", "build", "snapshot"] {
        let run = finish(after(&[], "ulimit -f 0", on(&stage, command).arg("--output=tmp/.keep")));
        assert_refused(&run, &["cannot write tmp/.keep: File too large"]);
        assert_mentions(run.stdout, "H100");
    }
    assert_eq!(std::fs::read(stage.path("tmp/.keep")).unwrap(), b"old");
    assert_nothing_is_left(&stage);
    let build = report(after(&[], "ulimit -f 0", on(&stage, "build")));
    assert_eq!(build.statuses("sass-launch"), ["not-run"]);
    assert_mentions(&build.json["self_tests"], "cannot write");
}

#[test]
fn an_unfit_temporary_folder_is_passed_over() {
    let stage = machine();
    // As the real one does, it fails where it can neither write nor run what it wrote.
    let compile = r#"echo '#!/bin/sh' > "$TMPDIR/$$" && /bin/chmod +x "$TMPDIR/$$" && "$TMPDIR/$$" || exit 1
        while [ $# -gt 0 ]; do [ "$1" = -o ] && : > "$2"; shift; done; exit 0"#;
    nvcc_compiles_with(&stage, compile);
    let mounted = |options: &str, command: &str| {
        after(&UNSHARE, &format!("/bin/mount -t tmpfs -o {options} none tmp"), on(&stage, command))
    };
    if finish(mounted("ro", "--version")).code != 0 {
        eprintln!("this sandbox allows no mounts, so only a folder that cannot be written is tried");
        return assert_intact("build", &report(on(&stage, "build").env("TMPDIR", "/proc")));
    }
    for options in ["noexec", "ro", "size=4k"] {
        assert_intact("build", &report(mounted(options, "build")));
    }
    assert_refused(&finish(mounted("ro", "check --output tmp/report")), &["tmp/report", "Read-only"]);
}

#[test]
fn a_user_without_rights_is_told_what_is_closed() {
    const NOBODY: u32 = 65534;
    let stage = machine();
    let shell = |script: &str| succeed(Command::new("sh").args(["-c", script]).current_dir(stage.path("")));
    // The build's folder may be closed to that user too.
    let binary = crate::support::binary();
    shell(&format!("ln {binary:?} gpudoctor || cp {binary:?} gpudoctor"));
    stage.write(&format!("env/{SITE}/private/_C.so"), "").write("private.log", "");
    shell(&format!("chmod -R a+rX . && chmod a+rw dev/* && chmod 0 env/{SITE}/private/_C.so private.log"));
    let start = |command: &str| {
        let (own, mut doctor) = (on(&stage, command), Doctor(Command::new(stage.path("gpudoctor"))));
        doctor.0.args(own.0.get_args()).env_clear();
        doctor.0.envs(own.0.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if rustix::process::getuid().is_root() {
            doctor.0.uid(NOBODY).gid(NOBODY);
        }
        doctor.within(stage.path(""))
    };
    each_diagnosis(start, |command, report| {
        assert_intact(command, report);
        assert_mentions(&report.finding("files-unreadable")["evidence"], "private/_C.so");
    });
    assert_refused(&finish(start("explain private.log")), &["private.log", "Permission denied"]);
    assert_refused(&finish(start("check --output /report")), &["/report"]);
    shell("chmod 0 dev/nvidiactl");
    let report = report(start("check").env("FAKE_FAULTS", "nvmlInit_v2=4,cuInit=100"));
    assert_mentions(report.assert_only_error("device-permissions"), "nvidiactl");
}
