//! `vllm serve` and vLLM's API server module.

use super::model;
use crate::facts::Fact;
use crate::launch::config::Syntax;
use crate::launch::reader::Reader;
use crate::launch::{Job, Launcher, Need, Processes, Split};
use crate::script::Call;

/// With any of these, the ranks may be on other nodes.
const SPANS_NODES: &str =
    "nnodes data-parallel-size-local dpl headless data-parallel-address data-parallel-rank worker-use-ray";

#[derive(Clone, Debug, Default)]
pub struct Vllm {
    pub dtype: Fact<String>,
    pub max_length: Fact<u64>,
}

pub fn read(reader: &Reader, call: &Call, job: &mut Job) {
    job.use_feature("vllm");
    job.needs(Need::Certain);
    let given = reader.flags(&call.words[1..]);
    let file = given.word("config").into_value().map(|path| reader.file(&call.state, &path));
    let config =
        file.clone().flatten().and_then(|text| reader.config(text, Syntax::Yaml, "vLLM config", job));
    if file.is_some() && config.is_none() {
        return;
    }
    let name = given.operands.iter().find(|word| word.as_str() != "serve").cloned();
    let flags = given.over(reader.flags(&config.map(|config| config.as_arguments()).unwrap_or_default()));
    job.split = Split {
        tensor: flags.number("tensor-parallel-size tp").or_default(1),
        pipeline: flags.number("pipeline-parallel-size pp").or_default(1),
        context: Fact::derived(1),
    };
    let ranks = job
        .split
        .size()
        .zip(&flags.number("data-parallel-size dp").or_default(1))
        .map(|(size, copies)| size.saturating_mul(**copies));
    let backend = flags.text("distributed-executor-backend data-parallel-backend").into_value();
    let spans_nodes = flags.has(SPANS_NODES)
        || backend.is_some_and(|name| name != "mp" && name != "uni")
        || reader.has_started_ray;
    let per_node = if spans_nodes { Fact::unknown("vLLM may use other nodes") } else { ranks.clone() };
    job.layout.start(Launcher::Vllm, Fact::derived(1), Processes::Count(per_node));
    (job.layout.total, job.layout.copies) = (ranks, None);

    let dtype = flags.text("dtype").or_default("auto".to_owned());
    job.precision.bf16 = dtype.map(|dtype| dtype == "bfloat16");
    job.precision.fp16 = dtype.map(|dtype| dtype == "half" || dtype == "float16");
    if let Some(name) = name.or_else(|| flags.word("model").into_value()) {
        let width =
            if dtype.value().is_some_and(|dtype| dtype == "float" || dtype == "float32") { 4 } else { 2 };
        model::read(reader, &call.state, &name, width, job);
    }
    let model = &mut job.model;
    let asked = flags.text("quantization q").part(|method| (method != "None").then(|| method.clone()));
    let is_quantised_on_load = !asked.is_absent() && model.quantization.value().is_none();
    if is_quantised_on_load || !flags.switch("cpu-offload-gb enable-expert-parallel load-format").is_false() {
        model.weight_bytes = Fact::unknown("vLLM quantises, offloads or spreads them");
    }
    model.quantization = asked.or(|| model.quantization.clone());
    if flags.has("hf-overrides rope-scaling hf-config-path")
        || reader.variable(&call.state, "VLLM_ALLOW_LONG_MAX_MODEL_LEN").value().is_some()
    {
        model.max_positions = Fact::absent("");
    }
    job.vllm = Some(Vllm { dtype, max_length: flags.number("max-model-len") });
}
