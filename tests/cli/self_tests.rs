//! `check --self-test` against the fake driver, which computes `launch` and no other kernel.

use crate::support::stage::Stage;
use crate::support::{Report, assert_mentions, link};

fn self_test(gpus: &str, faults: &str) -> Report {
    Stage::with_driver()
        .doctor("check --self-test --timeout 1")
        .env("FAKE_GPUS", gpus)
        .env("FAKE_FAULTS", faults)
        .report()
}

#[test]
fn a_kernel_that_writes_nothing_fails_and_missing_features_are_skipped() {
    let report = self_test("P100:60,A100:80", "");
    assert_eq!(report.statuses("ptx-launch"), ["passed", "passed"]);
    assert_eq!(report.statuses("bf16"), ["skipped", "failed"]);
    assert_eq!(report.statuses("tensor-core"), ["skipped", "failed"]);
    assert_eq!(report.assert_only_error("empty-kernel")["cause"], "binary-lacks-arch");
}

#[test]
fn failures_come_back_as_causes() {
    self_test("A100:80", "cuDevicePrimaryCtxRetain=2").assert_only_error("gpu-memory-exhausted");
    self_test("A100:80", "cuModuleLoadDataEx=209").assert_only_error("no-kernel-image");
    self_test("A100:80", "cuCtxSynchronize=214").assert_only_error("self-test-misbehaves");
    let report = self_test("A100:80", "cuInit=802");
    report.assert_only_error("fabric-manager-not-running");
    assert_eq!(report.statuses("ptx-launch"), ["failed"]);
}

#[test]
fn a_crash_costs_one_test_and_a_hang_one_gpu() {
    let report = self_test("A100:80", "launch=crash");
    assert_mentions(&report.finding("self-test-misbehaves")["evidence"], "ptx-launch on GPU 0");
    assert_mentions(&report.finding("empty-kernel")["evidence"], "attention");

    let report = self_test("A100:80,A100:80", "cuCtxSynchronize@1=hang");
    assert_eq!(report.statuses("ptx-launch"), ["passed", "failed"]);
    assert_eq!(report.statuses("attention")[1], "not-run");
}

#[test]
fn nothing_passes_for_a_gpu_that_is_missing_or_assumed() {
    Stage::empty().doctor("check --self-test").report().assert_all_tests("not-run");
    Stage::with_driver()
        .doctor("check --self-test --assume gpu=T4")
        .report()
        .assert_all_tests("not-run")
        .assert_healthy();
}

/// Three cards, with the fake NCCL as the system's. `variables` steer the fakes.
fn links(variables: &[(&str, &str)]) -> Report {
    let stage = Stage::with_driver();
    link(stage.path("lib/libcuda.so.580.95.05"), stage.path("lib/libnccl.so.2"));
    let mut doctor = stage.doctor("check --self-test --timeout 1").env("FAKE_GPUS", "M40:52,M40:52,M40:52");
    doctor.0.envs(variables.iter().copied());
    doctor.report()
}

#[track_caller]
fn assert_link(report: &Report, test: &str, status: &str, detail: &str) {
    assert_eq!(report.statuses(test), [status], "{report}");
    assert_mentions(
        &report.list("self_tests").iter().find(|it| it["name"] == test).unwrap()["detail"],
        detail,
    );
}

#[test]
fn several_gpus_exchange_data_and_one_does_not() {
    let report = links(&[]);
    assert_link(&report, "peer-copy", "passed", "6 routes");
    assert_link(&report, "nccl-all-reduce", "passed", "NCCL 2.27.3 at");
    assert_link(&links(&[("CUDA_VISIBLE_DEVICES", "2,0")]), "peer-copy", "passed", "2 routes");
    let alone = links(&[("CUDA_VISIBLE_DEVICES", "1")]);
    assert!(alone.statuses("peer-copy").is_empty() && alone.statuses("nccl-all-reduce").is_empty());
    let looped = links(&[("CUDA_VISIBLE_DEVICES", "1"), ("GPUDOCTOR_LOOPBACK", "1")]);
    assert_link(&looped, "peer-copy", "passed", "2 routes");
    assert_link(&looped, "nccl-all-reduce", "passed", "NCCL");
}

#[test]
fn links_that_cannot_be_tested_say_why() {
    assert_link(&links(&[("FAKE_PEERS", "0")]), "peer-copy", "skipped", "peer access");
    assert_link(
        &links(&[("FAKE_PEERS", "2")]),
        "peer-copy",
        "passed",
        "2 routes; 4 more have no peer access",
    );
    let report = links(&[("FAKE_FAULTS", "cuDevicePrimaryCtxRetain@1=2")]);
    assert_link(&report, "nccl-all-reduce", "not-run", "GPU 1 failed on its own");
}

#[test]
fn one_flipped_bit_names_its_route() {
    let report = links(&[("FAKE_CORRUPT", "2")]);
    assert_link(&report, "peer-copy", "failed", "2 of 6 routes corrupt data: GPU 0 to GPU 2 (1 of");
    assert_link(&report, "nccl-all-reduce", "failed", "wrong sums on GPU 2 (1 of");
    assert_eq!(report.finding("gpu-link-corrupts")["cause"], "interconnect");
}

#[test]
fn a_hanging_link_is_a_finding_and_spares_the_other_test() {
    let report = links(&[("FAKE_FAULTS", "cuMemcpyPeer@1=hang")]);
    assert_link(&report, "peer-copy", "failed", "GPU 0 to GPU 1: cuMemcpyPeer did not return");
    assert_link(&report, "nccl-all-reduce", "passed", "");
    let report = links(&[("FAKE_FAULTS", "ncclGroupEnd=hang")]);
    assert_eq!(report.finding("gpu-link-hangs")["cause"], "interconnect");
    assert_mentions(&report.finding("gpu-link-hangs")["fix"], "NCCL_P2P_DISABLE=1");
}

#[test]
fn an_nccl_error_is_explained_by_its_warning_where_a_rule_knows_it() {
    let failing =
        |warning| links(&[("FAKE_FAULTS", "ncclCommInitAll=2"), ("FAKE_NCCL_WARNING", warning)]).alarms();
    let alarms = failing("something new");
    assert!(alarms.contains(&"error gpu-link-test-fails".to_owned()), "{alarms:?}");
    assert!(!alarms.contains(&"error self-test-misbehaves".to_owned()), "{alarms:?}");
    let alarms = failing("Cuda failure 217 'peer access is not supported between these two devices'");
    assert!(alarms.contains(&"error peer-access-fails".to_owned()), "{alarms:?}");
    assert!(!alarms.contains(&"error gpu-link-test-fails".to_owned()), "{alarms:?}");
}
