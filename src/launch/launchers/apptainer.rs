//! `apptainer exec` and `singularity exec`. Unlike Docker's, the container keeps the folder and the variables.

use super::Peeled;
use crate::launch::Job;
use crate::launch::flags::Flags;
use crate::launch::reader::{Reader, variable_name};
use crate::script::Call;

const SWITCHES: &str = "nv nvccli rocm e cleanenv c contain C containall w writable writable-tmpfs f fakeroot no-home \
    no-init no-eval no-umask no-privs keep-privs compat u userns i ipc p pid n net uts unsquash sharens disable-cache";

pub fn peel(reader: &Reader, call: &Call, job: &mut Job) -> Peeled {
    job.names.push(format!("{} {}", call.words[0].file_name(), call.words[1].as_str()));
    let (flags, rest) = Flags::of_launcher(reader, &call.words[2..], SWITCHES, true);
    let Some((image, command)) = rest.split_first() else { return call.command(&[]) };
    let mut call = call.clone();
    call.state.other_software = Some(format!("the image {}", image.shown()));
    for setting in flags.all("env") {
        if let Some(name) = variable_name(&setting) {
            call.state.export(name, setting.after(name.len() + 1));
        }
    }
    call.command(command)
}
