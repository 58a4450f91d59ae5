//! Megatron-LM and its forks. What a checkout insists on is read from its source where that is at hand.

use super::DeepSpeed;
use crate::facts::{Fact, tables};
use crate::launch::config::Syntax;
use crate::launch::flags::Flags;
use crate::launch::pipeline::Method;
use crate::launch::reader::Reader;
use crate::launch::{Job, Need, Split};
use crate::script::{Call, Text};

const RENAMED: [(&str, &str); 3] = [
    ("batch-size", "micro-batch-size"),
    ("warmup", "lr-warmup-fraction"),
    ("model-parallel-size", "tensor-model-parallel-size"),
];
/// Only the releases that lower the parallel sizes take these.
const OLD_FLAGS: &str = "checkpoint-activations data-impl DDP-impl";
/// With any of these, the stages need not be equal.
const UNEVEN_STAGES: &str = "decoder-first-pipeline-num-layers decoder-last-pipeline-num-layers \
    account-for-embedding-in-pipeline-split account-for-loss-in-pipeline-split pipeline-model-parallel-layout \
    hybrid-layer-pattern hybrid-override-pattern standalone-embedding-stage pipeline-model-parallel-split-rank num-layer-list";
/// With any of these, the sizes on the command line are not the whole story.
const OTHER_SIZES: &str = "yaml-cfg use-checkpoint-args use-mp-args-from-checkpoint-args \
    encoder-tensor-model-parallel-size encoder-pipeline-model-parallel-size tensor-parallel-num-weight-shards";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Fork {
    Nvidia,
    Microsoft,
    Bigscience,
}

#[derive(Clone, Debug, Default)]
pub struct Megatron {
    pub fork: Fact<Fork>,
    /// It lowers the tensor and pipeline sizes to fit the ranks.
    pub clamps: bool,
    /// It builds DeepSpeed's `PipelineModule`, which splits the layers as it likes.
    pub is_pipe_module: Fact<bool>,
    pub method: Fact<Method>,
    /// Whether every stage must get the same number of layers.
    pub needs_even_stages: Fact<bool>,
    pub layers_per_virtual_stage: Fact<u64>,
    /// Whether fewer key-value heads than tensor ranks will do.
    pub replicates_kv_heads: bool,
    pub has_head_size: Fact<bool>,
    pub micro_batch: Fact<u64>,
    /// The one that the first step takes.
    pub global_batch: Fact<u64>,
    pub sequence: Fact<u64>,
    pub experts: Fact<u64>,
    pub expert_parallel: Fact<u64>,
    /// Its model passes a mask that its softmax refuses.
    pub passes_refused_mask: Fact<bool>,
    pub resets_mask: Fact<bool>,
    /// On which GPUs it insists on `CUDA_DEVICE_MAX_CONNECTIONS=1`: `any`, or `before-blackwell`.
    pub needs_one_connection: Fact<&'static str>,
    /// A flag that it no longer takes, with the one that replaced it.
    pub renamed: Fact<(&'static str, &'static str)>,
}

/// The files that tell the forks and releases apart. Empty when they were not found.
#[derive(Default)]
struct Checkout {
    entry: String,
    arguments: Text,
    softmax: Text,
}

impl Checkout {
    fn beside(reader: &Reader, call: &Call) -> Self {
        let script = &call.words[0];
        let folder = script.as_str().rsplit_once('/').map_or(".", |(folder, _)| folder);
        let read = |names: &[&str]| {
            let roots =
                ["", "/..", "/../.."].map(|up| format!("{folder}{up}")).into_iter().chain([".".to_owned()]);
            let mut places = roots.flat_map(|root| names.iter().map(move |name| (Text::from(&root), name)));
            places.find_map(|(root, name)| reader.optional_file(&call.state, &root, name)).unwrap_or_default()
        };
        Self {
            entry: reader
                .shell
                .read(&call.state, script)
                .map(|text| text.as_str().to_owned())
                .unwrap_or_default(),
            arguments: read(&["megatron/training/arguments.py", "megatron/arguments.py"]),
            softmax: read(&["megatron/model/fused_softmax.py"]),
        }
    }

    /// Whether the arguments' source holds this text, with the line that does.
    fn says(&self, literal: &str) -> Fact<bool> {
        holds(&self.arguments, literal)
    }

    fn fork(&self, flags: &Flags) -> Fact<Fork> {
        let refuses_masks = holds(&self.softmax, "Mask is silently ignored");
        let signs = [
            (refuses_masks.either(self.says("--pp-partition-method")), Fork::Bigscience),
            (self.says("--no-pipeline-parallel"), Fork::Microsoft),
            (Fact::derived(flags.has("no-pipeline-parallel ds-sequence-parallel-size")), Fork::Microsoft),
            (Fact::derived(flags.has("pp-partition-method")), Fork::Bigscience),
            (self.says("deepspeed").map(|is_fork| !is_fork), Fork::Nvidia),
        ];
        signs
            .into_iter()
            .find(|(sign, _)| sign.is_true())
            .map_or_else(Fact::default, |(sign, fork)| sign.map(|_| fork))
    }
}

