//! `pip install`, `uv pip install`, `setup.py` and nvcc itself.

use crate::facts::tables::{self, Compiles};
use crate::facts::{Fact, Machine, Package, Version, normalize_name};
use crate::launch::Job;
use crate::launch::flags::{Flags, source_of};
use crate::launch::reader::Reader;
use crate::script::{Call, State, Text};

/// Of pip's and uv's options, those with a value. An installer's operands can come anywhere.
const WITH_VALUE: &str = "r requirement c constraint e editable i index-url extra-index-url index default-index f \
    find-links t target prefix root C config-settings config-setting global-option build-option install-option no-binary \
    only-binary python p python-version platform upgrade-strategy cache-dir log proxy timeout retries trusted-host src \
    no-build-isolation-package reinstall-package upgrade-package P index-strategy torch-backend link-mode group extra \
    w wheel-dir progress-bar root-user-action report use-feature";
const MAX_REQUIREMENT_FILES: usize = 16;
/// A locked file has a line for each hash.
const MAX_REQUIREMENT_LINES: usize = 50_000;
/// These bring the torch that they were built for.
const PINS_TORCH: [&str; 5] = ["vllm", "sglang", "xformers", "torchvision", "torchaudio"];

#[derive(Clone, Debug, Default)]
pub struct Install {
    pub packages: Vec<Installed>,
    /// The first package whose build imports torch without declaring it, as it was named.
    pub imports_torch: Fact<String>,
    pub isolation: Isolation,
}

/// A package that a command installs.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    pub name: String,
    /// If it is pinned.
    pub version: Option<Version>,
    compiles: bool,
    /// A copy that is already there will do.
    keeps_installed: bool,
}

