//! The options that all commands share.

use std::path::PathBuf;

use anyhow::Result;

use super::Reply;
use crate::facts::assume::Assumption;
use crate::facts::tables::{self, Feature};
use crate::host::files;
use crate::render::{self, Format};
use crate::report::Report;
use crate::rules::{Database, Severity};

#[derive(clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Options {
    /// The interpreter or environment to look at [default: the one that `python` would be]
    #[arg(long, global = true, value_name = "PATH")]
    pub python: Option<PathBuf>,

    /// What you are about to do: `build`, or a package or feature such as deepspeed or flash-attn
    #[arg(long = "for", global = true, value_name = "WHAT", value_parser = tables::feature, long_help = for_help())]
    pub features: Vec<&'static Feature>,

    /// Override a fact: gpu, gpus, driver, toolkit, cxx, python, glibc, os, pkg.NAME, env.NAME or unset
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub assume: Vec<Assumption>,

    /// Probe nothing: whatever is not assumed is unknown
    #[arg(long, global = true)]
    pub no_probe: bool,

    /// Take the facts from a snapshot (`-` for standard input)
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,

    /// The form of the report
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,

    /// Write that form to a file, and keep the text on standard output
    #[arg(long, short, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Fail on warnings too
    #[arg(long, global = true)]
    pub strict: bool,

    /// Silence a rule
    #[arg(long, global = true, value_name = "RULE")]
    pub ignore: Vec<String>,

    /// Add the rules in a folder
    #[arg(long = "rules", global = true, value_name = "DIR")]
    pub rule_folders: Vec<PathBuf>,

    /// How long the driver or a tool may take to answer
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub timeout: u64,
}

fn for_help() -> String {
    let lines = tables::features().iter().map(|feature| format!("\n  {}: {}", feature.name, feature.about));
    format!("What you are about to do. What it needs then counts as an error.\n{}", lines.collect::<String>())
}

impl Options {
    /// For a command that will have no log and no self-test to read.
    pub fn database_for_facts(&self) -> Result<Database> {
        if self.rule_folders.is_empty() && self.ignore.is_empty() {
            Ok(Database::for_facts())
        } else {
            self.database()
        }
    }

    pub fn database(&self) -> Result<Database> {
        let mut database = Database::built_in();
        for folder in &self.rule_folders {
            database.add_folder(folder, files::read_user_text)?;
        }
        self.ignore.iter().try_for_each(|id| database.ignore(id))?;
        Ok(database)
    }

    pub(super) fn reply(&self, report: &Report) -> Reply {
        let threshold = if self.strict { Severity::Warning } else { Severity::Error };
        Reply { stdout: render::report(report, self.format), failed: report.fails_at(threshold) }
    }
}
