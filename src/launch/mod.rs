//! Reads a training, serving or install command into the jobs that it would start. Nothing of it is run.

mod config;
mod flags;
mod job;
mod launchers;
mod layout;
pub mod pipeline;
mod reader;
mod setting;
mod workloads;

use std::sync::mpsc;
use std::time::Duration;

pub use job::{Container, Job, Malformed, Need, Split};
pub use layout::{Launcher, Layout, Processes};
pub use setting::Setting;
pub use workloads::{DeepSpeed, Install, Installed, Isolation, Megatron, Model, Vllm};

use crate::script::{STACK_BYTES, World};

/// The shell parser can backtrack for ever on text made to that end.
const DEADLINE: Duration = Duration::from_secs(5);
pub const THREAD_NAME: &str = "command reader";

#[derive(Default)]
pub struct Launch {
    pub jobs: Vec<Job>,
    /// What could not be worked out, and would have been judged.
    pub unknown: Vec<String>,
}

pub fn read(command: Vec<String>, world: World) -> Launch {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new().name(THREAD_NAME.to_owned()).stack_size(STACK_BYTES);
    let started = thread.spawn(move || sender.send(reader::read(&command, &world)).is_ok());
    let launch = started.ok().and_then(|_| receiver.recv_timeout(DEADLINE).ok());
    launch.unwrap_or_else(|| Launch {
        jobs: Vec::new(),
        unknown: vec!["the command, which could not be read".to_owned()],
    })
}
