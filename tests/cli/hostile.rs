//! Input from strangers: past each limit it is refused within 1 GB, and nothing in it is ever run.

use std::io::{Cursor, Write};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use crate::support::stage::Stage;
use crate::support::{
    Doctor, Run, assert_mentions, binary, in_repository, link, shared_object, succeed, write_script,
};

const MIB: usize = 1 << 20;
const CHECK: &str = "check --no-probe";

/// In the stage's folder, with 1 GB of address space.
fn capped(stage: &Stage, arguments: &str) -> Doctor {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -v 1000000 && exec "$0" "$@""#]).arg(binary());
    command.args(shlex::split(arguments).unwrap()).env_clear().env("PATH", "/usr/bin:/bin");
    Doctor(command).within(stage.path(""))
}

#[track_caller]
fn assert_refused(stage: &Stage, arguments: &str, file: &str, reason: &str) {
    let Run { code, stderr, .. } = capped(stage, arguments).run();
    assert!(
        code == 2 && stderr.contains(file) && stderr.contains(reason),
        "{arguments}: {code}: {stderr:.600}"
    );
}

/// The report is whole, and says what it left out.
#[track_caller]
fn assert_reports(stage: &Stage, arguments: &str, reason: &str) {
    let Run { code, stdout, stderr } = capped(stage, &format!("--format=json {arguments}")).run();
    assert!(
        code < 2 && stderr.is_empty() && stdout.contains(reason),
        "{reason}: {code}: {stderr:.600}{stdout:.2000}"
    );
}

