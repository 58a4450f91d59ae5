//! `gpudoctor snapshot`

use anyhow::Result;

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
    let json = serde_json::to_string_pretty(&Snapshot::new(session.machine, origin))? + "\n";
    Ok(options.document(json))
}
