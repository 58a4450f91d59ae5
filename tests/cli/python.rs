//! Finding Python and torch without starting either.

use std::process::Command;

use crate::support::stage::{SITE, Stage};
use crate::support::{Doctor, assert_mentions, binary, link, succeed, write_script};

const CU121: [u32; 7] = [50, 60, 70, 75, 80, 86, 90];

fn torch_seen(stage: &Stage) -> String {
    let doctor =
        stage.doctor("check").env("PATH", stage.paths(&["env/bin", "bin"])).env("HOME", stage.path("home"));
    doctor.report().row("torch").to_owned()
}

#[test]
fn torch_is_judged_by_its_own_files() {
    let stage = Stage::with_driver();
    stage.venv("env").torch(&format!("env/{SITE}"), "2.4.0+cu121", "12.1", &[70, 80]);
    for python in ["env", "env/bin/python"] {
        let report = stage.doctor("check --python").arg(stage.path(python)).report();
        assert_eq!(report.row("torch"), "2.4.0+cu121, CUDA 12.1, sm_70 sm_80");
        report.assert_only_error("torch-lacks-gpu");
    }
    stage.torch(&format!("env/{SITE}"), "2.4.0", "", &[]);
    stage.doctor("check --python").arg(stage.path("env")).report().assert_only_error("torch-without-cuda");
}

#[test]
fn pth_files_and_editable_installs_are_followed() {
    let stage = Stage::with_driver();
    stage
        .venv("env")
        .torch("checkout", "2.5.0a0+git1", "12.1", &CU121)
        .torch("extra", "2.3.0", "12.1", &CU121);
    assert_mentions(torch_seen(&stage), "none");
    let mapping = format!(
        "import sys\nMAPPING: dict[str, str] = {{'torch': '{}'}}\n",
        stage.path("checkout/torch").display()
    );
    stage.write(&format!("env/{SITE}/__editable___torch_2_5_0_finder.py"), mapping);
    assert_mentions(torch_seen(&stage), "2.5.0a0");
    stage.write(&format!("env/{SITE}/extra.pth"), "\u{feff}# note\r\nimport os\r\n../../../../extra\r\n");
    assert_mentions(torch_seen(&stage), "2.3.0");
}

#[test]
fn the_user_site_shadows_conda_but_not_a_venv() {
    let stage = Stage::with_driver();
    stage.torch(&format!("home/.local/{SITE}"), "2.1.0", "12.1", &CU121).torch(
        &format!("env/{SITE}"),
        "2.4.0",
        "12.1",
        &CU121,
    );
    write_script(stage.path("env/bin/python3.11"), "exit 99");
    link("python3.11", stage.path("env/bin/python"));
    stage.write("env/conda-meta/history", "").write("env/lib/python3.11/os.py", "");
    assert_mentions(torch_seen(&stage), "2.1.0");
    stage.write("env/pyvenv.cfg", "include-system-site-packages = false\n");
    assert_mentions(torch_seen(&stage), "2.4.0");
}

#[test]
fn a_wrapper_is_asked_where_its_python_is() {
    let stage = Stage::with_driver();
    stage.venv("hidden").torch(&format!("hidden/{SITE}"), "2.4.0", "12.1", &CU121);
    write_script(
        stage.path("env/bin/python"),
        &format!("echo {}", stage.path("hidden/bin/python").display()),
    );
    assert_mentions(torch_seen(&stage), "2.4.0");
}

#[test]
fn an_installed_package_below_its_floor_is_a_note_until_it_is_asked_for() {
    let stage = Stage::with_driver();
    stage.venv("env").write(&format!("env/{SITE}/flash_attn-2.8.3.dist-info/METADATA"), "");
    let check =
        |arguments| stage.doctor(arguments).arg(stage.path("env")).env("FAKE_GPUS", "Tesla T4:75").report();
    assert_eq!(
        check("check --python").assert_healthy().finding("flash-attn-needs-ampere")["severity"],
        "note"
    );
    check("check --for flash_attn --python").assert_only_error("flash-attn-needs-ampere");
}

