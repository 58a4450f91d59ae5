//! Facts about a Megatron job.

use super::{Answer, alternatives, nearest_multiples, of, remainder, text};
use crate::facts::{Capability, Fact};
use crate::launch::pipeline::Pipeline;
use crate::launch::{Job, Megatron};
use crate::rules::Case;

pub fn answer(case: &Case, job: &Job, megatron: &Megatron, name: &str) -> Answer {
    let world = case.job_world();
    let split = job.split_for(&world);
    let step = || {
        megatron.micro_batch.zip(&split.copies(&world)).map(|(micro, copies)| micro.saturating_mul(**copies))
    };
    let chunk = || {
        let virtual_stage = megatron.layers_per_virtual_stage.clone().or_default(1);
        split.pipeline.zip(&virtual_stage).map(|(stages, layers)| stages.saturating_mul(**layers))
    };
    let deepspeed = case.machine.packages.version("deepspeed").into_value();
    let nearest = |now: fn(&Pipeline) -> u64, change: &dyn Fn(Pipeline, u64) -> Option<Pipeline>| {
        let around =
            |it: &Pipeline| alternatives(it.nearest(deepspeed.as_ref(), now(it), |value| change(*it, value)));
        text(&case.job_pipeline().part(around))
    };
    Some(match name {
        "fork" => text(&megatron.fork),
        "is_pipe_module" => of(&megatron.is_pipe_module),
        "micro_batch" => of(&megatron.micro_batch),
        "global_batch" => of(&megatron.global_batch),
        "spare_samples" => remainder(&megatron.global_batch, &step()),
        "fitting_batches" => nearest_multiples(&megatron.global_batch, &step()),
        "needs_even_stages" => of(&megatron.needs_even_stages),
        "layers_per_virtual_stage" => of(&megatron.layers_per_virtual_stage),
        "spare_layers" => remainder(&job.model.layers, &chunk()),
        "fitting_layers" => nearest_multiples(&job.model.layers, &chunk()),
        "fitting_stages" => {
            let fits = |stages: &u64| {
                job.model.layers.value().is_some_and(|layers| layers.is_multiple_of(*stages))
                    && fits_world(case, job, *stages)
            };
            let around = |now: &u64| {
                alternatives(
                    (1..*now.min(&1024)).rev().find(fits).into_iter().chain((now + 1..=1024).find(fits)),
                )
            };
            text(&split.pipeline.part(around))
        }
        "partition" => text(&case.job_partition()),
        "empty_stages" => of(&case.job_partition().map(|partition| partition.empty.len())),
        "upgrade_fills_stages" => of(&case.job_pipeline().part(|pipeline| {
            let newer = crate::facts::Version::of(&crate::launch::pipeline::SPREADS_FROM);
            Some(pipeline.partition(Some(&newer))?.empty.is_empty())
        })),
        "working_layers" => nearest(|it| it.layers, &|it, layers| Some(Pipeline { layers, ..it })),
        "working_stages" => nearest(|it| it.stages, &|it, stages| {
            fits_world(case, job, stages).then_some(Pipeline { stages, ..it })
        }),
        "has_head_size" => of(&megatron.has_head_size),
        "sequence" => of(&megatron.sequence),
        "experts" => of(&megatron.experts),
        "expert_parallel" => of(&megatron.expert_parallel),
        "spare_experts" => remainder(&megatron.experts, &megatron.expert_parallel),
        "passes_refused_mask" => of(&megatron.passes_refused_mask),
        "resets_mask" => of(&megatron.resets_mask),
        "needs_one_connection" => of(&megatron.needs_one_connection.part(|gpus| {
            let is_older = case.capabilities().first().map(|gpu| *gpu < Capability::new(10, 0));
            if *gpus == "any" { Some(true) } else { is_older }
        })),
        "has_one_connection" => of(&case
            .machine
            .env
            .fact("CUDA_DEVICE_MAX_CONNECTIONS")
            .map(|value| value == "1")
            .or(|| Fact::derived(false))),
        "old_flag" => of(&megatron.renamed.map(|(old, _)| format!("--{old}"))),
        "new_flag" => of(&megatron.renamed.map(|(_, new)| format!("--{new}"))),
        _ => return None,
    })
}

fn fits_world(case: &Case, job: &Job, stages: u64) -> bool {
    let split = crate::launch::Split { pipeline: Fact::derived(stages), ..job.split.clone() };
    case.job_world().value().zip(split.size().value()).is_none_or(|(world, size)| world.is_multiple_of(*size))
}
