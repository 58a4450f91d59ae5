//! Carries out a plan, and keeps the way back.

mod undo;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::facts::Machine;
use crate::host::cleanup::LastWords;
use crate::host::{Host, folders, foreground};
use crate::plan::{Plan, Step, StepKind};
use crate::probe;
use undo::Undo;

/// What `fix --apply` did.
#[derive(Clone, Default)]
pub struct Repair {
    /// The titles of the errors before it.
    pub before: Vec<String>,
    /// One line for each package and folder.
    pub changed: Vec<String>,
    /// Why it did not get to the end.
    pub stopped: Option<String>,
    pub undo: Option<PathBuf>,
    /// What the plan sets. It lasts only for our own check, until the user sets it too.
    pub variables: Vec<(String, Option<String>)>,
    /// Kernels ran and were right, and no error is left.
    pub is_confirmed: bool,
}

/// A step that others rest on, and that must be done by hand. An extension can be rebuilt after the rest.
pub fn obstacle(plan: &Plan) -> Option<String> {
    let blocks = |step: &&Step| step.kind != StepKind::Package || !step.commands.is_empty();
    let (number, reason) = (1..)
        .zip(&plan.steps)
        .filter(|(_, step)| blocks(step))
        .find_map(|(number, step)| Some((number, step.by_hand?)))?;
    Some(format!("step {number} must be done by hand, because {reason}"))
}

pub fn undo_command(script: &Path) -> String {
    format!("sh {}", crate::shell::quote(&script.to_string_lossy()))
}

pub fn last_words(undo_script: &Path) -> LastWords {
    LastWords::new(format!("Interrupted. To undo what was changed: {}", undo_command(undo_script)))
}

pub fn apply(plan: &Plan, host: &Host, machine: &Machine) -> Result<Repair> {
    let mut repair = Repair::default();
    if plan.steps.iter().all(|step| step.commands.is_empty()) {
        repair.variables = plan.steps.iter().flat_map(|step| step.variables.clone()).collect();
        return Ok(repair);
    }
    let folder = host.state_folder(&format!("fix-{}", folders::stamp()));
    let folder =
        folder.context("nothing was changed, as there is no home folder to record the way back in")?;
    let mut undo = Undo::start(machine, plan, &folder)?;
    let mut log =
        File::create(folder.join("log")).with_context(|| format!("cannot write in {}", folder.display()))?;
    let _last_words = last_words(&undo.script);
    let mut host = host.clone();
    'steps: for (number, step) in (1..).zip(&plan.steps).filter(|(_, step)| step.by_hand.is_none()) {
        let _ =
            writeln!(std::io::stderr(), "Step {number}: {}", crate::render::inert_lines(&step.description));
        for words in &step.commands {
            let program =
                if words[0] == "gpudoctor" { std::env::current_exe()? } else { words[0].clone().into() };
            let mut command = host.command(program);
            command.args(&words[1..]);
            let finished = foreground::run(command, &mut log);
            repair.changed = undo.update(&probe::packages(&machine.python))?;
            if !finished.succeeded() {
                let how = if finished.was_interrupted {
                    "was interrupted".to_owned()
                } else {
                    format!("failed ({}: {})", words[0], finished.ending)
                };
                repair.stopped = Some(format!("step {number} {how}"));
                break 'steps;
            }
        }
        step.variables.iter().for_each(|(name, value)| host.set_var(name, value.as_deref()));
        repair.variables.extend(step.variables.clone());
    }
    repair.undo = Some(undo.script);
    Ok(repair)
}
