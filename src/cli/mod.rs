//! The command line.

mod build;
mod check;
mod compare;
mod explain;
mod inspect;
mod manual;
mod options;
mod rules;
mod session;
mod snapshot;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::{render, worker};
use options::Options;

const EXAMPLES: &str = "\
Examples:
  gpudoctor check                         What is wrong with this machine?
  gpudoctor check --for flash-attn        Will flash-attn build and run here?
  gpudoctor check --assume gpu=rtx5090    Would this environment work on that GPU?
  gpudoctor build --arch auto             Compile kernels with my toolchain, and run them
  gpudoctor inspect dist/*.whl            Which GPUs can run this?
  gpudoctor explain train.log             Why did this fail?

Exit status: 0 no error found, 1 an error or a failed self-test, 2 bad usage or our own failure.";

/// Finds out why CUDA is broken, and proves the fix on the GPU.
#[derive(Parser)]
#[command(name = "gpudoctor", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Diagnose this machine, without changing it or importing anything
    Check(check::Args),
    /// Choose a toolkit, a compiler and targets, then compile and run the self-tests
    Build(build::Args),
    /// Show which GPUs can run a binary, a wheel or a folder of them
    Inspect(inspect::Args),
    /// Name the root cause behind a failure log
    Explain(explain::Args),
    /// Print this machine's facts as JSON, for `--snapshot` to replay anywhere
    Snapshot(snapshot::Args),
    /// Find what differs between the snapshots of many nodes, or of two days
    Compare(compare::Args),
    /// List the known failures, or explain one
    Rules(rules::Args),
    /// Print a shell's completions, or the man page
    Generate(manual::Args),
}

/// What a command has to show, and whether it found an error.
struct Reply {
    stdout: String,
    failed: bool,
}

/// Runs the command that this process was started with.
pub fn run() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == worker::ARGUMENT) {
        return worker::serve(&arguments.next().unwrap_or_default().to_string_lossy());
    }
    let cli = Cli::parse();
    // A panic is our own failure, and must not read as a verdict.
    let outcome = std::panic::catch_unwind(|| dispatch(&cli).and_then(deliver));
    match outcome {
        Ok(Ok(failed)) => ExitCode::from(u8::from(failed)),
        Ok(Err(error)) => {
            let _ = writeln!(std::io::stderr(), "error: {}", render::inert_lines(&format!("{error:#}")));
            ExitCode::from(2)
        }
        Err(_) => ExitCode::from(2),
    }
}

fn dispatch(cli: &Cli) -> Result<Reply> {
    match &cli.command {
        Command::Check(args) => check::run(&cli.options, args),
        Command::Build(args) => build::run(&cli.options, args),
        Command::Inspect(args) => inspect::run(&cli.options, args),
        Command::Explain(args) => explain::run(&cli.options, args),
        Command::Snapshot(args) => snapshot::run(&cli.options, args),
        Command::Compare(args) => compare::run(&cli.options, args),
        Command::Generate(args) => manual::run(&cli.options, args),
        Command::Rules(args) => rules::run(&cli.options, args),
    }
}

/// A closed pipe is the reader's choice, and leaves the verdict as it is.
fn deliver(reply: Reply) -> Result<bool> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(reply.stdout.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the report"),
        _ => Ok(reply.failed),
    }
}