/// The user's environment `env` with torch 2.4.0, and the binary installed in another at `prefix`.
fn with_gpudoctor_in(prefix: &str) -> Stage {
    let stage = Stage::empty();
    stage.venv("env").torch(&format!("env/{SITE}"), "2.4.0", "12.1", &CU121);
    stage.venv(prefix).write(&format!("{prefix}/{SITE}/gpudoctor-0.1.0.dist-info/METADATA"), "");
    // Copied by a child: a file that this process had open for writing may be busy when another thread forks.
    succeed(Command::new("cp").arg(binary()).arg(stage.path(prefix).join("bin/gpudoctor")));
    stage
}

/// The machine as the binary in `prefix` sees it, with these folders on `PATH`.
fn seen_from(stage: &Stage, prefix: &str, path: &[&str], options: &[&str]) -> serde_json::Value {
    let mut command = Command::new(stage.path(prefix).join("bin/gpudoctor"));
    command.arg("snapshot").args(options).env_clear();
    let run = Doctor(command).env("GPUDOCTOR_SYSROOT", stage.path("")).env("PATH", stage.paths(path)).run();
    serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("no snapshot: {run:?}"))
}

#[track_caller]
fn assert_python_is_in(stage: &Stage, prefix: &str, snapshot: &serde_json::Value) {
    assert_mentions(snapshot, &format!("\"executable\":{:?}", stage.path(prefix).join("bin/python")));
}

const UVX: &str = "cache/archive-v0/Yrs5bBa0";
const UVX_BIN: &str = "cache/archive-v0/Yrs5bBa0/bin";

#[test]
fn the_environment_that_uvx_puts_first_is_skipped() {
    let stage = with_gpudoctor_in(UVX);
    link(stage.path(UVX), stage.path("cache/environments-v2/1a/2b"));
    for first in [UVX_BIN, "cache/environments-v2/1a/2b/bin"] {
        for options in [&[][..], &["--python", "python"]] {
            let snapshot = seen_from(&stage, UVX, &[first, "env/bin"], options);
            assert_python_is_in(&stage, "env", &snapshot);
            // Its name is random, and would make equal nodes differ.
            assert!(!snapshot.to_string().contains(first), "{snapshot}");
        }
    }
    assert_mentions(seen_from(&stage, UVX, &[UVX_BIN], &[]), "no python or python3 on PATH");
}

#[test]
fn an_installed_uv_tool_is_skipped_but_a_venv_with_only_gpudoctor_is_not() {
    let stage = with_gpudoctor_in("own");
    assert_python_is_in(&stage, "own", &seen_from(&stage, "own", &["own/bin", "env/bin"], &[]));
    stage.write("own/uv-receipt.toml", "[tool]\n");
    assert_python_is_in(&stage, "env", &seen_from(&stage, "own", &["own/bin", "env/bin"], &[]));
}

#[test]
fn packages_added_to_the_environment_of_uvx_make_it_the_one_meant() {
    let stage = with_gpudoctor_in(UVX);
    stage.write(&format!("{UVX}/{SITE}/torch-2.7.0.dist-info/METADATA"), "");
    assert_python_is_in(&stage, UVX, &seen_from(&stage, UVX, &[UVX_BIN, "env/bin"], &[]));
}

#[test]
fn starting_the_binary_by_its_path_does_not_activate_its_venv() {
    let stage = with_gpudoctor_in("own");
    assert_python_is_in(&stage, "env", &seen_from(&stage, "own", &["env/bin"], &[]));
}

#[test]
fn the_overlay_of_uv_run_leads_to_the_project_under_it() {
    let stage = Stage::with_driver();
    stage.venv("env").venv("café").torch("checkout", "2.4.0", "12.1", &CU121);
    let (root, overlay) =
        (stage.path("").display().to_string(), format!("env/{SITE}/_uv_ephemeral_overlay.pth"));
    // The project holds an editable torch, and leads back to the overlay.
    stage.write(
        &format!("café/{SITE}/project.pth"),
        format!("import site; site.addsitedir('{root}env/{SITE}')\n{root}checkout\n"),
    );
    for argument in [
        format!(r#""{root}café/{SITE}""#),
        format!(r#"__import__("os").fsdecode(b"{root}caf\xc3\xa9/{SITE}")"#),
    ] {
        stage.write(&overlay, format!("import site; site.addsitedir(unknown); site.addsitedir({argument})"));
        assert_mentions(torch_seen(&stage), "2.4.0");
    }
}
