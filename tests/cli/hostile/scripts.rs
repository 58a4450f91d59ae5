//! Scripts that are too large, too deep or endless.

use super::*;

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
        format!("{} ", nest("{", "a", "", 14)).repeat(500),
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