fn holds(source: &Text, literal: &str) -> Fact<bool> {
    match memchr::memmem::find(source.as_str().as_bytes(), literal.as_bytes()) {
        _ if source.as_str().is_empty() => Fact::unknown("its source was not found"),
        Some(at) => Fact::known(true, source.location_at(at).map(ToString::to_string).unwrap_or_default()),
        None => Fact::derived(false),
    }
}

impl Megatron {
    pub(super) fn is_meant(flags: &Flags) -> bool {
        let shape =
            ["num-layers encoder-num-layers", "hidden-size", "num-attention-heads", "micro-batch-size"];
        flags.has("tensor-model-parallel-size pipeline-model-parallel-size")
            || shape.iter().all(|names| flags.has(names))
    }
}

pub fn read(reader: &Reader, call: &Call, flags: &Flags, job: &mut Job) {
    job.needs(Need::Certain);
    let checkout = Checkout::beside(reader, call);
    let fork = checkout.fork(flags);
    let has_deepspeed =
        if fork.value() == Some(&Fork::Nvidia) { Fact::derived(false) } else { flags.switch("deepspeed") };
    let is_fork = fork.value().map_or(has_deepspeed.is_true(), |fork| *fork != Fork::Nvidia);
    if !flags.has(OTHER_SIZES) {
        read_sizes(flags, is_fork, job);
    }
    job.precision.fp16 = flags.switch("fp16");
    job.precision.bf16 = flags.switch("bf16");
    job.has_both_formats = job.precision.fp16.zip(&job.precision.bf16).map(|(fp16, bf16)| **fp16 && **bf16);
    job.precision.fp8 = flags.switch("fp8-format fp8-e4m3 fp8-hybrid");
    if let Some(path) = flags.word("deepspeed-config").value().filter(|_| has_deepspeed.is_true()) {
        // It passes an optimizer of its own, so the config's is not built.
        let mut deepspeed = DeepSpeed::read(reader, &call.state, path, Syntax::Json, None, job);
        deepspeed.ops.retain(|op| op.value() == Some(&"async_io"));
        let own = [("cpu-optimizer", "cpu_adam"), ("ds-fused-adam", "fused_adam")]
            .into_iter()
            .find(|(flag, _)| flags.has(flag));
        deepspeed.ops.extend(
            own.filter(|_| !flags.has("cpu-torch-adam")).map(|(flag, op)| flags.switch(flag).map(|_| op)),
        );
        job.deepspeed = Some(deepspeed);
    }
    if is_fork && job.deepspeed.is_none() && has_deepspeed.is_true() {
        job.uses.extend(tables::feature("deepspeed"));
        job.deepspeed = Some(DeepSpeed { zero_stage: flags.number("zero-stage"), ..DeepSpeed::default() });
    }

    let script = call.words[0].file_name();
    let is_pipe_module = has_deepspeed
        .and_then(|is_on| if *is_on { flags.switch("no-pipeline-parallel") } else { Fact::derived(true) })
        .map(|is_flat| {
            let by_name = ["pretrain_gpt.py", "pretrain_prefix_lm.py"].contains(&script)
                || job.split.pipeline.value() > Some(&1);
            !is_flat
                && if checkout.entry.trim().is_empty() { by_name } else { checkout.entry.contains("Pipe") }
        });
    let checks_stages = checkout.says("divisible by the pipeline-model-parallel size");
    let is_old_nvidia = fork.value() == Some(&Fork::Nvidia) && checks_stages.is_false();
    let is_lifted = flags.switch(UNEVEN_STAGES).either(is_pipe_module.clone());
    let renamed = RENAMED.into_iter().find(|(old, _)| {
        flags.has(old)
            && checkout.says(&format!("--{old} ")).is_true()
            && checkout.says("is no longer valid").is_true()
    });
    // A run that resumes may be past the ramp.
    let ramps_up = (is_fork || checkout.says("rampup_batch_size is None").is_true()) && !flags.has("load");
    let rampup = flags.number("rampup-batch-size").part(|start| ramps_up.then_some(*start));
    let adapts_batch = flags.switch("decrease-batch-size-if-needed step-batch-size-schedule");
    job.megatron = Some(Megatron {
        clamps: checkout
            .says("tensor_model_parallel_size = min(")
            .into_value()
            .unwrap_or(is_fork || flags.has(OLD_FLAGS)),
        method: partition_method(flags, job),
        needs_even_stages: is_lifted.map(|is_lifted| !is_lifted && !is_old_nvidia),
        layers_per_virtual_stage: flags.number("num-layers-per-virtual-pipeline-stage"),
        replicates_kv_heads: !is_fork,
        has_head_size: flags.switch("kv-channels"),
        micro_batch: flags.number("micro-batch-size"),
        global_batch: adapts_batch.and_then(|adapts| {
            if *adapts { Fact::absent("") } else { rampup.or(|| flags.number("global-batch-size")) }
        }),
        sequence: flags.number("seq-length encoder-seq-length"),
        experts: flags.number("num-experts"),
        expert_parallel: flags.number("expert-model-parallel-size"),
        passes_refused_mask: holds(&checkout.softmax, "Mask is silently ignored")
            .zip(&has_deepspeed)
            .map(|(refuses, is_on)| **refuses && !**is_on && script == "pretrain_gpt.py"),
        resets_mask: flags
            .switch("reset-attention-mask")
            .map(|resets| *resets && script == "pretrain_gpt.py"),
        needs_one_connection: needs_one_connection(&checkout, flags, &job.split),
        renamed: renamed.map_or(Fact::absent(""), |pair| flags.switch(pair.0).map(|_| pair)),
        fork,
        is_pipe_module,
    });
}

