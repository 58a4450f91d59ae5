//! `torchrun` and `torch.distributed.launch`

use super::{Peeled, python};
use crate::launch::flags::{Flags, number_in};
use crate::launch::reader::Reader;
use crate::launch::{Job, Launcher, Need, Processes};
use crate::script::Call;

const SWITCHES: &str = "standalone m module no-python run-path use-env virtual-local-rank h help";

pub fn peel(reader: &Reader, call: &Call, job: &mut Job) -> Peeled {
    python::note_environment(reader, call, job);
    job.names.push(call.words[0].file_name().to_owned());
    let (flags, rest) = Flags::of_launcher(reader, &call.words[1..], SWITCHES, false);
    let option =
        |names: &str, variable: &str| flags.text(names).or(|| reader.variable(&call.state, variable));
    // It takes abbreviations.
    let per_node = option("nproc-per-node nproc-per nproc", "PET_NPROC_PER_NODE").or_default("1".to_owned());
    let processes = match per_node.value().map(String::as_str) {
        Some("gpu" | "auto") => Processes::OnePerGpu,
        _ => Processes::Count(number_in(&per_node)),
    };
    // An elastic job has any size between its two bounds.
    let nodes = option("nnodes nnode", "PET_NNODES").or_default("1".to_owned());
    let nodes = number_in(&nodes.map(|text| {
        text.split_once(':')
            .filter(|(least, most)| least == most)
            .map_or(text.clone(), |(least, _)| least.to_owned())
    }));
    job.layout.start(Launcher::Torchrun, nodes, processes);
    match per_node.value().map(String::as_str) {
        Some("cpu") => job.need = Need::None,
        _ => job.needs(Need::Certain),
    }
    call.ranks(rest, !flags.has("no-python"))
}
