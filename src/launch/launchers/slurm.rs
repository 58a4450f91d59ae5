//! `sbatch`, `salloc`, `srun` and `#SBATCH` lines.

use super::Peeled;
use crate::facts::{Fact, visibility};
use crate::launch::flags::{Flags, positive};
use crate::launch::reader::Reader;
use crate::launch::{Job, Launcher, Layout, Need, Processes};
use crate::script::{Call, State, Text};

/// The options without a value, and those whose value is optional and so is only ever given with `=`.
const SWITCHES: &str = "contiguous exclusive exact external-launcher get-user-env H hold I immediate ignore-pbs K \
    kill-on-bad-exit k no-kill l label multi-prog nice no-allocate no-requeue O overcommit overlap s oversubscribe \
    parsable E preserve-env propagate pty Q quiet quit-on-interrupt reboot requeue spread-job test-only u unbuffered \
    use-min-nodes v verbose wait-all-nodes X disable-status x11 bcast compress container-mount-home \
    no-container-mount-home container-remap-root no-container-remap-root container-entrypoint no-container-entrypoint \
    container-writable container-readonly no-shell whole async interactive wait-for-children stepmgr \
    oom-kill-step resv-ports send-libs consolidate-segments spread-segments bell no-bell";
const BATCH_SWITCHES: &str = "W wait";
const GRANTED: &str = "which GPUs Slurm grants";

/// What the options ask for. Each part is absent when they do not say.
struct Request {
    nodes: Fact<u64>,
    tasks: Fact<u64>,
    tasks_per_node: Fact<u64>,
    /// With its kind, as in `a100:4`.
    gpus_per_node: Fact<String>,
    gpus: Fact<String>,
    gpus_per_task: Fact<String>,
}

impl Request {
    /// Within an allocation, options that are not given come from its variables.
    fn read(reader: &Reader, flags: &Flags, allocation: Option<&State>) -> Self {
        let inherited = |name: &str| {
            let text = allocation.and_then(|state| state.exported(reader.shell.world, name));
            text.map_or(Fact::absent(""), |text| reader.known(&text).part(|text| positive(text)))
        };
        let gres = flags.text("gres").part(|list| gpus_in(list));
        let resizes = flags.has("nodes N ntasks n ntasks-per-node");
        Self {
            nodes: flags.number("nodes N").or(|| inherited("SLURM_JOB_NUM_NODES")),
            tasks: flags
                .number("ntasks n")
                .or(|| if resizes { Fact::absent("") } else { inherited("SLURM_NTASKS") }),
            tasks_per_node: flags
                .number("ntasks-per-node tasks-per-node")
                .or(|| inherited("SLURM_NTASKS_PER_NODE")),
            gpus_per_node: gres.or(|| flags.text("gpus-per-node")),
            gpus: flags.text("gpus G"),
            gpus_per_task: flags.text("gpus-per-task"),
        }
    }

    /// With only a number of tasks, Slurm picks the number of nodes.
    fn node_count(&self) -> Fact<u64> {
        self.nodes.clone().or(|| match (self.tasks.value(), self.tasks_per_node.value()) {
            (Some(_), Some(each)) => self.tasks.map(|tasks| tasks.div_ceil(*each)),
            (None | Some(1), _) if self.gpus.is_absent() && !self.tasks.is_unknown() => {
                Fact::known(1, "the default")
            }
            _ => Fact::unknown("Slurm chooses the number of nodes"),
        })
    }

    fn tasks_on_each(&self) -> Fact<u64> {
        let spread = self.tasks.zip(&self.node_count()).map(|(tasks, nodes)| tasks.div_ceil(**nodes));
        match spread {
            Fact::Known { .. } => spread,
            _ => self.tasks_per_node.clone().or(|| spread).or_default(1),
        }
    }

    fn total_tasks(&self) -> Fact<u64> {
        self.tasks.clone().or(|| {
            self.tasks_on_each().zip(&self.node_count()).map(|(each, nodes)| each.saturating_mul(**nodes))
        })
    }

