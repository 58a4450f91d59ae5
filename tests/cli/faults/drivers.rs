//! Driver libraries and cards that misbehave.

use super::*;

#[test]
fn a_hang_or_a_crash_is_named_by_every_command() {
    let stage = machine();
    for (faults, rule) in
        [("nvmlInit_v2=hang", "driver-call-hangs"), ("cuDriverGetVersion=crash", "driver-call-crashes")]
    {
        each_diagnosis(
            |command| on(&stage, command).arg("--timeout=4").env("FAKE_FAULTS", faults),
            |_, report| {
                assert_eq!((report.code, &report.finding(rule)["severity"]), (1, &"error".into()));
                assert_software_is_seen(report);
            },
        );
    }
    let explained =
        report(on(&stage, "explain quiet.log --timeout 4").env("FAKE_FAULTS", "nvmlInit_v2=hang"));
    assert_mentions(&explained.json["unchecked"], "nvmlInit did not return");
}

#[test]
fn a_library_may_print_as_much_as_it_likes() {
    let stage = machine();
    let faults = "nvmlInit_v2=flood,cuInit=flood,cuDriverGetVersion=chatter,cuCtxSynchronize=chatter";
    each_report(|command| on(&stage, command).env("FAKE_FAULTS", faults), assert_intact);
}

#[test]
fn a_library_may_lack_newer_symbols() {
    let stage = machine();
    stage.without_symbols("*Mig* *Ecc* *ComputeCapability *Uuid *UUID cuGetError*");
    each_report(|command| on(&stage, command), assert_intact);
    stage.without_symbols("nvml*");
    assert_mentions(report(on(&stage, "check")).row("GPU"), "H100");
    stage.without_symbols("nvml* cu*");
    let report = report(on(&stage, "check --self-test"));
    assert_mentions(&report.assert_only_error("no-usable-gpu")["evidence"], "libcuda has no cuInit");
    assert_software_is_seen(&report);
}

#[test]
fn one_bad_gpu_among_eight_spares_the_others() {
    let stage = machine();
    let start = |command: &str, faults| {
        on(&stage, command).env("FAKE_GPUS", ["A100:80"; 8].join(",")).env("FAKE_FAULTS", faults)
    };
    each_diagnosis(
        |command| start(command, "nvmlDeviceGetName@5=15,cuDevicePrimaryCtxRetain@5=999"),
        |command, report| {
            assert_eq!(report.finding("gpu-unreachable")["title"], "GPU 5 does not answer");
            assert_mentions(report.row("GPU 6-7"), "A100");
            let passed = report.statuses("ptx-launch").into_iter().filter(|status| *status == "passed");
            assert_eq!(passed.count(), if runs_kernels(command) { 7 } else { 0 }, "{report}");
        },
    );
    let crashed = report(start("check", "nvmlDeviceGetName@5=crash"));
    assert_mentions(&crashed.assert_only_error("driver-call-crashes")["evidence"], "GPU 5");
    assert_mentions(crashed.row("GPU 0-7"), "A100");
    let hung = report(start("check --timeout 10", "nvmlDeviceGetName@5=hang"));
    assert_mentions(&hung.assert_only_error("driver-call-hangs")["evidence"], "GPU 5");
    for (row, text) in [("GPU 0-4", "A100"), ("GPU 5", "did not return"), ("GPU 6-7", "A100")] {
        assert_mentions(hung.row(row), text);
    }
    let both = report(start("check --timeout 4", "nvmlDeviceGetName@5=hang,nvmlDeviceGetName@7=hang"));
    assert_mentions(both.row("GPU"), "unknown");
}

#[test]
fn a_full_card_is_a_warning_until_a_kernel_fails_on_it() {
    let stage = machine();
    each_diagnosis(
        |command| {
            on(&stage, command).env("FAKE_FREE_MIB", "9").env("FAKE_FAULTS", "cuDevicePrimaryCtxRetain=2")
        },
        |command, report| {
            assert_eq!(report.finding("gpu-nearly-full")["title"], "GPU 0 has only 9 MiB free");
            let has_failed = report.alarms().contains(&"error gpu-memory-exhausted".to_owned());
            assert_eq!(
                (has_failed, report.code == 1),
                (runs_kernels(command), runs_kernels(command)),
                "{report}"
            );
        },
    );
}

#[test]
fn a_card_in_exclusive_mode_is_tested_in_turns_or_named_as_busy() {
    let stage = machine();
    let card = stage.write("card", "").path("card");
    let test = |command| report(on(&stage, command).env("FAKE_MODE", "3").env("FAKE_HOLDER", &card));
    assert_intact("build", &test("build"));
    let holder = std::fs::File::open(&card).unwrap();
    holder.lock().unwrap();
    for command in ["build", "check --self-test"] {
        assert_mentions(&test(command).finding("gpu-busy")["evidence"], "exclusive");
    }
}
