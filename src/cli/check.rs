//! `gpudoctor check`

use anyhow::Result;

use super::Reply;
use super::options::Options;
use super::session::Session;
use crate::probe::Depth;
use crate::selftest::{Kernels, Verdicts};

#[derive(clap::Args)]
pub struct Args {
    /// Also run built-in kernels and cuBLAS on every visible GPU. Needs no toolkit
    #[arg(long)]
    self_test: bool,

    /// As --self-test, and also import torch and compare its operations with the CPU. Slow
    #[arg(long)]
    framework: bool,

    /// A training, serving or install command to check against this machine. It is read, and never run
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<std::ffi::OsString>,
}

pub fn run(options: &Options, args: &Args) -> Result<Reply> {
    let tests = args.self_test || args.framework;
    let database = if tests || options.snapshot.is_some() {
        options.database()?
    } else {
        options.database_for_facts()?
    };
    let mut session = Session::for_command(options, Depth::Usual, &args.command)?;
    if let Some(row) = session.recording.row() {
        let results = session.recording.self_tests.clone();
        let mut report = session.report(&database, &Verdicts { results, ..Verdicts::default() });
        report.summary.push(row);
        return Ok(options.reply(&report));
    }
    let verdicts =
        if tests { session.self_test(Kernels::Embedded, args.framework)? } else { Verdicts::default() };
    Ok(options.reply(&session.report(&database, &verdicts)))
}