    fn grant(&self, layout: &mut Layout) {
        let count = |spec: &Fact<String>| spec.map(|spec| count_in(spec));
        let shared = count(&self.gpus).zip(&self.node_count()).map(|(gpus, nodes)| gpus.div_ceil(**nodes));
        let by_task = count(&self.gpus_per_task)
            .zip(&self.tasks_on_each())
            .map(|(gpus, tasks)| gpus.saturating_mul(**tasks));
        layout.granted =
            count(&self.gpus_per_node).or(|| shared).or(|| by_task).or(|| layout.granted.clone());
        let specs =
            [&self.gpus_per_node, &self.gpus, &self.gpus_per_task].into_iter().filter_map(Fact::value);
        let mut kinds =
            specs.filter_map(|spec| spec.split(':').next().filter(|kind| positive(kind).is_none()));
        layout.gpu_kind = kinds.next().map(str::to_owned).or(layout.gpu_kind.take());
    }
}

/// The GPUs in a list of resources such as `gpu:a100:4,tmp:10G`, as `a100:4`. Mixed kinds are only counted.
fn gpus_in(resources: &str) -> Option<String> {
    let spec = |entry| match str::trim_start_matches(entry, "gres:").trim_start_matches("gres/") {
        "gpu" => Some("1"),
        entry => entry.strip_prefix("gpu:"),
    };
    match resources.split(',').filter_map(spec).collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(only.to_owned()),
        ref several => Some(count_in(&several.join(",")).to_string()),
    }
}

/// `a100` is one GPU of that kind.
fn count_in(specs: &str) -> u64 {
    let count = |spec: &str| spec.rsplit(':').next().and_then(|count| count.parse::<u32>().ok()).unwrap_or(1);
    specs.split(',').map(count).map(u64::from).sum()
}

/// Sets up a new allocation, with the variables that Slurm gives its script.
fn allocate(reader: &Reader, flags: &Flags, granted: Text, state: &mut State, job: &mut Job) {
    state.export(visibility::VARIABLE, granted);
    let request = Request::read(reader, flags, None);
    request.grant(&mut job.layout);
    (job.layout.is_elsewhere, job.layout.allocated_nodes) = (true, request.node_count());
    let asks_tasks = !request.tasks.is_absent() || !request.tasks_per_node.is_absent();
    let values = [
        ("SLURM_NNODES SLURM_JOB_NUM_NODES", request.node_count()),
        ("SLURM_NTASKS SLURM_NPROCS", if asks_tasks { request.total_tasks() } else { Fact::absent("") }),
        ("SLURM_NTASKS_PER_NODE", request.tasks_per_node.clone()),
        ("SLURM_GPUS_ON_NODE", job.layout.granted.clone()),
        ("SLURM_GPUS_PER_NODE", flags.number("gpus-per-node")),
        ("SLURM_GPUS", flags.number("gpus G")),
    ];
    for (names, value) in values {
        let text = value.value().map(|number| Text::at(number.to_string(), value.origin()));
        names.split(' ').zip(text.iter().cycle()).for_each(|(name, text)| state.export(name, text.clone()));
    }
    if let Ok(folder) = reader.shell.resolve(state, &".".into()) {
        state.export("SLURM_SUBMIT_DIR", folder.to_string_lossy().into());
    }
    flags.word("chdir D").value().into_iter().for_each(|folder| state.enter(folder));
    state.set_at_run_time.push("SLURM");
}

/// The words of the `#SBATCH` lines, which Slurm reads up to the first command.
fn directives(script: &Text) -> Vec<Text> {
    let header = script
        .lines()
        .into_iter()
        .take_while(|line| line.as_str().trim().is_empty() || line.as_str().trim_start().starts_with('#'));
    let words = |line: Text| {
        let words = line.as_str().strip_prefix("#SBATCH").and_then(shlex::split).unwrap_or_default();
        // A stray word would end the options.
        let is_stray = |at: usize| {
            !words[at].starts_with('-')
                && (at == 0 || !words[at - 1].starts_with('-') || words[at - 1].contains('='))
        };
        (0..words.len()).filter(|at| !is_stray(*at)).map(|at| line.with(&words[at])).collect::<Vec<_>>()
    };
    header.flat_map(words).collect()
}

