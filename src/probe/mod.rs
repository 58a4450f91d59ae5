//! Looks at the machine. Probes change nothing, and record what they cannot learn as unknown.

mod artefacts;
mod binaries;
mod chosen;
mod compiler;
mod driver;
mod gpu_code;
mod limits;
mod packages;
mod python;
mod system;
mod tool_environment;
mod toolkit;
mod torch;

use std::path::Path;
use std::thread::scope;

use anyhow::Result;

pub use artefacts::probe as artefacts;
pub use binaries::is_shared_object;
pub use chosen::{STEERING, software_chosen_by};
pub use driver::record_start;
pub use packages::probe as packages;
pub use tool_environment::left_out as without_own_environment;

use crate::facts::{Environment, Machine};
use crate::host::Host;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub python: Option<&'a Path>,
    pub depth: Depth,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// The operating system and the environment.
    System,
    /// Also the driver and the GPUs.
    Hardware,
    /// All that is in use.
    Usual,
    /// Also the compilers that no build would call as things stand.
    Alternatives,
}

/// Fails only when `--python` names no Python.
pub fn machine(host: &Host, options: Options) -> Result<Machine> {
    let env = Environment::record(|name| host.var(name).map(|value| value.to_string_lossy().into_owned()));
    let bare =
        Machine { system: system::probe(host), limits: limits::probe(host), env, ..Machine::default() };
    if options.depth == Depth::System {
        return Ok(bare);
    }
    let (hardware, software) = scope(|threads| {
        let hardware = threads.spawn(|| driver::probe(host, bare.clone()));
        let software = software(host, options, bare.clone());
        (crate::parallel::finish(hardware), software)
    });
    Ok(Machine { driver: hardware.driver, gpus: hardware.gpus, ..software? })
}

fn software(host: &Host, options: Options, mut machine: Machine) -> Result<Machine> {
    if options.depth == Depth::Hardware {
        return Ok(machine);
    }
    machine.python = python::probe(host, options.python)?;
    machine.packages = packages::probe(&machine.python);
    machine.torch = torch::probe(&machine);
    (machine.toolkits, machine.empty_cuda_homes) = toolkit::probe(host, &machine);
    let so_far = machine.clone();
    machine.compilers = scope(|threads| {
        let compilers =
            threads.spawn(|| compiler::probe(host, &so_far, options.depth == Depth::Alternatives));
        binaries::probe(host, &mut machine);
        crate::parallel::finish(compilers)
    });
    Ok(machine)
}