/// With the longest deadline, so that it is a limit that ends the script, however slow the machine.
#[track_caller]
fn assert_script_reports(stage: &Stage, script: &str, reason: &str) {
    assert_reports(
        stage.write("run.sh", script),
        &format!("{CHECK} --timeout 3600 --assume gpus=2 -- bash run.sh"),
        reason,
    );
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

/// An archive with these contents under each name, packed once.
fn zip(names: &[String], contents: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(&names[0], SimpleFileOptions::default()).unwrap();
    archive.write_all(contents).unwrap();
    names[1..].iter().for_each(|name| archive.shallow_copy_file(&names[0], name).unwrap());
    archive.finish().unwrap().into_inner()
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn nest(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

fn captured() -> Value {
    serde_json::from_slice(&std::fs::read(in_repository("fixtures/healthy/hopper-captured.json")).unwrap())
        .unwrap()
}

fn rule(rest: &str) -> String {
    format!(
        "title = 't'\nwhy = 'w'\nseverity = 'error'\nstage = 'any'\ncause = 'numerics'\nsources = ['s']\n{rest}"
    )
}

#[test]
fn zip_bombs_and_nested_wheels_are_not_unpacked() {
    let stage = Stage::empty();
    stage.write("one.whl", zip(&["a.so".to_owned()], &vec![0; 17 * MIB]));
    assert_reports(&stage, "inspect --no-probe one.whl", "more than any real library of its packed size");
    let names: Vec<String> = (0..2000).map(|number| format!("{number}.so")).collect();
    stage.write("many.whl", zip(&names, &vec![0; 15 * MIB]));
    assert_reports(&stage, "inspect --no-probe many.whl", "more than 200 times its size");
    stage.write("nested.zip", (0..20).fold(Vec::new(), |inner, _| zip(&["inner.whl".to_owned()], &inner)));
    assert_reports(&stage, "inspect --no-probe nested.zip", "a wheel inside an archive is not opened");
}

#[test]
fn gpu_code_of_endless_parts_is_refused() {
    const CONTAINER: u64 = 0x0010_0001_BA55_ED50;
    let stage = Stage::empty();
    stage.write("empty.fatbin", words(&[CONTAINER, 0]).repeat(300_000));
    assert_reports(&stage, "inspect --no-probe empty.fatbin", "more than 250000 parts");
    let ptx = |isa: u64| words(&[CONTAINER, 48, 1 | 48 << 32, 0, 0, isa | 80 << 32, 0, 0]);
    stage.write("varied.fatbin", (0..2000).flat_map(ptx).collect::<Vec<_>>());
    assert_reports(&stage, "inspect --no-probe varied.fatbin", "more than 1024 different sets of targets");
    stage.write("long.a", format!("!<arch>\n{}", format!("{:48}{:<10}`\n", "a.o/", 0).repeat(300_000)));
    assert_reports(&stage, "inspect --no-probe long.a", "more than 250000 members");
}

#[test]
fn an_endless_gzip_log_is_cut_off() {
    let stage = Stage::empty();
    let member = gzip(&b"y\n".repeat(4 * MIB));
    let mut doctor = capped(&stage, "explain --no-probe -");
    let child = doctor.0.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while child.stdin.as_ref().unwrap().write_all(&member).is_ok() {}
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_mentions(String::from_utf8_lossy(&output.stderr), "more than 500 times its size");
}

#[test]
fn a_failure_before_a_gzip_bomb_is_still_explained() {
    let stage = Stage::empty();
    let failure = gzip(b"nvcc fatal   : Unsupported gpu architecture 'compute_86'\n");
    stage.write("log.gz", [failure, gzip(&b"y\n".repeat(4 * MIB)).repeat(1000)].concat());
    let run = capped(&stage, "explain --no-probe log.gz").run();
    assert_mentions(run.stderr, "warning: cannot read log.gz past line");
    assert_mentions(run.stdout, "compute_86");
}

#[test]
fn a_symbol_that_doubles_itself_is_cut_short() {
    let digit = |number: u32| char::from_digit(number, 36).unwrap().to_ascii_uppercase();
    let pairs: String = (0..34).map(|earlier| format!("S_IS{0}_S{0}_E", digit(earlier))).collect();
    let stage = Stage::empty();
    stage.write("log", format!("ImportError: /a/b.so: undefined symbol: _Z1fSt4pairIiiE{pairs}\n"));
    assert_reports(&stage, "explain --no-probe log", "f(std::pair<int, int>, std::pair<std::pair<int, int>");
}

#[test]
fn devices_and_fifos_end() {
    let stage = Stage::empty();
    assert_refused(&stage, "explain --no-probe /dev/zero", "/dev/zero", "a line of more than 64 MiB");
    assert_refused(&stage, "compare /dev/zero", "/dev/zero", "a line of more than 32 MiB");
    assert_refused(&stage, "check --snapshot /dev/zero", "/dev/zero", "larger than 64 MiB");
    assert_refused(&stage, "check --config /dev/zero", "/dev/zero", "larger than 64 MiB");
    succeed(Command::new("mkfifo").arg(stage.path("fifo")));
    assert_reports(&stage, "compare --wait 1 fifo", "nothing came for 1 s");
    for file in ["/dev/zero", "fifo"] {
        assert_reports(&stage, &format!("inspect --no-probe {file}"), "not a regular file");
        for script in [". FILE", "bash FILE", "deepspeed a.py --deepspeed FILE", "pip install -r FILE"] {
            assert_script_reports(&stage, &script.replace("FILE", file), "not a regular file");
        }
    }
    // Passing over a project file would quietly drop its targets.
    link(stage.path("fifo"), stage.path("gpudoctor.toml"));
    assert_refused(&stage, CHECK, "gpudoctor.toml", "named pipe");
}

#[test]
fn scripts_that_start_themselves_are_given_up_on() {
    let stage = Stage::empty();
    for script in [
        ". ./run.sh",
        "bash run.sh",
        "./run.sh | ./run.sh &",
        r#"eval "$(cat run.sh)""#,
        "f() { f | f & }; f",
    ] {
        assert_script_reports(&stage, script, "more than 48 deep");
    }
    assert_script_reports(&stage, "srun bash run.sh", "launchers within launchers");
    assert_script_reports(&stage, &format!(". ./run.sh\n{}", "a;".repeat(90_000)), "too many steps");
    stage.write("more.txt", "-r more.txt\n".repeat(1000));
    assert_script_reports(&stage, "pip install -r more.txt", "pip install");
}

#[test]
fn large_scripts_are_refused() {
    let stage = Stage::empty();
    assert_script_reports(&stage, &"#".repeat(MIB + 1), "over 1 MiB");
    assert_script_reports(&stage, &"a;".repeat(MIB / 2), "more than 200000 words");
    for opener in ["( ", "{ ", "$(", "if ", "coproc "] {
        assert_script_reports(&stage, &opener.repeat(100_000), "more than 8000 brackets");
    }
}

#[test]
fn the_deepest_scripts_fit_the_stack() {
    const DEEPEST: usize = 7_990;
    let stage = Stage::empty();
    let too_deep = [
        nest("{ ", "a", "; }", DEEPEST),
        nest("if :; then ", "a", "; fi", DEEPEST),
        nest("while :; do ", "a", "; done", DEEPEST),
        nest("coproc ", "a", "", DEEPEST),
        format!("f() {}; f", nest("{ ", "f", "; }", 1000)),
        format!("if grep a; then a; {} fi", "elif grep a; then a;".repeat(DEEPEST)),
        format!("case $(a) in {} esac", "a) a;; ".repeat(30_000)),
        format!("case a in {} esac", "a) ;;& ".repeat(30_000)),
    ];
    too_deep.iter().for_each(|script| assert_script_reports(&stage, script, "more than 2048 deep"));
    // Each is parsed when the blocks around it have already taken their share of the stack.
    let admitted = [
        format!("f() {}", nest("{ ", "a", "; }", DEEPEST)),
        format!("[[ {} a ]]", "! ".repeat(DEEPEST)),
        format!("[[ {} a ]]", "a && ".repeat(DEEPEST)),
        format!("a {}", nest("$(", "a", ")", DEEPEST)),
        format!("a {}", nest("${a:-", "a", "}", DEEPEST)),
        format!("(({}1))", "~".repeat(2000)),
    ];
    for inner in admitted {
        stage.write("inner.sh", inner);
        let outer = nest("{ ", ". ./inner.sh; torchrun --nproc_per_node 8 a.py", "; }", 2000);
        assert_script_reports(&stage, &outer, "launch-exceeds-gpus");
    }
}

#[test]
fn nestings_that_the_shell_parser_cannot_finish_are_refused() {
    let stage = Stage::empty();
    let nestings = [
        nest("( ", "a", "", 60),
        nest("case a in a) ", "a", "\nesac", 60),
        nest("\"$(a ", "a", ")\"", 60),
        nest("${a[", "1", "]}", 9),
        nest("a[", "1", "", 60),
        format!("cat <<E\n{}\nE", "$(".repeat(60)),
    ];
    nestings.iter().for_each(|script| assert_script_reports(&stage, script, "more than 16 deep"));
    assert_script_reports(&stage, "torchrun --nproc_per_node 8 a.py <<'' \\", "launch-exceeds-gpus");
    let values = [
        nest("{", "a", "", 60),
        format!("$(({}))", nest("a[", "1", "]", 3)),
        "; P='+('; for n in {1..17}; do P=$P$P; done; [[ a == $P ]]".to_owned(),
    ];
    for value in values {
        assert_script_reports(
            &stage,
            &format!("echo {value}; torchrun --nproc_per_node 8 a.py"),
            "launch-exceeds-gpus",
        );
    }
}

#[test]
fn scripts_cannot_fill_memory() {
    let stage = Stage::empty();
    let doubled =
        |start: &str, times: usize| format!("A='{start}'; for n in {{1..{times}}}; do A=$A$A; done; ");
    let too_large = [
        doubled("a", 40),
        doubled("a ", 18) + &format!("a {}", "$A".repeat(1000)),
        doubled("a", 20) + &format!("a {}", "$A ".repeat(100)),
        doubled("a", 12) + "B=($A $A $A); a ${B[@]//a/$A}",
        "A=(a); while :; do A=(\"${A[@]}\" \"${A[@]}\"); done".to_owned(),
        "echo a > f; while :; do cat f f > f; done".to_owned(),
    ];
    too_large.iter().for_each(|script| assert_script_reports(&stage, script, "a value of over 4 MiB"));
    let too_many = [
        doubled("a", 20) + "cd $A; for n in {1..200}; do for m in {1..200}; do a; done; done",
        doubled("a", 20) + &format!("B=$(echo $A; {})", nest("if grep a; then ", "a", "; fi", 2000)),
        format!("for n in {{1..200}}; do f() {{ {} }}; a; done", "a;".repeat(50_000)),
    ];
    too_many.iter().for_each(|script| assert_script_reports(&stage, script, "too many steps"));
}

#[test]
fn deep_and_self_multiplying_configs_are_refused() {
    let stage = Stage::empty();
    let level = |level: usize| format!("a{}: &a{0} [{}]\n", level + 1, format!("*a{level},").repeat(9));
    let laughs = format!("a0: &a0 [x]\n{}", (0..30).map(level).collect::<String>());
    let long_laughs = format!("a: &a {}\nb: [{}]", "x".repeat(MIB / 2), "*a,".repeat(4000));
    let yaml = [laughs, long_laughs, nest("[", "", "]", 200_000), nest("- ", "a", "", 200_000)];
    for text in yaml {
        assert_script_reports(
            stage.write("a.yaml", text),
            "accelerate launch --config_file a.yaml a.py",
            "config-malformed",
        );
    }
    let launch = "deepspeed a.py --deepspeed a.json";
    assert_script_reports(
        stage.write("a.json", nest("{\"a\":", "1", "}", 100_000)),
        launch,
        "recursion limit",
    );
    assert_script_reports(stage.write("a.json", " ".repeat(MIB + 1)), launch, "over 1 MiB");
}

#[test]
fn text_on_which_a_borrowed_parser_panics_costs_only_itself() {
    let stage = Stage::empty();
    for config in [&b"{\"fp16\": {\"enabled\"\xff\xff\xfe\xfeue}}"[..], "{\"a\"é1}".as_bytes()] {
        assert_script_reports(
            stage.write("a.json", config),
            "deepspeed a.py --deepspeed a.json",
            "config-malformed",
        );
    }
    assert_script_reports(&stage, "cd ~+99999999999999999999", "the command, which could not be read");
}

#[test]
fn huge_and_deep_snapshots_are_refused() {
    let stage = Stage::empty();
    let with = |machine: String| format!(r#"{{"schema_version":1,"machine":{machine}}}"#);
    let gpus = |count: usize| {
        with(format!(r#"{{"gpus":{{"state":"known","source":"","value":[{}{{}}]}}}}"#, "{},".repeat(count)))
    };
    let cases = [
        (gpus(3_000_000), "more than 500000 values"),
        (gpus(490_000), "more than 1024 GPUs"),
        (with(format!(r#"{{"gpus":{{"value":{}}}}}"#, nest("[", "", "]", 1_000_000))), "recursion limit"),
    ];
    for (text, reason) in cases {
        stage.write("a.json", text);
        assert_refused(&stage, "check --snapshot a.json", "a.json", reason);
        assert_refused(&stage, "compare a.json", "a.json", reason);
    }
    stage.write("a.txt", (0..200_000).map(|label| format!("n{label}: {{\n")).collect::<String>());
    assert_refused(&stage, "compare a.txt", "a.txt", "unfinished at once");
    assert_refused(&stage, "check --snapshot a.txt", "a.txt", "unfinished at once");
    assert_refused(stage.write("a.txt", "{}".repeat(MIB)), "compare a.txt", "a.txt", "it is empty");
    let bomb = BASE64_STANDARD.encode(gzip(&vec![b' '; 33 * MIB]));
    stage.write("a.txt", format!("@gpudoctor-node n1 1 1/1 {bomb}\n"));
    assert_refused(&stage, "check --snapshot a.txt", "a.txt", "unpack to more than 32 MiB");
}

#[test]
fn huge_and_deep_project_files_are_refused() {
    let stage = Stage::empty();
    let cases = [
        (format!("for = [{}]", "1,".repeat(10 * MIB)), "larger than 1 MiB"),
        (format!("for = [{}]", "[],".repeat(MIB / 4)), "more than 1024 items"),
        (format!("for = {}", nest("[", "", "]", 100_000)), "recurs"),
        (format!("{}a = 1", "a.".repeat(100_000)), "recurs"),
        (format!("rules = [{}]", "'.',".repeat(17)), "more than 16 folders"),
    ];
    for (text, reason) in cases {
        stage.write("pyproject.toml", format!("[tool.gpudoctor]\n{text}"));
        assert_refused(&stage, CHECK, "pyproject.toml", reason);
    }
}

#[test]
fn huge_and_deep_rules_are_refused() {
    let stage = Stage::empty();
    let cases = [
        ("#".repeat(MIB), "larger than 64 KiB"),
        (format!("when = {}", nest("[", "", "]", 10_000)), "recurs"),
        ("[[log]]\nliteral = 'abc'\n".repeat(65), "64 signatures"),
        ("[[log]]\nliteral = 'abc'\nregex = '((a{100}){100}){100}'".to_owned(), "size limit"),
        ("[[log]]\nliteral = 'abc'\nwith = ['']".to_owned(), "1 to 256 bytes"),
    ];
    for (rest, reason) in cases {
        assert_refused(
            stage.write("site/a.toml", rule(&rest)),
            &format!("{CHECK} --rules site"),
            "a.toml",
            reason,
        );
    }
    for number in 0..4096 {
        stage.write(&format!("site/{number}.toml"), "");
    }
    assert_refused(&stage, &format!("{CHECK} --rules site"), "site", "more than 4096");
}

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