impl Installed {
    pub fn changes(&self, machine: &Machine) -> bool {
        let suits = |found: &Package| {
            let is_same_build = |wanted: &Version| {
                wanted.local_tag().is_none_or(|tag| found.version.local_tag() == Some(tag))
            };
            self.version
                .as_ref()
                .is_none_or(|wanted| found.version.is_within(wanted) && is_same_build(wanted))
        };
        !(self.keeps_installed && machine.packages.get(&self.name).is_some_and(suits))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Isolation {
    #[default]
    Off,
    On,
    /// A project without `pyproject.toml`, which older pips build in place if they find setuptools and wheel.
    UnlessLegacy,
}

/// One thing to install.
#[derive(Default)]
struct Wanted {
    name: String,
    version: Option<Version>,
    is_wheel: bool,
    /// It is given by its name, and not by a folder or an address.
    is_named: bool,
    compiles: bool,
    imports_torch: bool,
    has_pyproject: bool,
}

pub fn is_pip(name: &str) -> bool {
    name.strip_prefix("pip").is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

impl Install {
    pub fn compiles_on(&self, machine: &Machine) -> bool {
        self.packages.iter().any(|package| package.compiles && package.changes(machine))
    }

    pub(super) fn read(reader: &Reader, call: &Call, job: &mut Job) -> Option<Self> {
        let program = &call.words[0];
        let words: Vec<&str> = call.words.iter().map(Text::as_str).collect();
        let start = match program.file_name() {
            "nvcc" if !words.iter().any(|word| ["--version", "-V"].contains(word)) => {
                job.builds.extend(tables::feature("build"));
                return None;
            }
            "setup.py"
                if words.iter().any(|word| {
                    ["install", "develop", "build", "build_ext", "bdist_wheel"].contains(word)
                }) =>
            {
                let folder = program.with(program.as_str().strip_suffix("/setup.py").unwrap_or("."));
                let mut install = Self::default();
                install.add(project(reader, &call.state, &folder), &folder, false, job);
                return Some(install);
            }
            name if is_pip(name) || name == "uv" => {
                words.iter().position(|word| ["install", "wheel", "add"].contains(word))?
            }
            _ => return None,
        };
        let (options, mut operands) = (&mut Vec::new(), Vec::new());
        sort_words(&call.words[start + 1..], options, &mut operands);
        for file in
            Flags::of_program(reader, options).all("r requirement").into_iter().take(MAX_REQUIREMENT_FILES)
        {
            let lines = reader.file(&call.state, &file).map(|text| text.lines()).unwrap_or_default();
            let specs = lines
                .iter()
                .take(MAX_REQUIREMENT_LINES)
                .map(|line| line.slice(0..line.as_str().find(['#', ';']).unwrap_or(line.as_str().len())));
            specs.for_each(|spec| {
                sort_words(
                    &if spec.as_str().starts_with('-') { spec.words() } else { vec![spec] },
                    options,
                    &mut operands,
                )
            });
        }
        let flags = Flags::of_program(reader, options);
        operands.extend(flags.all("e editable"));
        let mut install = Self::default();
        let keeps_installed =
            !flags.has("U upgrade force-reinstall reinstall I ignore-installed") && words[start] != "wheel";
        let exempt = exempt_from_isolation(reader, call, &flags);
        for spec in operands.iter().filter(|spec| !spec.as_str().trim().is_empty()) {
            let wanted = wanted(reader, &call.state, spec, &flags);
            if wanted.imports_torch && install.imports_torch.value().is_none() {
                install.isolation = match program.file_name() {
                    _ if exempt(&wanted.name) => Isolation::Off,
                    "uv" => Isolation::On,
                    _ if wanted.has_pyproject || flags.has("use-pep517") => Isolation::On,
                    _ => Isolation::UnlessLegacy,
                };
            }
            if PINS_TORCH.contains(&wanted.name.as_str()) && !flags.has("no-deps") {
                install.packages.insert(0, Installed { name: "torch".to_owned(), ..Installed::default() });
            }
            install.add(wanted, spec, keeps_installed, job);
        }
        Some(install)
    }

    fn add(&mut self, wanted: Wanted, spec: &Text, keeps_installed: bool, job: &mut Job) {
        let feature =
            tables::features().iter().find(|feature| feature.package.as_ref() == Some(&wanted.name));
        job.uses.extend(feature);
        if wanted.imports_torch && self.imports_torch.value().is_none() {
            self.imports_torch = Fact::known(spec.shown().trim().to_owned(), source_of(spec));
        }
        let is_source = wanted.compiles
            || wanted.imports_torch
            || feature.is_some_and(|feature| feature.compiles != Compiles::Never);
        self.packages.push(Installed {
            compiles: is_source && !wanted.is_wheel,
            keeps_installed: keeps_installed && wanted.is_named,
            name: wanted.name,
            version: wanted.version,
        });
    }
}

/// Puts each option with its value into one word.
fn sort_words(words: &[Text], options: &mut Vec<Text>, operands: &mut Vec<Text>) {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.as_str().strip_prefix('-').map(|name| name.trim_start_matches('-')) {
            Some(name) if WITH_VALUE.split(' ').any(|known| known == name) => {
                options.push(Text::join([word].into_iter().chain(words.next()), "="))
            }
            Some(_) => options.push(word.clone()),
            None => operands.push(word.clone()),
        }
    }
}

fn exempt_from_isolation(reader: &Reader, call: &Call, flags: &Flags) -> impl Fn(&str) -> bool + use<> {
    let is_uv = call.words[0].file_name() == "uv";
    let variable =
        reader.variable(&call.state, if is_uv { "UV_NO_BUILD_ISOLATION" } else { "PIP_NO_BUILD_ISOLATION" });
    // pip's variable means the opposite of its name.
    let is_off = variable
        .value()
        .is_some_and(|value| is_uv != ["0", "false", "no", "off"].contains(&value.to_lowercase().as_str()));
    let settings = ["pyproject.toml", "uv.toml"]
        .into_iter()
        .filter_map(|name| reader.optional_file(&call.state, &".".into(), name));
    let is_configured = is_uv
        && settings.into_iter().any(|text| {
            ["no-build-isolation", "extra-build-dependencies"].iter().any(|key| text.as_str().contains(key))
        });
    let is_all = is_off || is_configured || flags.has("no-build-isolation");
    let named: Vec<String> =
        flags.all("no-build-isolation-package").iter().map(|name| normalize_name(name.as_str())).collect();
    move |name| is_all || named.iter().any(|exempt| exempt == name)
}

fn wanted(reader: &Reader, state: &State, spec: &Text, flags: &Flags) -> Wanted {
    let text = spec.as_str().trim();
    if let Some(stem) = spec.file_name().strip_suffix(".whl") {
        let mut parts = stem.split('-');
        let name = normalize_name(parts.next().unwrap_or_default());
        return Wanted {
            name,
            version: parts.next().and_then(|version| version.replace("%2B", "+").parse().ok()),
            is_wheel: true,
            ..Wanted::default()
        };
    }
    if text.starts_with(['.', '/']) || (text.contains('/') && !text.contains("://")) {
        return project(reader, state, &spec.with(text.split('[').next().unwrap_or_default()));
    }
    if spec.known().is_none() {
        reader.unknown::<()>(text);
    }
    let is_named = !text.contains("://");
    let name = match text.split_once("://") {
        Some((start, _)) if start.contains('@') => start,
        Some((_, address)) => address
            .split(['@', '#'])
            .next()
            .unwrap_or_default()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches(".git"),
        None => text,
    };
    let name = normalize_name(
        name.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default(),
    );
    let name = if name == "flash-attention" { "flash-attn".to_owned() } else { name };
    let pinned = text.split_once("==").map(|(_, version)| version.trim().trim_end_matches(".*").to_owned());
    // torch's own index names the CUDA build that a bare version gets.
    let index = flags
        .text("index-url i default-index")
        .into_value()
        .filter(|url| url.contains("download.pytorch.org"));
    let tag = index
        .and_then(|url| Some(format!("+{}", url.trim_end_matches('/').rsplit('/').next()?)))
        .filter(|_| name.starts_with("torch"));
    let version = pinned.and_then(|version| {
        format!("{version}{}", tag.filter(|_| !version.contains('+')).unwrap_or_default()).parse().ok()
    });
    let source = tables::source_package(&name).filter(|source| !(is_named && source.is_from_git_only));
    let has_other_wheels = flags.has("f find-links only-binary") && is_named;
    let wants_cuda = || {
        reader
            .variable(state, "CMAKE_ARGS")
            .value()
            .is_some_and(|flags| flags.contains("CUDA") || flags.contains("CUBLAS"))
    };
    let prebuilds_ops = || {
        name == "deepspeed"
            && state.changes().any(|(name, value)| {
                name.starts_with("DS_BUILD_") && value.is_some_and(|it| it.as_str() == "1")
            })
    };
    let is_elsewise = (name == "apex" && is_named) || (name == "llama-cpp-python" && !wants_cuda());
    Wanted {
        is_wheel: has_other_wheels,
        compiles: source.is_some(),
        imports_torch: (source.is_some_and(|source| source.imports_torch) || prebuilds_ops())
            && !has_other_wheels,
        has_pyproject: source.is_some_and(|source| source.has_pyproject),
        name: if is_elsewise { String::new() } else { name },
        version,
        is_named,
    }
}

/// A folder says for itself what its build does.
fn project(reader: &Reader, state: &State, folder: &Text) -> Wanted {
    let read = |name: &str| reader.optional_file(state, folder, name).map(|text| text.as_str().to_owned());
    let (setup, pyproject) = (read("setup.py").unwrap_or_default(), read("pyproject.toml"));
    if setup.is_empty() && pyproject.is_none() {
        reader.note(format!("the project in {}, which was not found", folder.shown()));
    }
    let settings: toml::Table = pyproject.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default();
    let requires = settings
        .get("build-system")
        .and_then(|system| system.get("requires")?.as_array())
        .cloned()
        .unwrap_or_default();
    let is_torch = |text: &str| {
        text.strip_prefix("torch")
            .is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    let imports_torch = setup
        .lines()
        .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")))
        .any(is_torch);
    let stated = settings.get("project").and_then(|project| project.get("name")?.as_str());
    let in_setup = || {
        crate::formats::text::quoted(setup.rsplit_once("setup(")?.1.split_once("name")?.1.lines().next()?)
            .next()
    };
    Wanted {
        name: normalize_name(stated.or_else(in_setup).unwrap_or_default()),
        compiles: setup.contains("CUDAExtension")
            || read("CMakeLists.txt").is_some_and(|text| text.contains("LANGUAGES") && text.contains("CUDA")),
        imports_torch: imports_torch && !requires.iter().filter_map(toml::Value::as_str).any(is_torch),
        has_pyproject: pyproject.is_some(),
        ..Wanted::default()
    }
}
