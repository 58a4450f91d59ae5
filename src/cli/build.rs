//! `gpudoctor build`

use std::io::Write;

use anyhow::Result;

use super::Reply;
use super::options::Options;
use super::session::Session;
use crate::probe::Depth;
use crate::render::{self, Format};
use crate::report::{BuildSummary, Report};
use crate::rules::Severity;
use crate::selftest::{Kernels, Verdicts};
use crate::shell;
use crate::toolchain::{ArchRequest, Choice, choose};

#[derive(clap::Args)]
pub struct Args {
    /// `auto` for the visible GPUs, or a list such as "8.0;8.6+PTX" or sm_90a [default: the project's, or auto]
    #[arg(long, value_name = "auto|LIST")]
    arch: Option<ArchRequest>,

    /// Fail when there is no GPU to run the self-tests on
    #[arg(long)]
    require_gpu: bool,

    /// Also import torch, and compare its matmul, convolution and attention with the CPU. Slow
    #[arg(long)]
    framework: bool,

    /// Compile nothing; print the chosen variables for `eval`
    #[arg(long, conflicts_with = "framework")]
    print_env: bool,
}

pub fn run(options: &Options, args: &Args) -> Result<Reply> {
    let database = options.database()?;
    let mut session = Session::open(options, Depth::Alternatives)?;
    session.intent.requires_gpu = args.require_gpu;
    let choice = choose(&database, &session.machine, &session.intent, &options.arch(args.arch.as_ref()));
    let summary = BuildSummary::new(&session.machine, &choice);
    let Choice { machine, intent, variables, .. } = choice;
    variables.iter().for_each(|(name, value)| session.host.set_var(name, value.as_deref()));
    (session.machine, session.intent) = (machine, intent);

    let verdicts = if args.print_env {
        Verdicts::default()
    } else {
        session.self_test(Kernels::Compiled, args.framework)?
    };
    let report = Report { build: Some(summary), ..session.report(&database, &verdicts) };
    let mut reply = options.reply(&report);
    reply.failed |=
        args.require_gpu && !args.print_env && verdicts.results.iter().all(|result| result.gpu.is_none());
    if args.print_env && (options.format == Format::Text || options.output.is_some()) {
        // Standard output is for `eval`, and gets nothing when the choice cannot work.
        if report.fails_at(Severity::Warning) {
            let _ =
                write!(anstream::stderr(), "{}", render::report(&options.shareable(&report), Format::Text));
        }
        let lines = variables.iter().filter(|_| !reply.failed).map(|(name, value)| match value {
            Some(value) => format!("export {name}={}\n", shell::quote(value)),
            None => format!("unset {name}\n"),
        });
        reply.stdout = lines.collect();
    }
    Ok(reply)
}
