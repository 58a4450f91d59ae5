//! gpudoctor finds out why CUDA is broken, and proves the fix on the GPU.
//!
//! The command line and its JSON output are the interface; this crate exposes only their entry point.

mod building;
mod cli;
mod cluster;
mod digest;
mod facts;
mod formats;
// Tests compile it too, so that it cannot fall behind.
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod host;
mod launch;
mod loader;
mod logs;
mod parallel;
mod plan;
mod probe;
mod progress;
mod project;
mod redact;
mod render;
mod repair;
mod report;
mod rules;
mod script;
mod selftest;
mod shell;
mod suggest;
mod toolchain;
mod worker;

pub use cli::run;
