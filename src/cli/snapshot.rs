//! `gpudoctor snapshot`

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Reply;
use super::options::Options;
use super::session::Session;
use crate::facts::snapshot::Snapshot;
use crate::probe::Depth;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(options: &Options, _: &Args) -> Result<Reply> {
    let session = Session::open(options, Depth::Alternatives)?;
    let origin = if session.is_probed() && options.assume.is_empty() { "captured" } else { "constructed" };
    let mut json = serde_json::to_string_pretty(&Snapshot::new(session.machine, origin))? + "\n";
    if let Some(path) = &options.output {
        std::fs::write(path, std::mem::take(&mut json))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Reply { stdout: json, failed: false })
}
