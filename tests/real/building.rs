//! `build -- COMMAND` and `fix --apply`, with real toolkits, pip, torch's builder and CMake.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::extension::{environment_over, failure, project};
use crate::support::{Doctor, assert_mentions, succeed, text, write};
use crate::tools::{pypi_cuda, python, tool};

/// With the user's own settings for pip, and a home that starts empty.
fn doctor(home: &Path, arguments: &str) -> Doctor {
    let doctor = Doctor::here(arguments).env("PATH", "/usr/bin:/bin");
    ["XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME"].iter().fold(doctor, |it, name| it.env(name, home))
}

fn fails_alone_and_builds_through_us(torch: &str, toolkit: &Path, complaint: &str) {
    let (source, environment) = (project(), environment_over(&python(torch)));
    let python = environment.path().join("bin/python");
    let install =
        [python.to_str().unwrap(), "-m", "pip", "install", "--no-build-isolation", "--no-index", "."];
    let mut alone = Command::new(&python);
    alone
        .args(&install[1..])
        .current_dir(&source)
        .env("CUDA_HOME", toolkit)
        .env("TORCH_CUDA_ARCH_LIST", "8.6");
    assert_mentions(String::from_utf8_lossy(&alone.output().unwrap().stderr), complaint);

    let doctor = doctor(environment.path(), "build --arch 8.6").env("CUDA_HOME", toolkit);
    let report = doctor.within(&source).report_with(&install);
    assert_eq!(report.assert_healthy().json["build"]["command"]["succeeded"], true);
    assert_mentions(&report.json["files"], "site-packages/myops/_C");
    assert_mentions(&report.json["files"], "sm_86");
    assert_eq!(failure(&mut Command::new(&python), "import myops"), None);
}

#[test]
#[ignore = "needs real tools"]
fn an_extension_builds_with_condas_toolkit() {
    fails_alone_and_builds_through_us("torch-old", &tool("conda-cuda-12"), "No such file or directory");
}

#[test]
#[ignore = "needs real tools"]
fn an_extension_builds_with_pypis_toolkit() {
    fails_alone_and_builds_through_us("torch-new", &pypi_cuda(), "No such file or directory");
}

#[test]
#[ignore = "needs real tools"]
fn a_cmake_project_builds_and_one_that_ignores_the_targets_fails() {
    let folder = TempDir::new().unwrap();
    let build = |settings: &str| {
        let lists = "project(demo CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
            add_library(demo SHARED demo.cu)\ntarget_link_libraries(demo CUDA::cudart)";
        write(
            folder.path().join("CMakeLists.txt"),
            format!("cmake_minimum_required(VERSION 3.24)\n{settings}\n{lists}"),
        );
        write(folder.path().join("demo.cu"), "__global__ void k() {}\nvoid launch() { k<<<1, 1>>>(); }\n");
        let doctor = doctor(folder.path(), "build --arch 8.6").env("CUDA_HOME", pypi_cuda());
        let doctor = doctor.env("PATH", format!("{}:/usr/bin:/bin", tool("cmake/bin").display()));
        doctor.within(&folder).report_on("cmake -G Ninja -B out && cmake --build out")
    };
    assert_mentions(&build("").assert_healthy().json["files"], "sm_86");
    let report = build("set(CMAKE_CUDA_ARCHITECTURES 90-real)");
    assert_eq!(
        (report.code, text(&report.list("findings")[0]["cause"])),
        (1, "binary-lacks-arch"),
        "{report}"
    );
}

#[test]
#[ignore = "needs real tools"]
fn an_environment_without_nvcc_is_repaired_and_put_back() {
    let environment = TempDir::new().unwrap();
    succeed(Command::new(python("lint")).args(["-m", "venv"]).arg(environment.path()));
    let python = environment.path().join("bin/python");
    let run = |command: &str| {
        let doctor = doctor(environment.path(), &format!("{command} --for build --assume gpu=H100"));
        doctor.env("GPUDOCTOR_SYSROOT", environment.path()).arg("--python").arg(&python)
    };
    let installed = || succeed(Command::new(&python).args(["-m", "pip", "freeze"]));
    assert_eq!(run("check").report().list("findings")[0]["cause"], "toolkit-missing");

    let report = run("fix --apply --yes").report();
    let applied = &report.assert_healthy().json["plan"]["applied"];
    assert_mentions(&applied["changed"], "nvidia-cuda-nvcc");
    assert_eq!(applied["confirmed"], false, "no kernel ran");
    let variables = applied["env"].as_object().unwrap().iter();
    variables.fold(run("check"), |it, (name, value)| it.env(name, text(value))).report().assert_healthy();

    succeed(Command::new("sh").arg(text(&applied["undo"])));
    assert_eq!(installed(), "");
}
