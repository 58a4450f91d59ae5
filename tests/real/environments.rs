//! Real Python environments, compared with what their own Python says.

use std::process::Command;

use serde_json::Value;

use crate::support::{Doctor, assert_mentions, succeed};
use crate::tools::python;

const ENVIRONMENTS: [&str; 2] = ["torch-new", "torch-old"];

#[test]
#[ignore = "needs real tools"]
fn healthy_environments_get_no_error_and_no_warning() {
    for environment in ENVIRONMENTS {
        for gpu in ["T4", "A100", "RTX 4090", "H100"] {
            let doctor = Doctor::bare("check --assume driver=580.95.05 --python").arg(python(environment));
            doctor.arg(format!("--assume=gpu={gpu}")).report().assert_healthy();
        }
    }
}

#[test]
#[ignore = "needs real tools"]
fn torch_is_read_as_it_describes_itself() {
    let script = "import torch; abi = 'C++11 ABI' if torch.compiled_with_cxx11_abi() else 'old C++ ABI'\n\
        print(f'{torch.__version__}, CUDA {torch.version.cuda}, {torch._C._cuda_getArchFlags()}, {abi}')";
    for environment in ENVIRONMENTS {
        let truth = succeed(Command::new(python(environment)).args(["-c", script]));
        assert_eq!(
            Doctor::bare("check --python").arg(python(environment)).report().row("torch"),
            truth.trim()
        );
    }
}

#[test]
#[ignore = "needs real tools"]
fn architecture_lists_are_judged_as_the_installed_torch_judges_them() {
    let lists = [
        "8.0 8.6+PTX",
        "8.0,8.6",
        "8.6;",
        "Ampere",
        "Blackwell",
        "Hopper+PTX",
        "9.0a",
        "10.0f",
        "12.0",
        "8.8",
        "86",
    ];
    let script = "import os, sys, torch.utils.cpp_extension as builder\n\
        for value in sys.argv[1:]:\n  os.environ['TORCH_CUDA_ARCH_LIST'] = value\n  \
        try: print(bool(builder._get_cuda_arch_flags()))\n  except ValueError: print(False)";
    for environment in ENVIRONMENTS {
        let truths = succeed(Command::new(python(environment)).args(["-c", script]).args(lists));
        assert_eq!(truths.lines().count(), lists.len());
        for (list, truth) in lists.iter().zip(truths.lines()) {
            let doctor = Doctor::bare("check --assume driver=580 --assume toolkit=none --python")
                .arg(python(environment));
            let report = doctor.env("TORCH_CUDA_ARCH_LIST", list).report();
            assert_eq!(report.alarms().is_empty(), truth == "True", "{environment} {list}: {report}");
        }
    }
}

#[test]
#[ignore = "needs real tools"]
fn the_search_path_and_the_distributions_are_pythons_own() {
    let script = "import importlib.metadata as m, json, re, sys\n\
        names = {re.sub('[-_.]+', '-', d.metadata['Name']).lower() for d in m.distributions()}\n\
        print(json.dumps([[p for p in sys.path if p.endswith('-packages')], sorted(names)]))";
    let system = std::path::PathBuf::from("/usr/bin/python3");
    for interpreter in ENVIRONMENTS.map(python).into_iter().chain(system.exists().then_some(system)) {
        let truth: Value =
            serde_json::from_str(&succeed(Command::new(&interpreter).args(["-I", "-c", script]))).unwrap();
        let snapshot: Value =
            serde_json::from_str(&Doctor::bare("snapshot --python").arg(&interpreter).run().stdout).unwrap();
        assert_eq!(snapshot["machine"]["python"]["value"]["search_path"], truth[0]);
        for name in truth[1].as_array().unwrap() {
            assert_mentions(&snapshot["machine"]["packages"], &format!("\"name\":{name}"));
        }
    }
}

#[test]
#[ignore = "needs real tools"]
fn on_an_old_gpu_torch_leads_and_another_build_of_it_cures_bitsandbytes_too() {
    let doctor = |command| {
        Doctor::bare(&format!("{command} --assume gpu=P100 --python")).arg(python("torch-new")).report()
    };
    let alarms = doctor("check").alarms();
    assert_eq!(alarms, ["error torch-lacks-gpu", "error package-lacks-gpu", "error package-lacks-gpu"]);
    let plan = &doctor("fix").json["plan"];
    assert_eq!(
        (plan["steps"].as_array().unwrap().len(), &plan["remaining"]),
        (1, &serde_json::json!([])),
        "{plan}"
    );
}
