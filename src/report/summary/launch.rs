//! The table's rows about the command.

use super::{Row, row};
use crate::facts::{Fact, join};
use crate::launch::{Job, Launcher};
use crate::rules::Case;

pub fn rows(case: &Case, job: &Job) -> Vec<Row> {
    let place = job.location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
    let mut rows = vec![row("Launch", Fact::derived(format!("{}{place}", job.names.join(" > "))))];
    if job.layout.launcher != Launcher::None || job.megatron.is_some() {
        rows.push(row("Ranks", ranks(case, job)));
    }
    if job.megatron.as_ref().is_some_and(|megatron| megatron.is_pipe_module.is_true())
        && !case.job_pipeline().is_absent()
    {
        let version = case.machine.packages.version("deepspeed").into_value();
        let by = version.map_or("DeepSpeed".to_owned(), |version| format!("DeepSpeed {version}"));
        rows.push(row(
            "Stages",
            case.job_partition()
                .and_then(|layers| Fact::derived(format!("{layers} layers, as {by} assigns them"))),
        ));
    }
    rows
}

fn ranks(case: &Case, job: &Job) -> Fact<String> {
    let world = case.job_world();
    let split = job.split_for(&world);
    let nodes = job
        .layout
        .nodes
        .value()
        .map(|nodes| format!(" on {nodes} node{}", if *nodes == 1 { "" } else { "s" }));
    let sizes = [
        ("tensor", &split.tensor),
        ("pipeline", &split.pipeline),
        ("context", &split.context),
        ("data", &split.copies(&world)),
    ];
    let is_split = split.size().value().is_some_and(|size| *size > 1);
    let sizes = sizes.iter().filter_map(|(name, size)| {
        Some(format!("{name} {}", size.value().filter(|size| is_split && **size > 1)?))
    });
    let sizes = Some(join(sizes, " × ")).filter(|sizes| !sizes.is_empty()).map(|sizes| format!(": {sizes}"));
    world.and_then(|world| {
        Fact::derived(format!("{world}{}{}", nodes.unwrap_or_default(), sizes.unwrap_or_default()))
    })
}
