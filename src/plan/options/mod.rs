//! The changes that might clear a finding, best first. Whether one does is for the rules to say.

mod driver;
mod toolchain;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use super::Problem;
use super::change::Change;
use super::torch::{COMPANIONS, TorchChoice};
use crate::facts::{Capability, LibcudaKind, Machine, Os, PackageKind, Toolkit, tables};
use crate::rules::{Case, Cause, Finding, Stage, unmet_requirements};

/// How many compilers and drivers are tried. Any further one fares no better.
const TRIES: usize = 3;

pub struct Options<'a> {
    pub problem: &'a Problem<'a>,
    /// The machine with the plan so far.
    pub case: &'a Case<'a>,
    /// By the visible GPUs, which is all that a plan so far can change about them.
    pub known_torches: &'a RefCell<BTreeMap<Vec<Capability>, Vec<TorchChoice>>>,
}

impl Options<'_> {
    pub fn to_clear(&self, finding: &Finding) -> Vec<Change> {
        use Cause as C;
        let is_build = finding.stage.is_build() || finding.stage == Stage::Launch;
        let is_about_torch =
            finding.package.as_deref().is_none_or(|name| name == "torch" || COMPANIONS.contains(&name));
        let torches = || if is_about_torch { self.torches() } else { Vec::new() };
        let by_cause = match finding.cause {
            C::DriverMissing | C::DriverMismatch => {
                [self.library_folders(), self.replacement_drivers()].concat()
            }
            C::DriverTooOld if is_build => [self.arch_lists(), self.toolkits(), self.drivers()].concat(),
            C::DriverTooOld => [torches(), self.rebuild(finding), self.drivers()].concat(),
            C::GpuHidden => self.unsetting(&["CUDA_VISIBLE_DEVICES"]),
            C::ToolkitMissing => [self.unsetting(&["CUDA_HOME", "CUDA_PATH"]), self.toolkits()].concat(),
            C::ToolkitTooOld | C::ToolkitTooNew if is_build => [self.arch_lists(), self.toolkits()].concat(),
            C::ToolkitTooOld | C::ToolkitTooNew => torches(),
            C::ToolkitMismatch => [self.toolkits(), torches()].concat(),
            C::HostCompiler => [
                self.unsetting(&["CC", "CXX", "CUDAHOSTCXX", "NVCC_CCBIN"]),
                self.compilers(),
                self.toolkits(),
            ]
            .concat(),
            C::ArchFlags => {
                [self.arch_lists(), self.unsetting(&["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"])].concat()
            }
            C::BinaryLacksArch
            | C::CpuOnlyBuild
            | C::AbiMismatch
            | C::PackageMismatch
            | C::LibraryMissing => {
                let switches =
                    self.unsetting(&["CUDA_DISABLE_PTX_JIT", "CUDA_FORCE_PTX_JIT", "BNB_CUDA_VERSION"]);
                [switches, torches(), self.required_packages(), self.rebuild(finding)].concat()
            }
            C::LibraryShadowed => self.library_folders(),
            C::SystemTooOld if self.machine().system.glibc.value().is_some() => torches(),
            C::LaunchConfig => {
                vec![Change::Variable("CUDA_DEVICE_MAX_CONNECTIONS".to_owned(), Some("1".to_owned()))]
            }
            _ => Vec::new(),
        };
        [by_cause, self.advised_upgrades(finding)].concat()
    }

    fn machine(&self) -> &Machine {
        self.case.machine
    }

    fn toolkit(&self) -> Option<&Toolkit> {
        self.case.setup.toolkit.value().copied()
    }

    fn is_windows(&self) -> bool {
        self.machine().system.os.value() == Some(&Os::Windows)
    }

    fn unsetting(&self, names: &[&str]) -> Vec<Change> {
        let set = names.iter().filter(|name| self.machine().env.get(name).is_some());
        set.map(|name| Change::Variable((*name).to_owned(), None)).collect()
    }

    fn torches(&self) -> Vec<Change> {
        let mut known = self.known_torches.borrow_mut();
        let choices = known
            .entry(self.case.capabilities())
            .or_insert_with_key(|gpus| TorchChoice::all(self.problem.machine, gpus));
        choices.iter().cloned().map(Change::Torch).collect()
    }

    /// The folders on `LD_LIBRARY_PATH` that hold a library that is in the way.
    fn library_folders(&self) -> Vec<Change> {
        let machine = self.machine();
        let libcuda =
            machine.driver.libcuda.value().filter(|library| {
                library.kind != LibcudaKind::Real && machine.driver.module.value().is_some()
            });
        let packages = machine.binaries.value().into_iter().flat_map(|binaries| &binaries.packages);
        let shadowing = packages.filter_map(|package| package.faults().0?.folder.as_deref());
        let culprits: Vec<&Path> =
            libcuda.and_then(|library| library.path.parent()).into_iter().chain(shadowing).collect();
        let listed = machine.env.get("LD_LIBRARY_PATH").unwrap_or_default().split(':').map(Path::new);
        listed
            .filter(|folder| culprits.contains(folder))
            .map(|folder| Change::DropLibraries(folder.to_owned()))
            .collect()
    }

    /// What another package pins. torch and its companions are chosen together.
    fn required_packages(&self) -> Vec<Change> {
        let unmet = unmet_requirements(&self.machine().packages);
        let pinned = unmet.into_iter().filter(|(by, it)| {
            by.name != "torch" && it.name != "torch" && !COMPANIONS.contains(&it.name.as_str())
        });
        let install = |(_, it): (_, &crate::facts::Requirement)| {
            let version = it
                .specifier
                .strip_prefix("==")
                .filter(|version| !version.contains([',', '*']))?
                .parse()
                .ok()?;
            Some(Change::Package {
                name: it.name.clone(),
                version,
                compiles: tables::source_package(&it.name).is_some(),
            })
        };
        pinned.filter_map(install).collect()
    }

    /// An extension of torch's is built again. Anything else came as a wheel, from a build that is not ours to repeat.
    fn rebuild(&self, finding: &Finding) -> Vec<Change> {
        let packages = self.machine().binaries.value().into_iter().flat_map(|binaries| &binaries.packages);
        let is_buildable = |name: &str| {
            !["torch", "torchvision", "torchaudio"].contains(&name)
                && (!tables::is_in_gpu_stack(name)
                    || tables::source_package(name).is_some()
                    || name == "xformers")
        };
        let broken = packages.filter(|package| {
            Some(&package.name) == finding.package.as_ref()
                && package.links_torch
                && is_buildable(&package.name)
        });
        let change = |package: &crate::facts::NativePackage| {
            let is_on_pypi =
                tables::source_package(&package.name).is_some_and(|source| !source.is_from_git_only);
            match package.version.as_ref().filter(|_| is_on_pypi && package.kind == PackageKind::Installed) {
                Some(version) => {
                    Change::Package { name: package.name.clone(), version: version.public(), compiles: true }
                }
                None => Change::Rebuild(package.name.clone()),
            }
        };
        broken.map(change).collect()
    }

    /// The release that a rule names as the cure, for a package that gpudoctor knows.
    fn advised_upgrades(&self, finding: &Finding) -> Vec<Change> {
        let words = finding.fix.iter().filter_map(|advice| shlex::split(advice.command.as_ref()?)).flatten();
        let upgrade = |word: String| {
            let (name, version) = word.split_once(">=").filter(|(_, version)| !version.contains(','))?;
            tables::features().iter().find(|feature| feature.package.as_deref() == Some(name))?;
            Some(Change::Package {
                name: name.to_owned(),
                version: version.parse().ok()?,
                compiles: tables::source_package(name).is_some(),
            })
        };
        words.filter_map(upgrade).collect()
    }
}
