//! What vLLM and SGLang have in common: a YAML of flags, and the flags that load a model.

use super::model;
use crate::facts::Fact;
use crate::launch::config::Syntax;
use crate::launch::flags::Flags;
use crate::launch::reader::Reader;
use crate::launch::{Job, Need};
use crate::script::Call;

/// With any of these, a GPU's share of the weights is not what the checkpoint says.
const MOVES_WEIGHTS: &str = "cpu-offload-gb enable-expert-parallel load-format torchao-config";

/// The command's flags over those of its `--config`. `None` when that file could not be read.
pub fn flags<'a>(reader: &'a Reader, call: &Call, what: &'static str, job: &mut Job) -> Option<Flags<'a>> {
    let given = reader.flags(&call.words[1..]);
    if given.has("device") && given.text("device").value().is_some_and(|device| device == "cpu") {
        job.need = Need::None;
    }
    let Some(path) = given.word("config").into_value() else { return Some(given) };
    let config = reader.config(reader.file(&call.state, &path)?, Syntax::Yaml, what, job)?;
    Some(given.over(reader.flags(&config.as_arguments())))
}

pub fn read_model(reader: &Reader, call: &Call, flags: &Flags, job: &mut Job) {
    let operand = flags.operands.iter().find(|word| word.as_str() != "serve").cloned();
    if let Some(name) = operand.or_else(|| flags.word("model model-path").into_value()) {
        let is_wide = flags.text("dtype").value().is_some_and(|dtype| dtype == "float" || dtype == "float32");
        model::read(reader, &call.state, &name, if is_wide { 4 } else { 2 }, job);
    } else {
        reader.note("the model, which is named neither first nor by --model".to_owned());
    }
    let model = &mut job.model;
    let asked = flags.text("quantization q").part(|method| (method != "None").then(|| method.clone()));
    let is_quantised_on_load = !asked.is_absent() && model.quantization.value().is_none();
    if is_quantised_on_load || !flags.switch(MOVES_WEIGHTS).is_false() {
        model.weight_bytes = Fact::unknown("the server quantises, offloads or spreads them");
    }
    model.quantization = asked.or(|| model.quantization.clone());
}
