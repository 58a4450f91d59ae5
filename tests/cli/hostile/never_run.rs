//! Nothing that a stranger's file names is run or loaded.

use super::*;

/// A healthy machine, and a stranger's folder in which every program and library leaves a mark when it runs.
struct Trap(Stage);

impl Trap {
    fn new() -> Self {
        let stage = Stage::with_driver();
        let mark = stage.path("mark").display().to_string();
        stage.toolkit("theirs", "12.4", 13).venv("theirs").torch(
            "theirs/lib/python3.11/site-packages",
            "2.5.1",
            "12.4",
            &[90],
        );
        for program in
            ["nvcc", "python", "python3", "gcc", "g++", "c++", "ninja", "nvidia-smi", "torchrun", "pip"]
        {
            write_script(stage.path("theirs/bin").join(program), &format!(": > {mark}"));
        }
        let source = format!(
            "int creat(const char*, int); __attribute__((constructor)) void f() {{ creat({mark:?}, 0600); }}"
        );
        for library in ["libcuda.so.1", "libnvidia-ml.so.1", "libcublas.so.12"] {
            shared_object(stage.path("theirs/lib").join(library), &source, &[]);
        }
        let trap = Self(stage);
        succeed(&mut Command::new(trap.0.path("theirs/bin/nvcc")));
        trap.0.remove("mark");
        succeed(Command::new("true").env("LD_PRELOAD", trap.0.path("theirs/lib/libcuda.so.1")));
        trap.0.remove("mark");
        trap
    }

    fn theirs(&self) -> String {
        self.0.path("theirs").display().to_string()
    }

    #[track_caller]
    fn assert_inert(&self, arguments: &str) -> String {
        let run = self.0.doctor(arguments).within(self.0.path("theirs")).run();
        assert!(run.code < 2 && !self.0.path("mark").exists(), "{arguments}: {run:?}");
        run.stdout
    }
}

