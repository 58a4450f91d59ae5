//! One set of changes that clears a machine's errors together. All of it is pure.
//!
//! A plan is only ever judged by the rules, run on the facts as they would be after it.

mod change;
mod keep;
mod options;
mod search;
mod steps;
#[cfg(test)]
mod tests;
mod torch;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use keep::Keep;
pub use steps::{Step, StepKind, torch_source};

use crate::facts::Machine;
use crate::rules::{Case, Finding, Intent, Severity};

/// What to plan for.
pub struct Problem<'a> {
    pub machine: &'a Machine,
    pub intent: &'a Intent,
    pub judge: &'a dyn Fn(&Machine, &Intent) -> Vec<Finding>,
    /// Findings as grave as this must go.
    pub threshold: Severity,
    pub keep: &'a [Keep],
    /// Where toolkits and compilers are installed without root.
    pub tools_folder: PathBuf,
    /// `conda`, `mamba` or `micromamba`.
    pub conda: &'a str,
}

#[derive(Clone, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The changed facts, as `--assume` takes them.
    pub after: BTreeMap<String, String>,
    /// The rules whose findings it clears.
    pub cleared: Vec<String>,
    /// The titles of the findings that no plan clears.
    pub remaining: Vec<String>,
    /// It compiles a package, so the toolchain must be proved too.
    pub compiles: bool,
}

impl Problem<'_> {
    pub fn solve(&self) -> Plan {
        let (before, intent) = (self.blocking(self.machine, self.intent), self.goal());
        let problem = Problem { intent: &intent, tools_folder: self.tools_folder.clone(), ..*self };
        problem.describe(&before, &search::cheapest(&problem, &before))
    }

    /// A list of targets lets a build do without a GPU. That must not pass for a cure of the driver.
    fn goal(&self) -> Intent {
        let must_keep_gpu = !Case::new(self.machine, self.intent, &[]).builds_blind()
            && self.machine.gpu_list().iter().any(|gpu| gpu.capability.value().is_some());
        Intent { requires_gpu: self.intent.requires_gpu || must_keep_gpu, ..self.intent.clone() }
    }

    fn describe(&self, before: &[Finding], changes: &[change::Change]) -> Plan {
        let (machine, intent) = self.after(changes);
        let after = self.blocking(&machine, &intent);
        let remains = |found: &&Finding| after.iter().any(|other| search::is_same(other, found));
        Plan {
            steps: changes.iter().flat_map(|change| steps::of(self, change)).collect(),
            after: changes
                .iter()
                .flat_map(|change| change.assumptions(self))
                .fold(BTreeMap::new(), change::collect),
            cleared: before.iter().filter(|found| !remains(found)).map(|found| found.rule.clone()).collect(),
            remaining: after.into_iter().map(|found| found.title).collect(),
            compiles: intent.features.len() > self.intent.features.len(),
        }
    }

    fn after(&self, changes: &[change::Change]) -> (Machine, Intent) {
        let (mut machine, mut intent) = (self.machine.clone(), self.intent.clone());
        changes.iter().for_each(|change| change.apply(self, &mut machine, &mut intent));
        (machine, intent)
    }

    fn blocking(&self, machine: &Machine, intent: &Intent) -> Vec<Finding> {
        let mut findings = (self.judge)(machine, intent);
        findings.retain(|finding| finding.severity <= self.threshold);
        findings
    }
}
