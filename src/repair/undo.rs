//! The script that puts back what a repair changed. It exists before the first step, and is exact after each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::facts::{Machine, Package, Packages, PythonKind, Version, join, pip};
use crate::host::files;
use crate::plan::{Plan, torch_source};
use crate::shell::quote;

type Versions = BTreeMap<String, String>;

pub struct Undo<'a> {
    machine: &'a Machine,
    before: Versions,
    /// What the plan makes, and was not there before.
    paths: Vec<&'a PathBuf>,
    pub script: PathBuf,
}

/// As the installer knows them: PyPI's torchvision has a tag in its source, and none in its name.
fn versions(packages: &Packages) -> Versions {
    let version = |package: &Package| match package.metadata.as_deref().map(files::name) {
        Some(folder) if !folder.contains('+') => package.version.public().to_string(),
        _ => package.version.to_string(),
    };
    packages.installed.iter().rev().map(|package| (package.name.clone(), version(package))).collect()
}

impl<'a> Undo<'a> {
    /// Should we be killed, the script restores the packages that the plan names.
    pub fn start(machine: &'a Machine, plan: &'a Plan, folder: &Path) -> Result<Self> {
        let paths = plan
            .steps
            .iter()
            .flat_map(|step| &step.creates)
            .filter(|path| path.symlink_metadata().is_err())
            .collect();
        let undo =
            Self { machine, before: versions(&machine.packages), paths, script: folder.join("undo.sh") };
        let listing = join(undo.before.iter().map(|(name, version)| format!("{name}=={version}\n")), "");
        save(&folder.join("packages-before.txt"), &listing)?;
        let named: Vec<&str> = plan
            .after
            .keys()
            .filter_map(|key| key.strip_prefix("pkg."))
            .filter(|name| undo.before.contains_key(*name))
            .collect();
        undo.write(&[], &named)?;
        Ok(undo)
    }

    /// Returns a line for each change so far.
    pub fn update(&mut self, now: &Packages) -> Result<Vec<String>> {
        let now = versions(now);
        let added: Vec<&str> =
            now.keys().filter(|name| !self.before.contains_key(*name)).map(String::as_str).collect();
        let replaced: Vec<&str> = self
            .before
            .iter()
            .filter(|(name, old)| now.get(*name) != Some(old))
            .map(|(name, _)| name.as_str())
            .collect();
        self.write(&added, &replaced)?;
        let replacements = replaced.iter().map(|name| match now.get(*name) {
            Some(new) => format!("{name} {new} replaced {}", self.before[*name]),
            None => format!("{name} {} was removed", self.before[*name]),
        });
        let additions = added.iter().map(|name| format!("{name} {} was installed", now[*name]));
        let made = self
            .paths
            .iter()
            .filter(|path| path.symlink_metadata().is_ok())
            .map(|path| format!("{} was made", path.display()));
        Ok(replacements.chain(additions).chain(made).collect())
    }

    fn write(&self, added: &[&str], replaced: &[&str]) -> Result<()> {
        let is_uv = self.machine.python.value().is_some_and(|python| python.kind == PythonKind::Uv);
        let mut commands: Vec<Vec<String>> = self
            .paths
            .iter()
            .map(|path| vec!["rm".into(), "-rf".into(), path.display().to_string()])
            .collect();
        if !added.is_empty() {
            let names = (!is_uv).then_some("--yes").into_iter().chain(added.iter().copied());
            commands
                .push(pip(self.machine, "uninstall").into_iter().chain(names.map(str::to_owned)).collect());
        }
        // Each index gets one command. torch's own has none of the other packages at every version.
        let mut by_source: BTreeMap<Vec<String>, Vec<String>> = BTreeMap::new();
        let torch: Option<Version> = self.before.get("torch").and_then(|version| version.parse().ok());
        for name in replaced {
            let source = torch
                .as_ref()
                .filter(|_| self.before[*name].contains('+'))
                .map(torch_source)
                .unwrap_or_default();
            by_source.entry(source).or_default().push(format!("{name}==={}", self.before[*name]));
        }
        let reinstall = |(source, pins)| {
            [pip(self.machine, "install"), vec!["--no-deps".to_owned()], pins, source].concat()
        };
        commands.extend(by_source.into_iter().map(reinstall));
        let lines = commands.iter().map(|words| join(words.iter().map(|word| quote(word)), " ") + "\n");
        save(
            &self.script,
            &format!(
                "#!/bin/sh\n# Puts back what `gpudoctor fix --apply` changed.\nset -eux\n{}",
                join(lines, "")
            ),
        )
    }
}

fn save(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_extension("new");
    let saved = std::fs::write(&draft, text).and_then(|()| std::fs::rename(&draft, path));
    saved.with_context(|| format!("cannot record the way back in {}", path.display()))
}
