//! `accelerate launch` and its YAML.

use super::{Peeled, python};
use crate::facts::{Fact, visibility};
use crate::launch::config::{Config, Syntax};
use crate::launch::flags::Flags;
use crate::launch::reader::Reader;
use crate::launch::{DeepSpeed, Job, Launcher, Need, Processes};
use crate::script::{Call, Text};

const SWITCHES: &str = "cpu multi-gpu tpu ipex use-xpu use-deepspeed use-fsdp use-megatron-lm use-parallelism-config \
    enable-cpu-affinity dynamo-use-fullgraph dynamo-use-dynamic dynamo-use-regional-compilation same-network m module \
    no-python tpu-cluster no-tpu-cluster tpu-use-sudo downcast-bf16 fp8-use-autocast-during-eval q quiet debug h help";
const MODES: &str = "multi-gpu use-deepspeed use-fsdp use-megatron-lm";

pub fn peel(reader: &Reader, call: &Call, job: &mut Job) -> Peeled {
    python::note_environment(reader, call, job);
    job.names.push("accelerate launch".to_owned());
    let (flags, rest) = Flags::of_launcher(reader, &call.words[1..], SWITCHES, false);
    let file = match flags.word("config-file") {
        Fact::Known { value: path, .. } => Fact::stated(reader.file(&call.state, &path), "its config"),
        Fact::Absent { .. } => Fact::found(default_file(reader, call), ""),
        unknown => unknown,
    };
    let config = file.and_then(|text| {
        Fact::stated(reader.config(text.clone(), Syntax::Yaml, "accelerate config", job), "its config")
    });
    let text = |flag: &str, key: &str| flags.text(flag).or(|| config.and_then(|config| config.text(key)));
    let number =
        |flag: &str, key: &str| flags.number(flag).or(|| config.and_then(|config| config.number(key)));

    let kind = config.and_then(|config| config.text("distributed_type")).into_value().unwrap_or_default();
    let machines = number("num-machines", "num_machines").or_default(1);
    let total = number("num-processes", "num_processes");
    let is_single = (kind == "NO" || kind == "false") && !flags.has(MODES);
    let per_node = match &total {
        _ if is_single => Processes::Count(Fact::derived(1)),
        Fact::Absent { .. } => Processes::OnePerGpu,
        total => Processes::Count(total.zip(&machines).map(|(total, machines)| (*total / *machines).max(1))),
    };
    job.layout.start(Launcher::Accelerate, machines, per_node);
    job.layout.is_alone_on_one_gpu = config.is_absent() && !flags.has(MODES);
    let uses_cpu = flags.has("cpu tpu") || ["MULTI_CPU", "XLA", "TPU"].contains(&kind.as_str());
    match uses_cpu || config.and_then(|config| config.switch("use_cpu")).is_true() {
        true => job.need = Need::None,
        false => job.needs(if is_single { Need::Likely } else { Need::Certain }),
    }
    let precision = text("mixed-precision", "mixed_precision");
    let is = |format: &str| precision.map(|chosen| chosen == format).or_default(false);
    (job.precision.fp16, job.precision.bf16, job.precision.fp8) = (is("fp16"), is("bf16"), is("fp8"));

    let mut call = call.clone();
    if let Some(ids) = text("gpu-ids", "gpu_ids").into_value().filter(|ids| ids != "all") {
        call.state.export(visibility::VARIABLE, ids.replace(['[', ']', ' '], "").into());
    }
    if kind == "DEEPSPEED" || flags.has("use-deepspeed") {
        let named = text("deepspeed-config-file", "deepspeed_config.deepspeed_config_file");
        let stage = number("zero-stage", "deepspeed_config.zero_stage");
        job.deepspeed = Some(match named.value().filter(|path| *path != "none") {
            Some(path) => DeepSpeed::read(reader, &call.state, &path.into(), Syntax::Json, None, job),
            None => DeepSpeed { zero_stage: stage, ..DeepSpeed::default() },
        });
        config.value().into_iter().for_each(|config| refuse_settings_given_twice(config, &flags, job));
    }
    job.model.is_sharded |= kind == "FSDP" || flags.has("use-fsdp");
    call.ranks(rest, !flags.has("no-python"))
}

fn default_file(reader: &Reader, call: &Call) -> Option<Text> {
    let under = |variable: &str, rest: &str| {
        Some(format!("{}{rest}", reader.variable(&call.state, variable).into_value()?))
    };
    let home = under("HF_HOME", "")
        .or(under("XDG_CACHE_HOME", "/huggingface"))
        .or(under("HOME", "/.cache/huggingface"))?;
    reader.optional_file(&call.state, &home.into(), "accelerate/default_config.yaml")
}

fn refuse_settings_given_twice(config: &Config, flags: &Flags, job: &mut Job) {
    const IN_EITHER: [&str; 7] = [
        "gradient_accumulation_steps",
        "gradient_clipping",
        "zero_stage",
        "offload_optimizer_device",
        "offload_param_device",
        "zero3_save_16bit_model",
        "mixed_precision",
    ];
    let place =
        |key: &str| if key == "mixed_precision" { key.to_owned() } else { format!("deepspeed_config.{key}") };
    let keys = IN_EITHER.iter().filter(|key| !(**key == "mixed_precision" && flags.has("mixed-precision")));
    let twice = keys.map(|key| (key, config.value(&place(key)))).find(|(_, value)| value.value().is_some());
    if let (Some((key, value)), Some(_)) =
        (twice, config.value("deepspeed_config.deepspeed_config_file").value())
    {
        job.refuse(
            format!(
                "its config sets {key} beside a deepspeed_config_file; that belongs in the DeepSpeed file"
            ),
            value.origin(),
        );
    }
}
