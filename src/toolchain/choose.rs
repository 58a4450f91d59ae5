//! Picks a toolkit, a host compiler and targets for `build`, by trying each pair against the rules.

use std::path::Path;
use std::str::FromStr;

use super::{ArchList, Setup, best_target};
use crate::facts::{Compiler, CompilerFamily, Coverage, Machine, Targets, Toolkit};
use crate::rules::{Case, Database, Finding, Intent, Severity, Stage};

#[derive(Clone, Debug)]
pub enum ArchRequest {
    Auto,
    Explicit(Targets),
}

impl FromStr for ArchRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if ["auto", "native"].contains(&text) { Ok(Self::Auto) } else { text.parse().map(Self::Explicit) }
    }
}

/// `None` unsets one.
pub type Variables = Vec<(&'static str, Option<String>)>;

pub struct Choice {
    /// The machine with `variables` applied.
    pub machine: Machine,
    pub intent: Intent,
    /// What makes any build use this choice.
    pub variables: Variables,
    /// Each setting that was replaced, and why it could not work.
    pub overrides: Vec<String>,
}

pub fn choose(database: &Database, machine: &Machine, intent: &Intent, request: &ArchRequest) -> Choice {
    let setup = Setup::of(machine);
    let mut toolkits: Vec<&Toolkit> = machine.toolkit_list().iter().collect();
    let torch_cuda = machine.torch.value().and_then(|torch| torch.cuda.value());
    toolkits.sort_by_key(|toolkit| {
        let is_current = setup.toolkit.value().is_some_and(|current| std::ptr::eq(*current, *toolkit));
        let version = toolkit.version.value();
        let matches_torch = version.zip(torch_cuda).is_some_and(|(own, torch)| own.is_within(torch));
        std::cmp::Reverse((is_current, matches_torch, version))
    });
    let mut compilers: Vec<&Compiler> = machine
        .compilers
        .iter()
        .filter(|compiler| compiler.cxx.is_some() && compiler.id.value().is_some())
        .collect();
    compilers.sort_by_key(|compiler| {
        std::cmp::Reverse(compiler.id.value().map(|id| (id.family == CompilerFamily::Gcc, &id.version)))
    });

    // Earlier candidates change less, and win ties. `None` leaves things as they are.
    let toolkits: Vec<Option<&Toolkit>> =
        if toolkits.is_empty() { vec![None] } else { toolkits.into_iter().map(Some).collect() };
    let pairs = toolkits.iter().flat_map(|toolkit| {
        std::iter::once(None)
            .chain(compilers.iter().copied().map(Some))
            .map(move |compiler| (*toolkit, compiler))
    });
    let mut best: Option<(Cost, Choice, Vec<Finding>)> = None;
    for (toolkit, compiler) in pairs {
        let choice = candidate(machine, intent, request, toolkit, compiler);
        let findings = database.evaluate(&Case::new(&choice.machine, &choice.intent, &[]));
        let cost = Cost::of(&choice, &findings);
        if best.as_ref().is_none_or(|(lowest, ..)| cost < *lowest) {
            best = Some((cost, choice, findings));
        }
    }
    let Some((_, mut choice, remaining)) = best else {
        return candidate(machine, intent, request, None, None);
    };
    choice.overrides = overrides(database, machine, &choice, &remaining);
    choice
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    cannot_compile: bool,
    errors: usize,
    /// GPUs left to PTX, then GPUs on older machine code.
    fallbacks: (usize, usize),
}

impl Cost {
    fn of(choice: &Choice, findings: &[Finding]) -> Self {
        let errors = || findings.iter().filter(|finding| is_build_error(finding));
        let gpus = Case::new(&choice.machine, &choice.intent, &[]).capabilities();
        let served = |test: &dyn Fn(Coverage, _) -> bool| {
            let targets = choice.intent.targets.iter();
            targets.flat_map(|targets| gpus.iter().filter(|gpu| test(targets.coverage(**gpu), **gpu))).count()
        };
        Self {
            cannot_compile: errors().any(|finding| finding.stage == Stage::Tools),
            errors: errors().count(),
            fallbacks: (
                served(&|coverage, _| matches!(coverage, Coverage::Ptx(_))),
                served(&|coverage, gpu| coverage.arch().is_some_and(|arch| arch.capability != gpu)),
            ),
        }
    }
}

fn is_build_error(finding: &Finding) -> bool {
    finding.severity == Severity::Error && finding.stage.is_build()
}

fn candidate(
    machine: &Machine,
    intent: &Intent,
    request: &ArchRequest,
    toolkit: Option<&Toolkit>,
    compiler: Option<&Compiler>,
) -> Choice {
    let text = |path: &Path| Some(path.display().to_string());
    let mut variables = Vec::new();
    if let Some(home) = toolkit.and_then(Toolkit::home) {
        variables.extend([("CUDA_HOME", text(home)), ("CUDACXX", text(&home.join("bin/nvcc")))]);
    }
    variables.extend(compiler.into_iter().flat_map(|compiler| compiler_variables(machine, compiler)));
    let targets = match request {
        ArchRequest::Explicit(targets) => Some(targets.clone()),
        ArchRequest::Auto => auto_targets(machine, intent, toolkit),
    };
    variables.push(("TORCH_CUDA_ARCH_LIST", targets.as_ref().map(Targets::torch_list)));
    variables.push(("CUDAARCHS", targets.as_ref().map(Targets::cmake_list)));
    let mut machine = machine.clone();
    variables.iter().for_each(|(name, value)| machine.env.set(name, value.as_deref()));
    let intent = Intent { targets, request: Some(request.clone()), ..intent.clone() };
    Choice { machine, intent, variables, overrides: Vec::new() }
}

/// What makes torch, CMake and nvcc itself all call this compiler.
pub fn compiler_variables(machine: &Machine, compiler: &Compiler) -> Variables {
    let text = |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let flags = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].into_iter();
    let flags = flags.filter_map(|name| Some((name, Some(machine.env.get(name).and_then(without_ccbin)?))));
    let programs =
        [("CC", text(&compiler.path)), ("CXX", text(&compiler.cxx)), ("CUDAHOSTCXX", text(&compiler.cxx))];
    programs.into_iter().chain(flags).collect()
}