fn read_sizes(flags: &Flags, is_fork: bool, job: &mut Job) {
    job.split = Split {
        tensor: flags.number("tensor-model-parallel-size").or_default(1),
        pipeline: flags.number("pipeline-model-parallel-size").or_default(1),
        context: flags.number("context-parallel-size ds-sequence-parallel-size").or_default(1),
    };
    let model = &mut job.model;
    model.layers = flags.number("num-layers");
    model.hidden = flags.number("hidden-size");
    model.heads = flags.number("num-attention-heads");
    model.kv_heads = match flags.switch("group-query-attention").is_true() {
        true => flags.number("num-query-groups"),
        false => flags.number("num-key-value-heads").part(|heads| is_fork.then_some(*heads)),
    };
    model.max_positions = flags.number("max-position-embeddings");
    let is_half = flags.switch("fp16 bf16").into_value() != Some(false);
    let is_plain = flags
        .switch("multi-latent-attention hybrid-override-pattern hybrid-layer-pattern num-experts kv-channels")
        .is_false();
    let width = model
        .hidden
        .zip(&flags.number("ffn-hidden-size").or(|| model.hidden.map(|hidden| hidden * 4)))
        .map(|(hidden, ffn)| (**hidden, **ffn));
    let gates = if flags.has("swiglu") && flags.has("ffn-hidden-size") { 3 } else { 2 };
    let bytes = model.layers.zip(&width).map(|(layers, (hidden, ffn))| {
        super::model::least_parameters(**layers, *hidden, *ffn, gates).saturating_mul(if is_half {
            2
        } else {
            4
        })
    });
    model.weight_bytes = bytes.part(|bytes| is_plain.then_some(*bytes));
}

fn partition_method(flags: &Flags, job: &Job) -> Fact<Method> {
    let converts = u64::from(job.precision.fp16.is_true() || job.precision.bf16.is_true());
    let method = flags.text("pp-partition-method").or_default("type:transformer".to_owned());
    method.and_then(|name| {
        let method = match name.to_lowercase().as_str() {
            "type:transformer" => Some(Method::Transformers),
            "type:transformer|embedding" | "type:embedding|transformer" => Some(Method::WithEmbeddings),
            // Only BigScience's fork has the flag, and this is its list.
            "uniform" => Some(Method::Uniform { before: 3, after: 3 + converts }),
            _ => None,
        };
        Fact::stated(method, "a method that can be worked out from the command")
    })
}

fn needs_one_connection(checkout: &Checkout, flags: &Flags, split: &Split) -> Fact<&'static str> {
    let is_above_one = |size: &Fact<u64>| size.value().is_some_and(|size| *size > 1);
    let (old, new) = (
        checkout.says("Using async gradient all reduce requires"),
        checkout.says("Using tensor model parallelism or context parallelism require"),
    );
    let is_lifted = |names: &str| !flags.switch(names).is_false();
    if checkout.entry.contains("CUDA_DEVICE_MAX_CONNECTIONS") {
        Fact::absent("the script sets it")
    } else if new.is_true() {
        let is_exempt =
            is_lifted("use-torch-fsdp2 use-custom-fsdp use-megatron-fsdp overlap-moe-expert-parallel-comm");
        new.part(|_| {
            (!is_exempt && (is_above_one(&split.tensor) || is_above_one(&split.context)))
                .then_some("before-blackwell")
        })
    } else {
        let is_sequential = flags.has("sequence-parallel") && is_above_one(&split.tensor);
        old.part(|insists| {
            (*insists && (is_sequential || !is_lifted("no-async-tensor-model-parallel-allreduce deepspeed")))
                .then_some("any")
        })
    }
}