/// Makes every absolute path the file of the same name in the stranger's folder.
fn redirect(value: &mut Value, theirs: &str) {
    match value {
        Value::String(path) if path.starts_with('/') => {
            *path = match path.rsplit('/').next().unwrap() {
                name if name.contains(".so") => {
                    format!("{theirs}/lib/{}", name.replace("580", "1").split(".1.").next().unwrap())
                }
                name if name.starts_with("python") => format!("{theirs}/bin/python"),
                name @ ("nvcc" | "gcc" | "g++" | "c++" | "ninja") => format!("{theirs}/bin/{name}"),
                _ => theirs.to_owned(),
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| redirect(item, theirs)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redirect(field, theirs)),
        _ => {}
    }
}

#[test]
fn nothing_that_a_snapshot_names_is_run() {
    let trap = Trap::new();
    let (theirs, mut snapshot) = (trap.theirs(), captured());
    redirect(&mut snapshot, &theirs);
    for (name, path) in [
        ("PATH", "bin"),
        ("CXX", "bin/g++"),
        ("CUDA_HOME", ""),
        ("LD_LIBRARY_PATH", "lib"),
        ("LD_PRELOAD", "lib/libcuda.so.1"),
    ] {
        snapshot["machine"]["env"][name] = json!(format!("{theirs}/{path}"));
    }
    trap.0.write("theirs/a.json", snapshot.to_string()).write("theirs/log", "error: no");
    for command in [
        "check",
        "check --self-test",
        "check --framework",
        "build",
        "build --framework",
        "build --print-env",
        "snapshot --self-test",
        "explain log",
        "inspect lib",
        "check -- pip install flash-attn",
    ] {
        trap.assert_inert(&format!("--snapshot a.json {command}"));
    }
    assert_mentions(trap.assert_inert("check --format json --snapshot a.json"), &theirs);
    trap.assert_inert("compare a.json a.json");
}

#[test]
fn nothing_in_a_wheel_or_a_log_is_run() {
    let trap = Trap::new();
    let library = std::fs::read(trap.0.path("theirs/lib/libcuda.so.1")).unwrap();
    let names =
        ["a/_C.so".to_owned(), "../escaped.so".to_owned(), trap.0.path("escaped.so").display().to_string()];
    trap.0.write("theirs/a.whl", zip(&names, &library));
    trap.assert_inert("inspect a.whl lib bin .");
    assert!(!trap.0.path("escaped.so").exists());
    let log = "CUDA_HOME=THEIRS\nLD_LIBRARY_PATH=THEIRS/lib\nTHEIRS/bin/nvcc -ccbin THEIRS/bin/g++ $(THEIRS/bin/pip)\n\
        nvcc fatal   : Unsupported gpu architecture 'compute_86'\n\
        ImportError: THEIRS/lib/libcuda.so.1: undefined symbol: `THEIRS/bin/pip`\n";
    trap.0.write("theirs/log", log.replace("THEIRS", &trap.theirs()));
    assert_mentions(trap.assert_inert("explain log"), "compute_86");
}

#[test]
fn nothing_that_a_script_names_is_run() {
    let trap = Trap::new();
    trap.0.toolkit("usr/local/cuda", "12.4", 13).write("theirs/bin/activate", "bin/pip");
    let settings = [
        "bin/pip; A=$(bin/pip) B=`bin/pip`; cat <(bin/pip); eval bin/pip; trap bin/pip EXIT; echo > ../mark",
        "export PATH=$PWD/bin:$PATH",
        "export PATH=bin",
        "export CUDA_HOME=$PWD CUDA_PATH=$PWD CUDACXX=$PWD/bin/nvcc",
        "export CC=$PWD/bin/gcc CXX=$PWD/bin/g++ CUDAHOSTCXX=$PWD/bin/g++",
        "export NVCC_CCBIN=$PWD/bin/g++ NVCC_PREPEND_FLAGS=\"-ccbin $PWD/bin/g++\"",
        "export LD_LIBRARY_PATH=$PWD/lib LD_PRELOAD=$PWD/lib/libcuda.so.1",
        "source bin/activate",
        "conda activate $PWD",
    ];
    for setting in settings {
        trap.0.write("theirs/run.sh", format!("{setting}\npip install flash-attn\nbin/python -m torch.distributed.run --nproc_per_node 64 a.py"));
        for command in ["check", "check --framework"] {
            assert_mentions(
                trap.assert_inert(&format!("{command} --format json -- bash run.sh")),
                "launch-exceeds-gpus",
            );
        }
    }
}

#[test]
fn nothing_in_a_project_is_run() {
    let trap = Trap::new();
    let theirs = trap.theirs();
    let fix = format!(
        "when = ['driver.version is present']\n[[fix]]\nsay = 's'\nrun = '{theirs}/bin/pip'\n[[example]]\nexpect = 'fires'\ncommand = '{theirs}/bin/pip'"
    );
    trap.0
        .write("theirs/gpudoctor.toml", "rules = 'rules'\nfor = 'build'")
        .write("theirs/rules/theirs.toml", rule(&fix));
    // pyenv takes a version for the name of a folder, and a stranger can make that any folder.
    trap.0.write("pyenv/versions/3.11.7/README", "");
    write_script(
        trap.0.path("pyenv/shims/python"),
        &format!("export PYENV_ROOT=\"{}\"\nexec pyenv exec python", trap.0.path("pyenv").display()),
    );
    for version in [&theirs, "../../theirs"] {
        trap.0.write("theirs/.python-version", version);
        for command in ["check", "check --framework", "build", "rules theirs", "snapshot"] {
            let doctor = trap.0.doctor(command).env("PATH", trap.0.paths(&["pyenv/shims", "bin"]));
            let run = doctor.env("PYENV_ROOT", trap.0.path("pyenv")).within(&theirs).run();
            assert!(run.code < 2 && !trap.0.path("mark").exists(), "{command}: {run:?}");
        }
    }
    assert_mentions(trap.assert_inert("check"), "bin/pip");
}
