//! What follows from a job and a machine together.

use super::Case;
use crate::facts::{Fact, tables};
use crate::launch::pipeline::{Partition, Pipeline};

impl Case<'_> {
    /// The GPUs that each node's processes have.
    pub fn job_gpus(&self) -> Fact<u64> {
        let listed = self.machine.env.get(crate::facts::visibility::VARIABLE).filter(|list| !list.is_empty());
        let visible = match self.machine.gpu_count().value().and(self.visibility.value()) {
            // Each MIG instance is a device of its own.
            _ if self.visible_gpus().iter().any(|gpu| gpu.mig.value().is_some()) => {
                Fact::unknown("MIG is on")
            }
            Some(visibility) => Fact::known(
                visibility.gpus.len() as u64,
                listed.map_or("", |_| crate::facts::visibility::VARIABLE),
            ),
            // The variable is an upper limit on any machine.
            None => Fact::stated(
                listed.map(|list| list.split_terminator(',').count() as u64),
                crate::facts::visibility::VARIABLE,
            ),
        };
        self.job.map_or(visible.clone(), |job| job.layout.gpus(visible))
    }

    pub fn job_world(&self) -> Fact<u64> {
        self.job.map_or_else(Fact::default, |job| job.layout.world(&self.job_gpus()))
    }

    /// Of the largest visible GPU.
    pub fn job_gpu_memory(&self) -> Fact<u64> {
        let sizes = self
            .visible_gpus()
            .into_iter()
            .map(|gpu| gpu.memory_bytes.clone().or_else(|| tables::most_memory(&gpu.name)));
        sizes.max_by_key(|size| size.value().copied().unwrap_or(u64::MAX)).unwrap_or_default()
    }

    /// The layers that DeepSpeed will split, if the job has it split any.
    pub fn job_pipeline(&self) -> Fact<Pipeline> {
        let Some((job, megatron)) = self.job.and_then(|job| Some((job, job.megatron.as_ref()?))) else {
            return Fact::absent("");
        };
        let stages =
            job.split_for(&self.job_world()).pipeline.part(|stages| (*stages > 1).then_some(*stages));
        let method = megatron
            .is_pipe_module
            .and_then(|is_split| if *is_split { megatron.method.clone() } else { Fact::absent("") });
        stages.and_then(|count| {
            method.zip(&job.model.layers).and_then(|(method, layers)| {
                Fact::known(Pipeline { layers: **layers, stages: *count, method: **method }, stages.origin())
            })
        })
    }

    pub fn job_partition(&self) -> Fact<Partition> {
        let (pipeline, deepspeed) = (self.job_pipeline(), self.machine.packages.version("deepspeed"));
        pipeline.and_then(|own| match own.partition(deepspeed.value()) {
            Some(partition) => Fact::known(partition, pipeline.origin()),
            None => Fact::unknown("it depends on DeepSpeed's version"),
        })
    }
}