/// `None` when the flags name no compiler.
fn without_ccbin(flags: &str) -> Option<String> {
    let is_option = |word: &str| ["-ccbin", "--compiler-bindir"].contains(&word);
    let words: Vec<&str> = flags.split_whitespace().collect();
    let names_compiler = |at: usize| {
        is_option(words[at].split('=').next().unwrap_or_default()) || (at > 0 && is_option(words[at - 1]))
    };
    let kept: Vec<&str> = (0..words.len()).filter(|at| !names_compiler(*at)).map(|at| words[at]).collect();
    (kept.len() < words.len()).then(|| kept.join(" "))
}

/// `None` unless every visible GPU can be served: `auto` does not guess.
fn auto_targets(machine: &Machine, intent: &Intent, toolkit: Option<&Toolkit>) -> Option<Targets> {
    let case = Case::new(machine, intent, &[]);
    let own_list =
        case.lists.iter().find(|list| list.is_complete()).filter(|list| list.unknown_to_torch.is_empty());
    let mut targets = Targets::default();
    for gpu in case.visible_gpus() {
        let gpu = *gpu.capability.value()?;
        // The user's own entry for this GPU is kept, for its `a` suffix or its PTX.
        let mut own = own_list.map(|list: &ArchList| list.targets.clone()).unwrap_or_default();
        own.retain(|arch| arch.capability == gpu && toolkit.is_none_or(|toolkit| toolkit.accepts(arch)));
        targets.merge(&if own.sass.is_empty() {
            best_target(gpu, toolkit, machine.torch.value())?
        } else {
            own
        });
    }
    (!targets.is_empty()).then_some(targets)
}

/// The errors that the user's own settings would have met and the choice avoids.
fn overrides(database: &Database, machine: &Machine, choice: &Choice, remaining: &[Finding]) -> Vec<String> {
    let is_explicit = matches!(choice.intent.request, Some(ArchRequest::Explicit(_)));
    let targets = choice
        .intent
        .targets
        .clone()
        .filter(|_| is_explicit || ArchList::in_effect(machine, None).is_empty());
    let intent = Intent { targets, ..choice.intent.clone() };
    let before = database.evaluate(&Case::new(machine, &intent, &[]));
    let persists = |finding: &Finding| {
        remaining.iter().any(|other| other.rule == finding.rule && other.title == finding.title)
    };
    let avoided = before.iter().filter(|finding| is_build_error(finding) && !persists(finding));
    avoided.map(|finding| finding.title.clone()).collect()
}