pub fn peel_batch(reader: &mut Reader, call: &Call, job: &mut Job) -> Peeled {
    let granted = reader.shell.hole(GRANTED);
    let switches = format!("{SWITCHES} {BATCH_SWITCHES}");
    let (flags, rest) = Flags::of_launcher(reader, &call.words[1..], &switches, true);
    let script = flags.word("wrap").into_value().or_else(|| reader.file(&call.state, rest.first()?));
    // A script that cannot be read still runs on other nodes, so nothing is asked of this one's GPUs.
    if script.is_none() {
        job.need = Need::None;
    }
    let script = script.unwrap_or_default();
    job.names.push("sbatch".to_owned());
    let mut call = Call { words: rest.to_vec(), ..call.clone() };
    let flags = flags.over(Flags::of_launcher(reader, &directives(&script), &switches, true).0);
    for setting in flags.all("export").iter().flat_map(|list| list.split(|c| c == ',')) {
        if let Some((name, _)) = setting.as_str().split_once('=') {
            call.state.export(name, setting.after(name.len() + 1));
        }
    }
    allocate(reader, &flags, granted, &mut call.state, job);
    Peeled::Script(script, call)
}

/// A batch script that cannot work outside an allocation is read as submitted, even when it is given to a shell.
pub fn as_batch_job(reader: &Reader, words: Vec<Text>) -> Vec<Text> {
    let given = match &words[..] {
        [_, option, line]
            if option.as_str() == "-c" && !line.as_str().contains([';', '&', '|', '$', '"', '\'', '\n']) =>
        {
            line.words()
        }
        _ => words.clone(),
    };
    let script =
        &given[usize::from(given.first().is_some_and(|first| ["bash", "sh"].contains(&first.as_str())))..];
    let state = State::new(reader.shell.world);
    let needs_slurm = |code: Text| {
        !directives(&code).is_empty()
            && ["srun ", "$SLURM_", "${SLURM_"].iter().any(|sign| code.as_str().contains(sign))
    };
    let is_batch = reader.variable(&state, "SLURM_JOB_ID").is_absent()
        && script.first().is_some_and(|path| reader.shell.read(&state, path).is_ok_and(needs_slurm));
    if is_batch { [&["sbatch".into()], script].concat() } else { words }
}

pub fn peel_step(reader: &mut Reader, call: &Call, job: &mut Job) -> Peeled {
    let (name, granted) = (call.words[0].file_name(), reader.shell.hole(GRANTED));
    job.names.push(name.to_owned());
    let (flags, rest) = Flags::of_launcher(reader, &call.words[1..], SWITCHES, true);
    let mut call = call.clone();
    let is_allocated =
        job.layout.is_elsewhere || reader.variable(&call.state, "SLURM_JOB_ID").value().is_some();
    if !is_allocated {
        allocate(reader, &flags, granted, &mut call.state, job);
    }
    if name == "srun" {
        let allocated = || reader.variable(&call.state, "SLURM_JOB_NUM_NODES").part(|text| positive(text));
        job.layout.allocated_nodes = job.layout.allocated_nodes.clone().or(allocated);
        let request = Request::read(reader, &flags, Some(&call.state));
        request.grant(&mut job.layout);
        job.layout.start(Launcher::Srun, request.node_count(), Processes::Count(request.tasks_on_each()));
        job.layout.total = request.total_tasks();
        // A shell in an allocation may be on the login node.
        job.layout.is_elsewhere |= reader.shell.world.gpus.is_none_or(|count| count == 0);
        call.state.set_at_run_time.extend(["SLURM_PROCID", "SLURM_NODEID", "SLURM_LOCALID"]);
    }
    if flags.has("container-image container") {
        call.state.other_software = Some("a container's image".to_owned());
    }
    call.command(rest)
}
