//! `vllm serve` and vLLM's API server module.

use super::server;
use crate::facts::Fact;
use crate::launch::flags::positive;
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
    let Some(flags) = server::flags(reader, call, "vLLM config", job) else { return };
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
    let on_one_node = |size| if spans_nodes { Fact::unknown("vLLM may use other nodes") } else { size };
    let (nodes, per_node) = (on_one_node(Fact::derived(1)), on_one_node(ranks.clone()));
    job.layout.start(Launcher::Vllm, nodes, Processes::Count(per_node));
    (job.layout.total, job.layout.copies) = (ranks, None);

    let dtype = flags.text("dtype").or_default("auto".to_owned());
    job.precision.bf16 = dtype.map(|dtype| dtype == "bfloat16");
    job.precision.fp16 = dtype.map(|dtype| dtype == "half" || dtype == "float16");
    server::read_model(reader, call, &flags, job);
    if flags.has("hf-overrides rope-scaling hf-config-path")
        || reader.variable(&call.state, "VLLM_ALLOW_LONG_MAX_MODEL_LEN").value().is_some()
    {
        job.model.max_positions = Fact::absent("");
    }
    job.vllm = Some(Vllm { dtype, max_length: flags.text("max-model-len").part(|text| length(text)) });
}

/// `32k` is 32,000 and `32K` is 32,768.
fn length(text: &str) -> Option<u64> {
    let units = [('k', 1000), ('K', 1 << 10), ('m', 1_000_000), ('M', 1 << 20)];
    let scaled = |(suffix, unit): (char, u64)| Some(positive(text.strip_suffix(suffix)?)? * unit);
    units.into_iter().find_map(scaled).or_else(|| positive(text))
}
